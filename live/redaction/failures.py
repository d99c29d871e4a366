"""Saying that `redact` has failed, from whichever thread ran it."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from ..core.reporter import logger
from ..events import Event, Problem
from .texts import WITHHELD

CODE = "redact_failed"


def message(how: str, where: str) -> str:
    return f"`redact` {how}. Each text on which it fails is {WITHHELD} in {where}."


def reporting(
    where: str, now: Callable[[], float], emit: Callable[[Event], None]
) -> Callable[[str], None]:
    """It is logged too, since the last of a recording is written after `closed`."""
    loop = asyncio.get_running_loop()

    def failed(how: str) -> None:
        logger.warning("%s: %s", CODE, text := message(how, where))
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(lambda: emit(Problem(CODE, text, at=now())))

    return failed
