"""The microphone's 16 kHz as the 24 kHz that the service takes.

This is the provider's only use of NumPy, so it is imported only once there is sound to send.
"""

import numpy as np

from ....audio.resample import Resampler

_LAG = bytes(2 * 24)
"""The filter answers this much input late."""


class Upsampler:
    """For one stream, block by block."""

    def __init__(self) -> None:
        self._resample = Resampler(16_000, 24_000)

    def __call__(self, pcm: bytes) -> bytes:
        samples = self._resample(np.frombuffer(pcm, "<i2", len(pcm) // 2).astype(np.float32))
        # The filter overshoots on a loud sound, which would otherwise wrap round.
        return np.minimum(np.maximum(np.rint(samples), -32768), 32767).astype("<i2").tobytes()

    def finish(self) -> bytes:
        return self(_LAG)
