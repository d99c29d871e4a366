"""A session's settings, what one response makes of them, and the reasons to refuse either. No I/O.

The session is kept as the service reports it, since every `session.updated` repeats all of it. An
update is checked whole before any of it applies.
"""

import re
from dataclasses import dataclass

from ..dialect import Json
from ..model import Declaration
from .events import Rejection, invalid_value, new_id
from .formats import FORMATS, Format

STOCK_PERSONA = "You are a cheerful, talkative assistant. Nobody has given you other instructions."

_DOES_NOT_REASON = re.compile(r"gpt-realtime(-mini|-1\.5)?(-\d{4}-\d\d-\d\d)?|gpt-4o.*")
_PCM: Json = {"type": "audio/pcm", "rate": 24_000}
_RESPONDS: Json = {"create_response": True, "interrupt_response": True}
_DETECTION: dict[str, Json] = {
    "server_vad": {
        "type": "server_vad",
        "threshold": 0.5,
        "prefix_padding_ms": 300,
        "silence_duration_ms": 500,
        "idle_timeout_ms": None,
        **_RESPONDS,
    },
    "semantic_vad": {"type": "semantic_vad", "eagerness": "auto", **_RESPONDS},
}


@dataclass(frozen=True, slots=True)
class Request:
    """The settings of one response."""

    instructions: str
    tools: tuple[Declaration, ...]
    must_call: bool
    spoken: bool
    format: Format
    max_tokens: int | None
    truncation: str | Json
    in_conversation: bool
    echo: Json
    """The fields that both ends of the response repeat."""


class Settings:
    def __init__(self, model: str, expires_at: int) -> None:
        self.session: Json = {
            "type": "realtime",
            "object": "realtime.session",
            "id": new_id("sess"),
            "model": model,
            "output_modalities": ["audio"],
            "instructions": STOCK_PERSONA,
            "tools": [],
            "tool_choice": "auto",
            "max_output_tokens": "inf",
            "tracing": None,
            "truncation": "auto",
            "prompt": None,
            "expires_at": expires_at,
            "audio": {
                "input": {
                    "format": _PCM,
                    "transcription": None,
                    "noise_reduction": None,
                    "turn_detection": _DETECTION["server_vad"],
                },
                "output": {"format": _PCM, "voice": "marin", "speed": 1.0},
            },
            "include": None,
        }
        self._conversation_id = new_id("conv")

    @property
    def input_format(self) -> Format:
        return FORMATS[self.session["audio"]["input"]["format"]["type"]]

    @property
    def detection(self) -> Json | None:
        return self.session["audio"]["input"]["turn_detection"]

    @property
    def transcribes(self) -> bool:
        return self.session["audio"]["input"]["transcription"] is not None

    @property
    def briefing(self) -> tuple[str, tuple[Declaration, ...]]:
        """The instructions and tools of a response that overrides neither."""
        return self.session["instructions"], _offered(self.session["tools"], "auto")

    def update(self, changes: Json, *, has_spoken: bool, replying: bool) -> None:
        old, output = self.session, changes.get("audio", {}).get("output", {})
        if changes.get("model", old["model"]) != old["model"]:
            raise invalid_value("session.model", "the model of a session cannot change.")
        if has_spoken and "voice" in output:  # The service minds even the same voice.
            raise _voice_is_fixed()
        speed = old["audio"]["output"]["speed"]
        if replying and output.get("speed", speed) != speed:
            raise invalid_value("session.audio.output.speed", "it cannot change during a response.")
        self.session = self._with(changes, "session")

    def request(self, overrides: Json, *, has_spoken: bool) -> Request:
        merged = self._with(overrides, "response")
        output, choice = merged["audio"]["output"], merged["tool_choice"]
        in_conversation = merged.get("conversation") != "none"
        if has_spoken and output["voice"] != self.session["audio"]["output"]["voice"]:
            raise _voice_is_fixed()
        _check_metadata(merged.get("metadata") or {})
        tools = _offered(merged["tools"], choice)
        voice = output["voice"]
        return Request(
            instructions=merged["instructions"],
            tools=tools,
            must_call=bool(tools) and choice != "auto",
            spoken=merged["output_modalities"] == ["audio"],
            format=FORMATS[output["format"]["type"]],
            max_tokens=None if (most := merged["max_output_tokens"]) == "inf" else most,
            truncation=merged["truncation"],
            in_conversation=in_conversation,
            echo={
                "conversation_id": self._conversation_id if in_conversation else None,
                "output_modalities": merged["output_modalities"],
                "max_output_tokens": most,
                "audio": {
                    "output": {
                        "format": output["format"],
                        "voice": voice if isinstance(voice, str) else voice["id"],
                    }
                },
                "metadata": merged.get("metadata"),
            },
        )

    def _with(self, changes: Json, path: str) -> Json:
        """A new session: the old one may be in a test's record of what was sent."""
        old = self.session
        if "reasoning" in changes and _DOES_NOT_REASON.fullmatch(old["model"]):
            raise invalid_value(f"{path}.reasoning", f"{old['model']} does not reason.")
        new = old | changes
        if len(new["output_modalities"]) != 1:
            raise invalid_value(f"{path}.output_modalities", "give either 'audio' or 'text'.")
        new["instructions"] = new["instructions"] or old["instructions"]
        new["audio"] = {
            side: settings | _filled(changes.get("audio", {}).get(side, {}))
            for side, settings in old["audio"].items()
        }
        return new


def _filled(audio: Json) -> Json:
    """One direction's changes, with the defaults of any object that they replace."""
    filled = dict(audio)
    if audio.get("format", {}).get("type") == "audio/pcm":
        filled["format"] = _PCM
    if detection := audio.get("turn_detection"):
        filled["turn_detection"] = _DETECTION[detection["type"]] | detection
    return filled


def _offered(tools: list[Json], choice: str | Json) -> tuple[Declaration, ...]:
    if choice == "none":
        return ()
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool["name"] == choice["name"]]
        if not tools:
            raise invalid_value("response.tool_choice", "it names none of the tools.")
    return tuple(
        Declaration(
            tool["name"],
            tool.get("description", ""),
            {"type": "object", "properties": {}, **tool.get("parameters", {})},
        )
        for tool in tools
    )


def _check_metadata(metadata: Json) -> None:
    if len(metadata) > 16 or not all(
        len(name) <= 64 and isinstance(value, str) and len(value) <= 512
        for name, value in metadata.items()
    ):
        limits = "it holds up to 16 strings of 512 characters, under names of 64."
        raise invalid_value("response.metadata", limits)


def _voice_is_fixed() -> Rejection:
    return Rejection("cannot_update_voice", "The voice cannot be set once the model has spoken.")
