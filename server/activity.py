"""Finds utterances in realtime input, by the client's marks or by listening. No I/O.

The setup chooses one of the two classes for a whole connection. Both turn messages into `Started`
and `Ended`, so the conversation treats them alike. The listening is plain webrtcvad, and owes
nothing to the client's `vad/`, which it is used to test.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr
import webrtcvad

from .errors import Refusal, exhausted, invalid_argument
from .fields import Json

RATE = 16_000
MAX_UTTERANCE_SECONDS = 300

_BYTES_PER_MS = 32
_MAX_UTTERANCE_BYTES = MAX_UTTERANCE_SECONDS * 1000 * _BYTES_PER_MS
_FRAME_MS = 20
_FRAME_BYTES = _FRAME_MS * _BYTES_PER_MS
_LOOK_BACK_MS = 300
_LEAST_RMS = 40  # -58 dBFS. After digital silence, webrtcvad takes the faintest hiss for speech.


@dataclass(frozen=True, slots=True)
class Started:
    offset: float | None = None
    """Seconds of audio so far, where the server found the edge itself."""


@dataclass(frozen=True, slots=True)
class Ended:
    pcm: bytes
    offset: float | None = None


class _Activity:
    def __init__(self) -> None:
        self.speaking = False
        self._utterance = bytearray()
        self._resampler: tuple[int, Any] | None = None

    def _pcm(self, audio: Json) -> bytes:
        """The audio at 16 kHz."""
        mime = re.fullmatch(r"audio/pcm(?:; ?rate=(\d{4,6}))?", audio.get("mimeType", ""))
        if not mime or not 8_000 <= (rate := int(mime[1] or RATE)) <= 192_000:
            raise invalid_argument()
        data: bytes = audio.get("data", b"")
        if rate == RATE:
            return data
        if not self._resampler or self._resampler[0] != rate:
            self._resampler = rate, soxr.ResampleStream(rate, RATE, 1, dtype="int16")
        samples = np.frombuffer(data, np.int16, len(data) // 2)
        return self._resampler[1].resample_chunk(samples).tobytes()

    def _end(self, offset: float | None = None) -> Ended:
        pcm = bytes(self._utterance[: len(self._utterance) // 2 * 2])
        self.speaking = False
        self._utterance.clear()
        return Ended(pcm, offset)


class MarkedActivity(_Activity):
    """Manual detection. Audio outside the marks is ignored, and so is a nested start."""

    def feed(self, message: Json) -> Iterator[Started | Ended]:
        if "activityStart" in message and not self.speaking:
            self.speaking = True
            yield Started()
        if "audio" in message:
            pcm = self._pcm(message["audio"])
            if self.speaking:
                self._utterance += pcm
            if len(self._utterance) > _MAX_UTTERANCE_BYTES:
                raise exhausted()
        if "activityEnd" in message:
            if not self._utterance:
                raise Refusal(1007, "Precondition check failed.")
            yield self._end()


class DetectedActivity(_Activity):
    """Automatic detection. It runs on the audio's clock: without silence, no utterance ends."""

    def __init__(self, settings: Json) -> None:
        super().__init__()
        hard_to_start = settings.get("startOfSpeechSensitivity") == "START_SENSITIVITY_LOW"
        self._vad: Any = webrtcvad.Vad(3 if hard_to_start else 2)
        self._start_ms = min(max(settings.get("prefixPaddingMs", 120), _FRAME_MS), 10_000)
        self._end_ms = max(settings.get("silenceDurationMs", 800), _FRAME_MS)
        self._unframed = b""
        self._heard_ms = 0
        self._contrary_ms = 0  # The run of speech while quiet, or of silence while speaking.

    def feed(self, message: Json) -> Iterator[Started | Ended]:
        if "activityStart" in message or "activityEnd" in message:
            raise Refusal(
                1007,
                "Explicit activity control is not supported "
                "when automatic activity detection is enabled.",
            )
        if "audio" in message:
            pcm = self._unframed + self._pcm(message["audio"])
            whole = len(pcm) - len(pcm) % _FRAME_BYTES
            self._unframed = pcm[whole:]
            for start in range(0, whole, _FRAME_BYTES):
                if edge := self._listen(pcm[start : start + _FRAME_BYTES]):
                    yield edge
        if message.get("audioStreamEnd"):
            self._contrary_ms = 0
            if self.speaking:
                yield self._end(self._heard_ms / 1000)

    def _listen(self, frame: bytes) -> Started | Ended | None:
        self._heard_ms += _FRAME_MS
        self._utterance += frame
        audible = np.frombuffer(frame, "<i2").std() > _LEAST_RMS
        contrary = (self._vad.is_speech(frame, RATE) and audible) != self.speaking
        self._contrary_ms = self._contrary_ms + _FRAME_MS if contrary else 0
        if self.speaking:
            if self._contrary_ms >= self._end_ms or len(self._utterance) >= _MAX_UTTERANCE_BYTES:
                self._contrary_ms = 0
                return self._end(self._heard_ms / 1000)
        elif self._contrary_ms >= self._start_ms:
            onset = self._heard_ms - self._contrary_ms
            self.speaking, self._contrary_ms = True, 0
            return Started(onset / 1000)
        else:
            del self._utterance[: -(self._contrary_ms + _LOOK_BACK_MS) * _BYTES_PER_MS]
        return None
