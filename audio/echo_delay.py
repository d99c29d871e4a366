"""Finding out whether the microphone hears the speaker, and how late.

Devices do not report the whole delay, and on headphones there is no echo at all. So the latest of
the microphone is looked for in what was played. A missed echo interrupts the reply, and a false
match has the user taken for an echo. Both sounds are therefore flattened, moment by moment, until
little but their phase is left. Two voices then have next to nothing in common, while a tenth of a
second of echo still agrees with its source at every frequency.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .samples import Samples

HISTORY = 32_768
"""Samples of what was played that are searched."""
WINDOW = 4_096
"""Samples of the microphone that are looked for in them."""
BACKGROUND = 16_384
"""Samples of the microphone in which to hear the room's noise."""
LONGEST = HISTORY - WINDOW
"""The latest echo that can be found, 1.8 s."""

SIZE = HISTORY // 2  # The search runs at 8 kHz, which holds most of speech,
STEP = 4  # and so tells apart delays of this many samples.
AROUND = 512  # Steps on either side of the best match that it is compared with.
# A match's strength is about 3 by chance, and seldom over 4.
POSSIBLE, LIKELY = 3.8, 5.0
CORRELATED = 0.3  # Even in a room that rings, a tone's echo has this correlation with the tone.
LASTING = 6  # Frames of a sound that show its pitch.
# The cosine between two spectra is about 0.5 by chance. This puts it on the scale of strengths.
COSINES, STRENGTHS = (0.5, 0.65, 0.74, 1.0), (0.0, POSSIBLE, LIKELY, 10.0)

HOP = 128  # Sound is flattened in frames of twice this, 32 ms.
TAPER = np.sin(np.pi * (np.arange(2 * HOP, dtype=np.float32) + 0.5) / (2 * HOP))
# Flattening stops this far below the strongest frequency, or it would make a tone into noise.
MIC_DEPTH, PLAYED_DEPTH = 1e-4, 1e-5
ABOVE_NOISE = 4  # A frequency counts by half at this many times the power of the room's noise.
FAINT = 4e-9  # The power at one frequency of noise at -85 dBFS.
PEAK = 3.0  # Flat sound has an RMS of about 1.
CHANCE = 1.7  # The RMS of the match between flat sound and an unrelated sound of unit energy.


class Match(NamedTuple):
    delay: int
    """In samples."""
    strength: float
    """Against what chance gives."""


