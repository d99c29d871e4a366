"""Tells the person how a download goes, on standard error, so that standard output stays data.

A terminal gets one line that is redrawn, and anything else a few plain lines. Downloads also run on
threads while a conversation has the screen, and a view then takes those lines with `told_to`.
"""

import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Self

REDRAW_SECONDS = 0.2
PACE_SECONDS = 20.0  # the time left follows the pace of this long
SETTLE_SECONDS = 1.0  # before which that pace says nothing
LINES, SECONDS_BETWEEN_LINES = 5, 3.0
BAR_WIDTH = 20


class Progress:
    """One download. Inside `with`, it shows itself as it advances."""

    def __init__(
        self, name: str, total: int, done: int = 0, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.name, self.total, self.done = name, total, done
        self._clock = clock
        self._told_at = clock()
        self._told_part = -1
        self._samples = deque([(self._told_at, done)])

    def __enter__(self) -> Self:
        if self.done:
            say(f"Resuming the download of {self.name} at {self._amounts}.")
        else:
            say(f"Downloading {self.name} ({amount(self.total)}).")
        return self

    def __exit__(self, *_: object) -> None:
        _screen.release(self)

    def __str__(self) -> str:
        (then, had), (now, has) = self._samples[0], self._samples[-1]
        if now - then < SETTLE_SECONDS or not had < has < self.total:
            return self._amounts
        return f"{self._amounts}, {_duration((self.total - has) * (now - then) / (has - had))} left"

    def add(self, size: int) -> None:
        self.done += size
        now = self._clock()
        if now - self._samples[-1][0] < REDRAW_SECONDS and self.done < self.total:
            return
        self._samples.append((now, self.done))
        while now - self._samples[1][0] > PACE_SECONDS:
            self._samples.popleft()
        part = LINES * self.done // self.total
        if _screen.redraws:
            _screen.draw(self)
        elif self._told_part < part < LINES and now - self._told_at >= SECONDS_BETWEEN_LINES:
            self._told_part, self._told_at = part, now
            say(f"Downloading {self.name}: {self}.")

    @property
    def _amounts(self) -> str:
        return f"{amount(self.done)} of {amount(self.total)}"


def amount(size: int) -> str:
    if size >= 999_500_000:
        return f"{size / 1e9:.2f} GB"
    return f"{size / 1e6:.0f} MB" if size >= 999_500 else f"{size / 1e3:.0f} kB"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


class _Screen:
    """Standard error, which all threads share. Of several downloads, the first has the bar."""

    def __init__(self) -> None:
        self.note: Callable[[str], None] | None = None
        self._lock = threading.RLock()
        self._owner: Progress | None = None
        self._drawn = 0
        self._closed = False

    @property
    def redraws(self) -> bool:
        # Rich and Textual put their own stream in its place while they draw, and it takes lines.
        is_free = self.note is None and sys.stderr is sys.__stderr__
        return is_free and bool(sys.stderr) and sys.stderr.isatty() and os.getenv("TERM") != "dumb"

    def say(self, text: str) -> None:
        with self._lock:
            if self.note:
                self.note(text)
            else:
                self._erase()
                self._write(f"{text}\n")

    def draw(self, progress: Progress) -> None:
        with self._lock:
            self._owner = self._owner or progress
            if self._owner is progress and self.redraws:
                width = _columns() - 1  # a line that wraps cannot be redrawn
                line = _bar(progress, width).ljust(self._drawn)[:width]
                self._drawn = len(line)
                self._write(f"\r{line}")

    def release(self, progress: Progress) -> None:
        with self._lock:
            if self._owner is progress:
                self._owner = None
                self._erase()

    def hand_to(self, note: Callable[[str], None] | None) -> None:
        with self._lock:
            self._erase()
            self.note = note

    def close(self) -> None:
        """A daemon thread may still be downloading, and must not draw over the shell's prompt."""
        with self._lock:
            self._erase()
            self._closed = True

    def _erase(self) -> None:
        if self._drawn:
            # Two more for the "^C" that a terminal echoes.
            self._write(f"\r{' ' * min(self._drawn + 2, _columns() - 1)}\r")
            self._drawn = 0

    def _write(self, text: str) -> None:
        if sys.stderr and not self._closed:
            with suppress(OSError):  # a reader that has gone is no reason to stop a download
                sys.stderr.write(text)
                sys.stderr.flush()


def _bar(progress: Progress, width: int) -> str:
    """The figures come first to a narrow terminal, then the bar, and then the name."""
    full, empty = "█░" if sys.stderr.encoding.lower() == "utf-8" else "#-"
    filled = BAR_WIDTH * progress.done // progress.total
    bar = f"{full * filled}{empty * (BAR_WIDTH - filled)}  {progress}"
    named = f"{progress.name.rpartition('/')[2]}  {bar}"
    return next((line for line in (named, bar) if len(line) <= width), str(progress))


def _columns() -> int:
    with suppress(OSError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return 80


_screen = _Screen()
atexit.register(_screen.close)


def say(text: str) -> None:
    """A line that stays, wherever progress is shown."""
    _screen.say(text)


@contextmanager
def told_to(note: Callable[[str], None]) -> Generator[None]:
    """Meanwhile nothing is drawn, and `note` gets the plain lines, from any thread."""
    _screen.hand_to(note)
    try:
        yield
    finally:
        _screen.hand_to(None)
