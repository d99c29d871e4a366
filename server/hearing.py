"""Finds the edges of speech in 16 kHz audio, for a client that leaves that to the server. No I/O.

It runs on the audio's clock: without silence, no utterance ends. Speech is what webrtcvad takes for
it and stands above the room's noise. That owes nothing to the client's `vad/`, which it is used to
test.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import webrtcvad
from numpy.typing import NDArray

RATE = 16_000
BYTES_PER_MS = 32
FRAME_MS = 20
FRAME_BYTES = FRAME_MS * BYTES_PER_MS
MAX_UTTERANCE_SECONDS = 300
REMEMBERED_MS = 3000  # The quietest frame in this time is the room's noise.

_MAX_UTTERANCE_BYTES = MAX_UTTERANCE_SECONDS * 1000 * BYTES_PER_MS
_LEAST_RMS = 40  # -58 dBFS. After digital silence, webrtcvad takes the faintest hiss for speech.
_ABOVE_NOISE = 2.5  # 8 dB
_BELOW_VOICE = 10  # 20 dB
_PAUSE_FRAMES = 6  # longer than the hush within a word


@dataclass(frozen=True, slots=True)
class SpeechStart:
    at_ms: int


@dataclass(frozen=True, slots=True)
class SpeechEnd:
    at_ms: int
    pcm: bytes
    """The utterance, from the look-back before it to the end of the silence after it."""


def levels(pcm: bytes | bytearray) -> NDArray[np.float64]:
    """The loudness of each whole frame."""
    samples = np.frombuffer(pcm, "<i2", len(pcm) // FRAME_BYTES * FRAME_BYTES // 2)
    return samples.reshape(-1, FRAME_BYTES // 2).std(axis=1)


def pause_level(pcm: bytes | bytearray) -> float | None:
    """If the sound ends in a clear pause, the loudness that would break it.

    It goes by loudness alone, so that a word which webrtcvad would miss still counts.
    """
    heard = levels(pcm)
    if len(heard) <= _PAUSE_FRAMES:
        return None
    level = min(_audible_above(heard.min()), heard.max() / _BELOW_VOICE)
    return level if heard[-_PAUSE_FRAMES:].max() < level else None


def _audible_above(noise: float) -> float:
    return max(_LEAST_RMS, noise * _ABOVE_NOISE)


class SpeechDetector:
    def __init__(
        self, *, start_ms: int, end_ms: int, look_back_ms: int, hard_to_start: bool
    ) -> None:
        self.speaking = False
        self._vad: Any = webrtcvad.Vad(3 if hard_to_start else 2)
        self._start_ms = min(max(start_ms, FRAME_MS), 10_000)
        self._end_ms = max(end_ms, FRAME_MS)
        self._look_back_ms = look_back_ms
        self._utterance = bytearray()
        # Audio may begin in mid-word, so the room counts as silent until it has been heard.
        self._levels = deque([0.0], maxlen=REMEMBERED_MS // FRAME_MS)
        self._unframed = b""
        self._heard_ms = 0
        self._contrary_ms = 0  # The run of speech while quiet, or of silence while speaking.

    @property
    def utterance(self) -> bytes:
        """As far as it has come, while `speaking`."""
        return bytes(self._utterance)

    def feed(self, pcm: bytes) -> Iterator[SpeechStart | SpeechEnd]:
        pcm = self._unframed + pcm
        whole = len(pcm) - len(pcm) % FRAME_BYTES
        self._unframed = pcm[whole:]
        for start in range(0, whole, FRAME_BYTES):
            if edge := self._listen(pcm[start : start + FRAME_BYTES]):
                yield edge

    def flush(self) -> SpeechEnd | None:
        """End any utterance here."""
        self._contrary_ms = 0
        if not self.speaking:
            return None
        end = SpeechEnd(self._heard_ms, bytes(self._utterance))
        self.speaking = False
        self._utterance.clear()
        return end

    def _listen(self, frame: bytes) -> SpeechStart | SpeechEnd | None:
        self._heard_ms += FRAME_MS
        self._utterance += frame
        self._levels.append(level := levels(frame).item())
        audible = level > _audible_above(min(self._levels))
        contrary = (self._vad.is_speech(frame, RATE) and audible) != self.speaking
        self._contrary_ms = self._contrary_ms + FRAME_MS if contrary else 0
        if self.speaking:
            if self._contrary_ms >= self._end_ms or len(self._utterance) >= _MAX_UTTERANCE_BYTES:
                return self.flush()
        elif self._contrary_ms >= self._start_ms:
            onset = self._heard_ms - self._contrary_ms
            self.speaking, self._contrary_ms = True, 0
            return SpeechStart(onset)
        else:
            kept = (self._contrary_ms + self._look_back_ms) * BYTES_PER_MS
            del self._utterance[: max(len(self._utterance) - kept, 0)]
        return None
