"""Redacting what the library logs.

A record does not say which session it is from. So each passes through the `redact` of every
session that is open.
"""

import logging
import threading
import traceback
from collections.abc import Callable
from weakref import WeakSet

from . import failures
from .texts import Texts

LOGGERS = ("antiphon", "antiphon.tools")

_lock = threading.Lock()
_open: "WeakSet[RedactedLogs]" = WeakSet()


class RedactedLogs:
    def __init__(self, redact: Callable[[str], str]) -> None:
        self.redact = redact
        with _lock:
            _open.add(self)
            for name in LOGGERS:
                logging.getLogger(name).addFilter(_filter)

    def close(self) -> None:
        with _lock:
            _open.discard(self)
            for name in () if _open else LOGGERS:
                logging.getLogger(name).removeFilter(_filter)


def _filter(record: logging.LogRecord) -> bool:
    with _lock:
        functions = {id(each.redact): each.redact for each in _open}
    if not functions:
        return True
    text, faults = record.getMessage(), list[str]()
    if record.exc_info and (error := record.exc_info[1]):
        # Its message may quote one piece of a transcript, in which no secret can be recognised.
        frames = "".join(traceback.format_tb(error.__traceback__))
        text += f"\nTraceback (most recent call last):\n{frames}{type(error).__name__}"
    for redact in functions.values():
        text = Texts(redact, faults.append).text(text)
    record.msg = failures.message(faults[0], "the log") if faults else text
    record.args, record.exc_info, record.exc_text = (), None, None
    return True
