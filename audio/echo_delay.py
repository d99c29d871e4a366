"""Finding out whether the microphone hears the speaker, and how late.

Devices do not report the whole delay, and on headphones there is no echo at all. So the latest of
the microphone is looked for in what was played. Speech resembles other speech, and a false match
would have the user taken for an echo, so the less likely a delay is, the stronger its match must
be.
"""

from typing import NamedTuple

import numpy as np

from .samples import Samples

HISTORY = 32_768
"""Samples of what was played that are searched."""
WINDOW = 4_096
"""Samples of the microphone that are looked for in them."""
LONGEST = HISTORY - WINDOW
"""The latest echo that can be found, 1.8 s."""

SIZE = HISTORY // 2  # The search runs at 8 kHz, which holds most of speech,
STEP = 4  # and so tells apart delays of this many samples.
AROUND = 512  # Steps on either side of the best match that it is compared with.
# A match's strength is about 3 by chance, and up to 9 for two phrases in one voice.
POSSIBLE, LIKELY, CERTAIN = 3.8, 7.0, 9.0
USUAL = 6_400  # A delay beyond 0.4 s is rare, and so has to be certain.
FADE = np.linspace(0, 1, 128, dtype=np.float32)


class Match(NamedTuple):
    delay: int
    """In samples."""
    strength: float
    """Against the RMS at nearby delays."""


def best_match(mic: Samples, played: Samples) -> Match:
    """The delay at which `mic` is most like `played`. The two end at the same moment.

    This is cross-correlation by phase alone (GCC-PHAT), so levels and colouring do not matter.
    """
    both = np.zeros((2, SIZE), np.float32)
    for row, sound in zip(both, (mic, played), strict=True):
        halved = row[-len(sound) // 2 :]
        np.add(sound[::2], sound[1::2], out=halved)
        halved[: len(FADE)] *= FADE  # Abrupt edges would correlate with each other.
        halved[-len(FADE) :] *= FADE[::-1]
    spectra = np.fft.rfft(both, norm="ortho")[:, :-1]
    cross = spectra[0] * spectra[1].conj()
    cross *= 1 / (np.abs(cross) + 1e-20)
    match = np.abs(np.fft.ifft(cross))
    best = int(match[: LONGEST // STEP].argmax())
    around = match.take(np.arange(best - AROUND, best + AROUND), mode="wrap")
    return Match(best * STEP, float(match[best] / (np.sqrt(np.mean(around**2)) + 1e-20)))


class EchoSearch:
    """Accepts a match that is too strong for chance, or a weaker one that comes twice."""

    def __init__(self) -> None:
        self._earlier = Match(0, 0)
        self._earlier_at = -WINDOW

    def find(self, mic: Samples, played: Samples, now: int, *, expected: bool) -> int | None:
        """The echo's delay, if any. `now` counts samples, and `expected` lowers the bar."""
        match = best_match(mic, played)
        repeated = False
        if now - self._earlier_at >= WINDOW:  # Only windows that share no sound are independent.
            weaker = min(match.strength, self._earlier.strength)
            repeated = weaker > POSSIBLE and abs(match.delay - self._earlier.delay) <= 2 * STEP
            self._earlier, self._earlier_at = match, now
        needed = CERTAIN if match.delay > USUAL else POSSIBLE if expected else LIKELY
        return match.delay if repeated or match.strength > needed else None
