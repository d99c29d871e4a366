"""Sound as Whisper's encoder takes it. Smart Turn is built on that encoder."""

import math
from functools import cache

import numpy as np

from .weights import Floats

RATE = 16_000
FRAME, HOP, BANDS = 400, 160, 80


def log_mel(samples: Floats) -> Floats:
    padded = np.pad(samples, FRAME // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[::HOP][:-1]
    power = np.abs(np.fft.rfft(frames * np.hanning(FRAME + 1)[:-1])) ** 2
    # Not `@`, which would wake a pool of threads that then spin.
    bands = np.einsum("bf,tf->bt", _mel_filters(), power.astype(np.float32))
    levels = np.log10(np.maximum(bands, 1e-10))
    return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


@cache
def _mel_filters() -> Floats:
    """Triangles of equal area on Slaney's scale: linear up to 1 kHz, logarithmic above."""
    mels = np.linspace(0, 15 + 27 * math.log(8, 6.4), BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))[:, None]
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.linspace(0, RATE / 2, FRAME // 2 + 1)
    triangles = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return (np.maximum(0, triangles) * 2 / (high - low)).astype(np.float32)
