"""Plays the server's side of a recording to a live client."""

import asyncio
import itertools
import os
from functools import partial
from pathlib import Path
from typing import Unpack

from .connection import Link
from .dialect import Json
from .host import Host, HostOptions
from .recording import Close, Cue, Progress, load

# A client that leaves detection to the server has finished speaking when its audio stops this long.
_PAUSE_SECONDS = 0.5


class ReplayServer(Host):
    """Replays a recording, and waits for the client wherever the recorded client spoke.

    `path` is a recording, or a folder that holds `wire.jsonl`. Each connection gets the next
    recorded one, and the first follows the last. `real_time` keeps the recorded pauses.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        real_time: bool = True,
        **options: Unpack[HostOptions],
    ) -> None:
        super().__init__(**options)
        path = Path(path)
        self._recorded = itertools.cycle(load(path / "wire.jsonl" if path.is_dir() else path))
        self._real_time = real_time

    async def _converse(self, link: Link, setup: Json | None) -> None:
        progress = Progress()
        progress.client_sent(setup or {})
        link.spawn(self._play(link, next(self._recorded), progress))
        while True:
            streaming = not progress.manual and progress.started > progress.ended
            try:
                async with asyncio.timeout(_PAUSE_SECONDS if streaming else None):
                    progress.client_sent(await link.receive())
            except TimeoutError:
                progress.end_speech()
            self._change.set()

    async def _play(self, link: Link, cues: list[Cue], progress: Progress) -> None:
        for cue in cues:
            await self.wait_until(partial(progress.reaches, cue.after), timeout=None)
            if self._real_time:
                await asyncio.sleep(cue.pause)
            if isinstance(cue.frame, Close):
                link.drop(cue.frame.code, cue.frame.reason)
                return
            progress.server_sent(cue.frame)
            link.send(cue.frame)
            await link.drain()
