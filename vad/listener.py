"""Turns the microphone's sound into cues, on the audio's own clock and with no I/O.

Time here is a count of frames, so a recording can be run through as fast as it can be read, to the
same effect. Each frame loses its echo, is weighed as evidence, and moves the utterance on. It takes
more evidence to stop a reply than to open a turn in silence, and before either, the canceller is
asked whether the voice is an echo that it had not yet found.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..audio.echo import FRAME, Cleaned, EchoCanceller
from ..audio.samples import Samples, to_pcm16
from .cues import Cue, Notice, SpeechEnd
from .detectors import Earshot, WebRtc
from .evidence import VoiceEvidence
from .framer import Framer
from .settings import ClientDetection, VoiceDetector
from .utterance import Utterance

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
    """The microphone without its echo, as PCM16. It runs up to 32 ms behind a canceller's input."""
    cues: Sequence[Cue]


class Listener:
    """Takes 16 kHz mono in blocks of any size, and decides the same whatever their size."""

    def __init__(self, settings: ClientDetection, *, echo_cancellation: bool) -> None:
        self._settings = settings
        self._echo_cancellation = echo_cancellation
        self._notices: list[Cue] = []
        self._detector = self._make_detector()
        self.reset()

    def reset(self) -> None:
        """Start afresh, for a microphone or a room that may be another."""
        self._canceller = EchoCanceller() if self._echo_cancellation else None
        self._voice = VoiceEvidence(self._detector)
        self._mic, self._played = Framer(), Framer()
        self._half_duplex = False
        self.abandon()

    def abandon(self) -> None:
        """Forget the utterance, the duck and the pre-roll, but not what is known of the room."""
        self._utterance = Utterance(self._settings)
        self._voice.forget()

    def feed(self, mic: Samples, played: Samples | None, *, model_speaking: bool) -> Heard:
        """Take the microphone's next samples, and as many that the speaker played meanwhile."""
        cues, self._notices = self._notices, []
        mics = self._mic.frames(mic)
        if self._canceller is None or played is None:
            for frame in mics:
                self._voice.hear(frame, Cleaned(frame))
                cues += self._decide(to_pcm16(frame), model_speaking=model_speaking, shut=False)
            return Heard(to_pcm16(mic), cues)

        clean: list[bytes] = []
        for frame, reference in zip(mics, self._played.frames(played), strict=True):
            cleaned = self._canceller.process(frame, reference)
            self._voice.hear(frame, cleaned)
            was_half_duplex, self._half_duplex = self._half_duplex, self._canceller.unstable
            if self._half_duplex and not was_half_duplex:
                cues.append(HALF_DUPLEX)
            shut = self._half_duplex and self._canceller.echoing
            clean.append(bytes(2 * FRAME) if shut else to_pcm16(cleaned.sound))
            cues += self._decide(clean[-1], model_speaking=model_speaking, shut=shut)
        return Heard(b"".join(clean), cues)

    def hear_again(self, clean: Samples) -> list[Cue]:
        """Decide afresh on the latest sound, which is free of echo and has nothing playing."""
        self.abandon()
        cues: list[Cue] = []
        for frame in Framer().frames(clean[len(clean) % FRAME :]):
            self._voice.hear(frame, Cleaned(frame))
            cues += self._decide(to_pcm16(frame), model_speaking=False, shut=False)
        return cues

    def _decide(self, pcm: bytes, *, model_speaking: bool, shut: bool) -> list[Cue]:
        voice, utterance = self._voice, self._utterance
        if utterance.open:
            cues = utterance.extend(pcm, voice=voice.continuing and not shut)
            if isinstance(cues[-1], SpeechEnd):
                self.abandon()
            return cues

        deaf = shut or (model_speaking and not self._settings.barge_in)
        cues = utterance.wait(
            pcm, noticed=voice.noticed and not deaf, model_speaking=model_speaking
        )
        if voice.certain if model_speaking else voice.likely:
            # Asked even when deaf, since that is how an echo is known to be unstable still.
            if (self._canceller and self._canceller.found_new_echo()) or deaf:
                voice.forget()
            elif voice.clear_of_echo:
                cues += utterance.start(model_speaking=model_speaking)
        return cues

    def _make_detector(self) -> VoiceDetector:
        if self._settings.detector:
            return self._settings.detector()
        try:
            return Earshot()
        except ImportError:
            self._notices.append(FALLBACK_DETECTOR)
            return WebRtc()
