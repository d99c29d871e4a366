"""How a part tells the application something. Every event bears the time, so it has the clock."""

import logging
from collections.abc import Callable

from ..errors import quotable
from ..events import Event, Problem
from .ports import Clock

logger = logging.getLogger("antiphon")


class Reporter:
    def __init__(self, clock: Clock, emit: Callable[[Event], None]) -> None:
        self.now = clock.now
        self.wall_time = clock.wall_time
        self.emit = emit

    def problem(self, code: str, message: str, turn_id: int | None = None) -> None:
        logger.info("%s: %s", code, message)
        self.emit(Problem(code, message, at=self.now(), turn_id=turn_id))

    def failure(self, code: str, what: str, error: BaseException) -> None:
        """A problem that is an exception. Events are recorded and stored, so it is not quoted."""
        logger.info("%s: %s", code, message := f"{what}: {quotable(error)}")
        self.emit(Problem(code, message, error, at=self.now()))
