"""The files of a recording. Each is valid after every flush."""

import json
import os
import time
import wave
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, cast

import orjson

from ..errors import ConfigurationError
from ..events import Event
from ..providers.traffic import opens_connection
from ..serial import to_json
from .masking import Masker

FORMAT_VERSION = 1
RATE = 16_000
TRACKS = ("mic.wav", "clean.wav", "played.wav")
EVENTS, WIRE, CLOCK = "events.jsonl", "wire.jsonl", "clock.jsonl"
CLOCK_TOLERANCE = 0.03
"""How far the sound may slip against the events' clock before a new mark says so."""


class Files:
    def __init__(self, directory: Path, at: float, *, redacted: bool = False) -> None:
        names = (EVENTS, WIRE, CLOCK, *TRACKS)
        if _never_connected(directory / EVENTS):
            for name in names:
                (directory / name).unlink(missing_ok=True)
        if taken := [name for name in names if (directory / name).exists()]:
            raise ConfigurationError(
                f"{directory} already holds a recording ({taken[0]}). Name another folder."
            )
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with ExitStack() as opened:
            self._files = {name: opened.enter_context(_create(directory / name)) for name in names}
            self._tracks = [opened.enter_context(_start_wav(self._files[name])) for name in TRACKS]
            heading = {"format": FORMAT_VERSION, "started_at": time.time() - at}
            self._line(CLOCK, heading | ({"redacted": True} if redacted else {}))
            self.flush()
            self._opened = opened.pop_all()
        self._masker = Masker()
        self._connected_at = at
        self._samples = 0
        self._offset = float("inf")

    def event(self, event: Event) -> None:
        record = to_json(event)
        for key in ("reason", "message", "error"):
            if isinstance(record.get(key), str):
                record[key] = self._masker.text(record[key])
        self._line(EVENTS, record)

    def frame(self, at: float, sender: str, data: bytes) -> None:
        try:
            message = orjson.loads(data)
            if isinstance(message, dict):
                self._message(at, sender, cast("dict[str, Any]", message))
                return
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            pass
        self._wire(at, sender, text=self._masker.text(data.decode(errors="replace")))

    def socket_closed(self, at: float, code: int, reason: str) -> None:
        self._wire(at, "server", close={"code": code, "reason": self._masker.text(reason)})

    def sound(self, at: float, *blocks: bytes) -> None:
        start = self._samples / RATE
        self._samples += len(blocks[0]) // 2
        offset = at - self._samples / RATE
        if abs(offset - self._offset) > CLOCK_TOLERANCE:
            self._offset = offset
            self._line(CLOCK, {"audio": start, "offset": round(offset, 4)})
        for track, block in zip(self._tracks, blocks, strict=True):
            track.writeframesraw(block)

    def flush(self) -> None:
        for track in self._tracks:
            track.writeframes(b"")  # brings the header up to date
        for file in self._files.values():
            file.flush()

    def finish(self) -> None:
        """After the last entry."""
        self.flush()

    def close(self) -> None:
        self._opened.close()

    def _message(self, at: float, sender: str, message: dict[str, Any]) -> None:
        self._masker.message(message)
        if sender == "client" and opens_connection(message):
            self._connected_at = at
            self._wire(at, sender, session_at=round(at, 4), message=message)
        else:
            self._wire(at, sender, message=message)

    def _wire(self, at: float, sender: str, **content: object) -> None:
        record = {"from": sender, "at": round(at - self._connected_at, 4), **content}
        self._files[WIRE].write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))

    def _line(self, name: str, record: object) -> None:
        # Not orjson, which refuses a lone surrogate or a very large integer from a tool.
        self._files[name].write(json.dumps(record, separators=(",", ":")).encode() + b"\n")


def _never_connected(events: Path) -> bool:
    """Such a recording must not stand in the way of the next attempt."""
    log = events.read_bytes() if events.is_file() and events.stat().st_size < 2**16 else b""
    return b'"type":"closed"' in log and b'"phase":"Active"' not in log


def _create(path: Path) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))


def _start_wav(file: BinaryIO) -> wave.Wave_write:
    track = wave.Wave_write(file)
    track.setparams((1, 2, RATE, 0, "NONE", ""))
    return track
