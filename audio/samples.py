"""Sound in memory: mono float32 between -1 and 1, and the ways into and out of that form."""

from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Samples: TypeAlias = NDArray[np.float32]
"""Mono sound, from -1 to 1."""

MIC_RATE = 16_000
SPEAKER_RATE = 24_000

# As arrays, since NumPy takes longer to convert a Python number than to work through a block.
_FULL_SCALE, _STEP, _HIGHEST, _LOWEST = (
    np.array(each, np.float32) for each in (32768, 1 / 32768, 32767, -32768)
)
_PCM16 = np.dtype("<i2")

_LOUDEST_FLOAT = 2.0  # decoders and resamplers overshoot 1 a little; more is another scale
_WANTED = "Give mono sound as PCM16 bytes, an int16 array, or a float array from -1 to 1."


@cache
def silence(count: int) -> Samples:
    """A block of zeros. It is shared, and so read-only."""
    block = np.zeros(count, np.float32)
    block.flags.writeable = False
    return block


def from_pcm16(data: bytes | bytearray) -> Samples:
    return np.multiply(np.frombuffer(data, _PCM16), _STEP)


def to_pcm16(samples: Samples) -> bytes:
    return _integers(samples).tobytes()


def as_pcm16(data: object) -> bytes:
    """An application's sound as PCM16. Raises TypeError or ValueError rather than guess."""
    try:
        view = memoryview(data)  # pyright: ignore[reportArgumentType]
    except (TypeError, ValueError):
        raise TypeError(f"A value of type {type(data).__name__} is not sound. {_WANTED}") from None
    # NumPy's bytes are as likely to be the samples of an 8-bit file.
    if view.itemsize == 1 and not isinstance(data, np.ndarray):
        return view.tobytes()
    array: NDArray[Any] = np.asarray(view)
    if array.ndim == 0 or sum(length != 1 for length in array.shape) > 1:
        raise ValueError(f"An array of shape {array.shape} is not one channel. {_WANTED}")
    if array.dtype.kind == "i" and array.itemsize == 2:
        return array.astype("<i2", copy=False).tobytes()
    if array.dtype.kind != "f":
        raise TypeError(f"The scale of {array.dtype.name} samples is not known. {_WANTED}")
    if not (peak := np.abs(array).max(initial=0)) <= _LOUDEST_FLOAT:  # NaN fails this too
        raise ValueError(f"A float sample of {peak:g} is out of range. {_WANTED}")
    return to_pcm16(array.astype(np.float32, copy=False))


def as_mulaw(data: object) -> bytes:
    """The same for a µ-law line, where bytes and uint8 arrays are its codes already."""
    with suppress(TypeError, ValueError):
        view = memoryview(data)  # pyright: ignore[reportArgumentType]
        if view.itemsize == 1 and view.ndim == 1:
            return view.tobytes()
    return to_mulaw(from_pcm16(as_pcm16(data)))


def from_mulaw(data: bytes | bytearray) -> Samples:
    return _mulaw_levels().take(np.frombuffer(data, np.uint8))


def to_mulaw(samples: Samples) -> bytes:
    return _mulaw_codes().take(_integers(samples)).tobytes()


def _integers(samples: Samples) -> NDArray[np.int16]:
    return np.maximum(np.minimum(samples * _FULL_SCALE, _HIGHEST), _LOWEST).astype(_PCM16)


@cache
def _mulaw_levels() -> Samples:
    """G.711: a code is the inverse of a sign bit, three bits of exponent and four of mantissa."""
    bits = 255 - np.arange(256)
    magnitude = (((bits & 15) * 8 + 132) << (bits >> 4 & 7)) - 132
    return (np.where(bits & 128, -magnitude, magnitude) / 32768).astype(np.float32)


@cache
def _mulaw_codes() -> NDArray[np.uint8]:
    """The code of every 16-bit value. Negative values index from the end."""
    values = np.r_[0:32768, -32768:0]
    biased = np.minimum(np.abs(values) + 132, 32767)
    exponent = np.log2(biased).astype(int) - 7
    bits = (values < 0) * 128 + exponent * 16 + (biased >> (exponent + 3) & 15)
    return (255 - bits).astype(np.uint8)


class Downmix:
    """Makes mono by following the loudest channel.

    An average would halve a voice that is on one channel only, and cancel one whose channels
    are in opposite phase.
    """

    def __init__(self, channels: int) -> None:
        self._energy = np.zeros(channels)
        self._channel = 0

    def __call__(self, frames: Samples) -> Samples:
        self._energy = 0.9 * self._energy + np.einsum("fc,fc->c", frames, frames)
        # Only a clear lead wins: a change of microphone is a new room to the echo canceller.
        if self._energy.max() > 4 * self._energy[self._channel]:
            self._channel = int(self._energy.argmax())
        return np.ascontiguousarray(frames[:, self._channel])
