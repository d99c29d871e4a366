"""Finds the edges of speech in 16 kHz audio, for a client that leaves that to the server. No I/O.

It runs on the audio's clock: without silence, no utterance ends. The listening is plain webrtcvad,
and owes nothing to the client's `vad/`, which it is used to test.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import webrtcvad

RATE = 16_000
BYTES_PER_MS = 32
MAX_UTTERANCE_SECONDS = 300

_MAX_UTTERANCE_BYTES = MAX_UTTERANCE_SECONDS * 1000 * BYTES_PER_MS
_FRAME_MS = 20
_FRAME_BYTES = _FRAME_MS * BYTES_PER_MS
_LEAST_RMS = 40  # -58 dBFS. After digital silence, webrtcvad takes the faintest hiss for speech.


@dataclass(frozen=True, slots=True)
class SpeechStart:
    at_ms: int


@dataclass(frozen=True, slots=True)
class SpeechEnd:
    at_ms: int
    pcm: bytes
    """The utterance, from the look-back before it to the end of the silence after it."""


class SpeechDetector:
    def __init__(
        self, *, start_ms: int, end_ms: int, look_back_ms: int, hard_to_start: bool
    ) -> None:
        self.speaking = False
        self._vad: Any = webrtcvad.Vad(3 if hard_to_start else 2)
        self._start_ms = min(max(start_ms, _FRAME_MS), 10_000)
        self._end_ms = max(end_ms, _FRAME_MS)
        self._look_back_ms = look_back_ms
        self._utterance = bytearray()
        self._unframed = b""
        self._heard_ms = 0
        self._contrary_ms = 0  # The run of speech while quiet, or of silence while speaking.

    def feed(self, pcm: bytes) -> Iterator[SpeechStart | SpeechEnd]:
        pcm = self._unframed + pcm
        whole = len(pcm) - len(pcm) % _FRAME_BYTES
        self._unframed = pcm[whole:]
        for start in range(0, whole, _FRAME_BYTES):
            if edge := self._listen(pcm[start : start + _FRAME_BYTES]):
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
        self._heard_ms += _FRAME_MS
        self._utterance += frame
        audible = np.frombuffer(frame, "<i2").std() > _LEAST_RMS
        contrary = (self._vad.is_speech(frame, RATE) and audible) != self.speaking
        self._contrary_ms = self._contrary_ms + _FRAME_MS if contrary else 0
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
