"""Reads a recording into cues: what the server sent, and how far the client had got by then.

A live client will not send the recorded one's messages: its words differ, and so does the way that
it splits its audio. So both are measured by the same `Progress`, in typed turns, utterances and
results, and a frame is due once the live client's has reached the recorded one's.
"""

import codecs
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from .dialect import Json
from .errors import Refusal, ServerError
from .gemini.reading import read

MAX_RECORDING_BYTES = 512 * 2**20

_FIELDS = {"at": (int, float), "message": (dict,), "text": (str,), "close": (dict,)}
_CLOSE_CODES = {*range(1000, 1004), *range(1007, 1015), *range(3000, 5000)}


@dataclass(slots=True)
class Progress:
    """How much a client has said, in measures that do not depend on how it splits its messages."""

    typed: int = 0
    results: int = 0
    started: int = 0
    ended: int = 0
    audio_bytes: int = 0
    manual: bool = False
    seeding: bool = False
    called: bool = False

    def client_sent(self, message: Json) -> None:
        kind, body = read(message, vertex=None)
        if kind == "setup":
            detection = body.get("realtimeInputConfig", {}).get("automaticActivityDetection", {})
            self.manual = detection.get("disabled", False)
            self.seeding = body.get("historyConfig", {}).get("initialHistoryInClientContent", False)
        elif kind == "toolResponse" and self.called:
            self.results += len(body.get("functionResponses", ()))
        elif kind == "toolResponse" or body.get("text") or body.get("turnComplete"):
            self.typed += not self.seeding
            self.seeding = False
        elif kind == "realtimeInput":
            self._realtime(body)

    def server_sent(self, message: Json | str) -> None:
        self.called |= isinstance(message, dict) and "toolCall" in message

    def end_speech(self) -> None:
        self.ended = self.started

    def reaches(self, recorded: "Progress") -> bool:
        # Without marks, the recorded client may have finished speaking with any of its audio.
        ended = recorded.ended if recorded.manual else recorded.started
        spoke = self.started >= recorded.started and self.ended >= ended
        streamed = not self.manual and self.audio_bytes >= recorded.audio_bytes > 0
        return (
            (spoke or streamed)
            and self.typed >= recorded.typed
            and self.results >= recorded.results
        )

    def _realtime(self, body: Json) -> None:
        blobs = [body.get("audio", {}), *body.get("mediaChunks", ())]
        audio = [blob for blob in blobs if blob.get("mimeType", "").startswith("audio/")]
        self.audio_bytes += sum(len(blob.get("data", b"")) for blob in audio)
        if "activityStart" in body or (audio and not self.manual):
            self.started = self.ended + 1
        if "activityEnd" in body or body.get("audioStreamEnd"):
            self.end_speech()


@dataclass(frozen=True, slots=True)
class Close:
    code: int | None
    reason: str


@dataclass(frozen=True, slots=True)
class Cue:
    after: Progress
    pause: float
    frame: Json | str | Close


def load(path: Path) -> list[list[Cue]]:
    """The cues of each connection in a recording."""
    connections: list[list[Cue]] = []
    progress, clock = Progress(), 0.0
    for number, line in _lines(path):
        at = line.get("at", clock)
        pause, clock = max(at - clock, 0), at
        message = line.get("message", {})
        if line["from"] == "client" and "setup" in message:
            connections.append([])
            progress = Progress()
        if not connections:
            raise ServerError(f"{path}, line {number}: a recording starts with the client's setup.")
        if line["from"] == "client":
            with suppress(Refusal):  # If the server minded, its close is in the recording.
                progress.client_sent(message)
            continue
        # Some clients speak before setupComplete, but no client must.
        after = replace(progress) if connections[-1] else Progress()
        if "close" in line:
            connections[-1].append(Cue(after, pause, _close(line["close"])))
        else:
            connections[-1].append(Cue(after, pause, line.get("text", message)))
            progress.server_sent(message)
            if not progress.manual and _completes_turn(message):
                progress.end_speech()
    if not any(connections):
        raise ServerError(f"{path} holds nothing from a server.")
    return connections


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


def _completes_turn(message: Json) -> bool:
    match message:
        case {"serverContent": {"turnComplete": True}}:
            return True
        case _:
            return False
