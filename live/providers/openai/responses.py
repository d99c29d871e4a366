"""What the events of a response mean for its reply: its words, its calls and how it ends.

A call must not run if its response is cancelled or cut short, which shows only at the response's
end. So calls wait for that, unless the response falls silent: a server may hold its end back until
it has the results.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from ...core import inputs
from ...core.inputs import Input
from ...core.ports import Due
from . import failures
from .decode import Busy, Call, Created, Done, Fault, Words
from .functions import alias_of
from .items import Items
from .schedule import Reply, Schedule, State

CALL_WAIT = 2.0
MISCALLS_RETRIED = 2

_UNREADABLE = {"error": "Not run: the arguments are not a JSON object. Call it again."}
_UNFINISHED = {"error": "Not run: the response that made this call was cut off."}


class Responses:
    def __init__(self, schedule: Schedule, items: Items, now: Callable[[], float]) -> None:
        self._schedule, self._items, self._now = schedule, items, now
        self._unasked: Reply | None = None
        """While the core decides whether it wants this one."""
        self._going_on = False
        """While the core is being told that the model will go on in another reply."""
        self._miscalls = 0
        self._broke_off = False
        """A response has failed after it had begun, and none has been completed since."""
        self._names: dict[str, str] = {}
        """By alias. A turn may still call a tool that an update has removed."""

    def declared(self, names: Iterable[str]) -> None:
        self._names |= {alias: name for name in names if (alias := alias_of(name)) != name}

    def adopt(self, turn: int) -> Due | None:
        """The response that the core has just been told of, if it is asking about that."""
        if reply := self._unasked:
            reply.turn, self._unasked = turn, None
        return Due(reply.id) if reply else None

    def expect(self, turn: int, *, optional: bool) -> Due:
        state = State.WANTED if self._going_on else State.IDLE
        return Due(self._schedule.owe(turn, state).id, optional)

    def created(self, event: Created, *, may_be_unasked: bool) -> Iterator[Input]:
        schedule = self._schedule
        if (known := schedule.by_response.get(event.response)) and known.state is State.RUNNING:
            return
        if reply := schedule.match(event, may_be_unasked=may_be_unasked):
            schedule.begin(reply, event.response)
            yield inputs.Working(reply.id, event.response)
            return
        schedule.begin(reply := schedule.owe(None, State.RUNNING), event.response)
        if not event.label:  # with one, it answers a request that we have given up
            self._unasked = reply
            yield inputs.Unasked()
            self._unasked = None
        if reply.turn is None:
            schedule.cut(reply, 0)
        yield inputs.Working(reply.id, event.response)

    def running(self, response: str) -> Reply | None:
        schedule = self._schedule
        reply = schedule.by_response.get(response) if response else schedule.first(State.RUNNING)
        return reply if reply and reply.state is State.RUNNING else None

    def take(self, event: Words | Call | Busy | Done) -> Iterator[Input]:
        if reply := self.running(event.response):
            reply.last_event = self._now()
        if isinstance(event, Done):
            yield from self._done(reply, event) if reply else self._done_unseen(event)
        elif isinstance(event, Call):
            self._hold(reply, event)
        elif reply and isinstance(event, Words):
            yield from self._words(reply, event)
        elif reply:
            yield inputs.Working(reply.id)

    def tick(self) -> Iterator[Input]:
        for reply in [*self._schedule.open]:
            if reply.calls and self._now() >= reply.last_event + CALL_WAIT:
                yield from self._release(reply)
        for reply in self._schedule.overdue():
            yield from self._release(reply)
            if reply.state is not State.OVER:
                self._schedule.give_up_on(reply)

    def failed(self, reply: Reply, fault: Fault) -> Iterator[Input]:
        """The request for it was refused, or its response has failed."""
        meaning = failures.of_fault(fault)
        passing = meaning in failures.PASSING
        if meaning is failures.RATE_LIMITED:
            yield inputs.Limited(str(fault))
        # Words that came with no sound are taken back, and asked for again, on a new connection.
        if meaning and (reply.has_only_words or not passing):
            yield failures.lost_to(fault, "active")
        elif not (passing or failures.is_the_services(fault)):
            if "image" in f"{fault.code} {fault.message}".lower():
                self._items.withdraw_images()
            yield self._give_up(reply, "rejected", fault)
        elif reply.has_content or reply.heard is not None:  # what was said would be said again
            if self._broke_off:
                yield inputs.Failing(f"The server keeps failing in mid-reply: {fault}")
            self._broke_off = True
            yield self._give_up(reply, "incomplete", fault)
        elif not self._schedule.back_off(reply):
            yield inputs.Failing(f"The server keeps failing to reply: {fault}")
            yield (
                failures.lost_to(fault, "active")
                if passing
                else self._give_up(reply, "rejected", fault)
            )

    def _give_up(self, reply: Reply, how: Literal["rejected", "incomplete"], fault: Fault) -> Input:
        self._schedule.close(reply)
        return inputs.Ended(reply.id, how, fault.code or fault.message or fault.name)

    def _words(self, reply: Reply, words: Words) -> Iterator[Input]:
        if words.spoken:
            reply.samples.setdefault(words.item, 0)
        # The whole repeats the pieces, on a server that sends any.
        if not words.text or (words.whole and words.item in reply.written):
            return
        reply.written.add(words.item)
        yield inputs.ReplyText(words.text, reply.id, part=words.item)

    def _hold(self, reply: Reply | None, call: Call) -> None:
        if not self._items.is_new(call):
            return
        if reply is None:
            self._items.close_call(call.id, _UNFINISHED)
            return
        call.name = self._names.get(call.name, call.name)
        reply.calls.append(call)

    def _release(self, reply: Reply) -> Iterator[Input]:
        """The core refuses the calls of a reply that it has cut."""
        while reply.calls:
            call = reply.calls.pop(0)
            if (args := call.args) is None:
                reply.miscalled = True
                self._items.close_call(call.id, _UNREADABLE)
                message = f"The model called {call.name} with arguments that cannot be read."
                yield inputs.Trouble("call_not_run", message)
            else:
                reply.called = True
                yield inputs.FunctionCall(call.id, call.name, args, reply.id)

    def _refuse(self, reply: Reply, status: str) -> Iterator[Input]:
        while reply.calls:
            call = reply.calls.pop(0)
            self._items.close_call(call.id, _UNFINISHED)
            message = f"The model called {call.name} in a response that ended as {status}."
            yield inputs.Trouble("call_not_run", message)

    def _done(self, reply: Reply, done: Done) -> Iterator[Input]:
        for call in done.calls:
            self._hold(reply, call)
        stands = done.status == "completed" or reply.heard is not None
        yield from self._release(reply) if stands else self._refuse(reply, done.status)
        if done.status != "failed":  # before the core hears of it, and cuts or asks for more
            self._schedule.close(reply)
        if done.tokens:
            yield inputs.Billed(done.tokens, reply.id, one_round=True)
        if done.status == "failed":
            yield from self.failed(reply, done.fault)
        elif done.status == "incomplete":
            yield inputs.Ended(reply.id, "incomplete", done.reason or None)
        elif done.status == "cancelled":
            yield inputs.CutOff(reply.id)
            yield inputs.Ended(reply.id)
        else:
            yield from self._completed(reply)

    def _completed(self, reply: Reply) -> Iterator[Input]:
        self._broke_off = False
        self._items.trust_images()
        yield inputs.Generated(reply.id)
        # With no call for the core to answer, nothing else would have the model try again.
        self._miscalls = self._miscalls + 1 if reply.miscalled and not reply.called else 0
        if not self._miscalls or reply.heard is not None:
            yield inputs.Ended(reply.id)
        elif self._miscalls > MISCALLS_RETRIED:
            self._miscalls = 0
            yield inputs.Ended(reply.id, "rejected", f"{inputs.MALFORMED}_FUNCTION_CALL")
        else:
            self._going_on = True
            yield inputs.Ended(reply.id, "continues")
            self._going_on = False

    def _done_unseen(self, done: Done) -> Iterator[Input]:
        """It was given up, or it failed without having been announced."""
        schedule = self._schedule
        late = schedule.by_response.get(done.response)
        unbegun = schedule.first(State.ASKED) or schedule.first(State.AWAITED)
        if done.tokens:
            yield inputs.Billed(done.tokens, late.id if late else inputs.NO_REPLY, one_round=True)
        if done.status == "failed" and unbegun and not late:
            yield from self.failed(unbegun, done.fault)
