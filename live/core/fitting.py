"""Makes history fit a window, losing as little as it can and marking each loss.

One long result or note must not push out a hundred short turns. So the longest lines are cut
first, to one common length, and the oldest are left out only when that length gets too short.
"""

from collections.abc import Iterable, Sequence

from .ports import Line
from .tokens import CHARACTERS_PER_TOKEN, estimate_tokens

SHORTEST_CUT = 500
"""Tokens, in a window that has room for several such lines."""
SMALLEST_BUDGET = 100

_LEFT_OUT = Line("user", "[Earlier parts of the conversation are left out, for lack of room.]")
_CUT = " [… a part is left out here, for lack of room …] "


def tokens_in(lines: Iterable[Line]) -> int:
    return sum(estimate_tokens(line.text) for line in lines)


def fit(lines: Sequence[Line], budget: int) -> list[Line]:
    budget = max(budget, SMALLEST_BUDGET)
    sizes = [estimate_tokens(line.text) for line in lines]
    if sum(sizes) <= budget:
        return list(lines)
    room, shortest = budget - tokens_in([_LEFT_OUT]), min(SHORTEST_CUT, budget // 4)
    first, needed = 0, sum(min(size, shortest) for size in sizes)
    while needed > room:
        needed -= min(sizes[first], shortest)
        first += 1
    longest = _common_length(sizes[first:], room)
    kept = [_cut_to(line, longest) for line in lines[first:]]
    return [_LEFT_OUT, *kept] if first else kept


def fit_both(
    standing: Sequence[Line], rest: Sequence[Line], budget: int
) -> tuple[list[Line], list[Line]]:
    """A summary and pins get half of the budget, and whatever the rest does not need."""
    kept = fit(standing, max(budget // 2, budget - tokens_in(rest)))
    return kept, fit(rest, budget - tokens_in(kept))


def shortened(text: str, tokens: int) -> str:
    """The start and the end, since a result's point is as often in one as in the other."""
    if estimate_tokens(text) <= tokens:
        return text
    data = text.encode(errors="replace")
    half = max(tokens - estimate_tokens(_CUT), 1) * CHARACTERS_PER_TOKEN // 2
    return data[:half].decode(errors="ignore") + _CUT + data[-half:].decode(errors="ignore")


def _cut_to(line: Line, tokens: int) -> Line:
    text = shortened(line.text, tokens)
    return line if text is line.text else Line(line.role, text)


def _common_length(sizes: list[int], room: int) -> int:
    """The greatest length at which lines of these sizes, if cut to it, fill no more than `room`."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - index)):
            return share
        room -= size
    return max(sizes, default=0)
