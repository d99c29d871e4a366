"""One timer for all the streams of an event loop.

A timer for each would wake the loop once for each, every 20 ms, and each would find the processor's
caches cold. Ticking them in a row is much cheaper, and they need not be in step with anything else.
"""

import asyncio
from collections.abc import Callable, Generator
from contextlib import contextmanager
from contextvars import Context, copy_context
from typing import NamedTuple

TICK = 0.02


class _Player(NamedTuple):
    tick: Callable[[], None]
    failed: Callable[[Exception], None]
    context: Context
    """Its own, or what a tick starts would see another session's context variables."""
    since: float


class _Metronome:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.players: dict[int, _Player] = {}
        self._loop, self._due = loop, loop.time()
        self._wait()

    def stop(self) -> None:
        self._timer.cancel()

    def _wait(self) -> None:
        """After a stall the missed ticks come one to each pass of the loop, between its reads."""
        self._due += TICK
        self._timer = self._loop.call_at(self._due, self._tick, self._due, context=Context())

    def _tick(self, due: float) -> None:
        self._wait()
        for tick, failed, context, since in [*self.players.values()]:
            if since < due:  # it has missed nothing from before it began
                try:
                    context.run(tick)
                except Exception as error:
                    failed(error)


_metronomes: dict[asyncio.AbstractEventLoop, _Metronome] = {}


@contextmanager
def ticking(tick: Callable[[], None], failed: Callable[[Exception], None]) -> Generator[None]:
    """Call `tick` every `TICK` within the block, and `failed` with anything that it raises."""
    loop = asyncio.get_running_loop()
    metronome = _metronomes[loop] = _metronomes.get(loop) or _Metronome(loop)
    player = _Player(tick, failed, copy_context(), loop.time())
    metronome.players[id(player)] = player
    try:
        yield
    finally:
        del metronome.players[id(player)]
        if not metronome.players:
            _metronomes.pop(loop).stop()
