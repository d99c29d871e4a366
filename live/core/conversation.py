"""The core's one door: it makes the parts, routes each input to them, and lets them settle.

The core makes every decision of a session, and does no I/O. It is told what has happened (a server
message, a block of sound, a tool's result, a call by the application, the passing of time) and
answers in three ways: it writes to the `Wire`, appends to `events`, and states what it wants
running as `attempt`, `job`, `checks` and `unvoiced`. So any race can be tested as a plain sequence
of calls.

Each part owns a few facts, and is handed only parts that were made before it, so the order below is
also the order in which to read them. This class keeps only the session's start and end. A part
changes its own facts and leaves the consequences to `settle`, which draws them all from the facts
as they then stand. That is why it does not matter which of two things happened first.

Every change ends by settling, with two exceptions. Media that change nothing skip it, for speed.
And the dispatcher reports from the middle of its own changes, so the runtime settles after those.
"""

from collections import deque
from collections.abc import Iterable, Sequence

from ...tools.call import ToolCall
from ...tools.image import Image
from ...tools.ledger import Answer
from ...vad.cues import Cue
from ..directions import Say
from ..events import Event, PhaseChanged
from ..memory import Archive, Memory
from ..phases import Facts, Phase, PhaseMachine
from ..values import Summary, Tokens, Turn
from . import inputs
from .audio_stream import AudioStream
from .briefing import Briefing
from .calls import Calls
from .changes import Changeover
from .checkpoints import Checkpoints
from .compaction import Compactor, SummaryJob
from .completion import Completion
from .continuity import Continuity
from .draft import SESSION_ENDED
from .expectation import Expectation
from .failover import Failover
from .farewell import BUDGET, Farewell
from .floor import Floor
from .guards import Check, Guards, Objection
from .hand_offs import HandOffs, Transfer
from .history import History
from .keypad import Keypad, Reading
from .link import Attempt, Link
from .microphone import Microphone
from .model_context import ModelContext
from .nudger import Nudger
from .outbox import Outbox, Prompt
from .pending_context import PendingContext
from .plan import Plan, Plans
from .playout import Playout
from .ports import Clock, Detector, Opening, Speaker, Tools, Wire
from .prompter import Direction, Prompter
from .reception import Receipts, Reception
from .recovery import Diagnosis, LinkRecovery
from .replies import Replies
from .reporter import Reporter
from .results import Results
from .retries import Retries
from .standby import StandbyWatch
from .transcripts import Transcripts
from .turns import Turns
from .usage import Meter


