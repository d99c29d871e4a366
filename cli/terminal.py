"""Other people's words, made safe to show in a terminal.

A transcript, a tool's result or a server's error can hold escape codes, with which it could redraw
the screen, the question "Allow ...?" included. So such text goes through `printable` before it is
shown.
"""

import io
import re
import sys

# Control characters, with which escape codes begin, and those that reorder the text around them.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_what_cannot_be_encoded() -> None:
    """A redirected output on Windows has a code page such as cp1252, which lacks most scripts."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def printable(text: str) -> str:
    """The text on one line, with what a terminal would obey written out as `\\x1b`."""
    return _UNSAFE.sub(lambda found: " " if found[0] in "\t\n\r" else ascii(found[0])[1:-1], text)
