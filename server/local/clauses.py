"""Cut a stream of text into pieces worth speaking: a short first one, then longer ones.

The user hears nothing until the first piece has been written and synthesised, so that one ends at
the first place where a voice could pause. Each later one is made while those before it play, so it
may be longer, and can wait for a better place.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..model import Call


class Lengths(NamedTuple):
    """The words that a piece needs before it may end at each kind of place."""

    at_comma: int
    before_joint: int
    between_phrases: int
    anywhere: int


# For the first piece, the second and so on. The last goes for all the rest.
LENGTHS = (Lengths(2, 3, 3, 8), Lengths(3, 4, 7, 10), Lengths(5, 8, 14, 16), Lengths(5, 12, 24, 24))
MAX_CHARACTERS = 400

# A word counts once the space after it has come, so "3.5" and "1,000" are never cut.
WORD = re.compile(r"(\S+)(\s)")
NOT_AN_END = re.compile(r"(Mr|Mrs|Ms|Dr|Prof|St|vs|e\.g|i\.e|[A-HJ-Z])\.")
LIST_NUMBER = re.compile(r"\d+\.")
# A breath sounds natural before these.
JOINTS = frozenset(
    {"and", "but", "or", "so", "because", "which", "who", "that", "when", "where", "with"}
    | {"in", "on", "at", "for", "from", "to", "named", "called"}
)
# These belong with the next word.
LEANING = JOINTS | frozenset(
    {"a", "an", "the", "this", "my", "your", "his", "her", "its", "our", "their", "some", "no"}
    | {"of", "by", "as", "about", "into", "than", "if", "not", "very"}
    | {"i", "we", "they", "he", "she"}
)


class Clauses:
    """Regroups the text of one reply, spacing included. Calls keep their place."""

    def __init__(self) -> None:
        self._text = ""
        self._made = 0
        self._in_quotes = False  # The small model likes to quote its whole reply.

    def add(self, piece: str | Call) -> Iterator[str | Call]:
        if isinstance(piece, Call):
            yield from self.flush()
            yield piece
            return
        self._text = self._text + piece if self._made else (self._text + piece).lstrip()
        while end := _clause_end(self._text, LENGTHS[min(self._made, len(LENGTHS) - 1)]):
            yield from self._take(end)

    def flush(self) -> Iterator[str]:
        if end := len(self._text.rstrip()):
            yield from self._take(end)

    def _take(self, end: int) -> Iterator[str]:
        clause, self._text = self._text[:end], self._text[end:]
        self._in_quotes |= not self._made and clause.startswith('"')
        self._made += 1
        if clause := clause.replace('"', "") if self._in_quotes else clause:
            yield clause


def _clause_end(text: str, lengths: Lengths) -> int:
    for count, match in enumerate(WORD.finditer(text, 0, MAX_CHARACTERS), 1):
        word = match[1].rstrip("\"')\u201d\u2019*")
        abbreviated = NOT_AN_END.fullmatch(word) or (count == 1 and LIST_NUMBER.fullmatch(word))
        if match[2] == "\n" or (word.endswith((".", "!", "?")) and not abbreviated):
            return match.end(1)
        if word.endswith((",", ";", ":")) and count >= lengths.at_comma:
            return match.end(1)
        if word in JOINTS and count > lengths.before_joint:
            return len(text[: match.start()].rstrip())
        leans = abbreviated or word.lower() in LEANING
        if count >= (lengths.anywhere if leans else lengths.between_phrases):
            return match.end(1)
    return MAX_CHARACTERS if len(text) > MAX_CHARACTERS else 0
