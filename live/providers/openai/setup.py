"""An agent's settings in the service's words: the `session` of a `session.update`.

A new connection is already a session, with a stock persona and server detection on, and a field
that is left out keeps its value. So whatever we depend on is stated, even where it is empty.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ....tools.definition import AnyTool
from ....vad.settings import ServerDetection
from ...agent import Agent, detection_of
from ...core.ports import OUTPUT_RATE
from ..fields import in_language, merged, milliseconds, stated
from .decode import Object, object_at, objects_at
from .functions import declaration
from .profiles import CUSTOM_VOICE, DEFAULT_TRANSCRIBER, TAKE_SEVERAL_LANGUAGES, VOICES

PCM = {"type": "audio/pcm", "rate": OUTPUT_RATE}
NO_PERSONA = "You are a helpful assistant."
"""Empty instructions would leave the service's own in force."""

_VOICE = ("audio", "output", "voice")
_THRESHOLDS = {"high": 0.35, "low": 0.65}  # either side of the service's 0.5


@dataclass(frozen=True, slots=True)
class Setup:
    model: str
    """As it stands in the address: on Azure, the deployment."""
    session: Object

    @property
    def speaks(self) -> bool:
        return self.session.get("output_modalities") != ["text"]

    @property
    def server_replies(self) -> bool:
        """Whether the server starts a reply by itself once it has found the end of speech."""
        detection = object_at(self.session, "audio", "input", "turn_detection")
        return bool(detection) and detection.get("create_response") is not False

    def update_to(self, new: "Setup", *, has_spoken: bool) -> Object | None:
        """What to send for this to become `new`, or None if that takes another connection."""
        before, after = dict(_leaves(self.session)), dict(_leaves(new.session))
        # No message unsets a field.
        if self.model != new.model or before.keys() - after.keys():
            return None
        if before.get(_VOICE) != after.get(_VOICE):
            return None if has_spoken else new.session
        # The voice is refused once the model has spoken, even unchanged.
        audio = object_at(new.session, "audio")
        output = merged(object_at(audio, "output"), {"voice": None})
        return new.session | {"audio": audio | {"output": output}}


def session_for(agent: Agent, tools: Iterable[AnyTool], transcriber: str | None) -> Object:
    raw, thinking = dict(agent.setup), agent.thinking
    heard = {
        "format": PCM,
        "transcription": _transcription(agent, transcriber),
        "turn_detection": _detection(agent),
    }
    ours = {
        "type": "realtime",
        "instructions": in_language(agent.instructions.strip() or NO_PERSONA, agent.language),
        "output_modalities": ["audio"],
        "audio": {"input": heard, "output": stated({"format": PCM, "voice": _voice(agent.voice)})},
        "max_output_tokens": agent.max_output_tokens or "inf",
        "reasoning": {"effort": thinking.lower()} if isinstance(thinking, str) else None,
    }
    session = merged(ours, raw)
    # Raw tools, such as a hosted MCP server, go beside the agent's own.
    declared = [declaration(tool.name, tool.description, tool.parameters) for tool in tools]
    session["tools"] = declared + objects_at(raw, "tools")
    audio = object_at(session, "audio")
    # Here null is a value: it turns detection off.
    session["audio"] = audio | {"input": {"turn_detection": None} | object_at(audio, "input")}
    return session


def detects_by_meaning(agent: Agent) -> bool:
    raw = object_at(dict(agent.setup), "audio", "input", "turn_detection")
    return raw.get("type") == "semantic_vad"


def _detection(agent: Agent) -> Object | None:
    if not isinstance(settings := detection_of(agent), ServerDetection):
        return None
    # A server that may not interrupt its reply would drop the next, so then we ask for each.
    manners = {"create_response": settings.barge_in, "interrupt_response": settings.barge_in}
    if detects_by_meaning(agent):
        return stated({"type": "semantic_vad", "eagerness": settings.end_sensitivity, **manners})
    return stated(
        {
            "type": "server_vad",
            "silence_duration_ms": milliseconds(settings.silence),
            "prefix_padding_ms": milliseconds(settings.prefix_padding),
            "threshold": _THRESHOLDS.get(settings.start_sensitivity or ""),
            **manners,
        }
    )


def _transcription(agent: Agent, transcriber: str | None) -> Object:
    raw = object_at(dict(agent.setup), "audio", "input", "transcription")
    model = str(raw.get("model") or transcriber or DEFAULT_TRANSCRIBER)
    # A transcriber takes ISO 639-1, which has no region.
    code = (agent.language or "").replace("_", "-").partition("-")[0].lower()
    if len(code) != 2 or raw.keys() & {"language", "languages"}:
        return {"model": model}
    several = model.startswith(TAKE_SEVERAL_LANGUAGES)
    return {"model": model, **({"languages": [code]} if several else {"language": code})}


def _voice(name: str | None) -> str | Object | None:
    if name and name.startswith(CUSTOM_VOICE):
        return {"id": name}
    return name.lower() if name and name.lower() in VOICES else name or None


def _leaves(fields: Object, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in fields.items():
        if (inner := object_at(fields, name)) and (*path, name) != _VOICE:
            yield from _leaves(inner, (*path, name))
        else:
            yield (*path, name), value
