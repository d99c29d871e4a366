"""Tells a model on which day each part of its history was said.

Without that, yesterday's "tomorrow at nine" is taken for today's. A note marks each change of the
local date, so a conversation that is all of today has none.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date

from .fitting import fit_both, tokens_in
from .ports import Line
from .retelling import note

_HEADING = "What follows is from"


def day_of(wall_time: float) -> date | None:
    """None for a turn that an application has written itself, with no time."""
    try:
        return date.fromtimestamp(wall_time) if wall_time else None
    except (OverflowError, OSError, ValueError):
        return None


def in_words(day: date) -> str:
    return f"{day:%A, %Y-%m-%d}"


def dated(
    lines: Iterable[tuple[date | None, Line]], today: date | None, since: date | None = None
) -> Iterator[Line]:
    """It ends on today, as does what is said next. `since` is the day of what goes before."""
    current = since or today
    for day, line in (*lines, (today, None)):
        if day and day != current:
            current = day
            yield note(f"{_HEADING} {'today, ' if day == today else ''}{in_words(day)}.")
        if line:
            yield line


def fit_dated(
    standing: Sequence[Line], rest: Sequence[Line], budget: int
) -> tuple[list[Line], list[Line]]:
    """As `fit_both`, but a day that loses its first turns keeps its date."""
    dates = [*filter(_is_date, rest)]
    if not dates or tokens_in((*standing, *rest)) <= budget:
        return fit_both(standing, rest, budget)
    first, kept = fit_both(standing, rest, budget - max(tokens_in([each]) for each in dates))
    lost = len(dates) - sum(map(_is_date, kept))
    if lost and not any(map(_is_date, kept[1:2])):
        kept.insert(1, dates[lost - 1])  # after the mark of what is left out
    return first, kept


def _is_date(line: Line) -> bool:
    return line.text.startswith(f"[{_HEADING} ")
