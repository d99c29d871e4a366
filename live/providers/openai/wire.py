"""One connection to OpenAI Realtime, as the core's `Wire`.

Unlike Gemini's, this protocol names what each event is about, and leaves the work to the client:
asking for each reply (`schedule`), judging its end (`responses`), and tying words to turns
(`hearing`). This class routes between those and the core. It also finds out which of them an
`error` is for, since most errors leave the connection open.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence

from ....tools.image import Image
from ....tools.ledger import Answer
from ...core import inputs
from ...core.inputs import Cause, Input, ReplyId
from ...core.plan import Plan
from ...core.ports import Clock, Due, Line, Opening
from ...errors import LinkError
from . import decode, failures
from .decode import Allowance, Audio, Event, Fault
from .hearing import Hearing
from .items import Items
from .lifetime import Lifetime
from .responses import Responses
from .schedule import Cut, Reply, Schedule, State
from .sender import Sender
from .speech import InputBuffer, Untranscribed
from .updates import Updates

LOW_ALLOWANCE = 0.1
"""The share of a rate limit that is left when it becomes worth a notice."""

_BUSY = "conversation_already_has_active_response"
# Races that were lost, in which what we wanted has come about anyway.
_HARMLESS_CODES = ("response_cancel_not_active", "item_create_duplicate_item_id")
_HARMLESS_EVENTS = ("response.cancel", "conversation.item.delete")
_TRUE_LENGTH = re.compile(r"(\d{1,9}) ?ms is already shorter")


class OpenAIWire:
    takes_input = True

    def __init__(
        self, opening: Opening, clock: Clock, untranscribed: Untranscribed, lifetime: Lifetime
    ) -> None:
        plan, now = opening.plan, clock.now
        self._history: Sequence[Line] | None = opening.history
        """Until the server has accepted the setup."""
        self._untranscribed, self._lifetime = untranscribed, lifetime
        self._news: deque[Input] = deque()
        """What the core's own calls have brought about, which it learns at the next chance."""
        self._last_trouble: inputs.Trouble | None = None
        self._running_low = False

        self._sender = sender = Sender()
        self._updates = Updates(plan, sender, now)
        self._items = Items(sender, now, self._report)
        self._buffer = InputBuffer(sender)
        self._hearing = Hearing(self._buffer, untranscribed, server_detects=plan.server_detects)
        self._schedule = Schedule(sender, now, self._news.append)
        self._responses = Responses(self._schedule, self._items, now)
        self._responses.declared(plan.tools)
        lifetime.begin(clock)

    # Sending.

    def start_speech(self, turn: int) -> None:
        self._hearing.start(turn)

    def audio(self, pcm: bytes) -> None:
        self._buffer.append(pcm)

    def end_speech(self, turn: int) -> Due:
        self._items.catch_up(at_once=True)
        committed = self._hearing.end(turn)
        if due := self._responses.adopt(turn):
            return due
        if committed or not self._updates.setup.server_replies:
            return Due(self._schedule.owe(turn, State.WANTED).id)
        return Due(self._schedule.owe(turn, State.AWAITED).id)

    def pause_audio(self) -> None:
        """The core has sent silence, which is all that the server goes by."""

    def prompt(self, turn: int, text: str, image: Image | None) -> Due:
        self._items.catch_up(at_once=True)
        if image:
            self._items.show(image)
        self._items.say(text)
        return self.ask(turn)

    def tell(self, note: Sequence[Line] | Image) -> None:
        if isinstance(note, Image):
            self._items.show_frame(note)
        else:
            self._items.tell(note, self._untranscribed)

    def update(self, plan: Plan) -> bool:
        self._responses.declared(plan.tools)
        return self._updates.send(plan, has_spoken=self._schedule.ever_owed)

    def answer(self, answer: Answer, turn: int | None) -> Due | None:
        self._items.answer(answer, with_images=self._updates.plan.takes_tool_images)
        return self.ask(turn) if answer.final and turn is not None else None

    def release_calls(self) -> Sequence[str]:
        """No connection inherits a call."""
        return ()

    def expect(self, turn: int, *, optional: bool) -> Due:
        if due := self._responses.adopt(turn):
            self._hearing.claim(turn)
        return due or self._responses.expect(turn, optional=optional)

    def ask(self, turn: int) -> Due:
        return Due(self._schedule.want(turn).id)

    def overtake(self) -> None:
        for reply in [each for each in self._schedule.open if each.heard is None]:
            self._schedule.cut(reply, sum(reply.samples.values()))

    def cut(self, reply: ReplyId, heard_samples: int) -> None:
        if known := self._schedule.find(reply):
            self._schedule.cut(known, heard_samples)

    def forget(self, reply: ReplyId) -> None:
        known = self._schedule.find(reply)
        if known and known.state is State.IDLE:  # to call it cut off would silence its turn
            self._schedule.close(known)
        elif known and known.state is not State.OVER:
            self._schedule.cut(known, 0)

    def transcribed(self, turn: int) -> None:
        self._hearing.claim(turn)

    def take_frames(self) -> list[bytes]:
        # Only now has the core said all that it has to, so one request covers it all.
        if reply := self._schedule.next_to_ask_for():
            self._schedule.ask_for(reply)
        return self._sender.take()

    # Receiving.

    def receive(self, frame: bytes) -> Iterator[Input]:
        event = decode.decode(frame)
        if type(event) is Audio:
            if reply := self._responses.running(event.response):
                samples = reply.samples
                samples[event.item] = samples.get(event.item, 0) + len(event.pcm) // 2
                yield inputs.ReplyAudio(event.pcm, reply.id)
        elif event and self._history is None:
            yield from self._take(event)
        elif event:
            yield from self._take_at_setup(event)
        while self._news:
            yield self._news.popleft()

    def tick(self) -> Iterator[Input]:
        self._items.catch_up()
        yield from self._responses.tick()
        while self._news:
            yield self._news.popleft()
        if leaving := self._lifetime.leaving():
            yield leaving
        if self._updates.overdue:  # there is no knowing which settings it has
            error = LinkError("The server did not answer an update.", stage="active")
            yield inputs.Lost(error, Cause.DROPPED)

    def _take_at_setup(self, event: Event) -> Iterator[Input]:
        if isinstance(event, Fault):
            yield failures.lost_to(event, "setup")
        elif isinstance(event, decode.SessionIs):
            self._lifetime.stated(event.expires_at)
            if event.updated:
                history, self._history = self._history or (), None
                self.tell(history)
                yield inputs.Ready()

    def _take(self, event: Event) -> Iterator[Input]:
        match event:
            case decode.Words() | decode.Call() | decode.Busy() | decode.Done():
                yield from self._responses.take(event)
            case decode.Created():
                unclaimed = (
                    self._hearing.has_unclaimed_speech and self._updates.setup.server_replies
                )
                yield from self._responses.created(event, may_be_unasked=unclaimed)
            case decode.SessionIs():
                self._lifetime.stated(event.expires_at)
                if event.updated:
                    self._updates.accepted()
            case Fault():
                yield from self._error(event)
            case Allowance():
                yield from self._allowance(event)
            case inputs.Trouble():
                yield event
            case Audio():
                pass
            case _:
                yield from self._hearing.take(event)

    def _allowance(self, left: Allowance) -> Iterator[Input]:
        was_low, self._running_low = self._running_low, left.remaining < LOW_ALLOWANCE * left.limit
        if self._running_low or was_low:  # the last notice must not go on saying that it is low
            share = f"{left.remaining:,.0f} of {left.limit:,.0f} {left.name}"
            yield inputs.Limited(f"Rate limit: {share} left, reset in {left.reset_seconds:g} s.")

    def _error(self, fault: Fault) -> Iterator[Input]:
        sent, meaning = self._sender.find(fault.event_id), failures.of_fault(fault)
        passing = meaning in failures.PASSING
        if meaning is failures.EXPIRY:
            self._lifetime.expired()
        if meaning and not passing:
            yield failures.lost_to(fault, "active")
        elif fault.code in _HARMLESS_CODES or sent.type in _HARMLESS_EVENTS:
            return
        elif sent.type == "session.update" or (not sent.type and _is_about_settings(fault)):
            if plan := self._updates.refused():
                yield inputs.UpdateRefused(plan.origin, f"The server refused the update: {fault}")
        elif sent.type == "response.create" or (not sent.type and (passing or fault.code == _BUSY)):
            yield from self._request_refused(sent.subject, fault)
        elif isinstance(sent.subject, Cut) and (length := _TRUE_LENGTH.search(fault.message)):
            if int(length[1]) < sent.subject.milliseconds:
                self._schedule.truncate(Cut(sent.subject.item, int(length[1])))
        elif passing and sent.type in ("conversation.item.create", "input_audio_buffer.commit"):
            yield failures.lost_to(fault, "active")  # only a new connection is sure to have it all
        else:
            if sent.type == "input_audio_buffer.commit" or "commit_empty" in fault.code:
                self._hearing.commit_refused()
            what = f"refused {sent.type}" if sent.type else "reported an error"
            self._report(inputs.Trouble("server_error", f"The server {what}: {fault}"))

    def _request_refused(self, named: object, fault: Fault) -> Iterator[Input]:
        schedule = self._schedule
        # Not every error names its event, and the server's own request has none to name.
        unbegun = schedule.first(State.ASKED) or schedule.first(State.AWAITED)
        reply = named if isinstance(named, Reply) else unbegun
        if reply and reply.state in (State.ASKED, State.AWAITED):
            if fault.code == _BUSY:
                schedule.refused_as_busy(reply)
            else:
                yield from self._responses.failed(reply, fault)
        elif failures.of_fault(fault) is failures.RATE_LIMITED:
            yield inputs.Limited(str(fault))
        elif fault.code != _BUSY:
            self._report(inputs.Trouble("server_error", f"The server reported an error: {fault}"))

    def _report(self, trouble: inputs.Trouble) -> None:
        """A fault in a stream would otherwise be reported with every block or frame."""
        if trouble != self._last_trouble:
            self._last_trouble = trouble
            self._news.append(trouble)


def _is_about_settings(fault: Fault) -> bool:
    return fault.param.startswith("session.") or fault.code == "cannot_update_voice"
