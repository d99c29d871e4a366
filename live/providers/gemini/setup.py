"""An agent's settings in the service's words: `setup` and `contextUpdate`.

One field that a model does not know closes the socket, so nothing is sent that its profile does
not allow, and nothing that merely repeats a default.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from ....vad.settings import ServerDetection
from ...core.ports import Line
from ..fields import encode, in_language, merged, milliseconds, stated
from .encode import history
from .profiles import Profile

_SAY_LITTLE = Line("user", '[That is our conversation so far. For now, say only "OK".]')


class Declaration(NamedTuple):
    name: str
    description: str
    parameters: Mapping[str, Any] | None
    background: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    model: str
    profile: Profile
    instructions: str = ""
    functions: Sequence[Declaration] = ()
    search: bool = False
    voice: str | None = None
    language: str | None = None
    temperature: float | None = None
    max_output_tokens: int | None = None
    thinking: str | int | None = None
    affective_dialog: bool = False
    proactive_audio: bool = False
    detection: ServerDetection | None = None
    """None: the client marks each activity."""
    compress_at: int | None = None
    resumable: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """In camel case."""

    def frames(self, handle: str | None = None, seed: Sequence[Line] = ()) -> list[bytes]:
        """The `setup` message, then what is to be sent once it has been accepted."""
        body = self._body()
        if handle:
            body = merged(body, {"sessionResumption": {"handle": handle}})
        if not seed:
            return [encode({"setup": body})]
        if self.profile.seeding == "closed_turn":
            return [encode({"setup": body}), history([*seed, _SAY_LITTLE], complete=True)]
        # A resumed connection has a history already, which a seed can only add to.
        if initial := self.profile.seeding == "history" and not handle:
            # Only ever with a seed: without one, the first typed turn would be taken for it.
            body["historyConfig"] = {"initialHistoryInClientContent": True}
        return [encode({"setup": body}), history(seed, complete=initial)]

    def can_become(self, other: "Setup") -> bool:
        """Whether a `contextUpdate`, which carries only instructions and tools, is enough."""
        changed = replace(
            self, instructions=other.instructions, functions=other.functions, search=other.search
        )
        return self.profile.context_update and changed == other and bool(other.instructions)

    def context_update(self) -> bytes:
        body = self._body()
        update = {
            "systemInstruction": body.get("systemInstruction"),
            "tools": {"tools": body.get("tools", [])},
        }
        return encode({"contextUpdate": stated(update)})

    @property
    def declines_resumption(self) -> bool:
        """Some models give handles unasked, which an agent that has opted out must not use."""
        return self.overrides.get("sessionResumption", {}) is None

    @property
    def speaks(self) -> bool:
        """False if a raw field has asked for replies in text."""
        generation: Mapping[str, Any] = self.overrides.get("generationConfig") or {}
        return "AUDIO" in (generation.get("responseModalities") or ["AUDIO"])

    @property
    def compression_trigger(self) -> int | None:
        """The size at which the service has been asked to drop old turns."""
        compression: Mapping[str, Any] = self._body().get("contextWindowCompression", {})
        return int(compression.get("triggerTokens", 0)) or None

    def _body(self) -> dict[str, Any]:
        instructions = in_language(self.instructions, self.language)
        hints = {"languageCodes": [self.language]} if self.language else {}
        body: dict[str, Any] = {
            "model": self.model,
            "generationConfig": self._generation(),
            "systemInstruction": {"parts": [{"text": instructions}]} if instructions else None,
            "tools": self._tools() or None,
            "realtimeInputConfig": self._detection() or None,
            "inputAudioTranscription": hints,
            "outputAudioTranscription": hints,
        }
        if self.resumable and self.profile.resumable:
            body["sessionResumption"] = {"transparent": True} if self.profile.consumed_index else {}
        if self.compress_at:
            compression: dict[str, Any] = {"triggerTokens": self.compress_at, "slidingWindow": {}}
            body["contextWindowCompression"] = compression
        if self.proactive_audio:
            body["proactivity"] = {"proactiveAudio": True}
        body = merged(stated(body), self.overrides)
        if isinstance(raw := self.overrides.get("tools"), list) and raw:
            body["tools"] = _beside(self._tools(), cast("list[Any]", raw))
        return body

    def _generation(self) -> dict[str, Any]:
        voice = {"prebuiltVoiceConfig": {"voiceName": self.voice}} if self.voice else None
        thinking = self.profile.default_thinking if self.thinking is None else self.thinking
        level = thinking.upper() if isinstance(thinking, str) else None
        budget = None if level else thinking
        language = self.language if self.profile.language_code else None
        return stated(
            {
                "responseModalities": ["AUDIO"],
                "speechConfig": stated({"voiceConfig": voice, "languageCode": language}) or None,
                "thinkingConfig": stated({"thinkingLevel": level, "thinkingBudget": budget})
                or None,
                "temperature": self.temperature,
                "maxOutputTokens": self.max_output_tokens,
                "enableAffectiveDialog": self.affective_dialog or None,
            }
        )

    def _detection(self) -> dict[str, Any]:
        if (settings := self.detection) is None:
            return {"automaticActivityDetection": {"disabled": True}}
        start, end = settings.start_sensitivity, settings.end_sensitivity
        automatic = {
            "silenceDurationMs": milliseconds(settings.silence),
            "prefixPaddingMs": milliseconds(settings.prefix_padding),
            "startOfSpeechSensitivity": start and f"START_SENSITIVITY_{start.upper()}",
            "endOfSpeechSensitivity": end and f"END_SENSITIVITY_{end.upper()}",
        }
        return stated(
            {
                "automaticActivityDetection": stated(automatic) or None,
                "activityHandling": None if settings.barge_in else "NO_INTERRUPTION",
            }
        )

    def _tools(self) -> list[dict[str, Any]]:
        tools: list[dict[str, Any]] = []
        if self.functions:
            tools.append({"functionDeclarations": [*map(self._function, self.functions)]})
        if self.search:
            tools.append({"googleSearch": {}})
        return tools

    def _function(self, function: Declaration) -> dict[str, Any]:
        modes = self.profile.tool_modes
        wanted = "background" if function.background else "blocking"
        behavior = "BLOCKING" if (wanted if wanted in modes else modes[0]) == "blocking" else None
        return stated(
            {
                "name": function.name,
                "description": function.description or None,
                self.profile.schema_field: function.parameters,
                # The models' defaults differ, so the mode is stated wherever it may be.
                "behavior": (behavior or "NON_BLOCKING") if self.profile.states_tool_mode else None,
            }
        )


def in_camel_case(raw: Mapping[str, Any]) -> dict[str, Any]:
    """The service also reads snake case, but a field has to be spelled as ours to be merged.

    Labels are the user's own names, and so may be whatever a list holds, such as a schema.
    """
    return {
        re.sub(r"_([a-z])", lambda found: found[1].upper(), name): (
            in_camel_case(cast(Mapping[str, Any], value))
            if isinstance(value, Mapping) and name != "labels"
            else value
        )
        for name, value in raw.items()
    }


def _beside(own: list[dict[str, Any]], raw: list[Any]) -> list[Any]:
    """A raw tool takes the place only of one of its own kind."""
    objects = (cast(Mapping[str, Any], tool) for tool in raw if isinstance(tool, Mapping))
    kinds = {kind for tool in objects for kind in in_camel_case(tool)}
    return [*(tool for tool in own if kinds.isdisjoint(tool)), *raw]
