"""The server's frames, as flat values in the order in which they should be acted on.

Most are the core's own inputs already, short of the reply that they belong to. Reading is
tolerant: whatever is unknown, empty or of the wrong type is skipped, and what stands beside it is
kept.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias, TypeVar, cast

import orjson
import pybase64

from ...core.inputs import (
    Billed,
    CallsCancelled,
    Content,
    CutOff,
    FunctionCall,
    Generated,
    Hesitating,
    Ready,
    ReplyAudio,
    ReplyText,
    Sources,
    SpeechBegan,
    SpeechOver,
    Trouble,
    UserNews,
    UserText,
)
from ...errors import LiveError
from ...value_class import value_class
from ...values import Source, Tokens

DAMAGED_AUDIO = Trouble("damaged_audio", "A piece of the reply's audio was unreadable.")


class UnreadableFrame(LiveError):
    """A frame that is not a JSON object."""


@value_class()
class TurnComplete:
    more_to_come: bool = False
    reason: str | None = None
    tokens: Tokens | None = None


@value_class()
class GoAway:
    seconds_left: float


@value_class()
class Resumption:
    handle: str | None
    """None: the conversation cannot be resumed from where it stands now."""
    consumed_index: int | None = None


ReplyPart: TypeAlias = (
    Content | Sources | Billed | Hesitating | Generated | CutOff | CallsCancelled | TurnComplete
)
ServerMessage: TypeAlias = ReplyPart | UserNews | Ready | GoAway | Resumption | Trouble

_Object: TypeAlias = dict[str, Any]
_T = TypeVar("_T")
_NOTHING: _Object = {}
_VOICE_STARTED = {
    "ACTIVITY_START": True,
    "ACTIVITY_END": False,
    "VAD_SIGNAL_TYPE_SOS": True,
    "VAD_SIGNAL_TYPE_EOS": False,
}


def _spaced(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(pattern.replace(b" ", rb"[ \n]*"))


_BEFORE_AUDIO = _spaced(
    rb'{ "serverContent": { "modelTurn": { (?:"role": "model", )?"parts": \[ {'
    rb' "inlineData": { "mimeType": "audio/pcm[;=\w]*", "data": "'
)
_AFTER_AUDIO = _spaced(rb'" } } ](?:, "role": "model")? } } } ')


def decode(frame: bytes | str) -> list[ServerMessage]:
    if type(frame) is bytes and (pcm := _audio_alone(frame)):
        return [ReplyAudio(pcm)]
    try:
        parsed = orjson.loads(frame)
    except orjson.JSONDecodeError:
        parsed = None
    if type(parsed) is not dict:
        raise UnreadableFrame(f"The server sent {len(frame)} bytes that are not a JSON object.")
    message = cast(_Object, parsed)
    content = _object(message, "serverContent")
    found: list[ServerMessage] = []
    for part in _objects(_object(content, "modelTurn"), "parts"):
        if piece := _part(part):
            found.append(piece)
    return [*_before_parts(message, content), *found, *_after_parts(message, content)]


def _audio_alone(frame: bytes) -> bytes | None:
    """Nearly every frame has this one shape, and need not be parsed."""
    if not (before := _BEFORE_AUDIO.match(frame)):
        return None
    end = frame.find(b'"', start := before.end())
    if not _AFTER_AUDIO.fullmatch(frame, end):
        return None
    try:
        pcm = pybase64.b64decode(frame[start:end], validate=True)
    except ValueError:
        return None
    return None if len(pcm) & 1 else pcm


def _part(part: _Object) -> ServerMessage | None:
    if part.get("thought"):
        return None
    if blob := _object(part, "inlineData"):
        return _audio(blob)
    if call := _object(part, "functionCall"):
        return _call(call)
    return ReplyText(text, aside=True) if (text := _get(part, "text", "")) else None


def _audio(blob: _Object) -> ServerMessage | None:
    if not _get(blob, "mimeType", "audio/pcm").startswith("audio/pcm"):
        return None
    try:
        pcm = pybase64.b64decode(_get(blob, "data", ""), validate=True)
    except ValueError:
        return DAMAGED_AUDIO
    # Half a sample would turn everything after it into noise.
    pcm = pcm[: len(pcm) & ~1]
    return ReplyAudio(pcm) if pcm else None


def _call(call: _Object) -> FunctionCall:
    return FunctionCall(
        _get(call, "id", "") or None, _get(call, "name", ""), _get(call, "args", {})
    )


def _before_parts(message: _Object, content: _Object) -> Iterator[ServerMessage]:
    if "setupComplete" in message:
        yield Ready()
    activity = _object(message, "voiceActivity")
    signal = _get(activity, "type", "") or _get(
        _object(message, "voiceActivityDetectionSignal"), "vadSignalType", ""
    )
    if signal in _VOICE_STARTED:
        yield (
            SpeechBegan()
            if _VOICE_STARTED[signal]
            else SpeechOver(_seconds(activity, "audioOffset"))
        )
    if text := _get(_object(content, "inputTranscription"), "text", ""):
        yield UserText(text)
    if text := _get(_object(content, "outputTranscription"), "text", ""):
        yield ReplyText(text)


def _after_parts(message: _Object, content: _Object) -> Iterator[ServerMessage]:
    yield from map(_call, _objects(_object(message, "toolCall"), "functionCalls"))
    if ids := _get(_object(message, "toolCallCancellation"), "ids", list[Any]()):
        yield CallsCancelled(tuple(map(str, ids)))
    if sources := tuple(_sources(_object(content, "groundingMetadata"))):
        yield Sources(sources)
    if content.get("interrupted"):
        yield CutOff()
    if content.get("generationComplete"):
        yield Generated()
    if content.get("waitingForInput"):
        yield Hesitating()
    tokens = _tokens(usage) if (usage := _object(message, "usageMetadata")) else None
    if content.get("turnComplete"):
        reason = _get(content, "turnCompleteReason", "")
        yield TurnComplete(
            more_to_come=content.get("interactionStatus") == "IN_PROGRESS",
            reason=reason if reason and not reason.endswith("UNSPECIFIED") else None,
            tokens=tokens,
        )
    elif tokens:
        yield Billed(tokens)
    if "sessionResumptionUpdate" in message:
        update = _object(message, "sessionResumptionUpdate")
        handle = _get(update, "newHandle", "") if update.get("resumable") else ""
        yield Resumption(handle or None, _integer(update, "lastConsumedClientMessageIndex"))
    if "goAway" in message:
        yield GoAway(_seconds(_object(message, "goAway"), "timeLeft") or 0.0)


def _sources(grounding: _Object) -> Iterator[Source]:
    for chunk in _objects(grounding, "groundingChunks"):
        page = _object(chunk, "web")
        if url := _get(page, "uri", ""):
            yield Source(_get(page, "title", ""), url)


def _tokens(usage: _Object) -> Tokens:
    def count(*keys: str) -> int:
        return sum(_integer(usage, key) or 0 for key in keys)

    def by_modality(*keys: str) -> dict[str, int]:
        counts: dict[str, int] = {}
        for detail in (detail for key in keys for detail in _objects(usage, key)):
            modality = _get(detail, "modality", "unspecified").lower()
            counts[modality] = counts.get(modality, 0) + (_integer(detail, "tokenCount") or 0)
        return counts

    # Vertex says "candidates" where the Gemini API says "response".
    return Tokens(
        input_tokens=count("promptTokenCount", "toolUsePromptTokenCount"),
        output_tokens=count("responseTokenCount") or count("candidatesTokenCount"),
        thought_tokens=count("thoughtsTokenCount"),
        cached_tokens=count("cachedContentTokenCount"),
        input_by_modality=by_modality("promptTokensDetails", "toolUsePromptTokensDetails"),
        output_by_modality=by_modality("responseTokensDetails")
        or by_modality("candidatesTokensDetails"),
    )


def _get(parent: _Object, key: str, default: _T) -> _T:
    """The value under a key, if it has the type of the default."""
    value: Any = parent.get(key)
    return cast(_T, value) if type(value) is type(default) else default


def _object(parent: _Object, key: str) -> _Object:
    value: Any = parent.get(key)
    return cast(_Object, value) if type(value) is dict else _NOTHING


def _objects(parent: _Object, key: str) -> list[_Object]:
    value: Any = parent.get(key)
    items = cast(list[Any], value) if type(value) is list else ()
    return [item for item in items if type(item) is dict]


def _integer(parent: _Object, key: str) -> int | None:
    """Protobuf's JSON writes 64-bit integers as strings."""
    digits = str(parent.get(key))
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 16 else None


def _seconds(parent: _Object, key: str) -> float | None:
    duration = re.fullmatch(r"([0-9]{1,9}(\.[0-9]*)?)s", _get(parent, key, ""))
    return float(duration[1]) if duration else None
