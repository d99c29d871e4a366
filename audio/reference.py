"""Pairing what was played with a microphone that runs on another clock."""

from collections import deque

from .resample import Resampler
from .samples import MIC_RATE, SPEAKER_RATE, Samples, silence

_REVIEW_EVERY = 100  # blocks


class Reference:
    """The speaker's blocks at 16 kHz, each waiting for the microphone block of its moment.

    An echo canceller needs the reference no later than its echo, and a steady distance between
    them. So blocks pair off in order, whatever the jitter, and slip only when the clocks have
    drifted apart: silence fills in for a slow speaker, and a lasting backlog is skipped.
    """

    def __init__(self, block_size: int, rate: int = SPEAKER_RATE) -> None:
        self._silence = silence(block_size)
        self._resample = Resampler(rate, MIC_RATE)
        self._ringing = False
        self._blocks: deque[Samples] = deque(maxlen=5 * MIC_RATE // block_size)
        self._backlogs: list[int] = []

    def __len__(self) -> int:
        return len(self._blocks)

    def add(self, played: Samples) -> None:
        """Note a block, at `rate`, that the speaker has begun to play."""
        sounding = played is not silence(len(played))  # silence is common, and needs no filter
        self._blocks.append(self._resample(played) if sounding or self._ringing else self._silence)
        self._ringing = sounding

    def take(self) -> Samples:
        """The block that goes with the microphone's next one."""
        block = self._blocks.popleft() if self._blocks else self._silence
        self._backlogs.append(len(self._blocks))
        if len(self._backlogs) == _REVIEW_EVERY:
            if (surplus := min(self._backlogs)) > 1:
                for _ in range(surplus):
                    self._blocks.popleft()
            self._backlogs.clear()
        return block
