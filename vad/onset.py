"""A sound that is not yet known to be speech, and the duck that it causes. Durations are in frames.

Speech is confirmed well after it began, so frames are kept while waiting, and the start carries
them. A duck always ends: in that start, when the sound stops, or when it has gone on for too long
to be the beginning of speech.
"""

from collections import deque
from collections.abc import Iterable

LEAD_IN = 25  # Kept from before the first sign of a voice, for a soft onset.
LONGEST_PRE_ROLL = 190
PAUSE = 20  # A sound that stops for this long is over, and the reply is restored.
LONGEST_DUCK = 94
SAME_BREATH = 32  # Speech this soon after a backchannel goes on from it: "yes, but".


class Onset:
    def __init__(self, earlier: Iterable[bytes] = (), *, backchannel: bool = False) -> None:
        """`earlier` is the sound that has just been dismissed."""
        self._pre_roll = deque(earlier, maxlen=LONGEST_PRE_ROLL)
        self._backchannel = len(self._pre_roll) if backchannel else 0
        self._count = 0
        self.sounded = 0
        """Since the first sign of a voice, in the latest sound."""
        self.clear_of_echo = False
        """Whether some of that sound was."""
        self._quiet = PAUSE  # Since the latest sign.
        self._ducked = 0  # Since the duck. It goes on counting after a duck that lasted too long.

    @property
    def ducking(self) -> bool:
        return 0 < self._ducked <= LONGEST_DUCK

    @property
    def over(self) -> bool:
        return self._quiet >= PAUSE

    def add(self, pcm: bytes, *, noticed: bool, clear_of_echo: bool, model_speaking: bool) -> None:
        self._pre_roll.append(pcm)
        self._count += 1
        if self.over:
            self.sounded, self.clear_of_echo = 0, False
        self._quiet = 0 if noticed else self._quiet + 1
        if noticed or self.sounded:
            self.sounded += 1
            self.clear_of_echo |= clear_of_echo
        if self.over:
            self._ducked = 0
        elif self._ducked or (noticed and model_speaking):
            self._ducked += 1

    def sound(self) -> list[bytes]:
        """The latest sound from its very beginning."""
        length = max(self.sounded, PAUSE) + LEAD_IN
        if self._backchannel and self._count - self.sounded <= SAME_BREATH:
            length = max(length, self._count + self._backchannel)
        return list(self._pre_roll)[-length:]
