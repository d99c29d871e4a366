"""Event handlers that may block, and so may call the blocking session.

Each runs on a thread, with one event at a time. To the bus it is an async handler, and so has the
same order, the same bounded queue and the same grace at the end.
"""

import asyncio
import inspect

from ...tools.threads import DaemonThreads
from ..errors import LiveError
from ..events import Event
from ..runtime.bus import Handler


class ThreadedHandler:
    def __init__(self, handler: Handler, threads: DaemonThreads) -> None:
        self._handler = handler
        self._threads = threads
        self.subscribed = True
        """Once false, events that were already queued are not delivered either."""

    async def __call__(self, event: Event) -> None:
        loop = asyncio.get_running_loop()
        if inspect.isawaitable(
            result := await loop.run_in_executor(self._threads, self._call, event)
        ):
            await result

    def _call(self, event: Event) -> object:
        try:
            return self._handler(event) if self.subscribed else None
        except (SystemExit, KeyboardInterrupt, StopIteration) as error:  # no task can carry these
            what = type(error).__name__
            raise LiveError(f"It raised {what}. To end the session, call `close()`.") from error
