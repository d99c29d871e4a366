"""Where words and sentences end, and how long text takes to say, in any writing system."""

import re
import unicodedata
from collections.abc import Iterator

LONGEST_WORD = 30
"""A longer run of characters is from a script without spaces, whichever that is."""

# Thai, Lao, Tibetan, Burmese and Khmer; then Chinese and Japanese.
# Such wide ranges are slow to compile, so that is left until they are used.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_WORD = rf"[{UNSPACED}]|[^\s{UNSPACED}]+"
_SYLLABLE = "[\u3040-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
_SENTENCE_END = (
    r"""(?:(?<![\d.])\.+|\.+(?=\W*\s[^\W\d])|[!?…])["'\u201d\u2019)»]*(?:\s+|$)"""
    "|[\u3002\uff01\uff1f\u0964\u061f\u06d4\u1362\u104b]\\s*"
    "|(?<=[\u0e00-\u0eff]) (?=[\u0e00-\u0eff])"
)
_NO_FULL_STOP = re.compile("[\u0e00-\u0eff]")  # Thai and Lao
_GREEK = re.compile("[\u0370-\u03ff]")
_GOES_ON = ("COMMA", "COLON", "APOSTROPHE", "SOLIDUS", "AMPERSAND", "TSHEG", "INVERTED")


def spoken_length(text: str) -> int:
    """In letters. A sign that is a whole syllable takes as long as three."""
    return len(text) + 2 * len(re.findall(_SYLLABLE, text))


def word_ends(text: str) -> Iterator[int]:
    """Where the text may be cut. A vowel sign or an accent stays with its letter."""
    for word in re.finditer(_WORD, text):
        first = word.start() + 1 if len(word[0]) > LONGEST_WORD else word.end()
        for end in range(first, word.end() + 1):
            if end == len(text) or not unicodedata.category(text[end]).startswith("M"):
                yield end


def breaks_off(text: str) -> bool:
    """Whether the text stops in the middle of a sentence, as far as its script can show that."""
    visible = "".join(c for c in text[-40:] if unicodedata.category(c) != "Cf").rstrip()
    if not visible or _NO_FULL_STOP.search(visible[-12:]):
        return False
    last = visible[-1]
    if last in "'\u037e" or (last == ";" and _GREEK.search(visible)):  # a Greek question mark
        return False
    ends = unicodedata.category(last) in ("Po", "Pe", "Pf", "Pi", "So") or last in "\ufe0f~"
    return not ends or any(kind in unicodedata.name(last, "") for kind in _GOES_ON)


def last_sentence_end(text: str) -> int:
    """0 if none has ended. A full stop within a number, or that may yet be, is no end."""
    ends = re.finditer(_SENTENCE_END, text)
    return max((end.end() for end in ends), default=0)


def asks(text: str) -> bool:
    """Whether a question ends in the text. Spanish also marks where one begins."""
    names = (unicodedata.name(mark, "") for mark in set(text) if not mark.isalnum())
    marked = any(re.search("QUESTION|INTERROBANG", n) and "INVERTED" not in n for n in names)
    return marked or (";" in text and _GREEK.search(text) is not None)


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))
