"""Reads a recording into cues: what the server sent, and how far the client had got by then.

A live client will not send the recorded one's messages: its words differ, and so does the way that
it splits its audio. So both are measured by their protocol's `Progress`, and a frame is due once
the live client's has reached the recorded one's.
"""

import codecs
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import orjson

from .dialect import Json, ProtocolName
from .errors import Refusal, ServerError
from .gemini.progress import GeminiProgress
from .openai.progress import OpenAIProgress, greeting_for

MAX_RECORDING_BYTES = 512 * 2**20

_OPENINGS = ("session.created", "session.update")
_FIELDS = {"at": (int, float), "message": (dict,), "text": (str,), "close": (dict,)}
_CLOSE_CODES = {*range(1000, 1004), *range(1007, 1015), *range(3000, 5000)}


class Progress(Protocol):
    """Follows one client, recorded or live. What is `due` comes from `recorded` of its class."""

    @property
    def streaming(self) -> bool:
        """Whether it is in an utterance whose end it will not mark."""
        ...

    def client_sent(self, message: Json) -> None: ...

    def end_speech(self) -> None: ...

    def recorded(self, message: Json) -> Any:
        """Take a frame of the recorded server, and return what a client must reach to get it."""
        ...

    def reaches(self, due: Any) -> bool: ...

    def play(self, message: Json, due: Any) -> Json:
        """The frame as this live client is to get it."""
        ...


PROGRESS: dict[ProtocolName, Callable[[], Progress]] = {
    "gemini": GeminiProgress,
    "openai": OpenAIProgress,
}


@dataclass(frozen=True, slots=True)
class Close:
    code: int | None
    reason: str


@dataclass(frozen=True, slots=True)
class Cue:
    due: object
    pause: float
    frame: Json | str | Close


@dataclass(frozen=True, slots=True, eq=False)
class Recorded:
    """One connection."""

    protocol: ProtocolName
    cues: list[Cue]


def load(path: Path) -> list[Recorded]:
    connections = [
        Recorded(protocol, list(_cues(protocol, lines))) for protocol, lines in _connections(path)
    ]
    if not any(each.cues for each in connections):
        raise ServerError(f"{path} holds nothing from a server.")
    return connections


def _connections(path: Path) -> list[tuple[ProtocolName, list[Json]]]:
    """On OpenAI either side may speak first, so either of two events can start a connection."""
    found: list[tuple[ProtocolName, list[Json]]] = []
    for number, line in _lines(path):
        protocol, lines = found[-1] if found else (None, list[Json]())
        kind = _type_of(line)
        if line["from"] == "client" and "setup" in line.get("message", {}):
            found.append(("gemini", []))
        elif kind in _OPENINGS and (protocol != "openai" or _follows_an_end(line, lines[-1])):
            found.append(("openai", []))
        elif kind == "session.created" and any(each["from"] == "server" for each in lines):
            eager = _type_of(lines[-1]) == "session.update"
            found.append(("openai", [lines.pop()] if eager else []))
        elif not found:
            raise ServerError(
                f"{path}, line {number}: a recording starts with the client's setup, "
                "or with session.created."
            )
        found[-1][1].append(line)
    return found


def _type_of(line: Json) -> object:
    return line.get("message", {}).get("type")


def _follows_an_end(line: Json, previous: Json) -> bool:
    """Our own recorder times each connection from its start."""
    return "close" in previous or line.get("at", math.inf) < previous.get("at", 0)


def _cues(protocol: ProtocolName, lines: list[Json]) -> Iterator[Cue]:
    progress, clock = PROGRESS[protocol](), 0.0
    # Some clients speak before the server's first frame, but no client must.
    at_once: object = PROGRESS[protocol]().recorded({})
    first = True
    for line in lines:
        at = line.get("at", clock)
        pause, clock = max(at - clock, 0), at
        message = line.get("message", {})
        if line["from"] == "client":
            with suppress(Refusal):  # If the server minded, its close is in the recording.
                progress.client_sent(message)
            continue
        if first and protocol == "openai" and (greeting := greeting_for(message)):
            yield Cue(at_once, 0, greeting)
            first = False
        due = progress.recorded(message)
        frame = _close(line["close"]) if "close" in line else line.get("text", message)
        yield Cue(at_once if first else due, pause, frame)
        first = False


def _lines(path: Path) -> list[tuple[int, Json]]:
    try:
        if path.exists() and not path.is_file():
            raise ServerError(f"{path} is not a file.")
        if path.stat().st_size > MAX_RECORDING_BYTES:
            raise ServerError(f"{path} is larger than {MAX_RECORDING_BYTES // 2**20} MB.")
        texts = path.read_bytes().removeprefix(codecs.BOM_UTF8).split(b"\n")
    except OSError as error:
        raise ServerError(f"Cannot read {path}: {error.strerror}.") from error
    lines: list[tuple[int, Json]] = []
    for number, text in enumerate(texts, 1):
        if not text.strip():
            continue
        try:
            line = orjson.loads(text)
            orjson.dumps(line)  # It writes less deeply than it reads.
        except (orjson.JSONDecodeError, TypeError):
            if lines and number == len(texts):
                break  # The recorder was stopped in the middle of its last line.
            raise ServerError(f"{path}, line {number}: not JSON in UTF-8.") from None
        if not _is_frame(line):
            raise ServerError(
                f'{path}, line {number}: expected "from" (client or server), '
                'one of "message", "text" and "close", and at most a number as "at".'
            )
        lines.append((number, line))
    return lines


def _is_frame(line: Any) -> bool:
    match line:
        case {"from": "client" | "server"}:
            fields = _FIELDS.keys() & line.keys()
            typed = all(isinstance(line[name], _FIELDS[name]) for name in fields)
            return typed and len(fields - {"at"}) == 1
        case _:
            return False


def _close(close: Json) -> Close:
    # Any other code stands for a connection that ended with no close frame.
    code = next((code for code in _CLOSE_CODES if code == close.get("code")), None)
    return Close(code, str(close.get("reason") or ""))
