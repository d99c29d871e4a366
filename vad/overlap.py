"""A sound over a reply, from when the judge takes it up to the verdict. Durations are in frames.

Nobody can tell "no" from "oh" before the word is over. So the judge is asked when the voice stops,
and every so often while it goes on. Any verdict can give the user the turn, but a sound is
dismissed only once all of it has been judged. With no verdict in time, a voice takes the turn.
"""

from collections import deque
from typing import Literal, TypeAlias

from .questions import Meaning, Situation, WhatWasThat
from .words import Words

Harmless: TypeAlias = Literal["backchannel", "noise"]
Outcome: TypeAlias = Literal["speech"] | Harmless

STOPPED = 10  # Longer than the silence inside "stop" or "okay".
FIRST_ASKING = 52  # From the onset of a voice that goes on: a backchannel would be over by then.
ASK_AGAIN = 38
HEARD_AGAIN = 45  # Of a noise that has been judged, in case a word began in it.
DEADLINE = 62
LONGEST_PAUSE = 160  # For a harmless sound.
LONGEST_KEPT = 320


class Overlap:
    def __init__(
        self, frames: list[bytes], sounded: int, words: Words, situation: Situation
    ) -> None:
        """`frames` is the sound so far, of which the last `sounded` came after its onset.

        Until `confirm`, it is taken to be over, and takes the turn only as a known word.
        """
        self.frames = deque(frames, LONGEST_KEPT)
        self.quiet = STOPPED
        self.voiced = self.paused = False
        self.question: WhatWasThat | None = None
        self.harmless: Harmless | None = None
        """The latest verdict."""
        self._words, self._situation = words, situation
        self._answers = False
        self._unjudged = True
        # These count from the onset.
        self._now = sounded
        self._asked_at = 0
        self._next_asking = FIRST_ASKING
        self._asked_from = sounded - len(frames)

    @property
    def outstays(self) -> bool:
        """Whether it has held the reply for long enough."""
        return self.paused and self.harmless is not None and self._now > LONGEST_PAUSE

    def confirm(self, *, pause: bool) -> None:
        """There is a voice in the sound. A verdict from before cannot dismiss that."""
        self._follow_reply()
        self.voiced = self._unjudged = True
        self.quiet, self.paused = 0, pause

    def release(self) -> None:
        """The reply goes on, while the rest of the sound is judged."""
        self.paused = False

    def extend(self, pcm: bytes, *, voice: bool) -> Outcome | None:
        self._follow_reply()
        self.frames.append(pcm)
        self._now += 1
        self.quiet = 0 if voice else self.quiet + 1
        self._unjudged |= voice
        if self.question and self._now - self._asked_at > DEADLINE:
            return self.give_up()
        return None if self.question else self._go_on()

    def judged(self, meaning: Meaning) -> Outcome | None:
        self.question = None
        answer = meaning == "backchannel" and self._answers
        if meaning == "command" or answer or (meaning == "words" and self.voiced):
            return "speech"
        self.harmless = "backchannel" if meaning == "backchannel" else "noise"
        if meaning == "noise":
            self._asked_from = max(self._asked_from, self._asked_at - HEARD_AGAIN)
        return self._go_on()

    def give_up(self) -> Outcome:
        """What it would have been with no judge."""
        return "speech" if self.voiced else "noise"

    def _follow_reply(self) -> None:
        """One that plays on may come to a question, or to its end."""
        if not (self.paused or self._answers):
            self._answers = self._situation.answer_expected

    def _go_on(self) -> Outcome | None:
        stopped = self.quiet >= STOPPED
        if not self._unjudged:
            return self.harmless if stopped else None
        if stopped or self._now >= self._next_asking:
            pcm = b"".join(list(self.frames)[self._asked_from - self._now :])
            self.question = WhatWasThat(pcm, self._words, self._answers and self.voiced)
            self._asked_at, self._next_asking = self._now, self._now + ASK_AGAIN
            self._unjudged = not stopped
        return None
