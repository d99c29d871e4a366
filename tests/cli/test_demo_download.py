import io
import os
import sys
from types import SimpleNamespace

import pytest

from antiphon.cli.demo_download import Downloads


def missing(megabytes):
    return SimpleNamespace(download_bytes=lambda: megabytes * 1_000_000)


@pytest.mark.parametrize(
    ("rest", "terminal", "typed", "asked", "wanted"),
    [
        (3700, True, "\n", True, True),
        (3700, True, "n\n", True, False),
        (3700, True, "", True, False),
        (3700, False, "n\n", False, True),
        (300, True, "n\n", False, True),
    ],
)
def test_only_a_large_rest_is_asked_about_and_only_in_a_terminal(
    monkeypatch, capsys, rest, terminal, typed, asked, wanted
):
    monkeypatch.setattr(os, "isatty", lambda _: terminal)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    assert Downloads(missing(64), missing(154), (missing(rest),)).agree() is wanted
    shown = capsys.readouterr().err
    assert "needs 218 MB" in shown
    assert ("[Y/n]" in shown) is asked
