"""Microphone audio that is kept so that it can be sent again."""

from collections import deque

from .ports import INPUT_BYTES_PER_SECOND

MAX_SECONDS = 120
"""A service takes seconds of audio in a burst, but has closed on minutes of it."""
LOSS = f"More than {MAX_SECONDS} s of speech was waiting for an answer, so its start is lost."


class KeptAudio:
    """Positions count bytes from the beginning, including those since forgotten."""

    def __init__(self) -> None:
        self.start = self.taken = self.end = 0
        self._sent: deque[bytes] = deque()
        self._waiting: deque[bytes] = deque()

    def __bytes__(self) -> bytes:
        return b"".join(self._sent + self._waiting)

    @property
    def waiting(self) -> bool:
        return bool(self._waiting)

    def append(self, pcm: bytes) -> None:
        self._waiting.append(pcm)
        self.end += len(pcm)

    def take(self) -> bytes:
        """The next piece to send: about a second, if that much is waiting."""
        pcm = self._waiting.popleft()
        while self._waiting and len(pcm) < INPUT_BYTES_PER_SECOND:
            pcm += self._waiting.popleft()
        self._sent.append(pcm)
        self.taken = max(self.taken, self.start) + len(pcm)
        return pcm

    def rewind(self) -> None:
        self._sent, self._waiting = deque(), self._sent + self._waiting
        self.taken = self.start

    def forget_before(self, position: int) -> None:
        """To the sample, since a piece that was sent in a burst can hold the end of some speech."""
        self._forget_pieces_before(position)
        if (pieces := self._sent or self._waiting) and (size := (position - self.start) & ~1) > 0:
            pieces[0] = pieces[0][size:]
            self.start += size

    def keep_within(self, seconds: float) -> bool:
        """Forget the oldest audio if there is too much, and say whether there was."""
        start = self.start
        self._forget_pieces_before(self.end - int(seconds * INPUT_BYTES_PER_SECOND))
        return self.start > start

    def _forget_pieces_before(self, position: int) -> None:
        while (pieces := self._sent or self._waiting) and self.start + len(pieces[0]) <= position:
            self.start += len(pieces.popleft())
