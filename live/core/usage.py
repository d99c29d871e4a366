"""What the session has been billed, and the best figure for the size of its context.

The service reports the size only with a bill, and then not always plainly. Between reports it is
estimated, so that compaction can begin in time.
"""

import math
from dataclasses import fields, replace

from ..events import UsageUpdated
from ..memory import Memory
from ..values import Tokens
from .budget import bills_in, counted, span_of, with_bill
from .cost import Cost
from .draft import Draft
from .fitting import tokens_in
from .plan import Plans
from .ports import OUTPUT_RATE
from .reporter import Reporter
from .retelling import lines_of
from .tokens import AUDIO_TOKENS_PER_SECOND

BUDGET_WARNING = 0.8

_COUNTS = fields(Tokens)


class Meter:
    def __init__(self, report: Reporter, plans: Plans, memory: Memory) -> None:
        self.usage = replace(memory.usage, bills=bills_in(memory))
        self.overshoots = 0
        """Reports in a row above the size at which the service was to have dropped old turns."""
        self._report = report
        self._plans = plans
        self._cost = Cost(report, plans, memory)
        self._counts_from: float = 0
        self._measured: set[int] = set()
        """Open turns that the reported size includes."""
        self._trigger = plans.current.compresses_at
        self._reported = self._before_resume = 0
        self._warned_at: float | None = None
        self._set_size(self.usage.context_tokens or plans.current.fixed_tokens)

    @property
    def budget_spent(self) -> bool:
        agent = self._plans.current.agent
        budget = agent.token_budget
        return budget is not None and counted(agent, self.usage, self._report.wall_time()) >= budget

    def count_from(self, turn_id: float) -> None:
        """Bills for earlier turns are about another context, and say nothing of this one's size."""
        self._counts_from = turn_id

    def bill(
        self, tokens: Tokens, turn: Draft | None = None, calls: int = 0, *, model: str = ""
    ) -> None:
        before, plan = self.usage, self._plans.current
        cost = self._cost.add(tokens, model or plan.settings.model)
        total = before + tokens
        counts = {each.name: getattr(total, each.name) for each in _COUNTS}
        now = self._report.wall_time()
        bills = with_bill(before.bills, tokens.total_tokens, now, plan.agent.budget_period)
        self.usage = replace(before, **counts, last_response=tokens, cost=cost, bills=bills)
        if turn and tokens.input_tokens and turn.id >= self._counts_from:
            self._measure(tokens, turn, calls)
        self._announce(turn)
        self._warn_of_budget(now)

    def turn_completed(self, turn: Draft) -> None:
        if turn.id not in self._measured:
            self.grow(_estimate(turn))
        self._measured.discard(turn.id)

    def grow(self, tokens: int) -> None:
        self.resize(self.usage.context_tokens + tokens)

    def resize(self, context_tokens: int) -> None:
        if self._set_size(context_tokens):
            self._announce(None)

    def notify(self, notice: str) -> None:
        self.usage = replace(self.usage, notice=notice)
        self._announce(None)

    def connected(self, *, resumed: bool) -> None:
        self._before_resume = self._reported if resumed else 0
        if not resumed:
            self._reported = self.overshoots = 0
            self._trigger = self._plans.current.compresses_at

    def _warn_of_budget(self, now: float) -> None:
        agent = self._plans.current.agent
        budget, period = agent.token_budget, agent.budget_period or math.inf
        if not budget or (self._warned_at is not None and now - self._warned_at < period):
            return
        if (used := counted(agent, self.usage, now)) >= BUDGET_WARNING * budget:
            self._warned_at = now
            spent = f"{used:,} tokens are used{span_of(agent)}."
            self._report.problem("token_budget", f"{spent} The session will end at {budget:,}.")

    def _measure(self, tokens: Tokens, turn: Draft, calls: int) -> None:
        size = reported = tokens.input_tokens + tokens.output_tokens
        if calls:
            # The prompt may have been counted again for each round of calls, or may not.
            estimate = self.usage.context_tokens + _estimate(turn)
            size = min(max(estimate, reported // (calls + 1)), reported)
        else:
            self._check(reported)
        if turn.completed_at is None:
            self._measured.add(turn.id)
        self._set_size(size)

    def _check(self, reported: int) -> None:
        before, self._before_resume, self._reported = self._before_resume, 0, reported
        compressible = self._trigger is not None and before >= self._trigger
        if reported < before / 2 and not compressible:
            message = f"After resuming, the context fell from {before:,} to {reported:,} tokens."
            self._report.problem("context_fell", f"{message} The model may have forgotten turns.")
        over = self._trigger is not None and reported > self._trigger
        self.overshoots = self.overshoots + 1 if over else 0
        if self.overshoots == 2:
            message = f"The service has not compressed the context at {self._trigger:,} tokens."
            self._report.problem("compression_missing", message)

    def _set_size(self, tokens: int) -> bool:
        usage, window = self.usage, self._plans.current.window
        if changed := (tokens, window) != (usage.context_tokens, usage.context_window):
            self.usage = replace(usage, context_tokens=tokens, context_window=window)
        return changed

    def _announce(self, turn: Draft | None) -> None:
        self._report.emit(UsageUpdated(self.usage, at=self._report.now(), turn_id=turn and turn.id))


def _estimate(turn: Draft) -> int:
    seconds = turn.spoken_seconds + turn.audio_bytes / (2 * OUTPUT_RATE)
    return int(seconds * AUDIO_TOKENS_PER_SECOND) + tokens_in(
        lines_of(turn.record(turn.played_text))
    )
