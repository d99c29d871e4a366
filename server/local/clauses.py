"""Cut a stream of text into pieces worth speaking: a short first one, then longer ones.

The user hears nothing until the first piece has been written and synthesised, so that one ends at
the first place where a voice could pause. Later ones are made while it plays, and can wait for a
better place.
"""

import re
from collections.abc import AsyncGenerator, AsyncIterable

from ..model import Call

FIRST_CLAUSE_WORDS = 2
CLAUSE_WORDS = 5
MAX_FIRST_WORDS = 8
MAX_WORDS = 24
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


async def in_clauses(pieces: AsyncIterable[str | Call]) -> AsyncGenerator[str | Call]:
    """The same text, spacing included, regrouped. Calls keep their place."""
    text, first = "", True
    async for piece in pieces:
        if isinstance(piece, Call):
            if text.strip():
                yield text
            text = ""
            yield piece
            continue
        text = (text + piece).lstrip() if first else text + piece
        while end := _clause_end(text, first):
            yield text[:end]
            text, first = text[end:], False
    if text.strip():
        yield text.rstrip()


def _clause_end(text: str, first: bool) -> int:
    for count, match in enumerate(WORD.finditer(text, 0, MAX_CHARACTERS), 1):
        word = match[1].rstrip("\"')\u201d\u2019*")
        abbreviated = NOT_AN_END.fullmatch(word) or (count == 1 and LIST_NUMBER.fullmatch(word))
        if match[2] == "\n" or (word.endswith((".", "!", "?")) and not abbreviated):
            return match.end(1)
        if word.endswith((",", ";", ":")) and count >= (
            FIRST_CLAUSE_WORDS if first else CLAUSE_WORDS
        ):
            return match.end(1)
        if word in JOINTS and count > (CLAUSE_WORDS if first else MAX_WORDS // 2):
            return len(text[: match.start()].rstrip())
        if count >= (MAX_FIRST_WORDS if first else MAX_WORDS):
            return match.end(1)
    return MAX_CHARACTERS if len(text) > MAX_CHARACTERS else 0
