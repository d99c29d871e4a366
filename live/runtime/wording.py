"""Whether a transcript has exactly the words of a text, and how long those take to say.

A transcriber chooses its own case, punctuation and spacing, so they do not count. Within a number
they do: 1.5 is not 15, and -5 is not 5. Whatever is in doubt is a difference.
"""

import re
import unicodedata

from ..core.writing_systems import spoken_length

LETTERS_PER_SECOND = 13
"""An unhurried pace."""
_LETTERS_PER_SIGN = 5

_SPOKEN_PUNCTUATION = "#%&*@§‰"
_NUMBER = re.compile(r"((?:(?<![\w.-])-?[$£€¥]?\.?)?\d+(?:[.,:/]\d+)*)")
_THOUSANDS = re.compile(r"-?[$£€¥]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DIGIT = re.compile(rf"\b({'|'.join(_DIGITS)})\b")
_MINUS = re.compile("[\u2010-\u2013\u2212]")


def may_be_english(language: str | None) -> bool:
    return re.split("[-_]", language or "en")[0].lower() in ("en", "eng", "english")


def wording(text: str, language: str | None) -> str:
    """The same for any two texts of the same words. That of a text's beginning begins it."""
    # Folding would make 52 of five squared.
    folded = (
        c if unicodedata.category(c) == "No" else unicodedata.normalize("NFKD", c) for c in text
    )
    text = _MINUS.sub("-", unicodedata.normalize("NFD", "".join(folded).casefold()))
    english = may_be_english(language)
    parts: list[str] = []
    for index, part in enumerate(_NUMBER.split(text)):
        if index % 2:
            parts.append(
                " " + (part.replace(",", "") if english and _THOUSANDS.fullmatch(part) else part)
            )
            continue
        for place, piece in enumerate(_DIGIT.split(part) if english else [part]):
            parts.append(
                f" {_DIGITS.index(piece)}" if place % 2 else "".join(filter(_is_spoken, piece))
            )
    return "".join(parts)


def seconds_to_say(text: str) -> float:
    """A digit or a symbol is a word of its own."""
    signs = sum(_is_spoken(c) and unicodedata.category(c)[0] in "NPS" for c in text)
    return (spoken_length(" ".join(text.split())) + _LETTERS_PER_SIGN * signs) / LETTERS_PER_SECOND


def _is_spoken(character: str) -> bool:
    category = unicodedata.category(character)
    spoken = category[0] in "LMN" or category in ("Sc", "Sm", "So")
    return spoken or character in _SPOKEN_PUNCTUATION
