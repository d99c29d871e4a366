"""What is done with the microphone's sound, which depends on who finds the turns in it.

With client detection, our listener's cues start and end each utterance, and only utterances are
sent. With manual detection the application's key does that. With server detection all sound is
streamed, and our listener only advises: it ducks the reply, tells the server's false alarms from
its true ones, and wakes a suspended session, which the server cannot.

A voice over a reply pauses it while the listener judges the words. The listener runs on the
audio's clock, so if the sound stops coming, no verdict would come either. The voice then takes the
turn, as it would have with no judge.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...vad.cues import Cue, Duck, Notice, Pause, Restore, Speech, SpeechEnd, SpeechStart
from ...vad.settings import ClientDetection, ManualDetection, ServerDetection
from ..events import RestoreReason
from .audio_stream import AudioStream
from .floor import Floor
from .link import Link
from .plan import Plans
from .ports import INPUT_BYTES_PER_SECOND, Detector
from .reporter import Reporter
from .transcripts import Transcripts

SHORTEST_MESSAGE = INPUT_BYTES_PER_SECOND // 50
TRAILING_SILENCE = 1.0
LONGEST_LAG = 1.0
"""Seconds by which pushed audio may fall behind real time before the speech in it has ended."""
VERDICT_WAIT = 6.0
"""Seconds after a pause, well beyond the listener's own limit, when its sound must have stopped."""
STREAM_STOPPED = 20.0
"""Seconds without audio, in mid-utterance, after which the server is told that it has stopped."""
LOUD = 0.03
"""30 dB below full scale, which a quiet room does not reach."""
UNNOTICED = 2.0
"""Seconds for which someone may have been speaking with no sign of it from the server."""


