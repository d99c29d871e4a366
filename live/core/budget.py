"""Whether the session's tokens are spent, for good or for a period.

Turns cannot say what a period has cost: old ones leave memory, and a summary belongs to none. So
the usage has its own short record of when tokens were billed. Neighbouring bills are merged into
the later one, so a token may count for a little longer than the period, and never for less.
"""

import math
from datetime import datetime
from typing import TypeAlias

from ..errors import ConfigurationError
from ..memory import Memory
from ..values import Usage
from .plan import Policies

Bills: TypeAlias = tuple[tuple[float, int], ...]
"""Unix times and tokens, oldest first."""

GRAIN = 0.01
"""Of the period: how far apart bills within it may be, and still be merged."""
COARSE_GRAIN = 0.25
"""Of their age, for the rest. They matter only if a period is set or lengthened later."""


def bills_in(memory: Memory) -> Bills:
    """An older store has only its turns to go by. What they leave out goes with the oldest."""
    if memory.usage.bills or not memory.turns:
        return memory.usage.bills
    bills = sorted((t.completed_at or t.started_at, t.usage.total_tokens) for t in memory.turns)
    rest = memory.usage.total_tokens - sum(tokens for _, tokens in bills)
    return tuple(bill for bill in ((bills[0][0], rest), *bills) if bill[1] > 0)


def with_bill(bills: Bills, tokens: int, now: float, period: float | None) -> Bills:
    kept: list[tuple[float, int]] = []
    for at, count in (*bills, (now, tokens)):
        age = now - (at := min(at, now))  # the clock may have been set back
        grain = GRAIN * period if period and age < period else COARSE_GRAIN * age
        if len(kept) > 1 and at - kept[-2][0] <= grain:
            count += kept.pop()[1]
        kept.append((at, count))
    return tuple(kept)


def counted(agent: Policies, usage: Usage, now: float) -> int:
    """The tokens that count against the budget."""
    period = agent.budget_period
    return _billed_after(usage.bills, now - period) if period else usage.total_tokens


def span_of(agent: Policies) -> str:
    return f" in the last {_in_words(agent.budget_period)}" if agent.budget_period else ""


def require_budget(agent: Policies, memory: Memory, wall_time: float) -> None:
    if not (budget := agent.token_budget):
        return
    period, bills = agent.budget_period or math.inf, bills_in(memory)
    lapses = math.isfinite(period)
    used = _billed_after(bills, wall_time - period) if lapses else memory.usage.total_tokens
    if used < budget:
        return
    cure = "Raise the budget, or start a new session."
    if lapses:
        room_at = next(at for at, _ in bills if _billed_after(bills, at) < budget) + period
        local = datetime.fromtimestamp(math.ceil(room_at)).astimezone()
        wait = _in_words(math.ceil(room_at - wall_time))
        cure = f"There will be room in {wait}, at {local:%Y-%m-%d %H:%M:%S %Z}. Wait, or raise it."
    raise ConfigurationError(
        f"This session has used {used:,} tokens{span_of(agent)}, so its token_budget"
        f" of {budget:,} is spent. {cure}"
    )


def _billed_after(bills: Bills, moment: float) -> int:
    return sum(tokens for at, tokens in bills if at > moment)


def _in_words(seconds: float) -> str:
    units = ("days", 86_400), ("hours", 3600), ("minutes", 60)
    unit, size = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
    return f"{round(seconds / size, 1):g} {unit}"