class Conversation:
    """Its public parts are there to be read. Every change goes through its own methods."""

    def __init__(
        self,
        plan: Plan,
        memory: Memory,
        *,
        clock: Clock,
        tools: Tools,
        detector: Detector,
        speaker: Speaker | None = None,
        archive: Archive | None = None,
        history: Sequence[Turn] = (),
        muted: bool = False,
        text_only: bool = False,
    ) -> None:
        self.events: deque[Event] = deque()
        """For the runtime to take, once a change is complete."""
        self.outcome: str | Exception | None = None
        """Why the session has ended, or the error that ended it."""
        self.revision = 0
        """Goes up whenever more may have changed than `events` and the wire's frames."""
        self._greeting = None if memory.turns else plan.agent.greeting

        self._report = report = Reporter(clock, self.events.append)
        self.plans = plans = Plans(plan)
        self.phases = phases = PhaseMachine(
            lambda phase, previous: report.emit(PhaseChanged(phase, previous, at=report.now()))
        )
        retries = Retries(plan.agent.recovery, plan.renewable, endpoints=len(plan.places))
        self.link = link = Link(report, phases, retries)
        self.playout = playout = Playout(report, speaker, is_read=text_only)
        self.turns = turns = Turns(report, playout, memory.turns, memory.next_turn)
        self._replies = replies = Replies(report, link)
        self._results = results = Results(report, plans, link, replies, tools.effects)

        # What the model knows.
        past, pending = History(memory, history, clock.wall_time), PendingContext(link)
        self.meter = meter = Meter(report, plans, memory)
        self.checkpoints = checkpoints = Checkpoints(report, plans, archive, memory.handle)
        if not history:
            checkpoints.take_up_saved(turns.next_id)
        self._context = context = ModelContext(
            report, plans, turns, past, meter, checkpoints, pending, archive
        )
        self._compactor = compactor = Compactor(report, plans, turns, past, meter, context)

        # The user's side of a turn.
        stream = AudioStream(report, link)
        briefing = Briefing(plans, link, turns, replies, results, context, pending)
        self._outbox = outbox = Outbox(report, plans, link, replies, briefing, stream)
        self._floor = floor = Floor(report, plans, phases, playout, turns, replies, outbox)
        self._transcripts = transcripts = Transcripts(report, plans, turns, replies, floor)
        self.microphone = microphone = Microphone(
            report, plans, link, stream, floor, transcripts, detector, muted
        )

        # The model's side.
        self._calls = calls = Calls(report, plans, playout, turns, results, context, tools)
        calls.remember(memory)
        receipts = Receipts(link, context, outbox, calls, microphone)
        self._reception = Reception(
            report, plans, playout, turns, replies, results, meter, floor, calls, receipts
        )
        self._expectation = Expectation(playout, replies, calls, tools)
        self._completion = completion = Completion(
            report, link, playout, turns, replies, results, context, compactor, outbox, floor
        )

        # The application's side.
        self._prompter = prompter = Prompter(
            report,
            plans,
            link,
            playout,
            turns,
            context,
            pending,
            floor,
            transcripts,
            calls,
            completion,
        )
        self._keypad = Keypad(report, playout, microphone, calls)
        self._guards = guards = Guards(
            report, plans, playout, turns, context, outbox, floor, prompter
        )
        self._hand_offs = hand_offs = HandOffs(
            report, plans, link, results, context, outbox, floor, prompter
        )
        self._farewell = farewell = Farewell(
            playout, turns, results, context, floor, transcripts, prompter, hand_offs
        )
        self._nudger = Nudger(
            report,
            plans,
            link,
            playout,
            turns,
            floor,
            microphone,
            calls,
            completion,
            prompter,
            farewell,
        )

        # From one connection to the next.
        self._continuity = continuity = Continuity(
            report,
            plans,
            link,
            checkpoints,
            playout,
            turns,
            replies,
            results,
            context,
            outbox,
            floor,
            calls,
        )
        diagnosis = Diagnosis(
            report, plans, link, checkpoints, meter, context, compactor, outbox, completion
        )
        self._failover = failover = Failover(report, plans, link, context, compactor, continuity)
        self._recovery = LinkRecovery(
            report,
            plans,
            link,
            checkpoints,
            replies,
            results,
            outbox,
            calls,
            diagnosis,
            continuity,
            failover,
        )
        self._changes = Changeover(
            plans, link, playout, turns, context, compactor, outbox, floor, completion, continuity
        )
        self._standby = StandbyWatch(
            report, plans, link, compactor, floor, calls, microphone, completion, guards, continuity
        )

    @property
    def ended(self) -> bool:
        return self.outcome is not None

    @property
    def quiet(self) -> bool:
        directing = self._prompter.busy or self._hand_offs.pending
        return self._completion.quiet and (self.link.suspended or not directing)

    @property
    def awaits_user(self) -> bool:
        return self._keypad.awaits_keys or (self.quiet and not self._farewell.is_due)

    @property
    def language(self) -> str | None:
        return self.plans.current.agent.language

    @property
    def mid_reply(self) -> bool:
        return self._expectation.mid_reply

    @property
    def answer_expected(self) -> bool:
        """Whether a mere "yes" or "mm-hm" would now be an answer, and so take the turn."""
        return self._expectation.answer_expected

    @property
    def attempt(self) -> Attempt | None:
        """The connection that the runtime should be holding, or may now make."""
        return None if self._compactor.blocks_connecting else self.link.attempt

    @property
    def job(self) -> SummaryJob | None:
        """The summary that the runtime should be making."""
        return self._compactor.job

    @property
    def checks(self) -> Sequence[Check]:
        """The texts that it should be putting to guards."""
        return self._guards.checks

    @property
    def unvoiced(self) -> Sequence[Direction]:
        """The exact words whose sound it should be making."""
        return self._prompter.unvoiced

    def settle(self) -> None:
        """Draw every conclusion from the facts as they now stand."""
        self.revision += 1
        while not self.ended:
            was_up = self.link.up
            self._settle_turns()
            self._settle_link()
            if self.link.up == was_up:  # leaving a connection frees turns in its turn
                self._continuity.save_checkpoint()
                if reason := self._farewell.reason_to_end:
                    self.end(reason)
                return

    # The connection.

    def dialling(self) -> Plan:
        self.link.dialling()
        return self.plans.current

    def opening(self) -> Opening:
        """The socket is open. Make a wire from this, and `set_up` with it at once."""
        return self._continuity.opening()

    def set_up(self, wire: Wire) -> None:
        self.link.set_up(wire, resuming=self.checkpoints.token is not None)

    def take(self, news: Iterable[inputs.Input]) -> None:
        """What the wire makes of one frame, or of a tick."""
        attempt, heard, changed = self.link.attempt, False, False
        for each in news:
            if type(each) is inputs.ReplyAudio:
                heard = True
                self._reception.take(each)
            else:
                changed = True
                self._route(each)
            if self.link.attempt is not attempt:
                break
        # More audio for a reply that is being heard changes nothing, and is most of the traffic.
        flows = self.phases.phase is Phase.MODEL_SPEAKING and not self.playout.screenings
        if changed or (heard and not flows):
            self.settle()

    def take_last(self, news: Iterable[inputs.Input]) -> None:
        """What arrived as a connection was being closed. Only what will not come again counts."""
        for each in news:
            if isinstance(each, inputs.Checkpoint):
                self.checkpoints.take(each, None)
            elif isinstance(each, inputs.UserText) and (turn := self._transcripts.add_last(each)):
                self._compactor.transcribed(turn)
        self._continuity.save_checkpoint()

    def tick(self, alive_at: float | None = None, dead_for: float = 0.0) -> None:
        """All deadlines are coarse, so one timer serves.

        `alive_at` is the server's last sign, and `dead_for` how long its pongs have been missed.
        """
        now = self._report.now()
        if alive_at is not None:
            self.link.heard_at(alive_at)
        if dead_for and (self._completion.has_work or self.microphone.heard_a_voice):
            self._failover.link_seems_dead(dead_for)
        self._standby.tick(now)
        self.microphone.tick(now)
        self._transcripts.tick(now)
        self._reception.tick()
        self._recovery.tick(now)
        self.settle()

    # The microphone. Most blocks change nothing, and any that does has an event to show for it.

    def hear(self, pcm: bytes, cues: Sequence[Cue]) -> bool:
        """Say whether the block was let in."""
        if let_in := not self.microphone.shuts_out(pcm):
            for cue in self.microphone.hear(pcm, cues):
                self.microphone.follow(cue)
                self._settle_on_news()
        self._settle_on_news()
        return let_in

    def pushed(self, size: int, *, hurried: bool = False) -> None:
        self.microphone.pushed(size, hurried=hurried)

    def pass_on(self, pcm: bytes) -> None:
        self.microphone.pass_on(pcm)
        self._settle_on_news()

    def capture_lost(self) -> None:
        self.microphone.let_go()
        self.settle()

    def key_pressed(self, key: str) -> None:
        self._keypad.press(key)
        self.settle()

    # The dispatcher. It may be in the middle of a change itself, so it has these settled later.

    def call_changed(self, call: ToolCall) -> None:
        self._calls.changed(call)
        self._show_phase()

    def call_answered(self, answer: Answer) -> None:
        urgent = answer.scheduling == "interrupt" and not self._floor.speaking
        if urgent and self.plans.current.replies_on_request:  # otherwise the server does this
            self._floor.cut("tool")
        self._calls.answered(answer)
        self._standby.answered(answer)

    def end_after_reply(self, call: ToolCall, *, force: bool) -> None:
        """Speech since a blocking call was made counts as speech over the goodbye."""
        newest = self.turns.next_id - 1 - (self._floor.speaking is not None)
        last_turn = newest if call.background else call.turn_id or newest
        self._farewell.end_after(last_turn, "tool", firm=force)
        if force:
            self.microphone.mute()

    def hand_off(self, plan: Plan, call: ToolCall | None) -> Transfer:
        """`call` is the one that asks for it, if any does."""
        turn = call and self._calls.turn_waiting_for(call)
        transfer = self._hand_offs.request(plan, turn, by_tool=call is not None)
        self._greeting = None
        return transfer

    # Jobs.

    def summarized(self, job: SummaryJob, result: Summary | Exception) -> None:
        self._compactor.finish(job, result)
        self.settle()

    def checked(self, check: Check, objection: Objection | None) -> None:
        self._guards.finish(check, objection)
        self.settle()

    def voiced(self, direction: Direction, sound: bytes | Exception) -> None:
        self._prompter.voiced(direction, sound)
        self.settle()

    def transcript(self) -> str:
        """The conversation as it stands, for a summary that the application has asked for."""
        return self._compactor.whole_transcript()

    def spent(self, tokens: Tokens, plan: Plan) -> None:
        """On a side connection."""
        self.meter.bill(tokens, model=plan.settings.model)

    # The application. `Session` documents these.

    def send_text(self, text: str, image: Image | None = None) -> int | None:
        """Return the id of its turn, if it has one."""
        if self._farewell.shuts_the_user_out:
            self._report.problem("call_ending", "Typed text was not sent: the call is ending.")
            return None
        if isinstance(self._greeting, Say) and not self._greeting.interruptible:
            self._greet()
            self.settle()
        self._changes.make_if_due()
        turn = self._floor.prompt(Prompt(text, image), typed=True)
        self._calls.user_said(turn)
        self._greeting = None
        self.wake()
        return turn.id

    def direct(self, direction: Direction) -> None:
        self._prompter.check_room()
        self._prompter.add(direction)
        self.settle()

    def withdraw(self, direction: Direction) -> None:
        self._prompter.withdraw(direction)
        self.settle()

    def begin_reading(self, reading: Reading, call: ToolCall | None) -> None:
        self._keypad.begin(reading, call and call.id)
        self.settle()

    def end_reading(self, reading: Reading) -> None:
        self._keypad.end(reading)
        self.settle()

    def show(self, frame: Image) -> None:
        self._outbox.add_video(frame)

    def add_context(self, text: str, key: str | None) -> None:
        self._context.add(text, key)
        self.settle()

    def press(self) -> None:
        self.microphone.press()
        self.settle()

    def release(self) -> None:
        self.microphone.release()
        self.settle()

    def mute(self) -> None:
        self.microphone.mute()
        self.settle()

    def unmute(self) -> None:
        self.microphone.unmute()
        self._greet()
        self.settle()

    def interrupt(self) -> None:
        self._floor.interrupt()
        self.settle()

    def change(self, plan: Plan) -> None:
        self._changes.request(plan)
        self.settle()

    def compact(self) -> SummaryJob | None:
        self._compactor.start()
        self.settle()
        return self.job

    def reset(self) -> None:
        self._floor.cut("application")
        self._continuity.restart("reset")
        self._calls.reset()
        self._end_turns("reset")
        self.turns.take_no_late_transcripts()
        self._farewell.call_off()
        self._hand_offs.reset()
        self._outbox.add_video(None)
        self._compactor.reset()
        self.settle()

    def suspend(self) -> None:
        self._standby.suspend("requested", "application")
        self.settle()

    def wake(self) -> None:
        self.link.wake()
        self.settle()

    # The end, in three steps, between which the runtime winds down what it has running.

    def end(self, outcome: str | Exception) -> None:
        if not self.ended:
            self.outcome = outcome
            self.revision += 1
            self.link.stop()

    def begin_closing(self) -> None:
        if self.phases.phase.can_transition_to(Phase.DISCONNECTING):
            self.phases.move(Phase.DISCONNECTING)
        self._guards.stop_waiting()
        self._continuity.closing()
        self._calls.begin_closing()
        self._floor.fall_silent("closing")
        self._end_turns(SESSION_ENDED)
        self._compactor.cancel()
        self.revision += 1

    def finish_closing(self) -> None:
        self._continuity.save_checkpoint()
        if self.phases.phase is not Phase.DISCONNECTED:
            self.phases.move(Phase.DISCONNECTED)

    def _route(self, news: inputs.Input) -> None:
        match news:
            case inputs.Ready():
                self._failover.connected()
                self._hand_offs.connecting()
                if not self.microphone.muted:  # one that is warming up waits until someone is there
                    self._greet()
                self._prompter.begin_next(handing_off=self._hand_offs.pending is not None)
                self._changes.connecting()
                self._continuity.connected()
            case inputs.Leaving(by):
                self.link.leave_before(by)
            case inputs.Lost(error):
                if not (self._recovery.recover(news) or self._standby.outlasts(error)):
                    self.end(self._recovery.give_up(error))
            case inputs.Failing(reason):
                self._failover.rather_than_wait(reason)
            case inputs.Checkpoint():
                self._continuity.checkpointed(news)
            case inputs.UpdateRefused(origin, reason):
                self._context.update_refused(origin, reason)
            case inputs.Limited(notice):
                self.meter.notify(notice)
            case inputs.Trouble(code, message):
                self._report.problem(code, message)
            case inputs.SpeechBegan() | inputs.SpeechOver():
                self._transcripts.signalled(news)
            case inputs.UserText():
                if turn := self._transcripts.add(news):
                    self._guards.user_said(turn)
                if turn and not news.provisional:
                    self._calls.user_said(turn)
                    self._compactor.transcribed(turn)
            case inputs.Unasked():
                self._reception.unasked()
            case inputs.CallsCancelled(ids):
                self._calls.cancel(ids)
            case inputs.ResultsIgnored(ids):
                self._results.ignored(ids)
            case inputs.FunctionCall():
                self._reception.take(news)
                self._show_phase()
            case _:
                self._reception.take(news)

    def _settle_turns(self) -> None:
        self.turns.note_first_sound()
        self._context.correct_cut_replies()
        self._guards.settle()
        self._context.tell_passed_replies()
        self._calls.release_held()
        self._farewell.settle()
        self._prompter.catch_up()
        self._show_phase()
        if completed := self._completion.complete_ready():
            self._standby.busy()
            if self.meter.budget_spent:
                self._farewell.end_after(completed[-1].id, BUDGET, firm=True)
            else:
                self._compactor.consider()
        self._keypad.settle()
        self._nudger.settle()
        if self._prompter.busy and not self._farewell.reason_to_end:
            self._changes.make_if_due()  # or a prompt could go out on a connection that is to end
            self._prompter.begin_next(handing_off=self._hand_offs.pending is not None)
            self._show_phase()

    def _settle_link(self) -> None:
        if self.link.dozing and self._completion.has_work:
            self.link.wake()
        self._changes.make_if_due()
        about_to_ask = self._floor.protected and self._outbox.unanswered
        busy = self._floor.speaking or self._replies.live or self._calls.blocking or about_to_ask
        if self.link.takes_input and not (busy or self.playout.hold or self._hand_offs.in_mid_turn):
            self._outbox.use_lull()
            self._recovery.leave_if_quiet()

    def _settle_on_news(self) -> None:
        if self.events:
            self.settle()

    def _show_phase(self) -> None:
        calls = self._calls
        speaking, audible = self._floor.speaking is not None, self.playout.audible
        self.phases.follow(Facts(bool(calls.pending), speaking, audible, calls.blocking))

    def _greet(self) -> None:
        if greeting := self._greeting:
            self._greeting = None
            moment = "when_silent" if isinstance(greeting, Say) else "when_idle"
            self._prompter.add(Direction(greeting, moment, lapses=True, is_opening=True))

    def _end_turns(self, reason: str) -> None:
        self.microphone.discard()
        self._guards.clear()
        self._completion.complete_all(reason)
