"""Holding a recording back in memory, so that no file ever has what must be taken out of it.

Whether a piece of sound or text is harmless shows only when its turn has settled. So all entries
wait in one line, and leave it in order. If the line grows too long, the oldest leave early, without
the sound that nothing vouches for yet.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import orjson

from ...events import Event, ModelAudio
from ...providers.traffic import opens_connection
from ...redaction import WITHHELD, Redaction
from ...redaction.recent import SETTLE_SECONDS
from ...serial import to_json
from ..files import Files
from .exchanges import NEVER, Exchanges, Stretch, keeps
from .frames import Frames, Sound, WirePassage
from .passages import Moment

MAX_HELD_BYTES = 64 << 20
"""Five minutes or so of a conversation."""
ENTRY_BYTES = 1000
LONGEST_REASON = 120
"""A close's reason of this many bytes has been cut to fit its frame."""


class _Entry(NamedTuple):
    moment: Moment
    size: int
    write: Callable[[], None]


class HeldFiles:
    """Stands in for `Files`, on the recorder's thread."""

    def __init__(self, directory: Path, at: float, redaction: Redaction) -> None:
        self._files = Files(directory, at, redacted=True)
        self._redaction = redaction
        self._frames = Frames(redaction)
        self._exchanges = Exchanges(redaction)
        self._line: deque[_Entry] = deque()
        self._bytes = 0
        self._now = Moment(at)
        self._looked_at = at
        self._mic: list[Stretch] = []
        self._played: list[Stretch] = []
        self._replies: set[WirePassage] = set()

    def event(self, event: Event) -> None:
        now = self._tick(event.at)
        piece = self._exchanges.take(now, event, self._frames.sounding)

        def write() -> None:
            if piece:
                self._files.event(replace(cast(Any, event), text=piece.redacted))
            elif isinstance(event, ModelAudio):  # of which only the length is written
                self._files.event(event)
            else:
                self._files.event(self._exchanges.redacted(event))

        self._hold(write, len(event.pcm if isinstance(event, ModelAudio) else str(to_json(event))))

    def frame(self, at: float, sender: str, data: bytes) -> None:
        now = self._tick(at)
        message = _object_in(data)
        if message is not None:
            if sender == "client" and opens_connection(message):
                self._frames.disconnected()
            self._frames.take(now, sender, message)

        def keeps_sound(sound: Sound) -> bool:
            return sound.reply in self._replies if sound.reply else keeps(self._mic, now)

        def write() -> None:
            try:
                safe = None if message is None else self._frames.redacted(message, keeps_sound)
                frame = WITHHELD.encode() if safe is None else orjson.dumps(safe)
            except (RecursionError, orjson.JSONEncodeError):
                frame = WITHHELD.encode()
            self._files.frame(at, sender, frame)

        self._hold(write, len(data))

    def socket_closed(self, at: float, code: int, reason: str) -> None:
        self._tick(at)
        cut = len(reason.encode(errors="replace")) >= LONGEST_REASON

        def write() -> None:
            safe = self._redaction.text(reason, cut=cut).encode(errors="replace").decode()
            self._files.socket_closed(at, code, safe)

        self._hold(write, 0)

    def sound(self, at: float, *blocks: bytes) -> None:
        now = self._tick(at)

        def write() -> None:
            mic = keeps(self._mic, now)
            kept = zip(blocks, (mic, mic, keeps(self._played, now)), strict=True)
            self._files.sound(at, *(block if keep else bytes(len(block)) for block, keep in kept))

        self._hold(write, sum(map(len, blocks)))

    def wait(self, at: float) -> None:
        """Time has passed with nothing to record."""
        self._tick(at)

    def flush(self) -> None:
        now = self._now.at
        if now - self._looked_at >= 1 or self._bytes > MAX_HELD_BYTES:
            self._looked_at = now
            waits = (*self._exchanges.unsettled_since(now), *self._frames.unsettled_since(now))
            self._release(max(min((Moment(now - SETTLE_SECONDS), *waits)), self._overflow()), now)

    def finish(self) -> None:
        """No more is to come, so everything has settled."""
        self._exchanges.unsettled_since(math.inf)
        self._release(NEVER, math.inf)

    def close(self) -> None:
        self._line.clear()
        self._files.close()

    def _tick(self, at: float) -> Moment:
        self._now = Moment(max(at, self._now.at), self._now.number + 1)
        return self._now

    def _hold(self, write: Callable[[], None], size: int) -> None:
        self._line.append(_Entry(self._now, size + ENTRY_BYTES, write))
        self._bytes += size + ENTRY_BYTES

    def _overflow(self) -> Moment:
        """Up to where entries must leave to make room."""
        until = Moment(-math.inf)
        surplus = self._bytes - MAX_HELD_BYTES * 3 // 4 if self._bytes > MAX_HELD_BYTES else 0
        for entry in self._line:
            if surplus <= 0:
                break
            until, surplus = entry.moment, surplus - entry.size
        return until

    def _release(self, until: Moment, now: float) -> None:
        if not self._line or self._line[0].moment > until:
            return
        # Turns go first, since they show which parts of secrets a frame may be repeating.
        self._frames.judge(until, self._exchanges.judge(until), now)
        self._mic, self._played, self._replies = self._exchanges.sound()
        while self._line and self._line[0].moment <= until:
            entry = self._line.popleft()
            self._bytes -= entry.size
            entry.write()
        self._files.flush()
        self._exchanges.forget(until)
        self._frames.forget(until.at)


def _object_in(data: bytes) -> dict[str, Any] | None:
    """None for a broken frame, in which sound and words cannot be told apart."""
    try:
        message = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return cast("dict[str, Any]", message) if isinstance(message, dict) else None
