"""What a session has cost, each bill at the prices of the model that made it.

A conversation can change models: by an update, at a fallback, or when it is continued from a
store. So a bill is priced as it arrives, and one whose model has no prices is left out, with a
word.
"""

from ..memory import Memory
from ..values import Tokens
from .plan import Plans
from .reporter import Reporter


class Cost:
    def __init__(self, report: Reporter, plans: Plans, memory: Memory) -> None:
        self._report, self._plans = report, plans
        self._total = memory.usage.cost
        self._unpriced: set[str] = set()
        self._arrears = memory if self._total is None else None
        """A stored session that was billed without any prices."""

    def add(self, tokens: Tokens, model: str) -> float | None:
        """Return the new total."""
        if not self._plans.current.agent.prices:
            return None
        if memory := self._arrears:
            self._arrears = None
            self._settle_arrears(memory, model)
        self._charge(tokens, model)
        return self._total

    def _settle_arrears(self, memory: Memory, model: str) -> None:
        """What belongs to no turn in memory is taken to be the present model's."""
        others = [turn for turn in memory.turns if turn.settings.model not in ("", model)]
        self._charge(memory.usage, model)
        for turn in others:
            self._charge(turn.usage, model, times=-1)
            self._charge(turn.usage, turn.settings.model)

    def _charge(self, tokens: Tokens, model: str, times: int = 1) -> None:
        if prices := self._plans.current.prices_of(model):
            self._total = (self._total or 0.0) + times * prices.cost_of(tokens)
        elif tokens.total_tokens and model not in self._unpriced:
            self._unpriced.add(model)
            cure = "Give `prices` a dict by the model's name."
            self._report.problem("cost_unknown", f"The cost leaves out what {model} bills. {cure}")
