"""Plays the server's side of a recording to a live client."""

import asyncio
import os
from collections import deque
from functools import partial
from pathlib import Path
from typing import Unpack

from .connection import Link
from .dialect import Json, ProtocolName
from .errors import Refusal
from .host import Host, HostOptions
from .recording import PROGRESS, Close, Cue, Progress, Recorded, load

# A client that leaves detection to the server has finished speaking when its audio stops this long.
_PAUSE_SECONDS = 0.5


class ReplayServer(Host):
    """Replays a recording, and waits for the client wherever the recorded client spoke.

    `path` is a recording, or a folder that holds `wire.jsonl`. Each connection gets the next
    recorded one of its protocol, and the first follows the last. `real_time` keeps the recorded
    pauses.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        real_time: bool = True,
        **options: Unpack[HostOptions],
    ) -> None:
        path = Path(path)
        recorded = load(path / "wire.jsonl" if path.is_dir() else path)
        options.setdefault("protocol", recorded[0].protocol)
        super().__init__(**options)
        self._recorded = deque(recorded)
        self._real_time = real_time

    async def _converse(self, link: Link, setup: Json | None) -> None:
        cues, progress = self._next(link.protocol).cues, PROGRESS[link.protocol]()
        if setup is not None:
            progress.client_sent(setup)
        link.spawn(self._play(link, cues, progress))
        while True:
            try:
                async with asyncio.timeout(_PAUSE_SECONDS if progress.streaming else None):
                    progress.client_sent(await link.receive())
            except TimeoutError:
                progress.end_speech()
            self._change.set()

    def _next(self, protocol: ProtocolName) -> Recorded:
        for recorded in self._recorded:
            if recorded.protocol == protocol:
                self._recorded.remove(recorded)
                self._recorded.append(recorded)
                return recorded
        raise Refusal(1008, f"The recording is of the {self._recorded[0].protocol} protocol.")

    async def _play(self, link: Link, cues: list[Cue], progress: Progress) -> None:
        for cue in cues:
            await self.wait_until(partial(progress.reaches, cue.due), timeout=None)
            if self._real_time:
                await asyncio.sleep(cue.pause)
            if isinstance(frame := cue.frame, Close):
                link.drop(frame.code, frame.reason)
                return
            link.send(frame if isinstance(frame, str) else progress.play(frame, cue.due))
            await link.drain()
