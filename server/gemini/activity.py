"""Finds utterances in realtime input, by the client's marks or by listening. No I/O.

The setup chooses one of the two classes for a whole connection. Both turn messages into `Started`,
`Heard` and `Ended`, so the conversation treats them alike.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr

from ..dialect import Json
from ..errors import Refusal
from ..hearing import BYTES_PER_MS, MAX_UTTERANCE_SECONDS, RATE, SpeechDetector, SpeechEnd
from .refusals import exhausted, invalid_argument

_MAX_UTTERANCE_BYTES = MAX_UTTERANCE_SECONDS * 1000 * BYTES_PER_MS
_LOOK_BACK_MS = 300


@dataclass(frozen=True, slots=True)
class Started:
    offset: float | None = None
    """Seconds of audio so far, where the server found the edge itself."""


@dataclass(frozen=True, slots=True)
class Heard:
    """More of an utterance that is still open."""

    pcm: bytes


@dataclass(frozen=True, slots=True)
class Ended:
    pcm: bytes
    offset: float | None = None


class _Activity:
    def __init__(self) -> None:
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


class MarkedActivity(_Activity):
    """Manual detection. Audio outside the marks is ignored, and so is a nested start."""

    def __init__(self) -> None:
        super().__init__()
        self.speaking = False
        self._utterance = bytearray()

    def utterance(self) -> bytes:
        return bytes(self._utterance[: len(self._utterance) // 2 * 2])

    def feed(self, message: Json) -> Iterator[Started | Heard | Ended]:
        if "activityStart" in message and not self.speaking:
            self.speaking = True
            yield Started()
        if "audio" in message:
            pcm = self._pcm(message["audio"])
            if self.speaking:
                self._utterance += pcm
                if len(self._utterance) > _MAX_UTTERANCE_BYTES:
                    raise exhausted()
                yield Heard(pcm)
        if "activityEnd" in message:
            if not self._utterance:
                raise Refusal(1007, "Precondition check failed.")
            pcm = self.utterance()
            self.speaking = False
            self._utterance.clear()
            yield Ended(pcm)


class DetectedActivity(_Activity):
    """Automatic detection. It runs on the audio's clock: without silence, no utterance ends."""

    def __init__(self, settings: Json) -> None:
        super().__init__()
        self._detector = SpeechDetector(
            start_ms=settings.get("prefixPaddingMs", 120),
            end_ms=settings.get("silenceDurationMs", 800),
            look_back_ms=_LOOK_BACK_MS,
            hard_to_start=settings.get("startOfSpeechSensitivity") == "START_SENSITIVITY_LOW",
        )

    @property
    def speaking(self) -> bool:
        return self._detector.speaking

    def utterance(self) -> bytes:
        return self._detector.utterance

    def feed(self, message: Json) -> Iterator[Started | Heard | Ended]:
        if "activityStart" in message or "activityEnd" in message:
            raise Refusal(
                1007,
                "Explicit activity control is not supported "
                "when automatic activity detection is enabled.",
            )
        if "audio" in message:
            for edge in self._detector.feed(pcm := self._pcm(message["audio"])):
                at = edge.at_ms / 1000
                yield Ended(edge.pcm, at) if isinstance(edge, SpeechEnd) else Started(at)
            if self.speaking:
                yield Heard(pcm)
        if message.get("audioStreamEnd") and (end := self._detector.flush()):
            yield Ended(end.pcm, end.at_ms / 1000)
