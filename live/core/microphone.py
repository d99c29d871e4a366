"""Takes the microphone's sound, and does with it what the kind of turn detection asks."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from ...vad import ClientDetection, ManualDetection, ServerDetection
from ...vad.cues import Cue, Duck, Notice, Restore, Speech, SpeechEnd, SpeechStart
from ..events import PlaybackDucked, PlaybackRestored
from ..providers.gemini.encode import INPUT_BYTES_PER_SECOND
from ..runtime.tap import Tap

if TYPE_CHECKING:
    from ...audio import Playback, Samples
    from ...vad.listener import Listener
    from .conversation import Conversation

SHORTEST_MESSAGE = INPUT_BYTES_PER_SECOND // 50
NOISE_MEMORY = 1.0
"""Seconds after a noise for which the server's interruption is put down to it."""
TRAILING_SILENCE = 1.0
LONGEST_LAG = 1.0
"""Seconds by which pushed audio may fall behind real time before the speech in it has ended."""
STREAM_STOPPED = 20.0
"""Seconds without audio, in mid-utterance, after which the server is told that it has stopped."""
LOUD = 0.03
"""30 dB below full scale, which a quiet room does not reach."""
UNNOTICED = 2.0
"""Seconds for which someone may have been speaking with no sign of it from the server."""


