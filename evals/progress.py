"""The bar on standard error. It shows no word of a model's, and nothing of it stays."""

import sys
from collections import Counter
from typing import Self

from rich import progress
from rich.console import Console

from .results import Results, Run


class Progress:
    def __init__(self, results: Results, shown: bool | None) -> None:
        self._outcomes = Counter[str]()
        self._shown = sys.stderr.isatty() if shown is None else shown
        self._bar = progress.Progress(
            progress.BarColumn(24),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}"),
            console=Console(stderr=True),
            refresh_per_second=2,
            speed_estimate_period=3600,
            transient=True,
            redirect_stdout=False,
            disable=not self._shown,
        )
        self._task = self._bar.add_task("", total=results.planned, start=False)
        self._said = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def say(self, what: str) -> None:
        """Before the bar, since a download draws its own, and may ask a question."""
        if self._shown and what != self._said:
            self._said = what
            print(f"{what}…", file=sys.stderr, flush=True)

    def begin(self) -> None:
        self._bar.start_task(self._task)
        self._bar.start()

    def add(self, run: Run) -> None:
        self._outcomes[run.outcome] += 1
        passed, failed, errors = (self._outcomes[each] for each in ("passed", "failed", "error"))
        counts = f"{passed} passed, {failed} failed" + f", {errors} with an error" * bool(errors)
        self._bar.update(self._task, advance=1, description=counts)
