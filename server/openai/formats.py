"""The wire's three audio formats, and the way from each to the models' own: 16 kHz in, 24 kHz out.

Samples are resampled as floats. soxr dithers integers at random, so that silence would not stay
silent and no two runs would be alike.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import soxr
from numpy.typing import NDArray

from ..hearing import RATE as HEARING_RATE

Samples: TypeAlias = NDArray[np.float32]

SPEECH_RATE = 24_000


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    rate: int
    width: int

    @property
    def bytes_per_ms(self) -> int:
        return self.rate * self.width // 1000

    def decode(self, data: bytes) -> Samples:
        if self.width == 1:
            return _levels(self.name)[np.frombuffer(data, np.uint8)]
        return np.frombuffer(data, "<i2", len(data) // 2).astype(np.float32)

    def for_hearing(self, data: bytes) -> bytes:
        return as_pcm(_resample(self.decode(data), self.rate, HEARING_RATE))

    def from_speech(self, pcm: bytes) -> bytes:
        if self == PCM:
            return pcm
        samples = _resample(PCM.decode(pcm), SPEECH_RATE, self.rate)
        codes = np.argsort(_levels(self.name)).astype(np.uint8)
        rising = _levels(self.name)[codes]
        return codes[np.searchsorted((rising[:-1] + rising[1:]) / 2, samples)].tobytes()


PCM = Format("audio/pcm", SPEECH_RATE, 2)
FORMATS = {
    each.name: each for each in (PCM, Format("audio/pcmu", 8000, 1), Format("audio/pcma", 8000, 1))
}


class HearingStream:
    """`Format.for_hearing` for audio that comes in pieces, which may split a sample."""

    def __init__(self, source: Format) -> None:
        self._source = source
        self._resampler: Any = soxr.ResampleStream(source.rate, HEARING_RATE, 1, quality="LQ")
        self._odd = b""

    def convert(self, data: bytes) -> bytes:
        data = self._odd + data
        self._odd = data[len(data) - len(data) % self._source.width :]
        return as_pcm(self._resampler.resample_chunk(self._source.decode(data)))


def as_pcm(samples: Samples) -> bytes:
    return np.rint(samples).clip(-32768, 32767).astype("<i2").tobytes()


def _resample(samples: Samples, source: int, target: int) -> Samples:
    return soxr.resample(samples, source, target)  # pyright: ignore[reportUnknownMemberType, reportUnknownVariableType]


@cache
def _levels(law: str) -> Samples:
    """What each G.711 code stands for: a sign, three bits of exponent and four of mantissa."""
    bits = np.arange(256) ^ (0xFF if law == "audio/pcmu" else 0xD5)
    exponent, mantissa = bits >> 4 & 7, bits & 15
    if law == "audio/pcmu":
        size = ((mantissa * 8 + 132) << exponent) - 132
    else:
        size = np.where(exponent, (mantissa * 8 + 132) << exponent, mantissa * 16 + 8)
    return np.where(bits & 128, -size, size).astype(np.float32)
