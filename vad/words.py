"""The words that matter to taking turns, as lists for each language.

The lists are compared with a speech recogniser's writing, which spells a murmur in many ways. So
case and punctuation do not count, nor does saying something twice: "Mmm-hmm!" is "m hm".
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

ALIASES = {"cmn": "zh", "fil": "tl", "iw": "he", "nb": "no"}
"""Codes that the service takes, and the models' own for them."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Words:
    """One language's lists. An entry is a word or a short phrase.

    Put the commonest first: the recogniser is told to expect three backchannels and two commands.
    """

    language: str
    """Such as "de". It serves every region: "de-AT" too."""
    backchannels: Collection[str] = ()
    """What a listener says to show that they follow. A reply goes on after these."""
    commands: Collection[str] = ()
    """What stops a reply, even if it is whispered or comes among backchannels."""
    unfinished: Collection[str] = ()
    """What a sentence does not end with. The user gets longer to go on after these."""

    def __post_init__(self) -> None:
        if not (isinstance(self.language, str) and self.language):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ValueError(f'language must be a code such as "de", not {self.language!r}')
        for name in ("backchannels", "commands", "unfinished"):
            entries = getattr(self, name)
            if isinstance(entries, str) or not all(isinstance(each, str) for each in entries):
                raise ValueError(f"{name} must be a list of words, not {entries!r}")
            object.__setattr__(self, name, tuple(entries))


def _listed(entries: str) -> list[str]:
    return [entry.strip() for entry in entries.split(",")]


ENGLISH = Words(
    language="en",
    backchannels=_listed(
        """mm-hmm, uh-huh, okay, mhm, mm, hmm, hum, um-huh, ah-huh, aha, uh, um, em, ah, oh, eh, h,
        ha, heh, lol, yeah, ya, yes, yep, yup, ok, right, alright, all right, sure, true, exactly,
        I see, got it, of course, good, great, nice, cool, fine, wow, interesting, oh well,
        that's right"""
    ),
    commands=_listed("stop, no, nope, uh-uh, wait, hold on, hang on, cancel, quiet, enough"),
    unfinished=_listed(
        """um, uh, er, erm, a, an, the, my, your, our, their, and, or, but, because, if, than, to,
        of, at, for, from, with, into, by, is, are, was, were, I, I'm, called, very"""
    ),
)
"""The words that are used for English."""


def primary(language: str | None) -> str:
    """A BCP-47 code without its region or script. No language at all is taken for English."""
    code = re.split("[-_]", language or "en")[0].lower()
    return ALIASES.get(code, code)


def words_for(language: str | None, own: Sequence[Words]) -> Words | None:
    lists = (*own, ENGLISH)
    return next((each for each in lists if primary(each.language) == primary(language)), None)


def has_any(text: str, entries: Collection[str]) -> bool:
    said, phrases = f" {' '.join(_plain(text))} ", map(_plain, entries)
    return any(phrase and f" {' '.join(phrase)} " in said for phrase in phrases)


def has_only(text: str, entries: Collection[str]) -> bool:
    said, phrases = _plain(text), [_plain(entry) for entry in entries]
    covered = {0}
    for start in range(len(said)):
        if start in covered:
            covered |= {start + len(p) for p in phrases if said[start : start + len(p)] == p}
    return len(said) in covered


def ends_with(text: str, entries: Collection[str]) -> bool:
    """Here each letter counts, since "too" can end a sentence and "to" cannot."""
    said = _split(text)
    return any(phrase and said[-len(phrase) :] == phrase for phrase in map(_split, entries))


def _plain(text: str) -> list[str]:
    return [re.sub(r"(.{1,3}?)\1+", r"\1", word) for word in _split(text)]


def _split(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold()
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    # Chinese and Japanese have no spaces, so each character counts as a word.
    text = "".join(f" {c} " if unicodedata.east_asian_width(c) == "W" else c for c in text)
    return ["".join(run) for in_word, run in groupby(text, _is_of_a_word) if in_word]


def _is_of_a_word(character: str) -> bool:
    """Not `\\w`, which leaves out the vowel signs of many scripts."""
    return character == "'" or unicodedata.category(character)[0] in "LMN"
