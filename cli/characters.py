"""Text as a reader sees it, where one character may be many code points and run right to left.

A cut in the wrong place breaks an emoji or strips a letter of its accent. Arabic and Hebrew need
their direction marks, which a browser can confine.
"""

import re
import unicodedata

_JOINER = "\N{ZERO WIDTH JOINER}"
_DIRECTION_MARKS = "\u061c\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
# The two overrides are among these, since they make a text read as other than it is.
_UNREADABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_SKIN_TONE_OR_TAG = re.compile(r"[\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))


def readable(text: str) -> str:
    """With control characters written out as `\\x1b`."""
    return _UNREADABLE.sub(lambda found: _code(found[0]), text)


def visible(text: str) -> str:
    """For a tool's values, where characters of no width could spell out a whole text unseen."""
    needed = f"{_DIRECTION_MARKS}{_JOINER}\N{ZERO WIDTH NON-JOINER}"
    hidden = {c for c in set(text) if unicodedata.category(c) == "Cf" and c not in needed}
    return text.translate({ord(c): _code(c) for c in hidden})


def boundary(text: str, index: int) -> int:
    """The start of the whole character that `index` falls in."""
    while 0 < index < len(text) and _is_joined(text, index):
        index -= 1
    return index


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: boundary(text, length - 1)] + "…"


def _is_joined(text: str, index: int) -> bool:
    character = text[index]
    if character in _FLAG_LETTERS:
        return (index - len(text[:index].rstrip(_FLAG_LETTERS))) % 2 == 1
    is_mark = unicodedata.category(character).startswith("M")
    joins = _JOINER in (character, text[index - 1])
    return is_mark or joins or bool(_SKIN_TONE_OR_TAG.match(character))


def _code(character: str) -> str:
    return ascii(character)[1:-1]
