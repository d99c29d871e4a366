"""Redacting a text that may hold only a part of a secret, which `redact` would not recognise.

If the rest is in a neighbouring text, the two are redacted together. If it was never said, the
text is `cut`, and loses an end that could begin a secret. Either way the part is remembered, since
a history that is told to a new connection repeats it, with nothing to show that it is a part.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from .alignment import Alignment

T = TypeVar("T")

WITHHELD = "[withheld]"
REACH = 200
"""Characters that a secret is taken to have at most, where one is looked for in pieces."""
MAX_SECRETS = 256
MAX_PARTS = 2000

_CONTEXT = 8
_SHORTEST_START = 3
_DIGIT = r"(?i:zero|oh|one|two|three|four|five|six|seven|eight|nine)"
_GROUP = r"[A-Z]*+\d[A-Z\d]*+"
_OPEN_END = re.compile(
    rf"(?<![A-Za-z0-9])(?:{_GROUP}(?:[\s,./-]++{_GROUP})*|{_DIGIT}(?:[\s,-]++{_DIGIT})+"
    r"|[\w.+-]+@[\w.-]*)(?=[\s,…-]*$)"
)
_BETWEEN_WORDS = r"(?!(?<=[A-Za-z0-9])[A-Za-z0-9])"
_WORD_START = re.compile(r"(?<![A-Za-z0-9])\w")
_SENTENCE_END = re.compile(r"(?<!\d)(?:[.!?؟।][\"'”’)]*(?=\s|$)|[。！？])")  # noqa: RUF001
_ESCAPES = re.compile(r'(?:\\(?:["\\/nrt]|u[0-9a-fA-F]{4}))+')
_PAUSE = " .,。、"


class Texts:
    """For one thread at a time."""

    def __init__(self, redact: Callable[[str], object], failed: Callable[[str], None]) -> None:
        """`failed` is told the first time that `redact` fails, and how."""
        self._redact = redact
        self._failed: Callable[[str], None] | None = failed
        self._secrets: dict[str, None] = {}
        """The letters and digits of what was lately removed."""
        self._parts: dict[str, str] = {}
        """What stands for each part of a secret, both with a little of their surroundings."""

    def text(self, text: str, *, before: str = "", after: str = "", cut: bool = False) -> str:
        """`before` and `after` were said next to it. If it is `cut`, it may end in mid-secret."""
        alone = safe = self._whole(text)
        if text.strip() and (before or after):
            safe = self._among(before[-REACH:].rstrip(_PAUSE), text, after[:REACH], alone)
        if cut or text.endswith("…"):
            safe = self._without_open_end(safe)
        self._note_parts(alone, safe)
        return safe

    def beginning(self, part: str, whole: str, safe: str) -> str:
        """`safe` is the redacted form of `whole`."""
        if not whole.startswith(part):
            return self.text(part, cut=True)
        if part == whole:
            return safe
        safe_part = Alignment(whole, safe).piece(0, len(part))
        self._note_parts(self._whole(part), safe_part)
        return safe_part

    def _whole(self, text: str) -> str:
        safe = self._apply(text)
        # JSON that is quoted in a text spells a secret otherwise, or joins an "n" to its start.
        if "\\" in safe and (plain := _ESCAPES.sub(_unescaped, safe)) != safe:
            safe = again if (again := self._apply(plain)) != plain else safe
        for part in [part for part in self._parts if part in safe]:
            pattern = _BETWEEN_WORDS + re.escape(part) + _BETWEEN_WORDS
            safe = self._parts[part].join(re.split(pattern, safe))
        return safe

    def _apply(self, text: str) -> str:
        if not text:
            return text
        try:
            safe = self._redact(text)
        except Exception as error:
            return self._fail(f"raised {type(error).__name__}")
        if not isinstance(safe, str):
            return self._fail(f"returned {type(safe).__name__}, not a string")
        for edit in Alignment(text, safe).edits:
            if _SHORTEST_START < edit.end - edit.start <= REACH:
                _keep(self._secrets, _letters(text[edit.start : edit.end]), None, MAX_SECRETS)
        return safe

    def _fail(self, how: str) -> str:
        failed, self._failed = self._failed, None
        if failed:
            failed(how)
        return WITHHELD

    def _among(self, before: str, text: str, after: str, alone: str) -> str:
        """A transcriber ends each utterance with a stop, even in the middle of a number."""
        words = text.strip().rstrip(_PAUSE)
        lead, _, stop = text.partition(words) if words else (text, "", "")
        for gap in (" ", ""):
            pieces = [piece for piece in (before, words, after.strip()) if piece]
            safe = self._whole(whole := gap.join(pieces))
            if safe == whole or safe == gap.join(map(self._whole, pieces)):
                continue
            start = len(before + gap) if before else 0
            aligned, end = Alignment(whole, safe), start + len(words)
            if any(max(e.start, start) < min(e.end, end) for e in aligned.edits):
                part = lead + aligned.part(start, end) + stop
                return part if alone in (text, part) else self._whole(part)
        return alone

    def _without_open_end(self, text: str) -> str:
        first, end = max(0, len(text) - REACH), len(text.rstrip(" ,…-\n"))
        starts = [found.start()] if (found := _OPEN_END.search(text, first)) else []
        for word in _WORD_START.finditer(text, first):
            tail = _letters(text[word.start() :])
            if len(tail) >= _SHORTEST_START and any(s.startswith(tail) for s in self._secrets):
                starts.append(word.start())
        return text[: min(starts)] + WITHHELD + text[end:] if starts else text

    def _note_parts(self, alone: str, safe: str) -> None:
        for start, end, new_start, new_end in Alignment(alone, safe).edits:
            if 0 < end - start <= REACH:
                lead = alone[max(0, start - _CONTEXT) : start]
                if start > _CONTEXT:  # begin between words
                    lead = re.sub(r"^[A-Za-z0-9]*\s*", "", lead) or _last_word(alone[:start])
                part, stand_in = lead + alone[start:end], lead + safe[new_start:new_end]
                if len(part) > _SHORTEST_START:  # or it would be found everywhere
                    _keep(self._parts, part, stand_in, MAX_PARTS)


def finished_part(raw: str, safe: str, *, typed: bool = False) -> str:
    """For a text that may yet go on: `safe`, short of any end that could be half a secret.

    What is typed needs no full stop to be a whole sentence, but a number can go on in another turn.
    """
    words = safe.rstrip()
    if words[-1:] != raw.rstrip()[-1:]:
        return safe  # it ends in a secret that was recognised
    if (has_stop := words.endswith((".", "!", "?", "。"))) or typed:
        found = _OPEN_END.search(words[:-1] if has_stop else words, max(0, len(words) - REACH))
        return words[: found.start()] + WITHHELD if found else safe
    end = max((found.end() for found in _SENTENCE_END.finditer(words)), default=0)
    return safe if end == len(words) else f"{words[:end]} {WITHHELD}".lstrip()


def _last_word(text: str) -> str:
    return found[0] if (found := re.search(r"[A-Za-z0-9]*\s*$", text[-REACH:])) else ""


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text)).casefold()


def _unescaped(escapes: re.Match[str]) -> str:
    with suppress(ValueError):
        return json.loads(f'"{escapes[0]}"')
    return escapes[0]


def _keep(kept: dict[str, T], key: str, value: T, most: int) -> None:
    kept.pop(key, None)
    kept[key] = value
    if len(kept) > most:
        del kept[next(iter(kept))]
