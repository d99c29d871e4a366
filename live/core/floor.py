"""The user's side of a turn: starting it, ending it, and cutting a reply short."""

import math
from collections.abc import Callable
from dataclasses import replace

from ..events import Interrupted, SpeechEnded, SpeechStarted, TextSent, TranscriptWithdrawn
from ..phases import PhaseMachine
from ..providers.gemini.encode import INPUT_BYTES_PER_SECOND
from ..providers.gemini.router import Router
from ..runtime.bus import Bus
from .audio_stream import Stream
from .draft import Draft
from .outbox import InputWatcher, Outbox
from .plan import Plan
from .playout import Speaker
from .turns import Book

LONGEST_PAUSE = 3.0
"""Seconds of silence after which speech no longer continues a turn that awaits its reply."""


class Floor:
    def __init__(
        self,
        plan: Callable[[], Plan],
        bus: Bus,
        phases: PhaseMachine,
        speaker: Speaker,
        book: Book,
        router: Router,
        outbox: Outbox,
        stream: Stream,
        watcher: InputWatcher,
    ) -> None:
        self.speaking: Draft | None = None
        self.noise_until = -math.inf
        """Until then, our own listener takes the sound in the room for noise and not speech."""
        self._plan = plan
        self._bus = bus
        self._phases = phases
        self._speaker = speaker
        self._book = book
        self._router = router
        self._outbox = outbox
        self._stream = stream
        self._watcher = watcher

    @property
    def hears_noise(self) -> bool:
        return self._speaker.audible and self._bus.now() < self.noise_until

    @property
    def speech_interrupts(self) -> bool:
        plan = self._plan()
        return plan.setup.detection is None or plan.setup.detection.barge_in

    def start_speech(self) -> Draft:
        if self.speaking:
            return self.speaking
        sent_again = (turn for turn in self._stream.unanswered if not turn.utterances)
        turn = next(sent_again, None) or (self._paused_turn() if self.speech_interrupts else None)
        if turn:
            self.drop_early_reply(turn)
        else:
            turn = self._begin(interrupting=self.speech_interrupts)
        self.speaking = turn
        turn.utterances += 1
        self._bus.emit(SpeechStarted(at=self._bus.now(), turn_id=turn.id))
        if self._plan().server_detects:
            self._stream.speech_noticed(turn)
            self._watcher.sending(turn, spoken=True)
        else:
            self._outbox.begin_speech(turn)
        return turn

    def add_speech(self, pcm: bytes) -> None:
        if self.speaking and pcm:
            self.speaking.spoken_seconds += len(pcm) / INPUT_BYTES_PER_SECOND
            self._outbox.add_speech(self.speaking, pcm)

    def end_speech(self, *, silence: float = 0.0, offset: float | None = None) -> None:
        """The voice stopped `silence` seconds ago; or, says the server, at `offset`."""
        if (turn := self.speaking) is None:
            return
        self.speaking, now = None, self._bus.now()
        turn.timing = replace(turn.timing, speech_ended=now - silence)
        self._bus.emit(SpeechEnded(at=now, turn_id=turn.id))
        if self._plan().server_detects:
            self._stream.speech_ended(turn, offset)
            self._watcher.sent(turn, spoken=True)
        elif turn.spoken_seconds:
            self._outbox.end_speech(turn)
        else:
            self._outbox.forget(turn)
            if not (turn.shown or turn.calls):
                self._book.withdraw(turn)
            self._outbox.flush()

    def abandon_speech(self) -> None:
        """End the utterance here, without asking for a reply."""
        if turn := self.speaking:
            self.speaking = None
            self._bus.emit(SpeechEnded(at=self._bus.now(), turn_id=turn.id))

    def prompt(self, frame: bytes, typed: str | None = None) -> Draft:
        """Ask for a reply. `typed` is what the user wrote, if the prompt is theirs."""
        self._outbox.check_room(len(frame))
        turn = self._begin(interrupting=self._plan().profile.typed_turn_interrupts)
        turn.timing = replace(turn.timing, speech_ended=self._bus.now())
        turn.stream_position = self._stream.position
        if typed is not None:
            turn.user_text = typed
            self._bus.emit(TextSent(typed, at=self._bus.now(), turn_id=turn.id))
        self._outbox.add_prompt(turn, frame)
        return turn

    def interrupt(self) -> None:
        """Cut for good: the turns stay silent after their tools' results, and on any connection."""
        for turn in self._book.open:
            turn.cut |= turn is not self.speaking
        self.cut()

    def cut(self) -> None:
        """Silence what is playing, and discard the rest of whatever the server is saying."""
        in_mid_speech = [r.turn for r in self._router.live if r.spoke and not r.ended]
        for response in self._router.live:
            response.discarded = True
        self._silence(also=in_mid_speech)

    def drop_early_reply(self, turn: Draft) -> None:
        """What has come for this turn is not its answer."""
        for response in self._router.live:
            if response.turn is turn:
                response.turn, response.discarded = None, True
        if turn.text:
            self._bus.emit(TranscriptWithdrawn("model", at=self._bus.now(), turn_id=turn.id))
        turn.forget_reply()
        self.cut()

    def stop_playing(self, turn: Draft) -> None:
        """The server has interrupted this turn. A newer one that is playing is left alone."""
        if turn.hearing.is_unfinished(self._speaker.heard):
            self._silence(also=[turn])

    def mark_interrupted(self, turn: Draft) -> None:
        if not turn.interrupted and turn.completed_at is None:
            turn.interrupted = True
            self._bus.emit(Interrupted(at=self._bus.now(), turn_id=turn.id))

    def _silence(self, also: list[Draft | None]) -> None:
        position = self._speaker.heard
        candidates = self._book.open if also or position < self._speaker.written else ()
        cut = [t for t in candidates if t.hearing.is_unfinished(position) or t in also]
        self._speaker.cut()
        if cut:
            self._phases.reply_cut()
        for turn in cut:
            turn.hearing.cut(position, whole=turn.whole)
            self.mark_interrupted(turn)

    def _begin(self, *, interrupting: bool) -> Draft:
        if interrupting:
            self.cut()
        owed = () if interrupting else {response.turn for response in self._router.live}
        for earlier in self._book.open:
            earlier.overtaken = earlier.overtaken or earlier not in owed
        return self._book.begin(self._plan().settings)

    def _paused_turn(self) -> Draft | None:
        """The turn that new speech continues: one whose reply nobody has heard or acted on."""
        turn = self._book.newest
        if turn is None or not turn.utterances:
            return None
        if turn.calls or turn.cut or turn.interrupted or turn.timing.first_audio_played is not None:
            return None
        response = self._router.live_for(turn)
        reply_to_come = response and (turn.audio_bytes or not response.ended)
        brief = self._bus.now() < (turn.timing.speech_ended or 0) + LONGEST_PAUSE
        return turn if (reply_to_come and brief) or self._outbox.is_waiting(turn) else None
