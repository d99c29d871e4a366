"""A carrier's frames as values, and ours as its frames.

An event that is not known is skipped. A known one that lacks what it needs is a `LineError`, and
nothing else is ever raised, whatever the frame holds.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import orjson
import pybase64

from ..audio import ClearBuffer, Mark
from ..audio.protocol import KEYS
from ..audio.stream_audio import Piece
from .carriers import Carrier, Names
from .errors import LineError
from .markup import REJOIN
from .values import IncomingCall

RATE = 8000
LONGEST_ID = 200

_MULAW = ("audio/x-mulaw", "pcmu")
_Json: TypeAlias = Mapping[str, Any]


class Start(NamedTuple):
    call: IncomingCall
    envelope: Mapping[str, str]
    """What every frame to the carrier must hold."""


class Media(NamedTuple):
    chunk: int | None
    sound: bytes


class Key(NamedTuple):
    key: str


class Played(NamedTuple):
    name: str


class Complaint(NamedTuple):
    code: int | None


class Stop(NamedTuple):
    pass


Message: TypeAlias = Start | Media | Key | Played | Complaint | Stop


def parse(carrier: Carrier, frame: str | bytes) -> Message | None:
    message = json_object(frame)
    match message.get("event"):
        case "media":
            return _media(_object(message, "media"))
        case "mark":
            return Played(_text(_object(message, "mark"), "name"))
        case "dtmf":
            key = _text(_object(message, "dtmf"), "digit").upper()
            return Key(key) if key in KEYS else None
        case "start":
            return _start(carrier, message)
        case "stop":
            return Stop()
        case "error":
            return Complaint(_number(_object(message, "payload").get("code")))
        case _:
            return None


def encode(piece: Piece, envelope: Mapping[str, str]) -> str:
    match piece:
        case ClearBuffer():
            message = {"event": "clear", **envelope}
        case Mark(name):
            message = {"event": "mark", **envelope, "mark": {"name": name}}
        case _:
            payload = pybase64.b64encode_as_string(piece)
            message = {"event": "media", **envelope, "media": {"payload": payload}}
    return orjson.dumps(message).decode()


def json_object(frame: str | bytes) -> _Json:
    try:
        message = orjson.loads(frame)
    except orjson.JSONDecodeError:
        message = None
    if not isinstance(message, dict):
        raise LineError("malformed", "A frame was not a JSON object.")
    return cast(_Json, message)


def _media(media: _Json) -> Media | None:
    if media.get("track") in ("outbound", "outbound_track"):  # our own voice
        return None
    try:
        sound = pybase64.b64decode(_text(media, "payload"), validate=True)
    except ValueError:
        raise LineError("malformed", "A payload was not base64.") from None
    return Media(_number(media.get("chunk")), sound)


def _start(carrier: Carrier, message: _Json) -> Start:
    start = _object(message, "start")
    _check_format(_object(start, *carrier.media_format))
    given = _object(start, *carrier.parameters)
    parameters = {name: value for name, value in given.items() if isinstance(value, str)}
    rejoins = parameters.pop(REJOIN, None) is not None
    call = IncomingCall(carrier.name, _id(start, carrier.call_id), parameters, start, rejoins)
    name = carrier.stream_id
    return Start(call, {name: _id({**start, **message}, (name,))} if name else {})


def _check_format(format: _Json) -> None:
    """Anything else would be heard as noise."""
    encoding = str(format.get("encoding", _MULAW[0])).lower()
    rate = _number(format.get("sample_rate", format.get("sampleRate", RATE)))
    if encoding not in _MULAW or rate != RATE or _number(format.get("channels", 1)) != 1:
        raise LineError("unsupported", "The stream must be PCMU (µ-law), 8 kHz and mono.")


def _id(fields: _Json, names: Names) -> str:
    id = _text(fields, *names)
    if not (0 < len(id) <= LONGEST_ID and id.isprintable()):
        raise LineError("malformed", f"`{names[0]}` was not an id.")
    return id


def _object(fields: _Json, *names: str) -> _Json:
    value = _first(fields, names)
    if value is not None and not isinstance(value, dict):
        raise LineError("malformed", f"`{names[0]}` was not an object.")
    return cast(_Json, value or {})


def _text(fields: _Json, *names: str) -> str:
    if not isinstance(value := _first(fields, names), str):
        raise LineError("malformed", f"`{names[0]}` was missing, or not text.")
    return value


def _first(fields: _Json, names: Names) -> object:
    for name in names:
        if name in fields:
            return fields[name]
    return None


def _number(value: object) -> int | None:
    """Carriers write most numbers as text."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return value if type(value) is int else None
