"""An open utterance, and the decision that it is over. Durations are in frames.

A silence does not show whether the user has finished or is thinking. So a little way into each, the
judge is asked, and its verdict sets how long a silence ends the turn. It can only lengthen that:
with no judge, or no verdict in time, the turn is over.
"""

from collections import deque
from collections.abc import Callable

from .cues import Cue, Notice, Speech, SpeechEnd, SpeechStart
from .questions import Ending, HaveTheyFinished
from .settings import ClientDetection

FRAMES_PER_SECOND = 62.5
ASK_AFTER = 13  # Of silence. Smart Turn was trained on turns that end so.
DEADLINE = ASK_AFTER + 44
BEGINNING = 14  # A word is a sound for this long before it is a voice, and no turn ends meanwhile.
REMEMBERED = 500  # The judge listens to no more than the last 8 s.
UNSURE, SURE = 0.6, 0.8
"""Scores of `Ending.finished`. It is a weak hint: two pauses in five get more than a half."""

Asker = Callable[[bytes], HaveTheyFinished | None]


class Utterance:
    def __init__(self, settings: ClientDetection, frames: list[bytes], quiet: int = 0) -> None:
        """`frames` is the sound so far, of which the last `quiet` had no voice."""
        self._settings = settings
        self._longest = int(settings.max_utterance * FRAMES_PER_SECOND)
        frames = frames[1 - self._longest :]
        self.start = SpeechStart(b"".join(frames))
        self.question: HaveTheyFinished | None = None
        self._latest = deque(frames, REMEMBERED)
        self._length, self._quiet = len(frames), quiet
        self._asked = False  # In this silence.
        self._wait = settings.silence
        self._sounding = self._hushed = 0  # Since a sound began, and since it was last heard.

    def extend(self, pcm: bytes, *, voice: bool, sound: bool, ask: Asker) -> list[Cue]:
        """Take the next frame. The last cue is `SpeechEnd` if that ended the utterance."""
        self._latest.append(pcm)
        self._length += 1
        self._quiet = 0 if voice else self._quiet + 1
        self._hushed = 0 if sound else self._hushed + 1
        self._sounding = self._sounding + 1 if self._hushed < BEGINNING // 2 else 0
        if voice:
            self.question, self._asked, self._wait = None, False, self._settings.silence
        elif self._quiet >= ASK_AFTER and not self._asked:
            self.question, self._asked = ask(b"".join(self._latest)), True
        elif self._quiet >= DEADLINE and self._silence >= self._wait:
            self.question = None
        if end := self._end():
            return [Speech(pcm), *end]
        if self._length >= self._longest:
            limit = self._settings.max_utterance
            message = f"The utterance was ended at its greatest length, {limit:g} s."
            return [Speech(pcm), Notice("utterance_too_long", message), SpeechEnd(self._silence)]
        return [Speech(pcm)]

    def judged(self, ending: Ending | None) -> list[Cue]:
        settings, self.question = self._settings, None
        if ending and ending.dangling:
            self._wait = max(settings.silence, settings.unfinished_silence)
        elif ending:
            doubt = min(max((SURE - ending.finished) / (SURE - UNSURE), 0), 1)
            self._wait += doubt * max(settings.unsure_silence - settings.silence, 0)
        return self._end()

    @property
    def _silence(self) -> float:
        return self._quiet / FRAMES_PER_SECOND

    def _end(self) -> list[Cue]:
        over = self._silence >= self._wait and not (self.question or 0 < self._sounding < BEGINNING)
        return [SpeechEnd(self._silence)] if over else []
