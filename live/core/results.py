"""Gets each tool's result to the model, on whichever connection can take it.

On the connection that made the call, the result is a plain response. A resumed connection has
lost the call: one model ignores the response, and another swallows the next input unless it gets
one. So it gets one, and if nothing comes of that, the result is told in words. A fresh connection
has never heard of the call, and is only told.
"""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Protocol

from ...tools import ToolCall
from ...tools.ledger import Answer
from ..providers.gemini import encode as client
from ..runtime.link import Link
from .draft import Draft
from .plan import Plan

STALE_WAIT = 2.0
"""Seconds that a resumed connection gets to react to a stale call's response."""
REMEMBERED_IDS = 1000

_STILL_RUNNING = {"error": "Still running. Its result will follow: do not call it again."}


class ResultWatcher(Protocol):
    def result_sent(self, turn: Draft, answer: Answer) -> None: ...
    def result_taken(self, call_id: str, turn: Draft) -> None:
        """The model evidently has the result, as of this turn."""


class _Known(Enum):
    """What this connection knows of a call."""

    OPEN = auto()
    STALE = auto()
    NOTHING = auto()


@dataclass(slots=True)
class _Delivery:
    turn: Draft
    placeholder: Answer
    known: _Known = _Known.OPEN
    answer: Answer | None = None
    sent_at: float | None = None
    passed_over: bool = False
    """The model need not react to it any more. But only a reply shows that it has it."""

    @property
    def awaits_reaction(self) -> bool:
        return self.known is _Known.OPEN and self.sent_at is not None

    @property
    def is_silent(self) -> bool:
        return self.passed_over or bool(self.answer and self.answer.scheduling == "silent")


