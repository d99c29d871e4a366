"""What one connection knows of calls, which the service is loose about.

It may send a call twice, and may cancel one before it has sent it. Neither is passed on.

A resumed connection has lost the calls that were open: one model ignores their responses, and
another swallows the next input unless it gets them. So each such stale call gets a response, its
real one or a stand-in, and is reported as ignored if the model does not go on from that.
"""

from collections import OrderedDict, deque
from collections.abc import Iterable, Sequence

from ....tools.ledger import Answer, digest_of
from ...core.inputs import FunctionCall

STALE_WAIT = 2.0
"""Seconds that a resumed connection gets to react to a stale call's response."""
REMEMBERED = 1000


class CallsSeen:
    def __init__(self, stale: Iterable[Answer]) -> None:
        self._seen: OrderedDict[str, set[str]] = OrderedDict(
            (each.wire_id, set[str]())
            for each in stale
            if each.wire_id and not each.call.status.finished
        )
        """Under each of the server's ids, the calls that it has made or been answered for."""
        self._unanswered: dict[str, str] = {}
        self._cancelled_early: deque[str] = deque(maxlen=REMEMBERED)

    def is_new(self, call: FunctionCall) -> bool:
        if (id := call.id) is None:
            return True
        digest = digest_of(call.name, call.args)
        if id in self._cancelled_early or digest in self._seen.get(id, ()):
            return False
        # The id now means this call, so the last one can get no response unless it is made again.
        self._under(id).discard(self._unanswered.get(id, ""))
        self._under(id).add(digest)
        self._unanswered[id] = digest
        return True

    def answered(self, answer: Answer, *, stale: bool) -> None:
        if id := answer.wire_id:
            self._unanswered.pop(id, None)
            if stale:
                self._under(id).add(digest_of(answer.call.name, answer.call.args))

    def written_off(self, answer: Answer) -> None:
        """If the server makes the call again now, it wants a response."""
        if id := answer.wire_id:
            self._under(id).discard(digest_of(answer.call.name, answer.call.args))
            if answer.call.status.finished and not self._seen[id]:
                del self._seen[id]  # there is nothing left of it to cancel

    def cancelled(self, ids: Sequence[str]) -> tuple[str, ...]:
        """Return those that are about a call that has come."""
        self._cancelled_early += (id for id in ids if id not in self._seen)
        return tuple(id for id in ids if id in self._seen)

    def _under(self, id: str) -> set[str]:
        if id not in self._seen and len(self._seen) >= REMEMBERED:
            self._unanswered.pop(self._seen.popitem(last=False)[0], None)
        return self._seen.setdefault(id, set())


class StaleCalls:
    def __init__(self, stand_ins: Iterable[Answer], to_repeat: Iterable[Answer]) -> None:
        self._running = {answer.call.id: answer for answer in stand_ins}
        self._to_repeat = [*to_repeat]
        self._answered: list[tuple[Answer, float]] = []

    def answer(self, answer: Answer, now: float) -> bool:
        """Say whether it is to a stale call."""
        if stale := self._running.pop(answer.call.id, None) is not None:
            self._answered.append((answer, now))
        return stale

    def forget(self, wire_ids: Sequence[str | None]) -> None:
        """The server has cancelled these, or made them again."""
        self._running = {id: a for id, a in self._running.items() if a.wire_id not in wire_ids}
        self._answered = [each for each in self._answered if each[0].wire_id not in wire_ids]

    def model_went_on(self) -> None:
        self._answered, self._to_repeat = [], []

    def take_unanswered(self) -> list[Answer]:
        """The responses that have to go before any input."""
        answers = [*self._running.values(), *self._to_repeat]
        self._running, self._to_repeat = {}, []
        return answers

    def take_answered(self) -> list[Answer]:
        answered, self._answered = self._answered, []
        return [answer for answer, _ in answered]

    def take_overdue(self, now: float) -> list[Answer]:
        # The model cannot react before it has the results of all of a turn's blocking calls.
        blocked = {a.call.turn_id for a in self._running.values() if not a.call.background}
        answered = [(a, now if a.call.turn_id in blocked else at) for a, at in self._answered]
        self._answered = [each for each in answered if now < each[1] + STALE_WAIT]
        return [answer for answer, at in answered if now >= at + STALE_WAIT]
