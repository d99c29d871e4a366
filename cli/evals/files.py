"""Where the outputs go. An eval costs time and money, so each place is tried before it begins."""

import os
import sys
import tempfile
from pathlib import Path
from typing import TextIO

from ...live.private_file import private_draft
from ..errors import UsageError


def writable(path: Path, flag: str, *, is_folder: bool) -> Path:
    """The path, safe from a tool that changes the working directory. Nothing is made yet."""
    try:
        whole = Path(os.path.realpath(path.expanduser()))
        if whole.exists() and not (whole.is_dir() if is_folder else whole.is_file()):
            raise UsageError(
                f"{flag} takes a {'folder' if is_folder else 'file'}, and {path} is none."
            )
        folder = whole if is_folder else whole.parent
        tempfile.TemporaryFile(dir=next(p for p in (folder, *folder.parents) if p.exists())).close()
    except OSError as error:
        raise UsageError(f"Cannot write to {flag} {path}: {error.strerror}.") from error
    return whole


def write_private(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with private_draft(path) as draft:
            draft.write_bytes(text.encode())
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def take_standard_output() -> TextIO:
    """The only way to it from now on. What anything else prints goes to standard error.

    Native code and child processes write to the descriptor. It is never given back, since C's
    buffers, `atexit` and a thread that still runs all write after the command has returned.
    """
    sys.stdout.flush()
    taken = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return taken