@dataclass(eq=False, repr=False)
class Microphone:
    _report: Reporter
    _plans: Plans
    _link: Link
    _stream: AudioStream
    _floor: Floor
    _transcripts: Transcripts
    _detector: Detector
    muted: bool

    def __post_init__(self) -> None:
        self._detection = self._plans.current.detection
        standby = self._plans.current.agent.standby
        self._wake_on = standby and standby.wake_on
        self._unsent = b""
        self._pressed_bytes = 0
        self._pushed_until = self._streamed_at = 0.0
        self._waking = self._withheld = False
        self._hurried = False
        """Sound comes faster than it was spoken, so nothing shows when the voice stopped."""
        self._verdict_by: float | None = None
        """Set while the listener has yet to say what a sound over the reply was."""
        self._listened_to = self._voice_heard = False
        """Whether our listener hears the stream, and has found a voice since the last answer."""

    @property
    def needs_cues(self) -> bool:
        """If not, a raw session's audio can go by without the cost of listening to it."""
        return isinstance(self._detection, ClientDetection) or self._waking or self._link.suspended

    @property
    def is_off(self) -> bool:
        return self.muted or self._withheld

    @property
    def is_open(self) -> bool:
        """If not, it is off or waits for a wake word, and what it hears is private."""
        return not (self.is_off or (self._wake_on and self._link.standing_by))

    @property
    def heard_a_voice(self) -> bool:
        """With server detection, since the last answer. With no listener, any sound may be one."""
        return self._voice_heard if self._listened_to else self._stream.holds_sound

    def voice_answered(self) -> None:
        self._voice_heard = False

    def shuts_out(self, pcm: bytes) -> bool:
        """Whether a block is to go nowhere, and not even into a recording."""
        if self.is_open:
            return False
        try:
            if pcm and not self.is_off and self._wake_on and self._wake_on(pcm):
                self._detector.abandon()  # what came before the wake word stays private
                self._link.wake()
        except Exception as error:
            self._wake_on = None
            what = "Any speech now wakes, since wake_on failed"
            self._report.failure("wake_on_failed", what, error)
        return True

    def hear(self, pcm: bytes, cues: Sequence[Cue]) -> Sequence[Cue]:
        """Take a block that the listener has been through. Return the cues to `follow`."""
        if isinstance(self._detection, ClientDetection):
            return cues
        if isinstance(self._detection, ManualDetection):
            self._gather(pcm)
        elif self._link.dozing:
            self._sound_ended()  # its cue would be dropped here
            self._wake_on_sound(pcm, cues)
        elif self._link.suspended or self._waking:
            self._wake_on_speech(cues)
        else:
            self._listened_to = True
            self._gather(pcm)
            return cues
        return ()

    def follow(self, cue: Cue) -> None:
        decides = isinstance(self._detection, ClientDetection)
        match cue:
            case Speech(pcm) if decides:
                self._gather(pcm)
            case SpeechStart(pcm) if decides:
                self._verdict_by = None
                self._floor.start_speech()
                self._link.wake()
                self._floor.add_speech(pcm)
            case SpeechEnd(silence) if decides:
                self.release(silence)
            case Pause() if decides:
                self._verdict_by = self._report.now() + VERDICT_WAIT
                self._floor.sound_is_voice()
            case Speech() | Pause():
                pass
            case SpeechStart():
                self._voice_heard = True
                self._transcripts.voice_confirmed()
                self._floor.cut_for_the_server()
            case SpeechEnd(silence):
                self._transcripts.voice_stopped(self._report.now() - silence)
                self._transcripts.voice_ended()
                self._sound_ended()
            case Duck():
                self._verdict_by = self._verdict_by or math.inf
                self._floor.sound_began()
            case Restore(reason):
                self._sound_ended(reason)
            case Notice(code, message):
                self._report.problem(code, message)

    def pushed(self, size: int, *, hurried: bool) -> None:
        """The application has given this much for the listener, at whatever pace it likes."""
        self._hurried = hurried and isinstance(self._detection, ClientDetection)
        begins = max(self._pushed_until, self._report.now())
        self._pushed_until = begins + size / INPUT_BYTES_PER_SECOND

    def pass_on(self, pcm: bytes) -> None:
        """Take a raw session's audio that needs no cues."""
        if isinstance(self._detection, ServerDetection):
            self._streamed_at = self._report.now()
        self._send(pcm)

    def tick(self, now: float) -> None:
        """The listener runs on the audio's clock, which stops when the application does."""
        starved = 0 < self._pushed_until < now - LONGEST_LAG
        in_hand = self._floor.speaking or self._verdict_by
        overdue = now > (self._verdict_by or math.inf)
        if overdue or (starved and in_hand and isinstance(self._detection, ClientDetection)):
            self.let_go()
        elif self._floor.speaking and 0 < self._streamed_at < now - STREAM_STOPPED:
            self._streamed_at = 0.0
            self.let_go()

    def look_back(self) -> None:
        """The link has been let go for idleness. Speech that had just begun must wake it."""
        self._sound_ended()
        self._flush()
        latest = self._stream.take_latest(UNNOTICED)
        if latest and not (self.is_off or self._wake_on):
            self._wake_on_speech(self._detector.hear_again(latest))

    def mute(self) -> None:
        if not self.muted:
            self.let_go()
            self.muted = True

    def unmute(self) -> None:
        if self.muted:
            self.forget()
            self.muted = False

    def withhold(self) -> None:
        """As `mute`, but a sound that has yet to take the turn does not get it."""
        if not self.is_off:
            if not self._floor.speaking:
                self.forget()
            self.let_go()
        self._withheld = True

    def admit(self) -> None:
        if self._withheld:
            self.forget()
            self._withheld = False

    def press(self) -> None:
        if not (self.is_off or self._floor.speaking):
            self._pressed_bytes, self._unsent = 0, b""
            self._floor.start_speech()
            self._link.wake()

    def release(self, silence: float = 0.0) -> None:
        self._flush()
        self._floor.end_speech(silence=None if self._hurried else silence)

    def forget(self) -> None:
        """Whatever is being said, or was beginning, is to go no further."""
        self._sound_ended()
        self._unsent, self._waking = b"", False
        self._detector.abandon()

    def discard(self) -> None:
        """Nor is anything that has been said."""
        self.forget()
        self._floor.abandon_speech()
        self._stream.clear()

    def let_go(self) -> None:
        """The microphone has stopped, which ends what was being said."""
        if self.is_open and isinstance(self._detection, ClientDetection):
            for cue in self._detector.conclude():
                self.follow(cue)
        self._flush()
        self.forget()
        if isinstance(self._detection, ServerDetection):
            self._stream.pause(TRAILING_SILENCE + (self._detection.silence or 0))
            self._transcripts.voice_ended()
        else:
            self.release()

    def _sound_ended(self, verdict: RestoreReason | None = None) -> None:
        self._verdict_by = None
        self._floor.sound_ended(verdict)

    def _wake_on_speech(self, cues: Sequence[Cue]) -> None:
        """The utterance that wakes comes whole from the cues. The stream takes over after it."""
        for cue in cues:
            if isinstance(cue, SpeechStart):
                self._voice_heard = True
                self._link.wake()
            if isinstance(cue, SpeechStart | Speech):
                self._gather(cue.pcm)
            self._waking = isinstance(cue, SpeechStart | Speech)

    def _wake_on_sound(self, pcm: bytes, cues: Sequence[Cue]) -> None:
        """The server is the judge of speech, so whatever it might take for that wakes it."""
        self._stream.forget_all_but(UNNOTICED)
        self._gather(pcm)
        if any(isinstance(cue, SpeechStart) for cue in cues) or self._detector.level_of(pcm) > LOUD:
            self._link.wake()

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
            self._stream.push(pcm)
            return
        if isinstance(self._detection, ManualDetection) and self._floor.speaking:
            limit = self._detection.max_utterance
            if self._pressed_bytes >= limit * INPUT_BYTES_PER_SECOND:
                message = f"An utterance was ended at {limit:g} s, and goes on as another."
                self._report.problem("utterance_too_long", message)
                self._floor.end_speech()
                self._floor.start_speech()
                self._pressed_bytes = 0
            self._pressed_bytes += len(pcm)
        self._floor.add_speech(pcm)
