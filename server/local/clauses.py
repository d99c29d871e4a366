"""Cut a stream of text into pieces worth speaking: a short first one, then longer ones.

The user hears nothing until the first piece has been written and synthesised, so that one ends at
the first place where a voice could pause. Each later one is made while those before it play, so it
may be longer, and can wait for a better place.
"""

import re
from collections.abc import AsyncGenerator, AsyncIterable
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


async def in_clauses(pieces: AsyncIterable[str | Call]) -> AsyncGenerator[str | Call]:
    """The same text, spacing included, regrouped. Calls keep their place."""
    text, made = "", 0
    async for piece in pieces:
        if isinstance(piece, Call):
            if text.strip():
                yield text
            text = ""
            yield piece
            continue
        text = text + piece if made else (text + piece).lstrip()
        while end := _clause_end(text, LENGTHS[min(made, len(LENGTHS) - 1)]):
            yield text[:end]
            text, made = text[end:], made + 1
    if text.strip():
        yield text.rstrip()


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
