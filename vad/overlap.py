"""A sound over a reply, from when the judge takes it up to the verdict. Durations are in frames.

Nobody can tell "no" from "oh" before the word is over. So the judge is asked when the voice stops,
and every so often while it goes on. Any verdict can give the user the turn, but only one that has
heard all of the sound can dismiss it. With no verdict in time, a voice takes the turn.
"""

from typing import Literal, TypeAlias

from .questions import Meaning, WhatWasThat
from .words import Words

Outcome: TypeAlias = Literal["speech", "backchannel", "noise"]

STOPPED = 10  # Longer than the silence inside "stop" or "okay".
FIRST_ASKING = 52  # From the onset of a voice that goes on: a backchannel would be over by then.
ASK_AGAIN = 38
DEADLINE = 62
LONGEST = 160  # A harmless sound holds up the reply for no longer.


class Overlap:
    def __init__(
        self, frames: list[bytes], sounded: int, words: Words, *, voiced: bool, answers: bool
    ) -> None:
        """`frames` is the sound so far, of which the last `sounded` came after its onset.

        A sound that is not `voiced` is over already, and takes the turn only as a known word.
        `answers` says that a backchannel would be an answer.
        """
        self.frames = frames
        self.voiced = voiced
        self.quiet = 0 if voiced else STOPPED
        self.question: WhatWasThat | None = None
        self._words, self._answers = words, answers
        self._onset = len(frames) - sounded
        self._next_asking = self._onset + FIRST_ASKING
        self._asked_at = 0
        self._unjudged = True
        self._dismissal: Outcome = "noise"

    def confirm(self) -> None:
        """A voice has come into the sound. A verdict from before it cannot dismiss that."""
        self.voiced = self._unjudged = True

    def extend(self, pcm: bytes, *, voice: bool) -> Outcome | None:
        self.frames.append(pcm)
        self.quiet = 0 if voice else self.quiet + 1
        self._unjudged |= voice
        if self.question and len(self.frames) - self._asked_at > DEADLINE:
            return self.give_up()
        return None if self.question else self._go_on()

    def judged(self, meaning: Meaning) -> Outcome | None:
        self.question = None
        answer = meaning == "backchannel" and self._answers
        if meaning == "command" or answer or (meaning == "words" and self.voiced):
            return "speech"
        self._dismissal = "backchannel" if meaning == "backchannel" else "noise"
        if self._asked_at - self._onset > LONGEST:
            return self._dismissal
        return self._go_on()

    def give_up(self) -> Outcome:
        """What it would have been with no judge."""
        return "speech" if self.voiced else "noise"

    def _go_on(self) -> Outcome | None:
        stopped, now = self.quiet >= STOPPED, len(self.frames)
        if not self._unjudged:
            return self._dismissal if stopped else None
        if stopped or now >= self._next_asking:
            self.question = WhatWasThat(b"".join(self.frames), self._words)
            self._asked_at, self._next_asking, self._unjudged = now, now + ASK_AGAIN, not stopped
        return None
