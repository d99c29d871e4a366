"""Closing has one deadline, whatever the application's toolsets and devices make of it.

A context manager that ignores cancellation would hold up the task that entered it for good. So
each one is entered and left in a task of its own, which can be left behind.
"""

import asyncio
import sys
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, TypeVar

CLOSE_SECONDS = 6.0

_T = TypeVar("_T")


class Deadline:
    def __init__(self, overdue: Callable[[str], None]) -> None:
        """`overdue` is given the name of each task that is left behind."""
        self._overdue = overdue
        self._now = asyncio.get_running_loop().time
        self._ends: float | None = None

    def left(self, sparing: float = 0.0) -> float:
        """Seconds for this step, after those for later ones. The first call starts the clock."""
        self._ends = self._ends or self._now() + CLOSE_SECONDS
        return max(self._ends - sparing - self._now(), 0.0)

    async def wait(self, tasks: Collection[asyncio.Task[Any]], *, sparing: float) -> None:
        for task in (await asyncio.wait(tasks, timeout=self.left(sparing)))[1] if tasks else ():
            task.cancel()
            self._overdue(task.get_name())


class Resources:
    def __init__(self, failed: Callable[[Exception], None]) -> None:
        """`failed` is called if one raises after it has opened."""
        self._failed = failed
        self._tasks: list[asyncio.Task[None]] = []
        self._release = asyncio.Event()

    async def enter(self, name: str, manager: AbstractAsyncContextManager[_T]) -> _T:
        opened: asyncio.Future[_T] = asyncio.get_running_loop().create_future()
        task = asyncio.create_task(self._hold(manager, opened), name=name)
        self._tasks.append(task)
        task.add_done_callback(lambda _: opened.cancel())
        try:
            return await opened
        except asyncio.CancelledError:
            task.cancel()
            raise

    async def close(self, deadline: Deadline, *, sparing: float) -> None:
        self._release.set()
        await deadline.wait(self._tasks, sparing=sparing)

    async def _hold(
        self, manager: AbstractAsyncContextManager[_T], opened: asyncio.Future[_T]
    ) -> None:
        try:
            async with manager as value:
                if not opened.done():
                    opened.set_result(value)
                    await self._release.wait()
        except Exception as error:
            (self._failed if opened.done() else opened.set_exception)(error)


async def see_out(task: asyncio.Task[None]) -> None:
    """Wait for a task that has a deadline, however often the caller is cancelled meanwhile."""
    cancellation = None
    # An anyio scope cancels again at every await, so within one this loop alone would spin.
    anyio = sys.modules.get("anyio")
    with anyio.CancelScope(shield=True) if anyio else nullcontext():
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
    if cancellation:
        raise cancellation
