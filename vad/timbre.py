"""Where a sound's power lies, which tells a vowel or a hiss even when there is no clear pitch."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..audio.samples import Samples
from .pitch import HERTZ, WINDOW

_FREQUENCIES = np.arange(WINDOW + 1) * HERTZ
_BANDS = np.array(
    [
        (low <= _FREQUENCIES) & (high > _FREQUENCIES)
        for low, high in ((70, 8_000), (70, 310), (500, 1_500), (3_500, 8_000))
    ],
    np.float32,
)


class Timbre(NamedTuple):
    """A sound's whole power, and how much of it is in each of three bands."""

    whole: float = 0.0
    fundamental: float = 0.0
    formants: float = 0.0
    sibilance: float = 0.0

    @classmethod
    def of(cls, spectrum: Samples) -> "Timbre":
        return cls(*_BANDS.dot(np.square(spectrum)).tolist())

    @classmethod
    def across(cls, frames: Iterable["Timbre"]) -> "Timbre":
        return cls(*map(sum, zip(*frames, strict=True)))

    @property
    def hissing(self) -> bool:
        """Like an "s"."""
        return self.sibilance > 0.5 * self.whole
