"""Gets each tool's result to the model, on whichever connection can take it.

On the connection that made the call, the result is a plain answer. A resumed connection has
inherited the call, and may or may not still take one: the provider finds out. A fresh connection
has never heard of it. Where no answer is taken, the result is told in words.

A result is kept until the model has evidently gone on from it, since only that shows it arrived.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto

from ...tools.call import ToolCall
from ...tools.ledger import Answer, Effects
from .draft import Draft
from .link import Link
from .plan import Plans
from .replies import Replies
from .reporter import Reporter

REACTION_MARGIN = 2.0
"""Seconds beyond a reply's own deadline, so that a stall is noticed first."""

STOPPED_BY_GUARD = "Not run: a guard has stopped this turn."
_STILL_RUNNING = {"error": "Still running. Its result will follow: do not call it again."}


class _Known(Enum):
    """What this connection knows of a call."""

    OPEN = auto()
    INHERITED = auto()
    NOTHING = auto()


@dataclass(eq=False, repr=False, slots=True)
class _Delivery:
    turn: Draft
    stand_in: Answer
    known: _Known = _Known.OPEN
    answer: Answer | None = None
    sent_at: float | None = None
    passed_over: bool = False
    """The model need not react to it any more. But only a reply shows that it has it."""
    needs_asking: bool = False
    """It has been sent, but the model will not speak of it until it is asked to."""

    @property
    def awaits_reaction(self) -> bool:
        return self.known is _Known.OPEN and self.sent_at is not None and not self.needs_asking

    @property
    def is_silent(self) -> bool:
        return self.passed_over or bool(self.answer and self.answer.scheduling == "silent")


