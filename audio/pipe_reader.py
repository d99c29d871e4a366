"""Reading blocks off the event loop, since a pipe's writer may pause for as long as it likes."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import Future
from threading import Thread

from .samples import Samples, silence


class PipeReader:
    def __init__(self, blocks: Iterator[Samples]) -> None:
        self._blocks = blocks
        self._reading: asyncio.Future[Samples | None] | None = None

    async def read(self, patience: float | None) -> Samples | None:
        """The next block, None at the end, or an empty one while the writer pauses."""
        if self._reading is None:
            result: Future[Samples | None] = Future()
            # A daemon, or a writer that never goes on would keep the process alive.
            Thread(None, self._read_into, "antiphon-pipe", [result], daemon=True).start()
            self._reading = asyncio.wrap_future(result)
            await asyncio.wait([self._reading], timeout=patience)
        if not self._reading.done():
            return silence(0)
        reading, self._reading = self._reading, None
        return reading.result()

    def _read_into(self, result: Future[Samples | None]) -> None:
        try:
            result.set_result(next(self._blocks, None))
        except Exception as error:
            result.set_exception(error)
