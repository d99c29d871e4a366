"""A text that arrives in pieces. It is redacted whole, and each piece is cut from the result."""

from dataclasses import dataclass
from typing import NamedTuple

from ...redaction.alignment import Alignment


class Moment(NamedTuple):
    """Much can happen at one time, so entries are counted too."""

    at: float
    number: float = 0

    def shifted(self, seconds: float) -> "Moment":
        return Moment(self.at + seconds)


@dataclass(eq=False, slots=True)
class Passage:
    began: Moment
    text: str = ""
    changed_at: float = 0.0
    finished: bool = False
    """Its end was announced, so it does not break off."""
    _redacted: tuple[str, Alignment] | None = None

    @property
    def is_judged(self) -> bool:
        return self._redacted is not None

    @property
    def was_changed(self) -> bool:
        return self._redacted is None or self._redacted[0] != self.text

    def add(self, text: str, at: float) -> "Piece":
        start = len(self.text)
        self.text, self.changed_at, self._redacted = self.text + text, at, None
        return Piece(self, start, len(self.text))

    def judge(self, safe: str) -> None:
        self._redacted = safe, Alignment(self.text, safe)

    def between(self, start: int, end: int) -> str:
        assert self._redacted, "it is judged before a piece is written"
        return self._redacted[1].piece(start, end) if start < end else ""


@dataclass(frozen=True, slots=True)
class Piece:
    passage: Passage
    start: int
    end: int

    @property
    def redacted(self) -> str:
        return self.passage.between(self.start, self.end)
