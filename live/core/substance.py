"""Whether a reply holds anything to hear. A model can answer in control tokens, or in silence."""

import re

_TOKEN = re.compile(r"<(?:ctrl|unused)\d+>")
_TOKEN_BEGUN = re.compile(r"<(?:c|ct|ctr|ctrl\d*)?\Z")
_LOUD_ENOUGH = 32  # of 32,768: 60 dB below full scale


class Substance:
    def __init__(self) -> None:
        self._held = ""
        """The start of a token, whose rest is in the next piece."""
        self._came = self._counts = False

    @property
    def is_lacking(self) -> bool:
        """Something came, but neither a spoken word nor a sound."""
        return self._came and not self._counts

    def words_in(self, piece: str, *, spoken: bool) -> str:
        text, removed = _TOKEN.subn("", self._held + piece)
        end = begun.start() if (begun := _TOKEN_BEGUN.search(text)) else len(text)
        text, self._held = text[:end], text[end:]
        self._came = True
        self._counts = self._counts or (spoken and has_words(text))
        return "" if removed and text.isspace() else text

    def add_audio(self, pcm: bytes) -> None:
        self._came = True
        self._counts = self._counts or is_loud(pcm)


def has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def is_loud(pcm: bytes) -> bool:
    return peak_of(pcm) > _LOUD_ENOUGH


def peak_of(pcm: bytes) -> int:
    """Roughly, and without NumPy, which a raw session may never load."""
    return max(memoryview(pcm).cast("h")[::7], default=0)
