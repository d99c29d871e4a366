"""How loud a frame is, and how loud the room is when nobody speaks. Levels are in dBFS."""

import math
from collections import deque

import numpy as np

from ..audio.samples import MIC_RATE, Samples

DEAD = -90.0  # The silence of a lost packet, not of a room.
LONGEST_DROPOUT = 5  # Frames.


def _low_pass(hertz: float) -> Samples:
    taps = np.sinc(np.arange(-32, 33) * 2 * hertz / MIC_RATE) * np.hanning(65)
    return (taps / taps.sum()).astype(np.float32)


SPEECH_BAND = _low_pass(3_000) - _low_pass(100)


class NoiseFloor:
    """The lowest level of the last three seconds, since even fluent speech has gaps.

    A lost packet is not the room, whose noise would seem loud for all that time after it. So dead
    silence counts only once it has lasted.
    """

    def __init__(self) -> None:
        self._lowest = deque([0.0], 6)
        self._dead = self.frames = 0

    def follow(self, mic: Samples, level: float) -> float:
        self.frames += 1
        if self.frames % 32 == 0:
            self._lowest.append(0.0)
        if level >= self._lowest[-1]:
            self._dead = self._dead if level < DEAD else 0
        else:
            self._dead = self._dead + 1 if _has_a_hole(mic) else 0
            if not 0 < self._dead <= LONGEST_DROPOUT:
                self._lowest[-1] = level
        return max(min(self._lowest), -85.0)


def level_of(frame: Samples) -> float:
    """Leaving out hiss, rumble and any constant offset."""
    return decibels(power_of(np.correlate(frame, SPEECH_BAND)))


def power_of(sound: Samples) -> float:
    return float(sound.dot(sound)) / len(sound)


def decibels(power: float) -> float:
    return 10 * math.log10(max(power, 1e-10))


def _has_a_hole(frame: Samples) -> bool:
    pieces = frame.reshape(-1, 32)
    return decibels(min(np.vecdot(pieces, pieces).tolist()) / 32) < DEAD
