"""Other people's words, made safe to show in a terminal.

A transcript, a tool's result or a server's error can hold escape codes, with which it could redraw
the screen, the question "Allow ...?" included, or a direction override, which makes a text read as
other than it is. Both are written out.

Arabic and Hebrew also come with embeddings and isolates. Written out they would garble the text,
and left open they would reorder the rest of its line. The letters have a direction of their own, so
these are dropped.
"""

import re

_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")
_BREAKS, _EMBEDDINGS = "\t\n\r\u2028\u2029", "\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
_LAYOUT = str.maketrans(_BREAKS, " " * len(_BREAKS), _EMBEDDINGS)


def printable(text: str) -> str:
    """The text on one line, with what a terminal would obey written out as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.translate(_LAYOUT))
