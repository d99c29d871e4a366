"""Finding words in a reply, by one rule for a check and for a caller's cue.

Only whole words count, in any case and with any punctuation. A number keeps its marks: 1.5 is not
15, nor -5 5. A script without spaces does not show its words, so there any run of letters counts.
"""

import re
import unicodedata

from ..live.core.writing_systems import UNSPACED

_NUMBER = r"(?:(?<![\w-])-)?\d+(?:[.,]\d+)*"
_LETTER = rf"[^\W\d_{UNSPACED}]"
_UNSPACED_LETTER = rf"(?=\w)[{UNSPACED}]"
_PLAIN = str.maketrans("\u2019\u2212", "'-")


def words_in(text: str) -> list[str]:
    text = unicodedata.normalize("NFC", text.casefold()).translate(_PLAIN)
    # To `re`, a vowel sign or an accent is no part of a word.
    marks = "|".join(sorted(c for c in set(text) if unicodedata.category(c).startswith("M")))
    marked = f"(?:{marks})*" if marks else ""
    run = f"(?:{_LETTER}{marked})+"
    # "John's" has the word "John", but "can't" does not have "can".
    return re.findall(rf"{_NUMBER}|{_UNSPACED_LETTER}{marked}|{run}(?:'(?!s\b){run})*", text)


def contains(text: str, words: str) -> bool:
    wanted = " ".join(words_in(words))
    return bool(wanted) and f" {wanted} " in f" {' '.join(words_in(text))} "