@dataclass(eq=False, repr=False)
class Results:
    _report: Reporter
    _plans: Plans
    _link: Link
    _replies: Replies
    _effects: Effects

    def __post_init__(self) -> None:
        self._deliveries: dict[str, _Delivery] = {}
        self._dismissed: dict[str, Answer] = {}
        """What inherited calls were closed with, until the model has gone on."""
        self._mentions: list[tuple[Draft, Answer]] = []
        self._told: set[str] = set()
        """Calls whose results have gone into words, which the model has yet to react to."""

    @property
    def outstanding(self) -> bool:
        return bool(self._deliveries or self._mentions or self._dismissed)

    @property
    def undelivered(self) -> bool:
        """Whether the model has yet to react to some result."""
        return any(d.answer and not d.is_silent for d in self._deliveries.values())

    @property
    def unsettled(self) -> tuple[list[Answer], list[Answer]]:
        """For a connection that resumes: `Opening.open_calls` and `Opening.dismissed`."""
        known = [d.stand_in for d in self._deliveries.values() if d.known is not _Known.NOTHING]
        return known, [*self._dismissed.values()]

    def holds(self, turn: Draft) -> bool:
        """Whether a turn should stay open for a result that the model does not yet have."""
        return not turn.overtaken and any(
            d.turn is turn and d.answer and not d.awaits_reaction for d in self._deliveries.values()
        )

    def asked(self, turn: Draft, call: ToolCall, wire_id: str | None) -> None:
        # The id now means this call, and an answer under it would be taken for this one's.
        if wire_id and wire_id != call.id:
            for other in self._deliveries.values():
                if other.stand_in.wire_id == wire_id:
                    other.known, other.sent_at = _Known.NOTHING, None
        self._deliveries[call.id] = _Delivery(turn, Answer(call, wire_id, _STILL_RUNNING))

    def add(self, answer: Answer) -> None:
        if (delivery := self._deliveries.get(answer.call.id)) is None:
            return
        if answer.final:
            delivery.answer = answer
            self._deliver(delivery)
            if answer.call.reused_from:
                self._hush_earlier_calls(answer.call)
        elif delivery.known is _Known.OPEN and (wire := self._link.wire):
            wire.answer(answer, None)

    def mention(self, turn: Draft, answer: Answer) -> None:
        """The call is over for the server, but it took effect, which the model should know."""
        self._mentions.append((turn, replace(answer, scheduling="silent")))
        if (timed_out := self._deliveries.get(answer.call.id)) and timed_out.answer:
            timed_out.answer = replace(timed_out.answer, call=answer.call)  # should it be told

    def refuse(self, call: ToolCall, why: str) -> None:
        """Answer a call that belongs to no turn, so that the server does not wait for it."""
        if wire := self._link.wire:
            wire.answer(Answer(call, call.id or None, {"error": why}), None)

    def forget(self, call_id: str) -> None:
        self._deliveries.pop(call_id, None)

    def leave_to_the_seed(self, turn: Draft) -> None:
        """The next agent has been told this turn with its calls, and needs no more of them."""
        for id, delivery in [*self._deliveries.items()]:
            if delivery.turn is turn and delivery.answer and not delivery.answer.call.background:
                del self._deliveries[id]
                self._told.add(id)

    def told(self, call_ids: Iterable[str]) -> None:
        self._told.update(call_ids)

    def reacted(self, turn: Draft) -> None:
        """The model has gone on, so it has whatever was sent."""
        self._dismissed = {}
        blocked = self._blocked_turns()
        for id, delivery in list(self._deliveries.items()):
            if delivery.sent_at is None or delivery.needs_asking:
                continue
            delivery.known = _Known.OPEN
            if delivery.turn not in blocked:
                del self._deliveries[id]
                self._told.add(id)
        while self._told:
            self._taken(self._told.pop(), turn)

    def turn_completed(self, turn: Draft) -> None:
        if turn.closed and not turn.interrupted:
            for id, delivery in list(self._deliveries.items()):
                if delivery.turn is turn and delivery.awaits_reaction:
                    del self._deliveries[id]
                    self._taken(id, turn)

    def ignored(self, call_ids: Iterable[str]) -> None:
        for id in call_ids:
            if (delivery := self._deliveries.get(id)) and delivery.known is _Known.INHERITED:
                self._dismissed[id] = delivery.answer or delivery.stand_in
                delivery.known, delivery.sent_at = _Known.NOTHING, None

    def release_inherited(self) -> None:
        """A call that was open when the last connection ended may swallow the next input."""
        if wire := self._link.wire:
            self.ignored(wire.release_calls())

    def take_unspoken(self, older_than: float = 0.0) -> list[Draft]:
        """The turns whose results still need a reply to be asked for. One is about to be."""
        latest = self._report.now() - older_than
        waiting = (delivery for delivery in self._deliveries.values() if delivery.needs_asking)
        unspoken = [delivery for delivery in waiting if (delivery.sent_at or 0) <= latest]
        for delivery in unspoken:
            delivery.needs_asking, delivery.sent_at = False, self._report.now()
        return [delivery.turn for delivery in unspoken]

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
        return [each for each in untold if each[1].call.error != STOPPED_BY_GUARD]

    def tick(self, now: float) -> None:
        # The server is alive, and has had the result for long enough to have reacted.
        long_ago = self._link.alive_at - self._plans.current.reply_timeout - REACTION_MARGIN
        blocked = self._blocked_turns()
        for id, delivery in self._deliveries.items():
            if delivery.sent_at is not None and delivery.turn in blocked:
                delivery.sent_at = now  # it cannot react before it has them all
            elif delivery.sent_at is not None and delivery.sent_at < long_ago:
                delivery.passed_over |= delivery.awaits_reaction
                self.ignored([id])

    def disconnected(self) -> None:
        for delivery in self._deliveries.values():
            delivery.sent_at, delivery.needs_asking = None, False

    def connected(self, *, resumed: bool) -> None:
        if not resumed:
            self._dismissed.clear()
        for delivery in self._deliveries.values():
            knew = resumed and delivery.known is not _Known.NOTHING
            delivery.known = _Known.INHERITED if knew else _Known.NOTHING
            self._deliver(delivery)

    def clear(self) -> None:
        self._deliveries.clear()
        self._mentions.clear()
        self._told.clear()

    def _deliver(self, delivery: _Delivery) -> None:
        turn, answer, wire = delivery.turn, delivery.answer, self._link.wire
        sendable = delivery.sent_at is None and delivery.known is not _Known.NOTHING
        if not (wire and answer and sendable) or turn.handing_over:
            return
        delivery.sent_at = self._report.now()
        if is_open := delivery.known is _Known.OPEN:
            turn.reopen()
        at_once = is_open and not (turn.overtaken or turn.is_being_spoken)
        if is_open and self._plans.current.replies_on_request:
            # One reply is asked for, after the last of a turn's results, or else in a lull.
            delivery.passed_over |= not wants_a_word(turn, answer)
            delivery.needs_asking = not delivery.passed_over
            at_once &= delivery.needs_asking and not turn.is_blocked(besides=answer.call.id)
        if due := wire.answer(answer, turn.id if at_once else None):
            self._replies.owe(turn, due)
            self.take_unspoken()

    def _taken(self, call_id: str, turn: Draft) -> None:
        self._effects.got(call_id, turn.id)
        if call := turn.calls.get(call_id):
            turn.put_call(replace(call, taken_up=True))

    def _hush_earlier_calls(self, repeat: ToolCall) -> None:
        """The model reacts to the repeat. Prompted with the result again, it might call anew."""
        for id, delivery in self._deliveries.items():
            origin = (delivery.answer and delivery.answer.call.reused_from) or id
            delivery.passed_over |= origin == repeat.reused_from and id != repeat.id

    def _blocked_turns(self) -> set[Draft]:
        return {turn for turn in {d.turn for d in self._deliveries.values()} if turn.is_blocked()}


def wants_a_word(turn: Draft, answer: Answer) -> bool:
    """Whether the user should hear of a result, and not only the model."""
    return answer.scheduling != "silent" and (answer.call.background or not turn.silenced)
