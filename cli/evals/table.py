"""The results in a terminal: the figures, the comparisons, what went wrong, and the verdict.

It fits 80 columns, and stays short however many runs failed. Every line is a `Text` made from
`printable` words, so neither the terminal nor Rich obeys anything in them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from ...evals.folder import PAGE
from ...evals.results import Results, Run, RunOutcome, Score
from ..terminal import printable
from . import figures

PIPED_WIDTH = 80
MOST_GROUPS = 12
MOST_REASONS = 2
LONGEST_REASON = 300

_HEADINGS = (
    ("", "", "95%", "", "Median", "p95", "Barge-", "", ""),
    ("Passed", "Rate", "interval", "Errors", "delay", "delay", "ins", "Tokens", "Cost"),
)
_NARROWEST_NAMES = 12


def print_results(results: Results, file: TextIO, out: Path | None) -> None:
    """`out` is the folder as the user named it."""
    console = Console(file=file, width=None if file.isatty() else PIPED_WIDTH)
    comparisons = [line for each in results.comparisons for line in _wrapped(console, str(each))]
    parts = (
        [*_table(console, results)],
        comparisons,
        [*_troubles(console, results, "failed", out)],
        [*_troubles(console, results, "error", out)],
        [*_verdict(console, results, out)],
    )
    lines = [line for part in parts if part for line in (Text(), *part)]
    console.print(Text("\n").join(lines), soft_wrap=True)


def _table(console: Console, results: Results) -> Iterator[Text]:
    rows, total = [*_rows(results)], results.score()
    count = len(_HEADINGS[0]) - (total.cost is None)
    every = [*_HEADINGS, *(_cells(score) for _, _, score in rows if score)]
    widths = [max(len(cells[column]) for cells in every) for column in range(count)]
    longest = max(indent + cell_len(printable(name)) for indent, name, score in rows if score)
    gap = 2 if min(longest, _NARROWEST_NAMES) + sum(widths) + 2 * count <= console.width else 1
    room = max(0, min(longest, console.width - sum(widths) - gap * count))

    def aligned(cells: Sequence[str]) -> list[str]:
        return [cell.rjust(width + gap) for cell, width in zip(cells, widths, strict=False)]

    for heading in _HEADINGS:
        yield Text((" " * room + "".join(aligned(heading))).rstrip(), "dim")
    for indent, name, score in rows:
        label = Text(" " * indent + printable(name))
        if score is None or label.cell_len > room:  # A name is never cut: it gets its own line.
            yield from _wrapped(console, name, indent, "" if score else "bold")
            label = Text()
        if score:
            passed, *rest = aligned(_cells(score))
            colour = "red" if score.failed else "green" if _is_clean(score) else "yellow"
            yield Text.assemble(label, " " * (room - label.cell_len), (passed, colour), *rest)


def _rows(results: Results) -> Iterator[tuple[int, str, Score | None]]:
    """The indent, name and figures of each. A heading has no figures."""
    cells = figures.by_cell(results.runs)
    if len(results.agents) == 1:
        yield from ((0, s, Score.of(cells[s, results.agents[0]])) for s in results.scenarios)
        yield 0, "Total", results.score()
        return
    for scenario in results.scenarios:
        yield 0, scenario, None
        yield from ((2, agent, Score.of(cells[scenario, agent])) for agent in results.agents)
    yield 0, "Total", None
    yield from ((2, agent, results.score(agent)) for agent in results.agents)


def _cells(score: Score) -> tuple[str, ...]:
    return (
        figures.passes(score),
        figures.rate(score),
        figures.interval(score),
        str(score.errors),
        figures.delay(score.median_delay).replace(" ", ""),
        figures.delay(score.p95_delay).replace(" ", ""),
        str(score.barge_ins),
        figures.tokens(score),
        figures.cost(score.cost),
    )


def _is_clean(score: Score) -> bool:
    return bool(score.passed) and not (score.failed or score.errors)


def _troubles(
    console: Console, results: Results, outcome: RunOutcome, out: Path | None
) -> Iterator[Text]:
    """A model words each failure anew, so they are gathered by check, and then by reason."""
    groups = defaultdict[str, defaultdict[str, list[Run]]](lambda: defaultdict(list))
    for run in (run for run in results.runs if run.outcome == outcome):
        for finding in figures.faults(run):
            check = finding.check + " (model-labelled)" * finding.model_labelled
            # What the service did has nothing to do with the scenario.
            title = f"{run.scenario}, {run.agent}: {check}" if outcome == "failed" else run.agent
            groups[title][finding.reason].append(run)
    if groups:
        yield Text("Failures" if outcome == "failed" else "Errors, which are in no rate", "bold")
    sizes = {title: sum(map(len, reasons.values())) for title, reasons in groups.items()}
    for title in sorted(groups, key=sizes.__getitem__, reverse=True)[:MOST_GROUPS]:
        heading = f"{figures.counted(sizes[title], 'run')} of {_shortened(title)}"
        yield from _wrapped(console, heading, 2, "red" if outcome == "failed" else "yellow")
        reasons = sorted(groups[title].items(), key=lambda item: len(item[1]), reverse=True)
        for reason, runs in reasons[:MOST_REASONS]:
            count = f"({len(runs)}) " * (len(reasons) > 1)
            yield from _wrapped(console, count + _shortened(reason), 4)
            if out and runs[0].recording:  # on one line, to be clicked or copied
                yield Text(f"    {printable(str(out / runs[0].recording / PAGE))}", "dim")
        if more := len(reasons[MOST_REASONS:]):
            yield Text(f"    and {figures.counted(more, 'other reason')}", "dim")
    if len(groups) > MOST_GROUPS:
        yield Text(f"  and {len(groups) - MOST_GROUPS} more", "dim")


def _verdict(console: Console, results: Results, out: Path | None) -> Iterator[Text]:
    if notice := figures.judged_notice(results):
        yield from _wrapped(console, notice)
    if not out and any(run.outcome != "passed" for run in results.runs):
        yield from _wrapped(console, "With --out DIR, each of these keeps its timeline and sound.")
    verdict = f"{figures.tally(results.score())} in {figures.duration(results.seconds)}."
    if results.stopped_early:
        verdict = f"{figures.stop_notice(results)}. {verdict}"
    yield from _wrapped(console, verdict, style="bold green" if results.passed else "bold red")


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST_REASON else f"{text[:LONGEST_REASON]}..."


def _wrapped(console: Console, words: str, indent: int = 0, style: str = "") -> Iterator[Text]:
    for line in Text(printable(words)).wrap(console, max(console.width - indent, 20)):
        yield Text(" " * indent + line.plain.rstrip(), style)
