"""The server's frames, each as one flat value.

Reading is tolerant: an unknown event is skipped, and a field that is null or of the wrong type
counts as absent. Relatives of the protocol name some events differently, which is a table here.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import orjson
import pybase64

from ...core.inputs import Trouble
from ...values import Tokens

Object: TypeAlias = dict[str, Any]

LABEL = "antiphon_reply"
"""The key in a response's `metadata` that says which of our requests it answers."""
AUDIO_BEGINS = re.compile(
    rb'"type"\s*:\s*"response\.(?:output_)?audio\.delta"'
    rb'(?:[^"]*+"(?!delta")[^"]*+")*+[^"]*+"delta"\s*:\s*"'
)


@dataclass(slots=True)
class SessionIs:
    updated: bool
    expires_at: float | None


@dataclass(slots=True)
class Fault:
    """An `error` event, or why a response or a transcript failed."""

    code: str
    type: str
    message: str
    param: str = ""
    event_id: str = ""

    @property
    def name(self) -> str:
        return self.code or self.type or "error"

    def __str__(self) -> str:
        return f"{self.message.rstrip('.')} ({self.name})." if self.message else f"{self.name}."


@dataclass(slots=True)
class Allowance:
    """The rate limit that is nearest to being reached."""

    name: str
    limit: float
    remaining: float
    reset_seconds: float


@dataclass(slots=True)
class SpeechStarted:
    item: str
    offset: float


@dataclass(slots=True)
class SpeechStopped:
    item: str
    offset: float


@dataclass(slots=True)
class Committed:
    item: str


@dataclass(slots=True)
class Transcribed:
    item: str
    text: str
    replaces: bool = False
    final: bool = False
    fault: Fault | None = None


@dataclass(slots=True)
class Created:
    response: str
    label: str


@dataclass(slots=True)
class Audio:
    response: str
    item: str
    pcm: bytes


@dataclass(slots=True)
class Words:
    response: str
    item: str
    text: str
    spoken: bool
    whole: bool


@dataclass(slots=True)
class Call:
    """One that the model has finished writing."""

    response: str
    id: str
    name: str
    arguments: str

    @property
    def args(self) -> Object | None:
        """None if they cannot be read."""
        return _parse(self.arguments) if self.arguments.strip() else {}


@dataclass(slots=True)
class Busy:
    response: str


@dataclass(slots=True)
class Done:
    response: str
    status: str
    reason: str
    fault: Fault
    tokens: Tokens | None
    calls: list[Call]


ResponseEvent: TypeAlias = Created | Audio | Words | Call | Busy | Done
SpeechEvent: TypeAlias = SpeechStarted | SpeechStopped | Committed | Transcribed
Event: TypeAlias = SessionIs | Fault | Allowance | SpeechEvent | ResponseEvent | Trouble


def decode(frame: bytes) -> Event | None:
    if (event := _parse(frame)) is None:
        message = f"The server sent {len(frame)} bytes that are not a JSON object."
        return Trouble("unreadable_frame", message)
    if read := _READERS.get(_text(event, "type")):
        return read(event)
    return Busy(response) if (response := _text(event, "response_id")) else None


def kinds_in(frame: bytes) -> list[str]:
    kind = _text(_parse(frame) or {}, "type")
    return [kind[:80]] if kind else []


def object_at(value: Object, *path: str) -> Object:
    for name in path:
        inner = value.get(name)
        value = cast(Object, inner) if isinstance(inner, dict) else {}
    return value


def objects_at(value: Object, name: str) -> list[Object]:
    inner = value.get(name)
    members = cast("list[Any]", inner) if isinstance(inner, list) else ()
    return [cast(Object, each) for each in members if isinstance(each, dict)]


def _parse(data: bytes | str) -> Object | None:
    try:
        parsed = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return cast(Object, parsed) if type(parsed) is dict else None


def _text(value: Object, name: str) -> str:
    return text if type(text := value.get(name)) is str else ""


def _number(value: Object, name: str) -> float:
    number: Any = value.get(name)
    return number if type(number) in (int, float) and 0 < number < 1e15 else 0


def _count(value: Object, name: str) -> int:
    return int(_number(value, name))


def _audio(event: Object) -> Event | None:
    try:
        pcm = pybase64.b64decode(_text(event, "delta"), validate=True)
    except ValueError:
        return Trouble("damaged_audio", "A piece of the reply's audio was unreadable.")
    if len(pcm) & 1:  # half a sample would turn everything after it into noise
        pcm = pcm[:-1]
    return Audio(_text(event, "response_id"), _text(event, "item_id"), pcm) if pcm else None


def _words(field: str, *, spoken: bool) -> Callable[[Object], Event]:
    return lambda event: Words(
        _text(event, "response_id"),
        _text(event, "item_id"),
        _text(event, field),
        spoken,
        whole=field != "delta",
    )


