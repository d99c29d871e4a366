"""Lost or doubled audio shows only if the server can tell whose sound it has, and how much.

So utterance n is a buzz whose loudness stands for n, and the server counts its crests.
Resampling changes every sample, but neither the number of the crests nor their energy.
"""

from collections import Counter

import numpy as np

PIECES = 5
"""Of a tenth of a second, in an utterance."""
CRESTS = 200
"""In an utterance: one in every 2.5 ms."""

_PERIOD = 40
_PHASES = np.arange(_PERIOD) * 2 * np.pi / _PERIOD
_WAVE = sum(np.sin(n * _PHASES) / n for n in range(1, 12, 2))
"""A pure tone would not pass for speech. These overtones end well inside what the filters keep."""
_BASE_LEVEL, _STEP = 4000, 100
_RIPPLE = 1000
"""A filter rings at the edges of a sound, and never as high as this."""


def _tone(level, seconds):
    """Of 200 Hz, at the rate of a reply."""
    return np.rint(level * np.sin(np.arange(round(seconds * 24_000)) * np.pi / 60)).astype("<i2")


RECORDING = _tone(5000, 1.5).tobytes()
GUARDED_SOUND = np.tile(np.array([12345, -12345], "<i2"), 3600).tobytes()


def hum_for(words):
    """At the scripted voice's pace."""
    return _tone(6000, 0.05 * len(words)).tobytes()


def piece_of(number):
    wave = np.tile(_WAVE, CRESTS // PIECES)
    return np.rint(wave * (_BASE_LEVEL + _STEP * number)).astype("<i2").tobytes()


def crests_in(pcm):
    """How many whole ones each utterance has in some 16 kHz sound."""
    samples = np.frombuffer(pcm, "<i2").astype(float)
    edges = np.flatnonzero(np.diff(samples > _RIPPLE, prepend=False, append=False))
    starts, ends = edges[::2], edges[1::2]
    energy = np.concatenate([[0], np.cumsum(samples**2)])
    levels = np.sqrt((energy[ends] - energy[starts]) / (np.sum(_WAVE**2) / 2))
    whole = abs(ends - starts - (_PERIOD // 2 - 1)) <= 1
    return Counter(np.rint((levels[whole] - _BASE_LEVEL) / _STEP).astype(int).tolist())
