"""The report of each run that was recorded, which the page leads to.

A results file may have come from somebody else, so its paths are not trusted: nothing is read,
written or linked outside its folder.
"""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from ...evals.folder import PAGE
from ...evals.results import Run
from ...live import ConfigurationError
from ..errors import UsageError
from ..report import write_report
from . import figures


class Call(NamedTuple):
    address: str | None = None
    """Of its report, relative to the page."""
    trouble: str = "Its recording has not been drawn. `antiphon report` on this folder does that."
    """Why it has none."""


def anchor(number: int) -> str:
    """Of a run on the page, by its place among the results."""
    return f"run-{number + 1}"


def draw_call(directory: Path, run: Run, number: int) -> Call:
    try:
        root = directory.resolve()
        folder = (root / (run.recording or "")).resolve()
        if root not in folder.parents or any(each.is_symlink() for each in folder.iterdir()):
            return Call(trouble="Its recording is not within this folder.")
        relative = folder.relative_to(root)
        report = write_report(
            folder,
            title=f"{run.scenario} · {run.agent} · run {run.repeat}",
            back=("All results", f"{'../' * len(relative.parts)}{PAGE}#{anchor(number)}"),
            findings=[*map(str, figures.faults(run))],
        )
        return Call(quote(report.relative_to(root).as_posix()))
    except FileNotFoundError:
        return Call(trouble="Its recording is missing.")
    except Exception as error:  # Whatever is wrong with one call, the page is still wanted.
        is_explained = isinstance(error, UsageError | ConfigurationError)
        cause = str(error) if is_explained else f"{type(error).__name__}."
        # The page gets passed around, and where it was made is nobody's business.
        cause = cause.replace(str(directory.resolve()), ".")
        return Call(trouble=f"Its recording cannot be drawn: {cause}")
