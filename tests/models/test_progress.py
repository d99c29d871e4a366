import io
import sys

import pytest
from rich.console import Console
from rich.live import Live

from antiphon.models import progress
from antiphon.models.progress import Progress

MB = 1_000_000


class Terminal(io.StringIO):
    encoding = "utf-8"

    def isatty(self):
        return True

    @property
    def lines(self):
        """What a person sees: after a carriage return, text overwrites."""
        shown = []
        for line in self.getvalue().split("\n"):
            seen = ""
            for part in line.split("\r"):
                seen = part + seen[len(part) :]
            shown.append(seen.rstrip())
        return shown


class Download(Progress):
    def __init__(self, name="acme/tiny", total=1000 * MB, done=0):
        self.now = 0
        super().__init__(name, total, done, clock=lambda: self.now)

    def run(self, seconds, pace):
        for _ in range(seconds):
            self.now += 1
            self.add(pace)


@pytest.fixture
def open_terminal(monkeypatch):
    """A function, since pytest puts its own standard error in place after the fixtures."""

    def open_terminal():
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setattr(sys, "stderr", terminal := Terminal())
        monkeypatch.setattr(sys, "__stderr__", terminal)
        return terminal

    return open_terminal


def test_a_terminal_gets_one_line_with_the_time_left_which_then_goes(open_terminal):
    terminal = open_terminal()
    with Download() as download:
        download.run(50, 5 * MB)
        assert terminal.lines == [
            "Downloading acme/tiny (1.00 GB).",
            "tiny  █████░░░░░░░░░░░░░░░  250 MB of 1.00 GB, 2 min left",
        ]
    assert terminal.lines == ["Downloading acme/tiny (1.00 GB).", ""]


def test_the_time_left_follows_the_recent_pace_and_not_what_was_there_before():
    download = Download(done=500 * MB)
    download.run(2, 50 * MB)
    assert str(download) == "600 MB of 1.00 GB, 8 s left"
    download.run(100, MB // 10)
    assert str(download) == "610 MB of 1.00 GB, 1 h 5 min left"


def test_a_pipe_gets_a_few_plain_lines_and_standard_output_nothing(capsys):
    with Download() as download:
        download.run(1000, MB)
    out, err = capsys.readouterr()
    assert out == ""
    assert err.split("\n") == [
        "Downloading acme/tiny (1.00 GB).",
        "Downloading acme/tiny: 3 MB of 1.00 GB, 17 min left.",
        "Downloading acme/tiny: 200 MB of 1.00 GB, 13 min left.",
        "Downloading acme/tiny: 400 MB of 1.00 GB, 10 min left.",
        "Downloading acme/tiny: 600 MB of 1.00 GB, 7 min left.",
        "Downloading acme/tiny: 800 MB of 1.00 GB, 3 min left.",
        "",
    ]


def test_a_view_that_has_the_terminal_gets_the_lines_and_nothing_is_drawn(open_terminal):
    terminal, notes = open_terminal(), []
    with Download() as download:
        download.run(1, MB)
        with progress.told_to(notes.append):
            download.run(9, MB)
            assert terminal.lines[-1] == ""
        download.run(1, MB)
        assert "11 MB of 1.00 GB" in terminal.lines[-1]
    assert notes == ["Downloading acme/tiny: 3 MB of 1.00 GB, 17 min left."]


def test_under_another_programs_bar_there_are_only_the_plain_lines(open_terminal):
    terminal = open_terminal()
    with Live("a bar", console=Console(stderr=True), auto_refresh=False), Download() as download:
        download.run(100, MB)
    assert terminal.getvalue().count("left") == 1


def test_two_downloads_do_not_draw_over_each_other(open_terminal):
    terminal = open_terminal()
    with Download("acme/second") as second:
        with Download("acme/first") as first:
            first.run(1, MB)
            second.run(1, MB)
            assert terminal.lines[-1].startswith("first")
        second.run(1, MB)
        assert terminal.lines[-1].startswith("second")


@pytest.mark.parametrize("columns", [32, 60])
def test_a_narrow_terminal_keeps_the_figures(open_terminal, monkeypatch, columns):
    terminal = open_terminal()
    monkeypatch.setattr(progress, "_columns", lambda: columns)
    with Download("acme/" + "long" * 10) as download:
        download.run(50, 5 * MB)
        assert terminal.lines[-1].endswith("250 MB of 1.00 GB, 2 min left")
        assert len(terminal.lines[-1]) < columns