class Results:
    def __init__(
        self, link: Link, plan: Callable[[], Plan], now: Callable[[], float], watcher: ResultWatcher
    ) -> None:
        self._link = link
        self._plan = plan
        self._now = now
        self._watcher = watcher
        self._deliveries: dict[str, _Delivery] = {}
        self._ids_here: OrderedDict[str, None] = OrderedDict()
        self._written_off: dict[str, Answer] = {}
        """Stale calls' responses, which the server may not have got before it dropped again."""
        self._to_repeat: list[Answer] = []
        self._mentions: list[tuple[Draft, Answer]] = []
        self._told: set[str] = set()
        """Calls whose results have gone into words, which the model has yet to react to."""

    @property
    def outstanding(self) -> bool:
        return bool(self._deliveries or self._mentions or self._written_off)

    @property
    def undelivered(self) -> bool:
        """Whether the model has yet to react to some result."""
        return any(d.answer and not d.is_silent for d in self._deliveries.values())

    def holds(self, turn: Draft) -> bool:
        """Whether a turn should stay open for a result that the model does not yet have."""
        return not turn.overtaken and any(
            d.turn is turn and d.answer and (d.sent_at is None or d.known is _Known.STALE)
            for d in self._deliveries.values()
        )

    def is_repeat(self, call_id: str) -> bool:
        """Whether this connection has already made the call, or been sent its response."""
        return call_id in self._ids_here

    def is_current(self, call_id: str) -> bool:
        """Whether a cancellation can be about this call, and not about one that is yet to come."""
        delivery = self._deliveries.get(call_id)
        return self.is_repeat(call_id) or bool(delivery and delivery.known is not _Known.NOTHING)

    def asked(self, turn: Draft, call: ToolCall, wire_id: str | None) -> None:
        self._note_id(call.id)
        # The id now means this call, and a response under it would be taken for this one's.
        if wire_id and wire_id != call.id:
            for other in self._deliveries.values():
                if other.placeholder.wire_id == wire_id:
                    self._give_up(other)
        self._deliveries[call.id] = _Delivery(turn, Answer(call, wire_id, _STILL_RUNNING))

    def add(self, answer: Answer) -> None:
        if (delivery := self._deliveries.get(answer.call.id)) is None:
            return
        profile = self._plan().profile
        if answer.final:
            delivery.answer = answer
            self._deliver(delivery)
            if answer.call.reused_from:
                self._hush_earlier_calls(answer.call)
        elif delivery.known is _Known.OPEN and profile.tool_progress and profile.tool_scheduling:
            self._send(answer)

    def mention(self, turn: Draft, answer: Answer) -> None:
        """The call is over for the server, but it took effect, which the model should know."""
        self._mentions.append((turn, replace(answer, scheduling="silent")))
        if (timed_out := self._deliveries.get(answer.call.id)) and timed_out.answer:
            timed_out.answer = replace(timed_out.answer, call=answer.call)  # should it be told

    def refuse(self, call: ToolCall, why: str) -> None:
        """Answer a call that belongs to no turn, so that the server does not wait for it."""
        self._send(Answer(call, call.id or None, {"error": why}))

    def forget(self, call_id: str) -> None:
        self._deliveries.pop(call_id, None)

    def told(self, call_ids: Iterable[str]) -> None:
        self._told.update(call_ids)

    def reacted(self, turn: Draft) -> None:
        """The model has gone on, so it has whatever was sent."""
        self._written_off, self._to_repeat = {}, []
        blocked = self._blocked_turns()
        for id, delivery in list(self._deliveries.items()):
            if delivery.sent_at is not None and delivery.turn not in blocked:
                del self._deliveries[id]
                self._told.add(id)
        while self._told:
            self._watcher.result_taken(self._told.pop(), turn)

    def turn_completed(self, turn: Draft) -> None:
        if turn.closed and not turn.interrupted:
            for id, delivery in list(self._deliveries.items()):
                if delivery.turn is turn and delivery.awaits_reaction:
                    del self._deliveries[id]
                    self._watcher.result_taken(id, turn)

    def give_up_on_stale(self, before: float) -> int:
        """Nothing came of the responses to stale calls. Return how many there were."""
        ignored = [
            delivery
            for delivery in self._deliveries.values()
            if delivery.known is _Known.STALE and (delivery.sent_at or before + 1) <= before
        ]
        for delivery in ignored:
            self._write_off(delivery)
        return len(ignored)

    def answer_stale(self) -> int:
        """Answer every stale call, finished or not. Return how many empty turns that will draw."""
        running = [d for d in self._deliveries.values() if d.known is _Known.STALE and not d.answer]
        for delivery in running:
            self._send(delivery.placeholder)
            self._write_off(delivery)
        again, self._to_repeat = self._to_repeat, []
        for response in again:
            self._link.send(client.tool_response(response, self._plan().profile))
        return len(running) + len(again) + self.give_up_on_stale(self._now())

    def take_untold(self) -> list[tuple[Draft, Answer]]:
        """The results that have to be told in words. From here on they are the caller's."""
        untold = [
            (d.turn, replace(d.answer, scheduling="silent") if d.is_silent else d.answer)
            for d in self._deliveries.values()
            if d.answer and d.known is _Known.NOTHING
        ]
        for _, answer in untold:
            self.forget(answer.call.id)
        untold, self._mentions = untold + self._mentions, []
        self.told(answer.call.id for _, answer in untold)
        return untold

    def tick(self, now: float) -> None:
        self.give_up_on_stale(now - STALE_WAIT)
        # The server is alive, and has had the result for long enough to have reacted.
        long_ago = self._link.alive_at - self._plan().profile.reply_timeout - STALE_WAIT
        blocked = self._blocked_turns()
        for delivery in self._deliveries.values():
            if delivery.sent_at is not None and delivery.turn in blocked:
                delivery.sent_at = now  # it cannot react before it has them all
            delivery.passed_over |= delivery.awaits_reaction and (delivery.sent_at or 0) < long_ago

    def disconnected(self) -> None:
        self._ids_here.clear()
        for delivery in self._deliveries.values():
            delivery.sent_at = None

    def connected(self, *, resumed: bool) -> None:
        if not resumed:
            self._written_off.clear()
        self._to_repeat = [*self._written_off.values()]
        for delivery in self._deliveries.values():
            knew = resumed and delivery.known is not _Known.NOTHING
            delivery.known = _Known.STALE if knew else _Known.NOTHING
            self._deliver(delivery)

    def clear(self) -> None:
        self._deliveries.clear()
        self._mentions.clear()
        self._told.clear()

    def _deliver(self, delivery: _Delivery) -> None:
        unsent = delivery.sent_at is None and delivery.known is not _Known.NOTHING
        if self._link.up and delivery.answer and unsent:
            delivery.sent_at = self._now()
            self._send(delivery.answer)
            if delivery.known is _Known.OPEN:
                self._watcher.result_sent(delivery.turn, delivery.answer)

    def _hush_earlier_calls(self, repeat: ToolCall) -> None:
        """The model reacts to the repeat. Prompted with the result again, it might call anew."""
        for id, delivery in self._deliveries.items():
            origin = (delivery.answer and delivery.answer.call.reused_from) or id
            delivery.passed_over |= origin == repeat.reused_from and id != repeat.id

    def _send(self, answer: Answer) -> None:
        self._note_id(answer.call.id)
        self._link.send(client.tool_response(answer, self._plan().profile))

    def _write_off(self, delivery: _Delivery) -> None:
        self._written_off[delivery.placeholder.call.id] = delivery.answer or delivery.placeholder
        self._give_up(delivery)

    def _give_up(self, delivery: _Delivery) -> None:
        delivery.known, delivery.sent_at = _Known.NOTHING, None
        self._ids_here.pop(delivery.placeholder.call.id, None)

    def _note_id(self, call_id: str) -> None:
        self._ids_here[call_id] = None
        if len(self._ids_here) > REMEMBERED_IDS:
            self._ids_here.popitem(last=False)

    def _blocked_turns(self) -> set[Draft]:
        return {turn for turn in {d.turn for d in self._deliveries.values()} if turn.is_blocked}
