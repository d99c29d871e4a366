"""The folder in which an eval leaves its results, and the recordings of its runs."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from ..live.errors import ConfigurationError, require
from .results import FILE_NAME, Results

RUNS = "runs"
OUTPUTS = PAGE, JUNIT = "report.html", "junit.xml"
"""What is drawn from the results, and must not outlast them."""
SAVING_SHARE = 0.002
"""Of the time, at most. The calls wait while the results are saved."""


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        """Refuses one where anything but an earlier eval's files would be replaced."""
        self.path = Path(path).expanduser().absolute()
        self._next_save = 0.0
        require(not self.path.is_file(), f"{self.path} is a file. Name a folder.")
        if (self.path / FILE_NAME).exists():
            Results.load(self.path)
        elif taken := [name for name in (RUNS, *OUTPUTS) if (self.path / name).exists()]:
            raise ConfigurationError(f"{self.path} holds {taken[0]}, but no eval. Name another.")

    def begin(self, results: Results) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            results.save(self.path)
            for name in OUTPUTS:
                (self.path / name).unlink(missing_ok=True)
            for earlier in self.path.glob(f"{RUNS}/[0-9][0-9][0-9][0-9]*-*"):
                shutil.rmtree(earlier)
        except OSError as error:
            raise ConfigurationError(f"Cannot write to {self.path}: {error.strerror}.") from error

    def keep_up(self, results: Results) -> None:
        """So that a process that is killed has not lost its runs. Many are saved less often."""
        if (began := time.monotonic()) >= self._next_save:
            with suppress(OSError):  # the last save reports it
                results.save(self.path)
            self._next_save = began + (time.monotonic() - began) / SAVING_SHARE

    def name_for(self, number: int, scenario: str, agent: str) -> str:
        """Relative, and safe as a path and in a link, whatever the names hold."""
        words = "-".join(re.findall(r"[a-z0-9]+", f"{scenario} {agent}".lower()))
        return f"{RUNS}/{number:04}-{words[:60] or 'run'}"

    def discard(self, name: str) -> None:
        shutil.rmtree(self.path / name, ignore_errors=True)
