"""`antiphon report`."""

from pathlib import Path
from typing import Annotated

import typer

from .evals import write_results_page
from .terminal import printable


def report(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A recording, or an eval's folder.")
    ],
) -> None:
    """Draw a recording, or an eval's results, as DIR/report.html."""
    from ..evals.results import FILE_NAME
    from .report import write_report

    write = write_results_page if (directory / FILE_NAME).is_file() else write_report
    print(printable(str(write(directory))))
