"""Who has the floor: starting the user's turn, ending it, and cutting a reply short.

The user always gets the floor. What that does to the model's side depends on what they have heard.
A reply that is audible is interrupted, and the speech begins a new turn. One that nobody has heard
yet is withdrawn, and the speech continues the turn that they had only paused in.

Until a sound is known to be such speech, the reply only gives way to it, and the server is told
nothing. Words that the application has protected give way to nothing: the user's turn begins all
the same, and its input is held until they have been heard.
"""

import math
from dataclasses import dataclass

from ..events import (
    InterruptCause,
    Interrupted,
    RestoreReason,
    SpeechEnded,
    SpeechStarted,
    TextSent,
)
from ..phases import PhaseMachine
from .draft import Draft
from .outbox import Outbox, Prompt
from .plan import Plans
from .playout import Playout
from .ports import INPUT_BYTES_PER_SECOND
from .replies import Replies
from .reporter import Reporter
from .turns import Turns

LONGEST_PAUSE = 3.0
"""Seconds of silence after which speech no longer continues a turn that awaits its reply."""
NOISE_MEMORY = 1.0
"""Seconds after a noise for which the server's interruption is put down to it."""


@dataclass(eq=False, repr=False)
class Floor:
    _report: Reporter
    _plans: Plans
    _phases: PhaseMachine
    _playout: Playout
    _turns: Turns
    _replies: Replies
    _outbox: Outbox

    def __post_init__(self) -> None:
        self.speaking: Draft | None = None
        self.last_user_turn = 0
        """The id of the newest one that the user spoke or typed in."""
        self.protected: Draft | None = None
        self._noise_until = -math.inf

    # A sound over the reply, which may or may not be speech.

    @property
    def hears_noise(self) -> bool:
        """With server detection: our own listener takes the sound for no speech."""
        return self._playout.audible and self._report.now() < self._noise_until

    def sound_began(self) -> None:
        if self._plans.current.server_detects:
            self._noise_until = math.inf
        if not self.protected:
            self._playout.duck(self._oldest_id)

    def sound_is_voice(self) -> None:
        if not self.protected:
            self._playout.pause(self._oldest_id)

    def sound_is_speech(self) -> None:
        self._noise_until = -math.inf

    def cut_for_the_server(self) -> None:
        """With server detection: stop for speech, if the server cannot hear it or the reply."""
        unaware = self._outbox.holds_stream or self._playout.is_reciting
        if unaware and self._plans.current.speech_interrupts:
            self.cut("speech")

    def sound_ended(self, verdict: RestoreReason | None = None) -> None:
        self._noise_until = min(self._noise_until, self._report.now() + NOISE_MEMORY)
        self._playout.restore(self._oldest_id, verdict)

    # The user's turn.

    @property
    def may_be_wanted(self) -> bool:
        """With server detection: by speech in sound that the server has been slow to get."""
        return self._outbox.stream_is_behind

    def start_speech(self) -> Draft:
        if self.speaking:
            return self.speaking
        plan = self._plans.current
        paused = self._paused_turn() if plan.speech_interrupts else None
        if turn := self._outbox.awaiting_speech() or paused:
            if not self._outbox.is_typed_over(turn):
                self.drop_early_reply(turn, "speech")
        else:
            turn = self._begin("speech", interrupting=plan.speech_interrupts)
        if not plan.server_detects:
            self.sound_ended()  # if it cut nothing
        self.speaking, self.last_user_turn = turn, max(turn.id, self.last_user_turn)
        turn.begin_utterance()
        self._report.emit(SpeechStarted(at=self._report.now(), turn_id=turn.id))
        self._outbox.begin_speech(turn)
        return turn

    def add_speech(self, pcm: bytes) -> None:
        if self.speaking and pcm:
            self.speaking.add_speech(len(pcm) / INPUT_BYTES_PER_SECOND)
            self._outbox.add_speech(self.speaking, pcm)

    def end_speech(self, *, silence: float | None = 0.0, offset: float | None = None) -> None:
        """The voice stopped `silence` seconds ago, if known; or, says the server, at `offset`."""
        if (turn := self.speaking) is None:
            return
        by_server = self._plans.current.server_detects
        exact = not by_server and silence is not None
        turn.end_utterance(self._report.now() - (silence or 0), exact=exact)
        self.abandon_speech()
        if turn.spoken_seconds or by_server:
            self._outbox.end_speech(turn, offset)
            if self._outbox.is_typed_over(turn) and (reply := self._replies.live_for(turn)):
                self._replies.discard(reply, self._playout.position, "text")
            return
        self._outbox.forget(turn)
        if not (turn.shown or turn.calls):
            self._turns.withdraw(turn)
        self._outbox.flush()

    def abandon_speech(self) -> None:
        """End the utterance here, without asking for a reply."""
        if turn := self.speaking:
            self.speaking = None
            self._report.emit(SpeechEnded(at=self._report.now(), turn_id=turn.id))

    def prompt(self, prompt: Prompt, *, typed: bool = False) -> Draft:
        """Ask for a reply. A prompt that is not `typed` is the application's, as a greeting is."""
        self._outbox.check_room(prompt)
        if not typed:  # a prompt has waited for its moment, so what it finds is to be cut
            self.cut("application")
        cause = "text" if typed else "application"
        turn = self._begin(cause, interrupting=self._plans.current.typing_interrupts)
        turn.time(speech_ended=self._report.now())
        turn.asked_for(prompt.asked)
        if typed:
            self.last_user_turn = turn.id
            turn.typed(prompt.text)
            self._report.emit(TextSent(prompt.text, at=self._report.now(), turn_id=turn.id))
        self._outbox.add_prompt(turn, prompt)
        return turn

    # The application's exact words.

    def begin_own_turn(self, *, cutting: bool, overtaking: bool) -> Draft:
        for earlier in self._turns.open if overtaking else ():
            earlier.overtake()
        if cutting:
            self.cut("application")
        return self._turns.begin(self._plans.current)

    def protect(self, turn: Draft) -> None:
        self.protected = turn

    def unprotect(self, turn: Draft | None) -> None:
        if turn and turn is self.protected:
            self.protected = None
            if self.last_user_turn > turn.id:  # whatever is queued behind it
                self.cut("speech")

    # Cutting the model short.

    def interrupt(self) -> None:
        """Cut for good: the turns stay silent after their tools' results, and on any connection."""
        for turn in self._turns.open:
            if turn is not self.speaking:
                turn.silence()
        self.cut("application")

    def stop_for_guard(self, turn: Draft) -> None:
        """Any other turn's reply is left alone."""
        reply, playout = self._replies.live_for(turn), self._playout
        others = any(playout.is_playing(t.id) for t in self._turns.open if t is not turn)
        if playout.is_playing(turn.id) and not others:
            self._silence("guard", also=[])
        playout.drop_held(turn.id)
        if reply:
            self._replies.discard(reply, playout.position, "guard")

    def cut(self, cause: InterruptCause) -> None:
        """Silence what is playing, and discard the rest of whatever the server is saying."""
        if self.protected and cause != "application":
            return
        live = self._replies.live
        self._silence(cause, also=[r.turn for r in live if r.spoke and not r.is_over])
        for reply in live:
            self._replies.discard(reply, self._playout.position, cause)

    def drop_early_reply(self, turn: Draft, cause: InterruptCause) -> None:
        """What has come for this turn is not its answer."""
        self._replies.disown(turn)
        self._turns.withdraw_reply(turn)
        self.cut(cause)

    def stop_playing(self, turn: Draft, cause: InterruptCause) -> None:
        """The server has interrupted this turn. A newer one that is playing is left alone."""
        if self._playout.is_playing(turn.id) and not self.protected:
            self._silence(cause, also=[])

    def fall_silent(self, cause: InterruptCause) -> None:
        """Every turn is about to be ended. The records will say why, and not that they were cut."""
        playing = [turn for turn in self._turns.open if self._playout.is_playing(turn.id)]
        for turn in playing:
            self._report.emit(Interrupted(cause, at=self._report.now(), turn_id=turn.id))
        if playing:
            self._playout.announce_cut()

    @property
    def _oldest_id(self) -> int | None:
        return self._turns.open[0].id if self._turns.open else None

    def _silence(self, cause: InterruptCause, also: list[Draft | None]) -> None:
        playout, cut = self._playout, list[Draft]()
        if also or playout.has_unheard:
            cut = [turn for turn in self._turns.open if playout.is_playing(turn.id) or turn in also]
            self._replies.discard_unheard(playout.position, cause)
        # A turn that was cut can speak again, of a tool's result.
        stopped = [turn for turn in cut if playout.is_playing(turn.id) or not turn.interrupted]
        if stopped:
            playout.announce_cut()
        playout.cut(turn.id for turn in cut)
        if cut:
            self._phases.reply_cut()
        for turn in stopped:
            self._turns.interrupt(turn, cause)

    def _begin(self, cause: InterruptCause, *, interrupting: bool) -> Draft:
        if interrupting := interrupting and not self.protected:
            self.cut(cause)
        owed = () if interrupting else {reply.turn for reply in self._replies.live}
        for earlier in self._turns.open:
            if not (earlier.overtaken or earlier in owed):
                earlier.overtake()
        return self._turns.begin(self._plans.current)

    def _paused_turn(self) -> Draft | None:
        """The turn that new speech continues: one whose reply nobody has heard or acted on."""
        turn = self._turns.newest
        # A new connection hears a turn afresh, and would lose a first half that is not kept.
        if turn is None or not (turn.utterances and self._outbox.keeps_speech(turn)):
            return None
        if (
            turn.calls
            or turn.silenced
            or turn.interrupted
            or turn.timing.first_audio_played is not None
        ):
            return None
        reply = self._replies.live_for(turn)
        reply_to_come = reply and (turn.audio_bytes or not reply.is_over)
        brief = self._report.now() < (turn.timing.speech_ended or 0) + LONGEST_PAUSE
        return turn if (reply_to_come and brief) or self._outbox.is_waiting(turn) else None
