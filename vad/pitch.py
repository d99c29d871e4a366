"""The pitch of a voice, which coughs, knocks, claps and keys do not have."""

from typing import NamedTuple

import numpy as np

from ..audio.samples import MIC_RATE, Samples

WINDOW = 512
HERTZ = MIC_RATE / (2 * WINDOW)
PERIODS = slice(40, 230)  # In samples: from 400 Hz down to 70 Hz.
SHRILL = range(12, 32)  # Above 500 Hz.
PERIODIC = 0.24
STEADY = 1.004

TAPER = np.hanning(WINDOW).astype(np.float32)
BAND = slice(5, 160)  # 80 Hz to 2.5 kHz, where harmonics are clear.
BOOM = 20  # A vowel has some of its power above 300 Hz. A door's boom has next to none.
# The taper makes long periods look weaker. Undoing that in full would favour rumble.
OVERLAP = np.correlate(TAPER, TAPER, "full")[WINDOW - 1 :][PERIODS] / TAPER.dot(TAPER)
LIFT = 1 / np.sqrt(OVERLAP)
# So little of the inverse transform is wanted that a product is quicker than an FFT.
COSINES = np.cos(np.outer(np.r_[BAND], np.r_[: PERIODS.stop + 1]) * np.pi / WINDOW).astype(
    np.float32
)


class Pitch(NamedTuple):
    period: float | None = None
    """In samples, or `None` if the sound has none that can be told."""
    periodicity: float = 0.0
    """About 0.15 for noise, and over `PERIODIC` for a clear voice."""
    shrill: bool = False
    """Whether the period is really several of a pitch above speech, such as a dog's."""


def spectrum(sound: Samples) -> Samples:
    """The magnitudes in 32 ms of sound, `HERTZ` apart."""
    return np.abs(np.fft.rfft(sound * TAPER, 2 * WINDOW, norm="ortho"))  # So in single precision.


def measure(spectrum: Samples) -> Pitch:
    """Find the pitch by autocorrelation.

    That is taken of magnitudes, not powers, so that it takes a row of harmonics to score well,
    and one resonance does not.
    """
    magnitudes, high = spectrum[BAND], spectrum[BOOM : BAND.stop]
    power, above_boom = float(magnitudes.dot(magnitudes)), float(high.dot(high))
    if above_boom <= 0.03 * power:
        return Pitch()
    correlation = magnitudes.dot(COSINES)
    likeness = correlation[PERIODS] * LIFT
    best = int(likeness.argmax())
    periodicity = float(likeness[best] / correlation[0])
    if periodicity <= PERIODIC:
        return Pitch(None, periodicity)
    lag = PERIODS.start + best
    before, peak, after = correlation[lag - 1 : lag + 2].tolist()
    period = lag + (after - before) / (
        2 * max(2 * peak - before - after, abs(after - before), 1e-20)
    )
    # One strong harmonic repeats early too, but a voice has its fundamental beneath it.
    shrill = above_boom > 0.9 * power and any(
        correlation[part] > 0.9 * peak
        for parts in range(2, 7)
        if (part := round(period / parts)) in SHRILL
    )
    return Pitch(period, periodicity, shrill)


def is_hum(latest: float | None, before: float | None, earliest: float | None) -> bool:
    """Whether the periods of three frames are steadier than a voice can keep them."""
    if latest is None or before is None or earliest is None:
        return False
    return max(latest, before, earliest) < STEADY * min(latest, before, earliest)


def is_voice(latest: float | None, before: float | None, earliest: float | None) -> bool:
    """Whether the periods of three frames move as a voice's do: smoothly, but unlike a hum's."""
    if latest is None or before is None or is_hum(latest, before, earliest):
        return False
    step = max(latest, before) / min(latest, before)
    return step < 1.15 or 1.8 < step < 2.2  # A period is easily mistaken by an octave.
