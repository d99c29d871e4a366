"""Wires the parts together, and after every change lets them settle."""

import asyncio
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ...tools import Approver
from ...vad import ClientDetection
from ..events import PhaseChanged
from ..memory import Archive, Memory
from ..phases import Facts, Phase, PhaseMachine
from ..providers.gemini import encode as client
from ..providers.gemini.decode import (
    DamagedAudio,
    FunctionCall,
    GoAway,
    InputText,
    ReplyAudio,
    Resumption,
    ServerMessage,
    SetupComplete,
    VoiceActivity,
)
from ..providers.gemini.router import Router
from ..providers.gemini.seed_reply import SeedReply
from ..runtime.bus import Bus
from ..runtime.link import Link
from ..runtime.tap import Tap
from ..runtime.toolsets import Toolsets
from ..values import Outcome, Turn
from .audio_stream import Stream
from .briefing import Exchange
from .calls import Calls
from .changes import Switch
from .checkpoints import Checkpoints
from .draft import Draft
from .floor import Floor
from .handle_saver import HandleSaver
from .microphone import Microphone
from .model_context import Keeper
from .outbox import Outbox
from .pending_context import Notes
from .plan import Plan
from .playout import AssumedSpeaker, Speaker
from .reception import Replies
from .recovery import Continuity
from .results import Results
from .standby import StandbyWatch
from .transcripts import Transcripts
from .turns import Book

if TYPE_CHECKING:
    from ...audio import Audio

TICK = 0.25
"""Every deadline is coarse, so one timer serves them all."""


