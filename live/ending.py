"""How a session ended, and whether the application has been told.

An error that ends a session is raised once: to whoever next uses the session, or else from the
`async with`. A task that died of it, and that nobody has asked, has told no one.
"""

import asyncio
from typing import Any

from .bus import HANDLER_TASK
from .events import Closed


class Ending:
    def __init__(self) -> None:
        self.closed: asyncio.Future[Closed] = asyncio.get_running_loop().create_future()
        self._told: set[asyncio.Task[Any]] = set()

    def tell(self) -> None:
        """The running task is being given the error."""
        if (task := asyncio.current_task()) and task.get_name() != HANDLER_TASK:
            self._told.add(task)

    @property
    def untold_error(self) -> Exception | None:
        # asyncio has no public way to ask whether a task's exception has been retrieved.
        heeded = any(not getattr(task, "_log_traceback", False) for task in self._told)
        return None if heeded or not self.closed.done() else self.closed.result().error