class Comparison:
    """The last `WINDOW` of `mic` against `played` at every delay. Both end at the same moment.

    Levels and colouring do not matter.
    """

    def __init__(self, mic: Samples, played: Samples) -> None:
        self._heard, above_noise = _flatten_microphone(mic)
        self.sounding_frames = int(np.count_nonzero(above_noise > 2))
        self.faint = bool(above_noise.max() < 30)
        """So little of the sound is clear of the noise that even an echo matches weakly."""
        self._played = _flatten_played(played)
        spectrum = np.fft.rfft(self._played, norm="ortho").conj()
        spectrum *= np.fft.rfft(np.pad(self._heard, (SIZE - len(self._heard), 0)), norm="ortho")
        # As if the microphone's sound had unit energy.
        scale = SIZE / (math.sqrt(self._heard.dot(self._heard)) + 1e-10)
        self._matches = np.abs(np.fft.ifft(spectrum[:-1])) * scale

    def sharpest(self) -> Match:
        """The delay that stands out, as that of speech does."""
        best = int(self._matches[: LONGEST // STEP].argmax())
        around = self._matches.take(np.arange(best - AROUND, best + AROUND), mode="wrap")
        # A held pitch matches at every period, so a match must stand out from those around it.
        # That is easy where little was played, so it must also beat the luck of a full sound.
        chance = max(math.sqrt(np.mean(around**2)), CHANCE)
        return Match(best * STEP, float(self._matches[best]) / chance)

    def same_notes(self) -> Match:
        """For tones and music, where no delay stands out. It is rough, but their pitch is exact."""
        energy = np.cumsum(np.square(self._played[::-1]))[:: STEP // 2]
        # Of the window at each delay, with a little added so that silence matches nothing.
        energy = energy[WINDOW // STEP :] - energy[: -WINDOW // STEP] + 10
        correlations = self._matches[: len(energy)] / np.sqrt(energy)
        best = int(correlations.argmax())
        if correlations[best] < CORRELATED:
            return Match(best * STEP, 0)
        source = self._played[: SIZE - best * STEP // 2][-len(self._heard) :]
        both = np.array((self._heard, source)).reshape(2, -1, HOP)
        moments = np.square(both[0]).sum(axis=1)
        edges = moments.argsort()[-2:]
        if 2 * moments[edges].sum() >= moments.sum():
            # Where it begins and where the window ends are clicks, and any two clicks are alike.
            if self.sounding_frames < LASTING:
                return Match(best * STEP, 0)
            both[:, edges] = 0
        heard, played = np.square(np.abs(np.fft.rfft(both.reshape(2, -1))))
        cosine = heard.dot(played) / (np.linalg.norm(heard) * np.linalg.norm(played) + 1e-20)
        return Match(best * STEP, float(np.interp(float(cosine), COSINES, STRENGTHS)))


def best_match(mic: Samples, played: Samples) -> Match:
    return Comparison(mic, played).sharpest()


def _flatten_microphone(mic: Samples) -> tuple[Samples, Samples]:
    """The window without the room's noise, and each frame's power as a multiple of that noise."""
    spectra, powers = _analyse(mic)
    quietest = powers[:-1].sum(axis=1).argsort()[: len(powers) // 5]
    noise = ABOVE_NOISE * powers[quietest].mean(axis=0) + FAINT
    count = WINDOW // 2 // HOP + 1
    spectra, powers = spectra[-count:], powers[-count:]
    weights = np.sqrt(powers) / (powers + noise + MIC_DEPTH * powers.max())
    return _synthesise(spectra * weights)[-WINDOW // 2 :], powers.sum(axis=1) / noise.sum()


def _flatten_played(played: Samples) -> Samples:
    spectra, powers = _analyse(played)
    powers += PLAYED_DEPTH * powers.max(axis=1, keepdims=True) + FAINT
    spectra *= 1 / np.sqrt(powers)
    # Where a tone starts or stops, a click is left, and any two clicks are alike.
    return _synthesise(spectra).clip(-PEAK, PEAK)


def _analyse(sound: Samples) -> tuple[NDArray[np.complex64], Samples]:
    """The spectrum and power of each frame at 8 kHz. The last frame is half beyond the end."""
    halves = (sound[::2] + sound[1::2]).reshape(-1, HOP)
    frames = np.zeros((len(halves), 2 * HOP), np.float32)
    frames[:, :HOP], frames[:-1, HOP:] = halves, halves[1:]
    frames *= TAPER
    spectra = np.fft.rfft(frames, norm="ortho")  # Without a norm, NumPy takes double precision.
    return spectra.astype(np.complex64, copy=False), np.square(np.abs(spectra))


def _synthesise(spectra: NDArray[np.complex64]) -> Samples:
    frames = np.fft.irfft(spectra, norm="ortho")
    frames *= TAPER
    frames[1:, :HOP] += frames[:-1, HOP:]
    return frames[:, :HOP].astype(np.float32).ravel()


class EchoSearch:
    """Accepts a match that is too strong for chance, or a weaker one that comes twice."""

    def __init__(self) -> None:
        self._earlier = Match(0, 0)
        self._earlier_at = -WINDOW

    def accepts(self, match: Match, now: int) -> bool:
        """Whether the match is an echo. `now` counts samples."""
        repeated = False
        if now - self._earlier_at >= WINDOW:  # Only windows that share no sound are independent.
            weaker = min(match.strength, self._earlier.strength)
            repeated = weaker > POSSIBLE and abs(match.delay - self._earlier.delay) <= 2 * STEP
            self._earlier, self._earlier_at = match, now
        return repeated or match.strength > LIKELY
