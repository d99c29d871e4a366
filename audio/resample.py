"""Resampling for live sound.

soxr holds up to 40 ms back and returns it in bursts. This polyphase filter answers every block
at once, 24 samples of the lower rate late (1.5 ms at 16 kHz), with aliases 70 dB down.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from .samples import Samples, silence

_HALF_WIDTH = 24  # in samples of the lower rate
_CUTOFF = 0.91  # of the lower rate's Nyquist frequency
_KAISER_BETA = 7.0
_TILE = 24  # which 2, 3, 4 and 6 divide
_LARGEST_BLOCK = 1024  # a plan grows with its block, is slow to make, and is kept


class Resampler:
    """Converts one stream, block by block. `copy.copy` takes a snapshot of its state."""

    def __init__(self, source_rate: int, target_rate: int) -> None:
        common = math.gcd(source_rate, target_rate)
        self._up, self._down = target_rate // common, source_rate // common
        self._history = silence(_filters(self._up, self._down).shape[1] - 1)
        self._offset = 0  # of the next output from the next input, in 1/up of an input sample

    def __call__(self, block: Samples) -> Samples:
        if self._up == self._down or not len(block):
            return block
        if len(block) > (step := self._down * max(1, _LARGEST_BLOCK // self._down)):
            pieces = (block[at : at + step] for at in range(0, len(block), step))
            return np.concatenate([*map(self, pieces)])
        count, windows, weights = _plan(self._up, self._down, self._offset, len(block))
        self._offset += count * self._down - len(block) * self._up
        sound = np.concatenate((self._history, block))
        self._history = sound[len(block) :]
        tiles = sound.take(windows, mode="clip")
        return (tiles.dot(weights) if weights.ndim == 2 else tiles @ weights).ravel()[:count]


@lru_cache(maxsize=16)
def _filters(up: int, down: int) -> Samples:
    """A windowed sinc for each of the `up` places where an output can fall between two inputs."""
    stretch = max(1, down / up)
    half = math.ceil(_HALF_WIDTH * stretch)
    distance = np.arange(1 - half, half + 1) - np.arange(up)[:, None] / up
    window = np.i0(_KAISER_BETA * np.sqrt(1 - (distance / half) ** 2))
    filters = np.sinc(distance * _CUTOFF / stretch) * window
    return (filters / filters.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=64)
def _plan(up: int, down: int, offset: int, size: int) -> tuple[int, NDArray[np.int_], Samples]:
    """For a block of `size`: the count of outputs, and each tile's inputs and matrix of weights.

    Neighbouring outputs share most of their inputs, so a tile of them is one product of a vector
    and a matrix. Between the usual rates every tile has the same matrix, and then all of them are
    one product. Steady blocks need only one plan.
    """
    filters = _filters(up, down)
    count = len(range(offset, size * up, down))
    tiles = math.ceil(count / _TILE)
    places = np.arange(offset, offset + tiles * _TILE * down, down).reshape(tiles, _TILE, 1)
    starts, phases = np.divmod(places, up)
    first = starts[:, :1]
    length = len(filters[0])
    width = length + math.ceil(_TILE * down / up)
    weights = np.zeros((tiles, _TILE, width), np.float32)
    taps = starts - first + np.arange(length)
    np.put_along_axis(weights, taps, filters[phases[..., 0]], axis=2)
    windows, weights = first + np.arange(width), weights.transpose(0, 2, 1)
    if tiles and _TILE % up == 0:
        return count, windows[:, 0], weights[0].copy()
    return count, windows, weights.copy()
