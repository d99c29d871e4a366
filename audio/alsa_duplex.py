"""Cutting a two-way ALSA stream into 10 ms blocks, which PortAudio does unsafely.

While the microphone has nothing to give, as at every start, PortAudio's own cutting skips the
callback and plays its buffer unwritten: leftover memory, which can be a click at full volume. A
stream with no fixed block size is always called back, and is told when its input is missing.
"""

from collections.abc import Callable
from typing import Any

from .devices import Device

_SAMPLE_BYTES = 4


class AlsaDuplex:
    """A callback for buffers of any size, which calls `both` with whole blocks."""

    def __init__(self, both: Callable[..., None], microphone: Device, speaker: Device) -> None:
        self._both = both
        self._frames = microphone.block_frames
        self._microphone_bytes = self._frames * microphone.channels * _SAMPLE_BYTES
        self._block = memoryview(bytearray(self._frames * speaker.channels * _SAMPLE_BYTES))
        self._captured = bytearray()
        self._unplayed = bytearray(self._block)  # Silence, while the first block is captured.

    def __call__(self, captured: Any, to_play: Any, frames: int, time: Any, status: Any) -> None:
        size = len(to_play)
        if status.input_underflow:
            to_play[:] = bytes(size)
            return
        self._captured += captured
        while len(self._captured) >= self._microphone_bytes:
            heard = self._captured[: self._microphone_bytes]
            del self._captured[: self._microphone_bytes]
            self._both(heard, self._block, self._frames, time, status)
            self._unplayed += self._block
        to_play[:] = self._unplayed[:size]
        del self._unplayed[:size]
