"""The one thread that talks to PortAudio.

PortAudio's calls block, are not safe side by side, and can hang for ever on a device or a sound
server that has stopped. So they take turns on a daemon thread. Whoever waits for one has a
deadline and may be cancelled, and so the worst that a hang costs is that thread.
"""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from .errors import AudioError

P = ParamSpec("P")
T = TypeVar("T")

_CALL_SECONDS = 10
_WAKE_SECONDS = 0.2
_RELEASE_SECONDS = 2.0
_EXIT_SECONDS = 1.0


class DriverHung(AudioError):
    """Trying again at once would only wait behind the same call."""


class _Driver(Executor):
    """Not a `ThreadPoolExecutor`, whose threads Python waits for at exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], object]]] = SimpleQueue()
        self._starting = threading.Lock()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        with self._starting:
            if self._thread is None:
                self._thread = threading.Thread(None, self._work, "antiphon-portaudio", daemon=True)
                self._thread.start()

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        self.start()
        future: Future[T] = Future()
        self._calls.put((future, partial(fn, *args, **kwargs)))
        return future

    def _work(self) -> None:
        while True:
            future, function = self._calls.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function())
                except BaseException as error:
                    future.set_exception(error)


_driver = _Driver()


async def call_driver(function: Callable[[], T]) -> T:
    """Run a function that uses PortAudio, off the event loop."""
    with _stderr_kept():
        call = asyncio.get_running_loop().run_in_executor(_driver, function)
        try:
            async with asyncio.timeout(_CALL_SECONDS):
                # A Ctrl-C that comes just as `asyncio.run` goes idle is seen only when it wakes.
                while not call.done():
                    await asyncio.wait([call], timeout=_WAKE_SECONDS)
        except TimeoutError:
            raise DriverHung(
                f"The sound driver did not answer in {_CALL_SECONDS} s. Reconnect the devices, or "
                "restart the sound server."
            ) from None
        finally:
            call.cancel()
        return call.result()


async def release(close: Callable[[], None]) -> None:
    """Wait briefly for `close`. It keeps its turn, so a device that opens late is still closed."""
    closing = _driver.submit(close)
    result = asyncio.get_running_loop().run_in_executor(_driver, closing.result)
    with suppress(TimeoutError):
        await asyncio.wait_for(result, _RELEASE_SECONDS)


@cache
def bound_exit_handler(handler: Callable[[], None]) -> None:
    """`sounddevice` stops PortAudio at exit, which would wait for whatever hangs."""
    atexit.unregister(handler)
    _driver.start()  # Python starts no thread once it is exiting
    atexit.register(lambda: wait([_driver.submit(handler)], _EXIT_SECONDS))


@contextmanager
def _stderr_kept() -> Generator[None]:
    """`sounddevice` mutes standard error while PortAudio starts. A hang there would hide why."""

    def unmute(saved: int, failure: type[BaseException] | None, *_: object) -> None:
        if failure and os.path.samestat(os.fstat(2), os.stat(os.devnull)):  # noqa: PTH116
            os.dup2(saved, 2)

    with ExitStack() as stack:
        with suppress(OSError):  # a program with no console has none
            stack.callback(os.close, saved := os.dup(2))
            stack.push(partial(unmute, saved))
        yield