def _call(response: str, item: Object) -> Call | None:
    finished = _text(item, "status") in ("completed", "")
    if not (item.get("type") == "function_call" and finished):
        return None
    if not isinstance(arguments := item.get("arguments") or "", str):
        arguments = orjson.dumps(arguments).decode()
    id = _text(item, "call_id") or _text(item, "id")
    return Call(response, id, _text(item, "name"), arguments) if id else None


def _item_done(event: Object) -> Event:
    response = _text(event, "response_id")
    return _call(response, object_at(event, "item")) or Busy(response)


def _created(event: Object) -> Event:
    response = object_at(event, "response")
    return Created(_text(response, "id"), _text(object_at(response, "metadata"), LABEL))


def _done(event: Object) -> Event:
    response = object_at(event, "response")
    id, details = _text(response, "id"), object_at(response, "status_details")
    usage = object_at(response, "usage") or object_at(event, "usage")
    return Done(
        id,
        _text(response, "status") or "completed",
        _text(details, "reason"),
        _fault(details),
        _tokens(usage) if usage else None,
        [call for item in objects_at(response, "output") if (call := _call(id, item))],
    )


def _tokens(usage: Object) -> Tokens:
    """The service counts thoughts as a part of the text output, and `Tokens` apart from it."""
    read, said = object_at(usage, "input_token_details"), object_at(usage, "output_token_details")
    thoughts = min(_count(said, "reasoning_tokens"), _count(usage, "output_tokens"))
    inputs = {kind: _count(read, f"{kind}_tokens") for kind in ("text", "audio", "image")}
    inputs["cached_audio"] = _count(object_at(read, "cached_tokens_details"), "audio_tokens")
    outputs = {
        "text": _count(said, "text_tokens") - thoughts,
        "audio": _count(said, "audio_tokens"),
    }
    return Tokens(
        input_tokens=_count(usage, "input_tokens"),
        output_tokens=_count(usage, "output_tokens") - thoughts,
        thought_tokens=thoughts,
        cached_tokens=_count(read, "cached_tokens"),
        input_by_modality={kind: count for kind, count in inputs.items() if count},
        output_by_modality={kind: count for kind, count in outputs.items() if count > 0},
    )


def _fault(holder: Object) -> Fault:
    error = object_at(holder, "error") or {"message": holder.get("error")}
    return Fault(*(_text(error, name) for name in ("code", "type", "message", "param", "event_id")))


def _session(event: Object) -> Event:
    expires_at = _number(object_at(event, "session"), "expires_at")
    return SessionIs(event["type"] == "session.updated", expires_at or None)


def _allowance(event: Object) -> Event | None:
    figures = ("limit", "remaining", "reset_seconds")
    limits = [
        Allowance(_text(each, "name"), *(_number(each, name) for name in figures))
        for each in objects_at(event, "rate_limits")
        if _number(each, "limit") and each.get("remaining") is not None
    ]
    return min(limits, key=lambda each: each.remaining / each.limit, default=None)


def _snapshot(event: Object) -> Event:
    """xAI sends the text so far again and again, even as `completed`, and says so in `status`."""
    final = event["type"].endswith("completed") and event.get("status") != "in_progress"
    return Transcribed(_text(event, "item_id"), _text(event, "transcript"), True, final)


_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_CURRENT: Mapping[str, Callable[[Object], Event | None]] = {
    "error": _fault,
    "session.created": _session,
    "session.updated": _session,
    "rate_limits.updated": _allowance,
    "input_audio_buffer.speech_started": lambda event: SpeechStarted(
        _text(event, "item_id"), _number(event, "audio_start_ms") / 1000
    ),
    "input_audio_buffer.speech_stopped": lambda event: SpeechStopped(
        _text(event, "item_id"), _number(event, "audio_end_ms") / 1000
    ),
    "input_audio_buffer.committed": lambda event: Committed(_text(event, "item_id")),
    f"{_TRANSCRIPTION}.delta": lambda event: Transcribed(
        _text(event, "item_id"), _text(event, "delta")
    ),
    f"{_TRANSCRIPTION}.updated": _snapshot,
    f"{_TRANSCRIPTION}.completed": _snapshot,
    f"{_TRANSCRIPTION}.failed": lambda event: Transcribed(
        _text(event, "item_id"), "", final=True, fault=_fault(event)
    ),
    "response.created": _created,
    "response.output_audio.delta": _audio,
    "response.output_audio_transcript.delta": _words("delta", spoken=True),
    "response.output_audio_transcript.done": _words("transcript", spoken=True),
    "response.output_text.delta": _words("delta", spoken=False),
    "response.output_text.done": _words("text", spoken=False),
    "response.output_item.done": _item_done,
    "response.done": _done,
}
# The beta dialect, which Azure Voice Live speaks, says `response.audio` and `response.text`.
_BETA = {
    name.replace(".output_", "."): read
    for name, read in _CURRENT.items()
    if name.startswith(("response.output_audio", "response.output_text"))
}
_READERS = {**_CURRENT, **_BETA}
