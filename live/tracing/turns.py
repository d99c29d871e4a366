"""A span for each turn, with how long the user waited and whether they cut in.

The delay is left out wherever `Turn.timing` does not hold the two true moments: an operator who
sees a number will set an alarm by it.
"""

import math
from dataclasses import dataclass, field

from ..core.plan import Plans
from ..events import GuardTripped, InterruptCause, Interrupted, ModelAudio
from ..serial import MODEL_BYTES_PER_SECOND
from ..values import Turn
from . import messages, names
from .agents import Agents
from .generation import Share
from .signals import Attributes, Signals
from .words import Words

MAX_OPEN = 2000
SAME_CUT = 0.05
"""Seconds within which cuts are one: it is announced for each turn that it stops."""
SPEECH_SHOWS = 5.0
"""Seconds after the server's own cut within which it shows the speech that made it."""


@dataclass(eq=False, slots=True)
class _OpenTurn:
    since: float
    input: str | None = None
    """None if the application or the model began it."""
    was_queued: bool | None = None
    """Whether another turn was still playing when its first sound came."""
    interrupted_by: InterruptCause | None = None
    guard: str | None = None
    shares: list[Share] = field(default_factory=list[Share])


class Turns:
    def __init__(self, signals: Signals, words: Words, agents: Agents, plans: Plans) -> None:
        self._signals, self._words, self._agents, self._plans = signals, words, agents, plans
        self._open: dict[int, _OpenTurn] = {}
        self._barged_in_at = self._server_cut_at = self._plays_until = -math.inf

    def seen(self, id: int, at: float) -> _OpenTurn:
        if id not in self._open:
            if len(self._open) >= MAX_OPEN:
                del self._open[next(iter(self._open))]
            self._open[id] = _OpenTurn(at)
        return self._open[id]

    def shares_of(self, id: int, at: float) -> list[Share]:
        return self.seen(id, at).shares

    def typed(self, id: int, at: float) -> None:
        self.seen(id, at).input = names.TEXT

    def speech_started(self, id: int, at: float, site: Attributes) -> None:
        turn = self.seen(id, at)
        turn.input = names.SPEECH
        if at <= self._server_cut_at + SPEECH_SHOWS:
            self._barge_in(at, site)

    def model_spoke(self, id: int, at: float) -> None:
        self.seen(id, at)
        self._server_cut_at = -math.inf  # any cut was to make way for this, as for a tool's result

    def sounded(self, id: int, event: ModelAudio) -> None:
        turn, seconds = self.seen(id, event.at), len(event.pcm) / MODEL_BYTES_PER_SECOND
        if turn.was_queued is None:
            turn.was_queued = event.at < self._plays_until
        self._plays_until = max(self._plays_until, event.at) + seconds

    def reply_withdrawn(self, id: int, at: float) -> None:
        for share in self.shares_of(id, at):
            share.withdrawn = True

    def guard_tripped(self, id: int, event: GuardTripped) -> None:
        self.seen(id, event.at).guard = event.guard

    def interrupted(self, id: int, event: Interrupted, site: Attributes) -> None:
        self.seen(id, event.at).interrupted_by = event.cause
        self._plays_until = -math.inf
        if event.cause == "speech":
            self._barge_in(event.at, site)
        elif event.cause == "server" and self._plans.current.server_detects:
            self._server_cut_at = event.at  # for speech, a noise, or a reason of its own

    def completed(self, turn: Turn, at: float, site: Attributes) -> None:
        known = self.seen(turn.id, at)
        # Turns complete in order, so any earlier one was only a noise.
        self._open = {id: each for id, each in self._open.items() if id > turn.id}
        labels = {**site, names.AGENT: turn.agent, names.TURN_INPUT: known.input}
        if (delay := self._delay(turn, known)) is not None:
            self._signals.measure(names.DELAY, delay, labels)
        if all(each.was_queued is None for each in self._open.values()):
            self._plays_until = -math.inf
        attributes = {
            **labels,
            names.TURN_ID: turn.id,
            names.TURN_OUTCOME: turn.outcome,
            names.TURN_DELAY: delay,
            names.INTERRUPTED_BY: known.interrupted_by,
            names.GUARD: known.guard,
            names.ERROR: turn.outcome if turn.outcome in ("empty", "rejected") else None,
        }
        operation = self._signals.begin(names.TURN, known.since, self._agents.current, attributes)
        self._signals.stop(operation, at, {})
        self._words.add(operation, turn.id, messages.of_turn, event=names.TURN_DETAILS)

    def _barge_in(self, at: float, site: Attributes) -> None:
        if at > self._barged_in_at + SAME_CUT:
            self._signals.measure(names.BARGE_INS, 1, {**site, names.AGENT: self._agents.name})
        self._barged_in_at, self._server_cut_at = at, -math.inf

    def _delay(self, turn: Turn, known: _OpenTurn) -> float | None:
        timing = turn.timing
        if known.input is None or timing.delay is None or timing.delay < 0:
            return None
        if known.was_queued:
            return None  # its first sound was noted only at the next tick
        return timing.delay
