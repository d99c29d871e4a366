"""The user's speech on its way out: into the server's buffer, and kept until it has words.

A new connection can be told only what we have. The reply to an utterance often comes before its
transcript, and the core lets go of the sound at the reply. So the sound is kept here, from one
connection to the next, and stands in for the words if they never came.
"""

from collections import deque
from typing import TYPE_CHECKING

from ...core.ports import INPUT_BYTES_PER_SECOND, OUTPUT_RATE
from ...core.turns import LATE_TRANSCRIPTS
from .sender import Sender

if TYPE_CHECKING:
    from .upsample import Upsampler

SHORTEST_COMMIT = 2 * OUTPUT_RATE * 110 // 1000
"""Bytes. The server refuses less than 100 ms."""
LONGEST_KEPT = 60 * INPUT_BYTES_PER_SECOND
"""Of one turn: its end, if it is longer."""
_SLACK = INPUT_BYTES_PER_SECOND
"""So that old sound is let go once a second, and not with every block."""


def new_upsampler() -> "Upsampler":
    from .upsample import Upsampler

    return Upsampler()


class Untranscribed:
    """The sound of the latest turns that have no words. It outlives a connection."""

    def __init__(self) -> None:
        self._sound: dict[int, bytes] = {}
        self._words: dict[int, str] = {}

    def keep(self, turn: int, pcm: bytes, *, goes_on: bool) -> None:
        earlier = self._sound.pop(turn, b"")
        if not goes_on:
            self._words.pop(turn, None)
        self._sound[turn] = (earlier + pcm if goes_on else pcm)[-LONGEST_KEPT:]
        if len(self._sound) > LATE_TRANSCRIPTS:
            del self._sound[next(iter(self._sound))]

    def transcribed(self, turn: int, words: str) -> None:
        self._sound.pop(turn, None)
        self._words[turn] = words
        if len(self._words) > LATE_TRANSCRIPTS:
            del self._words[next(iter(self._words))]

    def words_before(self, turn: int) -> str:
        """Of a turn that went on after it had been transcribed: they are not in its sound."""
        return self._words.get(turn, "")

    def at_24_khz(self, turn: int) -> bytes | None:
        if not (pcm := self._sound.get(turn)):
            return None
        upsample = new_upsampler()
        return (upsample(pcm) + upsample.finish()).ljust(SHORTEST_COMMIT, b"\0")


class InputBuffer:
    """Our side of the server's input audio buffer."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._upsample: Upsampler | None = None
        self._uncommitted = 0
        self._recent: deque[bytes] = deque()
        self._start = self._end = 0
        """Where the recent sound stands among all that this connection has been given."""

    def append(self, pcm: bytes) -> None:
        upsample = self._upsample = self._upsample or new_upsampler()
        if sound := upsample(pcm):
            self._sender.audio(sound)
            self._uncommitted += len(sound)
        self._recent.append(pcm)
        self._end += len(pcm)
        if self._end - self._start > LONGEST_KEPT + _SLACK:
            while self._end - self._start - len(self._recent[0]) >= LONGEST_KEPT:
                self._start += len(self._recent.popleft())

    def commit(self, turn: int) -> None:
        rest = self._upsample.finish() if self._upsample else b""
        self._sender.audio(rest.ljust(SHORTEST_COMMIT - self._uncommitted, b"\0"))
        self._sender.send("input_audio_buffer.commit", turn)
        self._upsample, self._uncommitted = None, 0

    def clear(self) -> None:
        """An utterance that was never ended must not become the start of the next."""
        if self._uncommitted:
            self._sender.send("input_audio_buffer.clear")
            self._upsample, self._uncommitted = None, 0
            self.take()

    def take(self, since: float = 0.0, until: float | None = None) -> bytes:
        """The sound between two offsets in seconds. What comes before the second is let go."""
        first = max(0, _position(since) - self._start)
        sound = b"".join(self._recent)
        last = min(max(0, _position(until) - self._start), len(sound)) if until else len(sound)
        self._recent, self._start = deque([sound[last:]]), self._start + last
        return sound[first:last]


def _position(seconds: float) -> int:
    return int(seconds * INPUT_BYTES_PER_SECOND) & ~1
