"""Turns the microphone's sound into cues, on the audio's own clock and with no I/O.

Time here is a count of frames, so a recording can be run through as fast as it can be read, to the
same effect. Each frame loses its echo, is weighed as evidence, and moves the turn on.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..audio.echo import FRAME, Cleaned, EchoCanceller
from ..audio.samples import Samples, to_pcm16
from .cues import Cue, Notice
from .detectors import Earshot, WebRtc
from .evidence import VoiceEvidence
from .framer import Framer
from .questions import Question, Situation, Verdict
from .settings import ClientDetection, VoiceDetector
from .turn_taker import Moment, TurnTaker

HALF_DUPLEX = Notice(
    "half_duplex",
    "The speaker's echo cannot be cancelled, so for now the microphone is off during replies. "
    "To interrupt by voice, use headphones or turn the speaker down.",
)
FALLBACK_DETECTOR = Notice(
    "fallback_detector",
    "earshot is not installed, so webrtcvad alone detects speech. More noises will pass for it.",
)


class Heard(NamedTuple):
    clean: bytes
    """The microphone without its echo, as PCM16. In whole frames, it runs up to 32 ms behind."""
    cues: Sequence[Cue]


class Listener:
    """Takes 16 kHz mono in blocks of any size, and decides the same whatever their size."""

    def __init__(self, settings: ClientDetection, *, echo_cancellation: bool) -> None:
        self._settings = settings
        self._echo_cancellation = echo_cancellation
        self._notices: list[Cue] = []
        self._detector = self._make_detector()
        self.reset()

    @property
    def question(self) -> Question | None:
        """What the judge should be working on. One that is replaced needs no verdict."""
        return self._taker.question

    def reset(self) -> None:
        """Start afresh, for a microphone or a room that may be another."""
        self._canceller = EchoCanceller() if self._echo_cancellation else None
        self._voice = VoiceEvidence(self._detector)
        self._mic, self._played = Framer(), Framer()
        self._half_duplex = False
        self.abandon()

    def abandon(self) -> None:
        """Forget the utterance, the duck and the pre-roll, but not what is known of the room."""
        is_echo = self._canceller.found_new_echo if self._canceller else lambda: False
        self._taker = TurnTaker(self._settings, self._voice, is_echo)

    def feed(
        self,
        mic: Samples,
        played: Samples | None,
        *,
        model_speaking: bool,
        judged: Situation | None = None,
    ) -> Heard:
        """Take the microphone's next samples, and as many that the speaker played meanwhile.

        Questions are asked only while `judged` is given.
        """
        cues, self._notices = self._notices, []
        mics = self._mic.frames(mic)
        moment = Moment(model_speaking, judged)
        if self._canceller is None or played is None:
            clean = [*map(to_pcm16, mics)]
            for frame, pcm in zip(mics, clean, strict=True):
                self._voice.hear(frame, Cleaned(frame))
                cues += self._taker.hear(pcm, moment)
            # A raw session's sound comes here only at times, so none of it may be left behind.
            return Heard(to_pcm16(mic) if played is None else b"".join(clean), cues)

        clean = list[bytes]()
        for frame, reference in zip(mics, self._played.frames(played), strict=True):
            cleaned = self._canceller.process(frame, reference, hushed=self._voice.mic_is_hushed)
            self._voice.hear(frame, cleaned)
            was_half_duplex, self._half_duplex = self._half_duplex, self._canceller.unstable
            if self._half_duplex and not was_half_duplex:
                cues.append(HALF_DUPLEX)
            shut = self._half_duplex and self._canceller.echoing
            clean.append(bytes(2 * FRAME) if shut else to_pcm16(cleaned.sound))
            cues += self._taker.hear(clean[-1], moment, shut=shut)
        return Heard(b"".join(clean), cues)

    def answer(self, question: Question, verdict: Verdict | None) -> list[Cue]:
        """Take the judge's verdict, or `None` if there will be none."""
        return self._taker.judged(verdict) if question is self.question else []

    def conclude(self) -> list[Cue]:
        """The microphone has stopped, so a sound over the reply can wait for no verdict."""
        return self._taker.conclude()

    def hear_again(self, clean: Samples) -> list[Cue]:
        """Decide afresh on the latest sound, which is free of echo and has nothing playing."""
        self.abandon()
        cues: list[Cue] = []
        for frame in Framer().frames(clean[len(clean) % FRAME :]):
            self._voice.hear(frame, Cleaned(frame))
            cues += self._taker.hear(to_pcm16(frame), Moment(model_speaking=False))
        return cues

    def _make_detector(self) -> VoiceDetector:
        if self._settings.detector:
            return self._settings.detector()
        try:
            return Earshot()
        except ImportError:
            self._notices.append(FALLBACK_DETECTOR)
            return WebRtc()
