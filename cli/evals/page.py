"""The results as one page, which needs no server, no network and no script.

Drawing hundreds of calls takes a while, and a CI job that has timed out is soon killed. So the page
is written first, and again with its links once the calls are drawn, or the drawing is stopped.
"""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Mapping
from pathlib import Path
from string import Template

from ...evals.folder import PAGE
from ...evals.results import Results
from ..report.markup import join
from . import overview, run_list
from .calls import Call, draw_call
from .files import write_private

_HERE = Path(__file__).parent


def write_page(
    directory: Path, results: Results, warn: Callable[[str], object] | None = None
) -> Path:
    """`warn` is told of each recording that cannot be drawn, as the page's reader is."""
    path = directory / PAGE
    calls = {number: Call() for number, run in enumerate(results.runs) if run.recording}
    write_private(path, _html(results, calls))
    try:
        for number in calls:
            run = results.runs[number]
            calls[number] = call = draw_call(directory, run, number)
            if warn and not call.address:
                warn(f"{run.scenario}, {run.agent}, run {run.repeat}: {call.trouble}")
    finally:
        write_private(path, _html(results, calls))
    return path


def _html(results: Results, calls: Mapping[int, Call]) -> str:
    sheets = _HERE.parent / "report" / "theme.css", _HERE / "page.css"
    style = "".join(sheet.read_text(encoding="utf-8") for sheet in sheets)
    return Template((_HERE / "page.html").read_text(encoding="utf-8")).substitute(
        style=style,
        digest=b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        title=join(overview.headline(results)),
        header=overview.header(results),
        agents=overview.agents(results),
        scenarios=overview.scenarios(results),
        runs=run_list.sections(results, calls),
    )
