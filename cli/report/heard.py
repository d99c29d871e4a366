"""Dividing a turn's reply into the passages between its calls, and each into heard and unheard.

The record has one text and one heard text for the whole turn. The transcript events show where each
passage began, but lack whatever came after a cut. A turn that was cut can speak again, so the heard
text is a beginning of each passage, and not always one of the whole.
"""

from collections.abc import Sequence

from ...live import Turn
from ..characters import boundary

_ENOUGH_TO_TELL = 12
"""Characters of a passage's beginning by which it is recognised."""


def divide(turn: Turn, shown: Sequence[str], *, was_cut: bool) -> list[tuple[str, str]]:
    """The heard and the unheard words of each passage, given what the events showed of each."""
    passages = _passages(turn.text, shown)
    if not (was_cut or turn.interrupted or turn.outcome != "answered"):
        return [(passage, "") for passage in passages]
    parts, rest = list[tuple[str, str]](), turn.played_text
    for number, passage in enumerate(passages):
        length = _heard_length(passage, rest, passages[number + 1 :])
        whole = boundary(passage, length)
        parts.append((passage[:whole], passage[whole:]))
        rest = rest[length:]
    if rest.strip():  # redaction has put other words in the heard text
        length = turn.text.rfind(" ", 0, _in_common(turn.text, turn.played_text)) + 1
        return [(turn.played_text, turn.text[length:]), *[("", "")] * (len(shown) - 1)]
    return parts


def _passages(text: str, shown: Sequence[str]) -> list[str]:
    """One that cannot be found is left in the passage before it."""
    starts, position = list[int | None](), 0
    for each in shown:
        start = text.find(each, position) if each else -1
        starts.append(None if start < 0 else boundary(text, start))
        position = position if start < 0 else start + len(each)
    first = next((number for number, start in enumerate(starts) if start is not None), 0)
    starts[first] = 0
    passages, end = list[str](), len(text)
    for start in reversed(starts):
        passages.append("" if start is None else text[start:end])
        end = end if start is None else start
    return passages[::-1]


def _heard_length(passage: str, heard: str, later: Sequence[str]) -> int:
    """The next passage may begin with the same letters as the unheard part of this one."""
    most = _in_common(passage, heard)
    if most in (len(passage), len(heard)):
        return most
    for length in range(most, -1, -1):
        rest = heard[length : length + _ENOUGH_TO_TELL]
        if any(each and rest.startswith(each[: len(rest)]) for each in later):
            return length
    return most


def _in_common(first: str, second: str) -> int:
    differ = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differ, min(len(first), len(second)))