class Conversation:
    def __init__(
        self,
        plan: Plan,
        bus: Bus,
        memory: Memory,
        toolsets: Toolsets,
        *,
        audio: "Audio | None" = None,
        muted: bool = False,
        history: Iterable[Turn] = (),
        approve: Approver | None = None,
        state: Any = None,
        tap: Tap | None = None,
        archive: Archive | None = None,
    ) -> None:
        self.plan = plan
        self.bus = bus
        self.first_up = asyncio.Event()
        self.changed = asyncio.Event()
        self.outcome: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        """Why the session is to end, or the error that ends it."""
        self._greeting = None if memory.turns else plan.agent.greeting
        self._ending: tuple[str, int] | None = None
        self._timer: asyncio.Handle | None = None
        self._settling: asyncio.Handle | None = None

        def current() -> Plan:
            return self.plan

        self.phases = phases = PhaseMachine(self._announce_phase)
        self.speaker = speaker = self._speaker_for(audio)
        self.book = book = Book(bus, speaker, memory.turns, memory.next_turn)
        self.router = router = Router()
        self.seed_reply = SeedReply(router)
        self.exchange = exchange = Exchange(self)
        saved = memory.handle
        handle = saved.handle if saved and saved.origin == plan.origin and not history else None
        self.handle_saver = HandleSaver(self, archive, saved)
        self.continuity = Continuity(self)
        self.standby = StandbyWatch(self)
        self.switch = Switch(self, toolsets)
        self.checkpoints = checkpoints = Checkpoints(current, bus, handle, book.next_id)
        self.link = link = Link(self.continuity, current, bus, phases, tap, checkpoints)
        self.notes = notes = Notes(link)
        self.outbox = outbox = Outbox(link, current, exchange, bus.problem)
        self.stream = stream = Stream(link, bus.problem)
        self.floor = Floor(current, bus, phases, speaker, book, router, outbox, stream, exchange)
        self.transcripts = Transcripts(current, bus, book, router, self.floor)
        self.replies = Replies(exchange, current, bus, speaker, book, router, self.floor)
        self.results = Results(link, current, bus.now, exchange)
        self.keeper = Keeper(
            current, bus, book, checkpoints, notes, archive, memory, history, self.settle_soon
        )
        self.calls = Calls(
            current,
            bus,
            book,
            self.results,
            archive,
            approve=approve,
            state=state,
            answered_late=self.keeper.note_late_result,
            changed=lambda: self.guard(self._calls_changed),
            end_conversation=lambda: self.end_after_reply("tool"),
        )
        self.calls.remember(memory)
        echo = audio is not None and audio.echo_cancellation
        self.microphone = Microphone(self, tap, muted=muted, echo_cancellation=echo)
        if audio or isinstance(plan.detection, ClientDetection):
            self.microphone.prepare()

    @property
    def ended(self) -> bool:
        return self.outcome.done()

    @property
    def quiet(self) -> bool:
        awaited = self.results.undelivered and not self.link.suspended
        return not (self.book.open or self.speaker.audible or awaited)

    def holds(self, turn: Draft) -> bool:
        """Whether some part still has business with a turn, which keeps it open."""
        return (
            turn is self.floor.speaking
            or self.outbox.is_waiting(turn)
            or self.router.holds(turn, self.bus.now())
            or self.results.holds(turn)
            or (not self.link.up and turn in self.stream.unanswered)
            or self._may_be_unheard(turn)
        )

    def received(self, messages: list[ServerMessage]) -> None:
        now, only_audio = self.bus.now(), True
        for message in messages:
            if type(message) is ReplyAudio:
                self.replies.receive(message, now)
            else:
                only_audio = False
                self._take(message, now)
        # More audio for a reply that is being heard changes nothing, and is most of the traffic.
        if not (only_audio and self.phases.phase is Phase.MODEL_SPEAKING):
            self.settle()

    def user_acted(self) -> None:
        self._greeting = None
        self.wake()

    def wake(self) -> None:
        self.link.wake()
        self.standby.busy()
        self.settle()

    def greet(self) -> None:
        """A session that is only warming up saves its greeting until someone is there."""
        if self._greeting and not self.microphone.muted:
            greeting, self._greeting = self._greeting, None
            self.floor.prompt(client.prompt(greeting))
            self.wake()

    def settle(self) -> None:
        """Draw every conclusion from the facts as they now stand."""
        if self.ended:
            return
        self.book.note_first_sound()
        self._show_phase()
        for turn in (completed := self.book.complete_ready(self.holds)):
            self.exchange.completed(turn)
        if completed:
            self.standby.busy()
            if self.keeper.meter.budget_spent:
                self.end_after_reply("token_budget", completed[-1].id)
            else:
                self.keeper.compactor.consider()
        if self.link.dozing and (self.book.open or self.results.undelivered):
            self.link.wake()
        self.switch.make_if_due()
        if self.link.up and not (self.floor.speaking or self.router.live or self.calls.blocking):
            self.exchange.use_lull()
            self.continuity.hand_over_if_quiet()
        self.handle_saver.save()
        self._end_if_due()
        self.changed.set()

    def settle_soon(self) -> None:
        """For callers that are themselves in the middle of a change."""
        if self._settling is None:
            self._settling = asyncio.get_running_loop().call_soon(self._settle_now)

    def tick(self) -> None:
        if not self.ended:
            self._timer = asyncio.get_running_loop().call_later(TICK, self.guard, self.tick)
            now = self.bus.now()
            self.standby.tick(now)
            self.microphone.tick(now)
            self.transcripts.tick(now)
            self.continuity.tick(now)
            self.settle()

    def end_open_turns(self, reason: str) -> None:
        self.microphone.forget()
        self.floor.abandon_speech()
        for turn in self.book.complete_all(reason):
            self.exchange.completed(turn)
        self.speaker.cut()
        self.stream.clear()

    def give_up(self, turn: Draft, outcome: Outcome, reason: str) -> None:
        turn.verdict, turn.overtaken = (outcome, reason), True
        self.outbox.forget(turn)
        self.stream.forget(turn)

    def reset(self) -> None:
        self.floor.cut()
        self.link.restart("reset")
        self.calls.dispatcher.cancel_all()
        self.results.clear()
        self.end_open_turns("reset")
        self.book.last_spoken = self._ending = None
        self.outbox.forget_video()
        self.keeper.reset()
        self.settle()

    def end_after_reply(self, reason: str, turn_id: int | None = None) -> None:
        self._ending = self._ending or (reason, turn_id or self.book.next_id - 1)
        self.settle_soon()

    def end(self, outcome: str | Exception) -> None:
        if self.ended:
            return
        if isinstance(outcome, str):
            self.outcome.set_result(outcome)
        else:
            self.outcome.set_exception(outcome)
        if self._timer:
            self._timer.cancel()
        self.link.stop()

    def guard(self, action: Callable[[], None]) -> None:
        """A fault in a callback ends the session with that error, where the loop would log it."""
        try:
            action()
        except Exception as error:
            self.end(error)

    def _take(self, message: ServerMessage, now: float) -> None:
        match message:
            case InputText(text):
                turn = self.transcripts.add(text)
                self.calls.dispatcher.hear(turn.id, turn.user_text)
            case VoiceActivity():
                self.transcripts.activity(message)
            case Resumption():
                self.continuity.note_handle(message)
            case DamagedAudio():
                self.bus.problem("damaged_audio", "A piece of the reply's audio was unreadable.")
            case FunctionCall() if self.calls.is_echo(message):
                pass
            case SetupComplete() | GoAway():
                pass
            case _:
                self.replies.receive(message, now)

    def _may_be_unheard(self, turn: Draft) -> bool:
        """Speech that was talked over, and drew not even a transcript, may have gone nowhere."""
        if not (turn.utterances and not turn.transcribed and self.outbox.is_unanswered(turn)):
            return False
        later = (each for each in self.book.open if each.id > turn.id)
        return any(self.outbox.is_waiting(t) or self.router.live_for(t) for t in later)

    def _end_if_due(self) -> None:
        if self._ending and not (self.speaker.audible or self.results.undelivered):
            reason, last_turn = self._ending
            if not any(turn.id <= last_turn or turn.answered for turn in self.book.open):
                self.end(reason)

    def _show_phase(self) -> None:
        facts = Facts(
            call_pending=bool(self.calls.pending),
            user_speaking=self.floor.speaking is not None,
            reply_audible=self.speaker.audible,
            blocking_call_running=self.calls.blocking,
        )
        self.phases.follow(facts)

    def _calls_changed(self) -> None:
        self._show_phase()
        self.settle_soon()

    def _settle_now(self) -> None:
        self._settling = None
        self.guard(self.settle)

    def _announce_phase(self, phase: Phase, previous: Phase) -> None:
        self.bus.emit(PhaseChanged(phase, previous, at=self.bus.now()))

    def _speaker_for(self, audio: "Audio | None") -> Speaker:
        if audio is None:
            return AssumedSpeaker(self.bus.now)
        from ...audio import Playback

        return Playback(self.settle_soon)
