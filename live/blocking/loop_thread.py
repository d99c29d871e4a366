"""An event loop on a thread of its own, which lasts while it has something to run.

A session keeps it going. A call that outlasts the session, or comes after it as a summary may,
keeps it going too or starts another. So no call is stranded on a loop that has stopped, and no
thread is left over.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from typing import Any, TypeVar

from ..errors import LiveError
from ..runtime.bus import HANDLER_TASK, handling

_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait.
_JOIN_SECONDS = 1.0

_T = TypeVar("_T")


class LoopThread:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending = 0
        self._shift: _Shift | None = None

    def submit(self, work: Callable[[], Coroutine[Any, Any, _T]]) -> Future[_T]:
        """It runs in a copy of the caller's context, which tells whether a tool is calling."""

        async def run() -> _T:
            if handling.get() and (task := asyncio.current_task()):
                task.set_name(HANDLER_TASK)  # an error that only a handler has had is still untold
            return await work()

        with self._lock:
            if not (self._shift and self._pending):
                self._shift = _Shift()
            future = asyncio.run_coroutine_threadsafe(run(), self._shift.loop)
            self._pending += 1
        future.add_done_callback(self._release)
        return future

    def call(self, work: Callable[[], Coroutine[Any, Any, _T]]) -> _T:
        """Wait for the result. Ctrl-C cancels the work."""
        if self._is_current:
            raise LiveError(
                "A blocking call from async code would stop the session's own loop. Make the"
                " handler or approver a plain `def`. An async tool can await `ToolContext.session`."
            )
        future = self.submit(work)
        try:
            wait_for_any(future)
            return future.result()
        finally:
            future.cancel()

    def read(self, look: Callable[[], _T]) -> _T:
        """Between two of the session's changes, and never in the middle of one."""

        async def on_the_loop() -> _T:
            return look()

        return look() if self._is_current or not self._pending else self.call(on_the_loop)

    def join(self) -> None:
        """Let the thread end. A call of another thread's, or a stuck task, is not waited out."""
        if self._shift:
            self._shift.thread.join(_JOIN_SECONDS)

    @property
    def _is_current(self) -> bool:
        return self._shift is not None and self._shift.thread is threading.current_thread()

    def _release(self, _: object) -> None:
        with self._lock:
            self._pending -= 1
            if self._shift and not self._pending:
                self._shift.over.set_result(None)


class _Shift:
    """One loop, from its start until it has nothing left to run."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.over: Future[None] = Future()
        self.over.set_running_or_notify_cancel()
        # A daemon, so that a second Ctrl-C ends the program whatever the loop is doing.
        self.thread = threading.Thread(target=self._run, name="antiphon-session", daemon=True)
        self.thread.start()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop):
            over = asyncio.wrap_future(self.over, loop=self.loop)
            while not over.done():
                # Raised in a task, these leave the loop. Here they could not end the program.
                with suppress(SystemExit, KeyboardInterrupt):
                    self.loop.run_until_complete(over)


def wait_for_any(*futures: Future[Any]) -> None:
    while not any(future.done() for future in futures):
        wait(futures, _POLL_SECONDS, FIRST_COMPLETED)
