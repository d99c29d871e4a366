"""Where a text's parts have gone in its redacted form.

`redact` gives back only a text. To redact a part, such as what was heard of a reply, the whole is
redacted and the part is cut from the result. So a poor alignment can misplace a cut, but can never
bring back anything that was removed.
"""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, takewhile
from typing import NamedTuple

_TOKEN = re.compile(r"[A-Za-z0-9]+|.", re.DOTALL)
_MOST_PAIRS = 4_000_000
"""Of tokens to compare. Beyond it, all from the first change to the last is one edit."""


class Edit(NamedTuple):
    start: int
    end: int
    new_start: int
    new_end: int


class Alignment:
    def __init__(self, raw: str, safe: str) -> None:
        self._safe = safe
        self.edits: list[Edit] = []
        for edit in _edits(raw, safe) if raw != safe else ():
            # The spaces inside a secret match those of its replacement only by chance.
            if self.edits and not raw[self.edits[-1].end : edit.start].strip(" -"):
                first = self.edits.pop()
                edit = edit._replace(start=first.start, new_start=first.new_start)
            self.edits.append(edit)

    def piece(self, start: int, end: int) -> str:
        """Pieces add up to the whole: a replacement is in the one in which its secret began."""
        return self._safe[self._place(start) : self._place(end)]

    def part(self, start: int, end: int) -> str:
        """With the replacement of every secret that reaches into it."""
        first = next((e.new_start for e in self.edits if e.start <= start < e.end), None)
        return self._safe[self._place(start) if first is None else first : self._place(end)]

    def _place(self, position: int) -> int:
        shift = 0
        for edit in self.edits:
            if position == 0 or position < edit.start or edit.start == position < edit.end:
                break
            if position < edit.end:
                return edit.new_end
            shift = edit.new_end - edit.end
        return position + shift


def _edits(raw: str, safe: str) -> Iterator[Edit]:
    old, new = _TOKEN.findall(raw), _TOKEN.findall(safe)
    old_at, new_at = ([0, *accumulate(map(len, tokens))] for tokens in (old, new))
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    steps = [("replace", 0, len(old), 0, len(new))]
    if len(old) * len(new) <= _MOST_PAIRS:
        steps = SequenceMatcher(None, old, new).get_opcodes()
    for kind, a, b, x, y in steps:
        if kind != "equal":
            yield Edit(old_at[head + a], old_at[head + b], new_at[head + x], new_at[head + y])


def _shared(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))
