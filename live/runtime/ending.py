"""How a session ended, and whether the application has been told.

An error that ends a session is raised to whoever next uses the session, or else from the
`async with`, or from `close` where there is none. A task that died of it has told no one, until
something takes the error from it.
"""

import asyncio
from types import FrameType
from typing import Any

from ..events import Closed
from .bus import HANDLER_TASK, Bus, handling


class Ending:
    def __init__(self) -> None:
        self.closed: asyncio.Future[Closed] = asyncio.get_running_loop().create_future()
        self._told: dict[asyncio.Task[Any], FrameType | None] = {}
        """Each with its outermost frame, which is as far as an error gets that nobody takes."""
        self._collected = False
        self._unattended: tuple[asyncio.Task[None], Bus] | None = None

    def stand_in_for_the_block(self, session_task: asyncio.Task[None], bus: Bus) -> None:
        """No `async with` will see this task out, so `wait` and `close` do."""
        self._unattended = session_task, bus

    async def wait(self) -> Closed:
        closed = await asyncio.shield(self.closed)
        if task := self._task_to_see_out:
            if not task.done():
                await asyncio.wait([task])
            if not task.cancelled():
                task.result()
        return closed

    async def close(self) -> None:
        """Once the session has been told to end."""
        await self.wait()
        if self._task_to_see_out and (error := self.untold_error):
            self.tell()
            raise error

    def tell(self) -> None:
        """The running task is being given the error, and so is any handler that waits for it."""
        loop = asyncio.get_running_loop()
        for task in asyncio.current_task(), handling.get():
            if task and task.get_loop() is loop and task not in self._told and not task.done():
                self._told[task] = getattr(task.get_coro(), "cr_frame", None)
                task.add_done_callback(self._note_if_collected)

    @property
    def untold_error(self) -> Exception | None:
        if (error := self.closed.result().error if self.closed.done() else None) is None:
            return None
        trace = error.__traceback__
        raised_further = self._told and trace and trace.tb_frame not in self._told.values()
        heeded = self._collected or raised_further or any(map(_has_survived, self._told))
        return None if heeded else error

    @property
    def _task_to_see_out(self) -> asyncio.Task[None] | None:
        """Not for a handler, since the task's last step is to wait for those."""
        task, bus = self._unattended or (None, None)
        return None if bus and bus.is_handling() else task

    def _note_if_collected(self, task: asyncio.Task[Any]) -> None:
        """By `gather` or a task group. Later this cannot be seen: `cancel` clears the mark too."""
        if not (task.cancelled() or task.get_name() == HANDLER_TASK):
            self._collected |= not getattr(task, "_log_traceback", True)


def _has_survived(task: asyncio.Task[Any]) -> bool:
    died = task.done() and not task.cancelled() and task.exception() is not None
    return not died and task.get_name() != HANDLER_TASK
