"""Building the JSON that any provider sends, and laying an agent's raw `setup` over it."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, cast

TRANSCRIPT_FIELDS = {
    "reply": [("outputAudioTranscription",), ("output_audio_transcription",)],
    "user": [
        ("inputAudioTranscription",),
        ("input_audio_transcription",),
        ("audio", "input", "transcription"),
    ],
}
"""Where each protocol's setup asks for the words of each side."""


def removes(overrides: Mapping[str, Any], path: Sequence[str]) -> bool:
    value = overrides.get(path[0], {})
    inside = isinstance(value, Mapping) and path[1:]
    return removes(cast(Mapping[str, Any], value), path[1:]) if inside else value is None


def adds_service_tools(overrides: Mapping[str, Any]) -> bool:
    """Any but functions, which are the only tools that either service leaves to its client."""
    return not all(map(_is_function, overrides.get("tools") or ()))


def _is_function(tool: object) -> bool:
    fields = cast(Mapping[str, Any], tool if isinstance(tool, Mapping) else {})
    declares = set(fields) in ({"functionDeclarations"}, {"function_declarations"})
    return declares or fields.get("type") == "function"


def encode(message: Mapping[str, Any]) -> bytes:
    """Not with orjson, which refuses a lone surrogate or a very large integer."""
    return json.dumps(message, separators=(",", ":"), ensure_ascii=False).encode(errors="replace")


def stated(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Objects are merged, anything else is replaced, and None removes a field."""
    result = dict(base)
    for name, value in overrides.items():
        if isinstance(value, Mapping) and isinstance(base.get(name), Mapping):
            value = merged(base[name], cast(Mapping[str, Any], value))
        result[name] = value
    return stated(result)


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def in_language(instructions: str, language: str | None) -> str:
    """A native-audio model has no setting for its language, and has to be told."""
    if not language:
        return instructions
    return f"{instructions}\n\nSpeak the language with the BCP-47 code {language}.".lstrip()
