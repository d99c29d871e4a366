"""The input audio buffer: what has been appended, and where its utterances lie. No I/O.

The buffer holds the wire's own bytes, and an utterance is converted whole when it is committed, so
none of it is left behind in a resampler. Offsets count all the audio of the connection.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ..dialect import Json
from ..hearing import MAX_UTTERANCE_SECONDS, SpeechDetector, SpeechStart
from .events import Rejection, invalid_value, new_id
from .formats import Format, HearingStream

_LEAST_COMMIT_MS = 100
_START_MS = 120
# Nothing here understands words, so semantic detection is only more or less patient.
_PATIENCE_MS = {"low": 1600, "medium": 800, "auto": 800, "high": 400}


@dataclass(frozen=True, slots=True)
class Started:
    item_id: str
    at_ms: int


@dataclass(frozen=True, slots=True)
class Utterance:
    item_id: str
    end_ms: int
    pcm: bytes
    """At 16 kHz."""


class InputBuffer:
    def __init__(self, audio_format: Format, detection: Json | None) -> None:
        self._format = audio_format
        self._detection = detection
        self._audio = bytearray()
        self._begins_ms = 0.0
        self._speech: Started | None = None
        self._listener: _Listener | None = None

    def configure(self, audio_format: Format, detection: Json | None) -> None:
        if audio_format != self._format:
            self.clear()
        if detection != self._detection:
            self._speech = self._listener = None
        self._format, self._detection = audio_format, detection

    def append(self, audio: bytes) -> Iterator[Started | Utterance]:
        room = MAX_UTTERANCE_SECONDS * 1000 * self._format.bytes_per_ms
        if not self._detection:
            if len(self._audio) + len(audio) > room:
                raise invalid_value("audio", f"the buffer holds at most {MAX_UTTERANCE_SECONDS} s.")
            self._audio += audio
            return
        self._listener = self._listener or _Listener(self._format, self._detection, self._ends_ms)
        self._audio += audio
        for starts, at_ms in self._listener.edges(audio):
            if starts:
                self._speech = Started(new_id("item"), max(at_ms, round(self._begins_ms)))
                self._take(self._speech.at_ms)
                yield self._speech
            else:
                yield self._utterance(at_ms)
        self._take(self._ends_ms - MAX_UTTERANCE_SECONDS * 1000)

    @property
    def in_utterance(self) -> bool:
        return self._speech is not None or not self._detection

    def so_far(self) -> bytes:
        """What a commit would take now, at 16 kHz."""
        return self._format.for_hearing(bytes(self._audio))

    def commit(self) -> Utterance:
        held_ms = len(self._audio) / self._format.bytes_per_ms
        if held_ms < _LEAST_COMMIT_MS:
            raise Rejection(
                "input_audio_buffer_commit_empty",
                f"The buffer is too small to commit: it has {held_ms:.2f}ms of audio, "
                f"and needs at least {_LEAST_COMMIT_MS}ms.",
            )
        utterance = self._utterance(self._ends_ms)
        self.clear()
        return utterance

    def clear(self) -> None:
        self._begins_ms = self._ends_ms
        self._audio.clear()
        self._speech = self._listener = None

    @property
    def _ends_ms(self) -> float:
        return self._begins_ms + len(self._audio) / self._format.bytes_per_ms

    def _utterance(self, end_ms: float) -> Utterance:
        item_id = self._speech.item_id if self._speech else new_id("item")
        self._speech = None
        return Utterance(item_id, round(end_ms), self._format.for_hearing(self._take(end_ms)))

    def _take(self, until_ms: float) -> bytes:
        samples = max(round((until_ms - self._begins_ms) * self._format.rate / 1000), 0)
        taken = bytes(self._audio[: samples * self._format.width])
        del self._audio[: len(taken)]
        self._begins_ms += len(taken) / self._format.bytes_per_ms
        return taken


class _Listener:
    """Detection under one set of settings, from one point of the audio on."""

    def __init__(self, audio_format: Format, detection: Json, from_ms: float) -> None:
        self._from_ms = round(from_ms)
        self._padding_ms: int = detection.get("prefix_padding_ms", 300)
        self._stream = HearingStream(audio_format)
        patience = _PATIENCE_MS[detection.get("eagerness", "auto")]
        self._detector = SpeechDetector(
            start_ms=_START_MS,
            end_ms=detection.get("silence_duration_ms", patience),
            look_back_ms=0,
            hard_to_start=detection.get("threshold", 0.5) > 0.5,
        )

    def edges(self, audio: bytes) -> Iterator[tuple[bool, int]]:
        """Whether each is a start, and its offset, padding included."""
        for edge in self._detector.feed(self._stream.convert(audio)):
            starts = isinstance(edge, SpeechStart)
            yield starts, self._from_ms + edge.at_ms - (self._padding_ms if starts else 0)
