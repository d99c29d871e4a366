"""How much of a guarded reply may be let out, given how much of its text has passed.

Text is checked up to the end of a sentence, since half of a card number passes any check. Nothing
ties a reply's words to its sound, and either may arrive first. But nobody speaks faster than
`FASTEST`, so the text that has passed vouches for at least that much sound. The rest follows once
all of the text has come and passed, which is usually long before the user has heard the first part.
"""

from .heard_text import DRAWLING, FASTEST, LEISURELY, could_take
from .loudness import is_loud, next_pause
from .ports import OUTPUT_RATE
from .writing_systems import last_sentence_end, spoken_length

LATE_WORDS, MISSING_WORDS = 1.0, 3.0
"""Seconds for a trailing transcript to go on: if it accounts for the sound, and if it does not."""
LEAD = int(0.6 * OUTPUT_RATE)
"""Samples that are kept queued while a transcript that looks whole could yet go on."""
WORD = int(0.5 * OUTPUT_RATE)
"""Samples within which a pause is looked for, so that a wait does not fall in mid-word."""


class Screening:
    """One turn's reply. A stretch of it lasts from one point where all had been let out."""

    def __init__(self, *, words_trail: bool) -> None:
        self.text = ""
        self.passed = 0
        """Characters of the text."""
        self.sound = bytearray()
        """What is held."""
        self.is_over = False
        """No more sound is coming for now."""
        self._words_trail = words_trail
        self._shown = 0
        self._news_at = 0.0
        self._whole = False
        self._begin_stretch()

    @property
    def holds_back(self) -> bool:
        return bool(self.sound) or self._shown < len(self.text)

    @property
    def unshown(self) -> str:
        return self.text[self._shown :]

    @property
    def is_between_stretches(self) -> bool:
        """All the words that have been let out have had all of their sound."""
        return self._shown == self._first_letter and not self._let_out

    def add_text(self, text: str, now: float) -> None:
        self.text, self._news_at = self.text + text, now
        self.is_over &= self._words_trail

    def add_audio(self, pcm: bytes) -> None:
        self.sound += pcm
        self._voiced += len(pcm) // 2 if is_loud(pcm) else 0
        self.is_over = False

    def end_audio(self, now: float, *, whole: bool) -> None:
        if not self.is_over:
            self.is_over, self._whole, self._news_at = True, whole, now

    def to_check(self, now: float) -> str | None:
        end = len(self.text) if self._is_complete(now) else last_sentence_end(self.text)
        return self.text[:end] if end > self.passed else None

    def let_pass(self, text: str) -> None:
        self.passed = len(text)

    def lacks_words(self, now: float) -> bool:
        """There is speech that no check will ever see."""
        return bool(self.sound) and self._is_complete(now) and not self._accounts_for(DRAWLING)

    def is_stranded(self, now: float) -> bool:
        """The reply has broken off, and what is still held will never be vouched for."""
        return self.is_over and not self._whole and self.holds_back and not self.to_check(now)

    def take_text(self) -> str:
        text, self._shown = self.text[self._shown : self.passed], self.passed
        return text

    def take_sound(self, now: float, queued: int) -> bytes:
        """`queued` is how many samples the user has yet to hear."""
        all_passed = self.passed == len(self.text)
        if all_passed and self._is_complete(now):
            return self.take_all_sound()
        count = self._vouched_for()
        if all_passed and self.is_over and self._whole and self._accounts_for(LEISURELY):
            count = max(count, LEAD - queued)
        return self._take(count)

    def take_all_sound(self) -> bytes:
        pcm = self._take(len(self.sound))
        self._begin_stretch()
        return pcm

    def drop(self) -> None:
        """What is held is not wanted. The reply may still go on, after a tool's result."""
        self.text, self.passed = self.text[: self._shown], self._shown
        self.sound.clear()
        self._begin_stretch()

    def _begin_stretch(self) -> None:
        self._first_letter = len(self.text)
        self._let_out = self._voiced = 0

    def _vouched_for(self) -> int:
        letters = spoken_length(self.text[self._first_letter : self.passed])
        count = int(letters / FASTEST * OUTPUT_RATE) - self._let_out
        if count <= 0:
            return 0
        return count + (next_pause(bytes(self.sound[2 * count : 2 * (count + WORD)])) or 0)

    def _take(self, samples: int) -> bytes:
        pcm = bytes(self.sound[: 2 * samples])
        del self.sound[: len(pcm)]
        self._let_out += len(pcm) // 2
        return pcm

    def _is_complete(self, now: float) -> bool:
        if not (self.is_over and self._whole):
            return False
        patience = LATE_WORDS if self._accounts_for(LEISURELY) else MISSING_WORDS
        return not self._words_trail or now >= self._news_at + patience

    def _accounts_for(self, pace: float) -> bool:
        return could_take(self.text[self._first_letter :], self._voiced / OUTPUT_RATE, pace)
