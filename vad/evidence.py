"""Weighs the evidence, frame by frame, that someone is speaking.

No one sign is enough: a detector scores some noises as speech, a hum has a pitch, and an echo is a
real voice. So the last few hundred milliseconds of each sign are kept, and each question that the
listener asks is a different demand on them.

Levels are in dB and count only against the room's noise or the sound's own peak, so nothing here
suits one microphone more than another. Durations are in frames of 16 ms.
"""

import math
from collections import deque
from itertools import islice

import numpy as np

from ..audio.echo import FRAME, Cleaned
from ..audio.samples import MIC_RATE, Samples, silence
from . import pitch
from .detectors import WebRtc
from .settings import VoiceDetector

MEMORY = 40
ABOVE_NOISE = 6.0


def _low_pass(hertz: float) -> Samples:
    taps = np.sinc(np.arange(-32, 33) * 2 * hertz / MIC_RATE) * np.hanning(65)
    return (taps / taps.sum()).astype(np.float32)


SPEECH_BAND = _low_pass(3_000) - _low_pass(100)


class VoiceEvidence:
    def __init__(self, detector: VoiceDetector) -> None:
        self._first_stage = WebRtc()
        self._second_stage = detector
        self._noise = _NoiseFloor()
        self._previous = silence(FRAME)
        # The newest frame comes first.
        self._levels = deque([-100.0] * MEMORY, MEMORY)
        self._scores = deque([0.0] * MEMORY, MEMORY)
        self._periods = deque[float | None]([None] * 3, 3)
        self._vowels = deque[bool](maxlen=MEMORY)
        self._nears = deque[bool](maxlen=MEMORY)
        self._clears = deque[bool](maxlen=MEMORY)
        self._audible = self._noticed = 0  # Frames in a row.

    def hear(self, mic: Samples, cleaned: Cleaned) -> None:
        """Take a frame, and what the echo canceller made of it."""
        sound, near, clear = cleaned
        floor = self._noise.follow(_level(mic))
        if not (near or any(self._nears)):
            self._levels.appendleft(floor)
            self.forget()  # Nothing but echo, as in most of a reply: spare the detectors.
            return
        level = _level(sound)
        self._levels.appendleft(level)
        peak = max(self._levels)
        # Detectors are deaf to quiet speech, so bring it to -20 dBFS, short of blowing up noise.
        scaled = sound * 10 ** (min(-20 - peak, max(-45 - floor, 10)) / 20)
        self._scores.appendleft(self._second_stage.score(scaled))

        self._nears.appendleft(near and level > floor + ABOVE_NOISE)
        # Speech may begin with the very first sample, before the room has been heard without it.
        quiet = floor if self._noise.frames > 60 else min(floor, -50)
        audible = (near or any(islice(self._nears, 6))) and level > quiet + ABOVE_NOISE
        self._clears.appendleft(clear and audible)
        self._audible = self._audible + 1 if audible else 0
        noticed = near and level > floor + ABOVE_NOISE + 2 and self._first_stage.score(scaled)
        self._noticed = self._noticed + 1 if noticed else 0

        # A vowel holds its pitch and its level. What was struck may ring, but it dies away.
        period = pitch.period(np.concatenate((self._previous, sound))) if audible else None
        recent = list(islice(self._levels, 7))
        held = level > max(peak - 15, max(recent) - 9, max(recent[:3]) - 6)
        self._periods.appendleft(period)
        self._vowels.appendleft(held and pitch.is_voice(*self._periods))
        self._previous = sound

    def forget(self) -> None:
        """Let nothing heard so far count as speech."""
        self._vowels.clear()
        self._clears.clear()
        self._audible = self._noticed = 0

    @property
    def noticed(self) -> bool:
        """The first sign of a voice."""
        return self._noticed >= 2

    @property
    def clear_of_echo(self) -> bool:
        """Whether some of the sound was far too loud to be a stray piece of the echo."""
        return any(self._clears)

    @property
    def certain(self) -> bool:
        """Enough to stop a reply for: a clear syllable, several half hidden, or a hoarse one."""
        return (
            self._speech(14, vowels=5, score=0.55)
            or self._speech(MEMORY, vowels=6, score=0.6)
            or (self._hoarse and sum(self._vowels) >= 2)
        )

    @property
    def likely(self) -> bool:
        """Enough to open a turn when nothing is playing."""
        # A clipped word may have only two frames of vowel. So has the start of a hum, which lasts.
        vowels = 3 if self._periods[0] else 2
        return self._speech(12, vowels=vowels, score=0.45) or self._hoarse

    @property
    def continuing(self) -> bool:
        """Enough to keep a turn open: the consonants around a vowel count too."""
        # Speech that has sunk into the noise counts only if the detector is sure of it.
        audible = self._audible >= 3 and self._levels[0] > max(self._levels) - 30
        voiced = any(islice(self._vowels, 25)) or self._hoarse
        return voiced and self._scores[0] > (0.45 if audible else 0.7)

    def _speech(self, frames: int, *, vowels: int, score: float) -> bool:
        return (
            sum(islice(self._vowels, frames)) >= vowels
            and sum(islice(self._scores, frames)) >= score * frames
        )

    @property
    def _hoarse(self) -> bool:
        """Speech whose pitch is absent or lost in noise: neither steady nor dying away."""
        if self._audible < 24 or not self._speech(24, vowels=0, score=0.6):
            return False
        levels = list(islice(self._levels, 20))
        return 6 < max(levels) - min(levels) < 15


class _NoiseFloor:
    """The lowest level of the last three seconds, since even fluent speech has gaps."""

    def __init__(self) -> None:
        self._lowest = deque([0.0], 6)
        self.frames = 0

    def follow(self, level: float) -> float:
        self.frames += 1
        if self.frames % 32 == 0:
            self._lowest.append(level)
        elif level < self._lowest[-1]:
            self._lowest[-1] = level
        return max(min(self._lowest), -85.0)


def _level(frame: Samples) -> float:
    """In dBFS, leaving out hiss, rumble and any constant offset."""
    band = np.correlate(frame, SPEECH_BAND)
    return 10 * math.log10(max(float(band.dot(band)) / len(band), 1e-10))
