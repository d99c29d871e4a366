"""Keeps the ledger, and with it the best figure for the size of the context."""

from collections.abc import Callable

from ..events import UsageUpdated
from ..providers.gemini.decode import OUTPUT_RATE
from ..runtime.bus import Bus
from ..values import Tokens, Usage
from .draft import Draft
from .fitting import tokens_in
from .plan import Plan
from .retelling import lines_of
from .usage import AUDIO_TOKENS_PER_SECOND, Ledger

BUDGET_WARNING = 0.8


class Meter:
    def __init__(self, plan: Callable[[], Plan], bus: Bus, usage: Usage) -> None:
        self.overshoots = 0
        """Reports in a row above the size at which the service was to have dropped old turns."""
        self.counts_from: float = 0
        """The id of the first turn that ran in the present context."""
        self._plan = plan
        self._bus = bus
        self._ledger = Ledger(usage, plan().agent.prices)
        self._ledger.resize(usage.context_tokens or plan().fixed_tokens, plan().window)
        self._trigger = plan().setup.compression_trigger
        self._reported = self._before_resume = 0
        self._warned = False

    @property
    def usage(self) -> Usage:
        return self._ledger.usage

    @property
    def budget_spent(self) -> bool:
        budget = self._plan().agent.token_budget
        return budget is not None and self.usage.total_tokens >= budget

    def bill(self, tokens: Tokens, turn: Draft | None = None, calls: int = 0) -> None:
        self._ledger.bill(tokens)
        if turn and tokens.input_tokens and turn.id >= self.counts_from:
            self._measure(tokens, turn, calls)
        self._announce(turn)
        budget, total = self._plan().agent.token_budget, self.usage.total_tokens
        if budget and total >= BUDGET_WARNING * budget and not self._warned:
            self._warned = True
            message = f"{total:,} tokens are used. The session will end at {budget:,}."
            self._bus.problem("token_budget", message)

    def turn_completed(self, turn: Draft) -> None:
        if not turn.measured:
            self.resize(self.usage.context_tokens + _estimate(turn))

    def resize(self, context_tokens: int) -> None:
        before = self.usage
        self._ledger.resize(context_tokens, self._plan().window)
        if self.usage != before:
            self._announce(None)

    def notify(self, notice: str) -> None:
        self._ledger.notify(notice)
        self._announce(None)

    def connected(self, *, resumed: bool) -> None:
        self._before_resume = self._reported if resumed else 0
        if not resumed:
            self._reported = self.overshoots = 0
            self._trigger = self._plan().setup.compression_trigger

    def _measure(self, tokens: Tokens, turn: Draft, calls: int) -> None:
        size = reported = tokens.input_tokens + tokens.output_tokens
        if calls:
            # The prompt may have been counted again for each round of calls, or may not.
            estimate = self.usage.context_tokens + _estimate(turn)
            size = min(max(estimate, reported // (calls + 1)), reported)
        else:
            self._check(reported)
        turn.measured = True
        self._ledger.resize(size, self._plan().window)

    def _check(self, reported: int) -> None:
        before, self._before_resume, self._reported = self._before_resume, 0, reported
        compressible = self._trigger is not None and before >= self._trigger
        if reported < before / 2 and not compressible:
            message = f"After resuming, the context fell from {before:,} to {reported:,} tokens."
            self._bus.problem("context_fell", f"{message} The model may have forgotten turns.")
        over = self._trigger is not None and reported > self._trigger
        self.overshoots = self.overshoots + 1 if over else 0
        if self.overshoots == 2:
            message = f"The service has not compressed the context at {self._trigger:,} tokens."
            self._bus.problem("compression_missing", message)

    def _announce(self, turn: Draft | None) -> None:
        self._bus.emit(UsageUpdated(self.usage, at=self._bus.now(), turn_id=turn and turn.id))


def _estimate(turn: Draft) -> int:
    seconds = turn.spoken_seconds + turn.audio_bytes / (2 * OUTPUT_RATE)
    return int(seconds * AUDIO_TOKENS_PER_SECOND) + tokens_in(lines_of(turn.record(0)))
