"""Which of a reply's words the user has heard.

The service gives no word timings, and its text can run well ahead of its audio. So the words are
placed by where their pieces arrived if that makes a believable pace, and spread evenly otherwise.
"""

from itertools import pairwise, takewhile

from .ports import OUTPUT_RATE
from .writing_systems import spoken_length, word_ends

SLOWEST, USUAL, FASTEST = 5.0, 16.0, 30.0
"""Letters a second."""
LEISURELY, DRAWLING = 11.0, 7.0
"""If a whole reply is slower than the first, words may be missing. Than the second, they are."""
MARGIN = 8
"""Letters by which the estimate may well be behind."""
LETTERS_IN_A_DIGIT = 5
LINGERING = 0.8
"""Seconds that even one short word can take."""


def could_take(text: str, seconds: float, pace: float) -> bool:
    """Whether saying the text, at this many letters a second or faster, can last so long."""
    letters = spoken_length(text.strip()) + LETTERS_IN_A_DIGIT * sum(map(str.isdigit, text))
    return seconds <= (letters / pace + LINGERING if letters else 0)


class HeardText:
    """Follows one turn's reply. Positions are the playback's, in samples."""

    def __init__(self) -> None:
        self.whole = False
        """All of the audio for the text so far has arrived."""
        self._before_cut = ""
        self._begin()

    def add_text(self, text: str) -> None:
        if self._samples > self._marks[-1][0]:
            self._marks.append((self._samples, self._length))
        self._text += text
        self._length += spoken_length(text)

    def add_audio(self, position: int, samples: int) -> None:
        if not self._samples:
            self._start = position
        self._samples += samples
        self.whole = False

    @property
    def text(self) -> str:
        return self._before_cut + self._text

    @property
    def end(self) -> int:
        return self._start + self._samples

    def take_back(self, characters: int, samples: int, *, whole: bool) -> None:
        """The end of the text, and of the audio, will never be played."""
        self._text = self._text[: len(self._text) - characters]
        self._length, self._samples = spoken_length(self._text), self._samples - samples
        self._marks, self.whole = [(0, 0)], whole

    def close_gap(self, end: int, samples: int) -> None:
        """So many samples before this position will never be played."""
        if self._start >= end:
            self._start -= samples

    def end_audio(self, *, whole: bool) -> None:
        self.whole = whole

    def has_begun(self, position: int) -> bool:
        return self._samples > 0 and position >= self._start

    def is_unfinished(self, position: int) -> bool:
        return self._samples > 0 and position < self.end

    def text_at(self, position: int) -> str:
        heard = min(max(position - self._start, 0), self._samples)
        if not heard:
            return self._before_cut
        if self.whole and heard == self._samples:
            return self._before_cut + self._text
        left, start = self._letters_in(heard), 0
        for end in word_ends(self._text):
            word = self._text[start:end]
            left -= spoken_length(word)
            if left < -spoken_length(word.lstrip()) / 2:  # less than half of it was heard
                break
            start = end
        return self._before_cut + self._text[:start]

    def text_around(self, start: int, stop: int) -> str:
        """The words between two positions, and a margin of whole words after them."""
        if not self.has_begun(stop) or start >= self.end:
            return ""
        first, last = (len(self.text_at(at)) - len(self._before_cut) for at in (start, stop))
        rest = self._text[last:]
        ends = (end for end in word_ends(rest) if spoken_length(rest[:end]) >= MARGIN)
        end = next(ends, len(rest))
        # Some scripts set a sentence's last mark apart from its last word.
        marks = "".join(takewhile(lambda character: not character.isalnum(), rest[end:]))
        return self._text[first : last + end] + marks

    def cut(self, position: int) -> None:
        self._before_cut = self.text_at(position)
        self._begin()

    def _begin(self) -> None:
        self._start = self._samples = self._length = 0
        self._text = ""
        self._marks = [(0, 0)]

    def _letters_in(self, samples: int) -> float:
        marks = [*self._marks, (self._samples, self._length)]
        stretches = [(a, x, b, y) for (a, x), (b, y) in pairwise(marks) if b > a]
        paces = [(y - x) / (b - a) * OUTPUT_RATE for a, x, b, y in stretches]
        if len(paces) > 1 and all(SLOWEST <= pace <= FASTEST for pace in paces):
            a, x, b, y = next(stretch for stretch in stretches if samples <= stretch[2])
            return x + (y - x) * (samples - a) / (b - a)
        even = self._length * samples / self._samples
        return even if self.whole else min(even, USUAL * samples / OUTPUT_RATE)
