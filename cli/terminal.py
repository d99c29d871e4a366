"""Whatever text a command shows, the terminal neither obeys it nor fails on it."""

import io
import sys

from ..evals.printable import printable

__all__ = ["escape_what_cannot_be_encoded", "printable"]


def escape_what_cannot_be_encoded() -> None:
    """A redirected output on Windows has a code page such as cp1252, which lacks most scripts."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
