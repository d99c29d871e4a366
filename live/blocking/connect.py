"""`connect` as a plain `with`.

One task on the loop's thread holds an ordinary `async with connect(...)` open for as long as the
program is in its block, so a session begins, fails and ends in the same way in both forms.
"""

import asyncio
import functools
import inspect
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import ParamSpec, cast

from ...tools.definition import AnyTool
from ...tools.threads import DaemonThreads
from ..runtime.bus import Handler
from ..runtime.connect import Connecting, connect
from ..session import Session
from .handlers import ThreadedHandler
from .loop_thread import LoopThread, wait_for_any
from .session import SyncSession

_P = ParamSpec("_P")


def _with_arguments_of(
    original: Callable[_P, Connecting],
) -> Callable[_P, AbstractContextManager[SyncSession]]:
    @functools.wraps(original, assigned=())
    def connect_sync(*args: _P.args, **kwargs: _P.kwargs) -> AbstractContextManager[SyncSession]:
        """Hold a conversation for the length of a `with`. It takes the arguments of `connect`.

        The session runs on a thread of its own, whatever the program does meanwhile.
        """
        threads = DaemonThreads()
        if (handler := kwargs.get("on_event")) is not None:
            kwargs["on_event"] = ThreadedHandler(cast(Handler, handler), threads)
        return _block(original(*args, **kwargs), threads)

    connect_sync.__qualname__ = connect_sync.__name__
    return connect_sync


connect_sync = _with_arguments_of(connect)


@contextmanager
def _block(connecting: Connecting, threads: DaemonThreads) -> Generator[SyncSession]:
    loop = LoopThread()
    opened: Future[SyncSession] = Future()
    left: Future[None] = Future()
    abandoned: Future[None] = Future()

    @functools.cache
    def blocking(session: Session) -> SyncSession:
        return SyncSession(session, loop, threads)

    def session_for(tool: AnyTool, session: Session) -> Session | SyncSession:
        # An async function behind an ordinary decorator looks like a plain one.
        awaits = tool.is_async or inspect.iscoroutinefunction(inspect.unwrap(tool.function))
        return session if awaits else blocking(session)

    async def converse() -> None:
        connecting.session_for = session_for
        async with connecting as session:
            opened.set_result(blocking(session))
            await asyncio.wrap_future(left)

    async def hold() -> None:
        task = asyncio.create_task(converse(), name="the block")
        asyncio.wrap_future(abandoned).add_done_callback(lambda _: task.cancel())
        try:
            with suppress(asyncio.CancelledError):
                await task
        finally:
            threads.shutdown()

    held = loop.submit(hold)
    try:
        wait_for_any(opened, held)
        if not opened.done():
            held.result()
        yield opened.result()
        left.set_result(None)
    except BaseException:
        if not held.done():
            abandoned.set_result(None)  # the block's own exception is then the one to be raised
        raise
    finally:
        wait_for_any(held)
        loop.join()
    held.result()