class Microphone:
    """An `AudioHost`. In a raw session the sound comes through `push` instead."""

    def __init__(
        self, conversation: "Conversation", tap: Tap | None, *, muted: bool, echo_cancellation: bool
    ) -> None:
        self.muted = muted
        self._conversation = conversation
        self._floor = conversation.floor
        self._detection = conversation.plan.detection
        self._standby = conversation.plan.agent.standby
        self._tap = tap
        self._echo_cancellation = echo_cancellation
        self._listener: Listener | None = None
        self._latest: tuple[Samples, Samples | None] | None = None
        self._unsent = self._odd_byte = b""
        self._pressed_bytes = 0
        self._pushed_until = self._streamed_at = 0.0
        self._ducked = self._waking = False
        self._voice_heard: bool | None = None
        """None while no listener hears the stream."""

    @property
    def playback(self) -> "Playback":
        return cast("Playback", self._conversation.speaker)

    @property
    def levels(self) -> tuple[float, float]:
        mic, played = self._latest or (None, None)
        return (0.0 if self.muted else _level(mic)), _level(played)

    @property
    def heard_a_voice(self) -> bool:
        """With server detection, since the last answer. With no listener, any sound may be one."""
        if self._voice_heard is None:
            return self._conversation.stream.holds_sound
        return self._voice_heard

    def voice_answered(self) -> None:
        if self._voice_heard:
            self._voice_heard = False

    def prepare(self) -> "Listener":
        """Load the detectors. A raw session that leaves detection to others never needs them."""
        if self._listener is None:
            from ...vad.listener import Listener

            own = self._detection if isinstance(self._detection, ClientDetection) else None
            settings = own or ClientDetection(barge_in=getattr(self._detection, "barge_in", True))
            self._listener = Listener(settings, echo_cancellation=self._echo_cancellation)
        return self._listener

    def captured(self, mic: "Samples", played: "Samples | None") -> None:
        conversation = self._conversation
        if conversation.ended:
            return
        heard = self.prepare().feed(mic, played, model_speaking=conversation.speaker.audible)
        self._latest = mic, played
        shut_out = self.muted or self._sleeps_through(heard.clean)
        if self._tap:
            quiet = mic * 0, bytes(len(heard.clean))
            self._tap.sound(*(quiet if shut_out else (mic, heard.clean)), played)
        if shut_out:
            return
        if isinstance(self._detection, ClientDetection):
            for cue in heard.cues:
                self._decide(cue)
        elif isinstance(self._detection, ManualDetection):
            self._gather(heard.clean)
        elif conversation.link.dozing:
            self._wake_on_sound(heard.cues, heard.clean)
        elif conversation.link.suspended or self._waking:
            self._wake_on_speech(heard.cues)
        else:
            self._gather(heard.clean)
            self._voice_heard = self._voice_heard or any(type(c) is SpeechStart for c in heard.cues)
            for cue in heard.cues:
                self._advise(cue)

    def push(self, pcm: bytes) -> None:
        if self._odd_byte or len(pcm) & 1:
            pcm = self._odd_byte + pcm
            whole = len(pcm) & ~1
            pcm, self._odd_byte = pcm[:whole], pcm[whole:]
        if self.muted or not pcm:
            return
        listens = isinstance(self._detection, ClientDetection) or self._waking
        if listens or self._conversation.link.suspended:
            begins = max(self._pushed_until, self._conversation.bus.now())
            self._pushed_until = begins + len(pcm) / INPUT_BYTES_PER_SECOND
            self.captured(_samples(pcm), None)
            return
        if self._tap:
            self._tap.sound(_samples(pcm), pcm, None)
        if isinstance(self._detection, ServerDetection):
            self._streamed_at = self._conversation.bus.now()
        self._send(pcm)

    def tick(self, now: float) -> None:
        """The listener runs on the audio's clock, which stops when the application does."""
        starved = 0 < self._pushed_until < now - LONGEST_LAG
        if starved and self._floor.speaking and isinstance(self._detection, ClientDetection):
            self.let_go()
        elif self._floor.speaking and 0 < self._streamed_at < now - STREAM_STOPPED:
            self._streamed_at = 0.0
            self.let_go()

    def look_back(self) -> None:
        """The link has been let go for idleness. Speech that had just begun must wake it."""
        self._flush()
        latest = self._conversation.stream.take_latest(UNNOTICED)
        if latest and not (self.muted or (self._standby and self._standby.wake_on)):
            self._wake_on_speech(self.prepare().hear_again(_samples(latest)))

    def problem(self, code: str, message: str) -> None:
        self._conversation.bus.problem(code, message)

    def capture_lost(self) -> None:
        self.let_go()
        if self._listener:
            self._listener.reset()

    def press(self) -> None:
        if not (self.muted or self._floor.speaking):
            self._pressed_bytes, self._unsent = 0, b""
            self._floor.start_speech()
            self._conversation.user_acted()

    def release(self, silence: float = 0.0) -> None:
        self._flush()
        self._floor.end_speech(silence=silence)
        self._conversation.settle()

    def forget(self) -> None:
        """Whatever is being said, or was beginning, is to go no further."""
        self._restore()
        self._unsent, self._waking = b"", False
        if self._listener:
            self._listener.abandon()

    def let_go(self) -> None:
        """The microphone has stopped, which ends what was being said."""
        self._flush()
        self.forget()
        if isinstance(self._detection, ServerDetection):
            self._conversation.stream.pause(TRAILING_SILENCE + (self._detection.silence or 0))
            self._conversation.transcripts.voice_ended()
        else:
            self.release()

    def _sleeps_through(self, pcm: bytes) -> bool:
        wake_on = self._standby and self._standby.wake_on
        link = self._conversation.link
        if not wake_on or not link.suspended or link.dozing:
            return False
        try:
            if pcm and wake_on(pcm):
                self.prepare().abandon()  # what came before the wake word stays private
                self._conversation.user_acted()
        except Exception as error:
            self._standby = None
            what = "Any speech now wakes, since wake_on failed"
            self._conversation.bus.failure("wake_on_failed", what, error)
        return True

    def _decide(self, cue: Cue) -> None:
        match cue:
            case Speech(pcm):
                self._gather(pcm)
            case SpeechStart(pcm):
                self._ducked = False
                self._floor.start_speech()
                self._conversation.user_acted()
                self._floor.add_speech(pcm)
            case SpeechEnd(silence):
                self.release(silence)
            case Duck():
                self._duck()
            case Restore():
                self._restore()
            case Notice(code, message):
                self.problem(code, message)

    def _advise(self, cue: Cue) -> None:
        """The server decides. We duck for it, and tell its false alarms from its true ones."""
        match cue:
            case Duck():
                self._floor.noise_until = math.inf
                self._duck()
            case SpeechStart():
                self._floor.noise_until = -math.inf
                self._conversation.transcripts.voice_confirmed()
                self._conversation.settle()
            case SpeechEnd():
                self._conversation.transcripts.voice_ended()
                self._restore()
            case Restore() | Notice():
                self._decide(cue)
            case Speech():
                pass

    def _wake_on_speech(self, cues: Sequence[Cue]) -> None:
        """The utterance that wakes comes whole from the cues. The stream takes over after it."""
        for cue in cues:
            if isinstance(cue, SpeechStart):
                self._voice_heard = None if self._voice_heard is None else True
                self._conversation.user_acted()
            if isinstance(cue, SpeechStart | Speech):
                self._gather(cue.pcm)
            self._waking = isinstance(cue, SpeechStart | Speech)

    def _wake_on_sound(self, cues: Sequence[Cue], pcm: bytes) -> None:
        """The server is the judge of speech, so whatever it might take for that wakes it."""
        self._conversation.stream.forget_all_but(UNNOTICED)
        self._gather(pcm)
        if any(isinstance(cue, SpeechStart) for cue in cues) or _level(_samples(pcm)) > LOUD:
            self._conversation.user_acted()

    def _duck(self) -> None:
        self._ducked = True
        self._conversation.speaker.duck()
        self._announce(PlaybackDucked)

    def _restore(self) -> None:
        now = self._conversation.bus.now()
        self._floor.noise_until = min(self._floor.noise_until, now + NOISE_MEMORY)
        if self._ducked:
            self._ducked = False
            self._conversation.speaker.restore()
            self._announce(PlaybackRestored)

    def _announce(self, kind: type[PlaybackDucked | PlaybackRestored]) -> None:
        bus, turns = self._conversation.bus, self._conversation.book.open
        bus.emit(kind(at=bus.now(), turn_id=turns[0].id if turns else None))

    def _gather(self, pcm: bytes) -> None:
        self._unsent += pcm
        if len(self._unsent) >= SHORTEST_MESSAGE:
            self._flush()

    def _flush(self) -> None:
        pcm, self._unsent = self._unsent, b""
        if pcm:
            self._send(pcm)

    def _send(self, pcm: bytes) -> None:
        if isinstance(self._detection, ServerDetection):
            self._conversation.stream.push(pcm)
            return
        if isinstance(self._detection, ManualDetection) and self._floor.speaking:
            limit = self._detection.max_utterance
            if self._pressed_bytes >= limit * INPUT_BYTES_PER_SECOND:
                message = f"An utterance was ended at {limit:g} s, and goes on as another."
                self.problem("utterance_too_long", message)
                self._floor.end_speech()
                self._floor.start_speech()
                self._pressed_bytes = 0
            self._pressed_bytes += len(pcm)
        self._floor.add_speech(pcm)


def _samples(pcm: bytes) -> "Samples":
    from ...audio.samples import from_pcm16

    return from_pcm16(pcm)


def _level(samples: "Samples | None") -> float:
    if samples is None or not len(samples):
        return 0.0
    return math.sqrt(float(samples @ samples) / len(samples))
