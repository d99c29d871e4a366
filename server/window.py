"""A history that outgrows the model's window loses its oldest turns, and no service says so."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from .model import Entry, Said


def first_kept(
    history: Sequence[Entry], count: Callable[[Sequence[Entry]], int], target: int
) -> int:
    """Where to cut: at the first user turn that leaves `target` tokens or fewer, or the last."""
    cuts = [i for i, each in enumerate(history) if isinstance(each, Said) and each.role == "user"]
    if not cuts:
        return 0
    first = bisect_left(cuts, True, key=lambda cut: count(history[cut:]) <= target)
    return cuts[min(first, len(cuts) - 1)]
