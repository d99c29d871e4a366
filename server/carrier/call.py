"""One telephone call: a caller's mouth, ear and keys, on as many streams as its markup names."""

import asyncio
import base64
import os
import random
import secrets
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit
from xml.etree import ElementTree

import orjson
from numpy.typing import NDArray
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake

from ...audio.file_reader import read_whole
from ...audio.resample import Resampler
from ...audio.samples import MIC_RATE, as_pcm16, from_pcm16, to_mulaw
from ..dialect import Json
from ..errors import ServerError
from .dialects import STREAMS, Stream
from .earpiece import PAUSE, RATE, Earpiece, Reply
from .network import Network

TICK = 0.02
KEY_SECONDS = 0.2
LONGEST_SPEECH = 600

_CHUNK = round(TICK * RATE)
_QUIET = b"\xff"


class SimulatedCarrier:
    """Places a call to a gateway, for the length of an `async with`. Leaving it hangs up."""

    def __init__(
        self,
        target: str,
        carrier: Literal["twilio", "telnyx"] = "twilio",
        *,
        credential: str | None = None,
        via: str | None = None,
        call_id: str | None = None,
        parameters: Mapping[str, str] | None = None,
        delay: float = 0.0,
        jitter: float = 0.0,
        disorder: float = 0.0,
    ) -> None:
        """
        Args:
            target: The stream's URL, or the TwiML or TeXML to follow.
            via: Where to connect in place of the URL's host, as a tunnel would.
            delay: Seconds that the network takes, each way; `jitter` adds up to so many more.
            disorder: The share of the caller's chunks that come after the next one.
        """
        self.call_id = call_id or f"CA{secrets.token_hex(16)}"
        self.streams = 0
        """How many have been opened."""
        self.close_reason: str | None = None
        """The gateway's, for the last of them."""
        self._kind, self._credential, self._via = STREAMS[carrier], credential, via
        self._instructions = deque(_streams_in(target, parameters or {}))
        self._chance, self._disorder = random.Random(0), disorder
        self._delay, self._jitter = delay, jitter
        self._earpiece = Earpiece()
        self._mouth = bytearray()
        self._keys: deque[str] = deque()
        self._replies_taken = 0
        self._hanging_up = False
        self._ticked = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._now = asyncio.get_running_loop().time
        self._task = asyncio.create_task(self._run(), name="the simulated carrier")
        self._task.add_done_callback(lambda _: self._ticked.set())
        try:
            await self._until(lambda: self.streams)
        except BaseException:
            self._task.cancel()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.hang_up()

    @property
    def replies(self) -> list[Reply]:
        """Each stretch of sound that the caller has been played."""
        return self._earpiece.replies

    @property
    def ended(self) -> bool:
        """Whether the call is over, whichever side ended it."""
        return self._task.done()

    async def say(self, sound: str | os.PathLike[str] | bytes | NDArray[Any]) -> None:
        """Return once it has been said: a file, or 16 kHz mono samples."""
        if isinstance(sound, str | os.PathLike):
            sound = await asyncio.to_thread(read_whole, Path(sound), MIC_RATE, LONGEST_SPEECH)
        self._mouth += to_mulaw(Resampler(MIC_RATE, RATE)(from_pcm16(as_pcm16(sound))))
        await self._until(lambda: not self._mouth)

    async def press(self, keys: str) -> None:
        """Press each key in turn, at a person's pace."""
        for key in keys:
            self._keys.append(key)
            await self._until(lambda: not self._keys)
            await asyncio.sleep(KEY_SECONDS)

    async def wait_speaking(self) -> Reply:
        """Return the next reply as it begins."""
        await self._until(lambda: len(self.replies) > self._replies_taken)
        self._replies_taken += 1
        return self.replies[self._replies_taken - 1]

    async def wait_reply(self) -> Reply:
        """Return the next reply once half a second of silence, or the call's end, has followed."""
        reply = await self.wait_speaking()
        await self._until(lambda: self._now() > reply.ends + PAUSE or self.ended)
        return reply

    async def wait_ended(self) -> None:
        """Wait for the other side to end the call."""
        await asyncio.shield(self._task)

    async def hang_up(self) -> None:
        """End the call as a caller does, and wait until it is over."""
        self._hanging_up = True
        await self._task

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self.ended:
                self._task.result()
                raise ServerError(f"The call has ended: {self.close_reason or 'the line broke'}.")
            self._ticked.clear()
            await self._ticked.wait()

    async def _run(self) -> None:
        while self._instructions and not self._hanging_up:
            url, parameters = self._instructions.popleft()
            stream = self._kind(self.call_id)
            try:
                socket = await self._dial(url, stream)
            except (OSError, InvalidHandshake) as error:
                if not (self.streams or self._instructions):
                    raise ServerError(f"The call was not taken: {error}.") from error
                continue
            async with socket:
                await self._carry(socket, stream, parameters)
            self._earpiece.cut_off(self._now())
            self.close_reason = socket.close_reason

    async def _dial(self, url: str, stream: Stream) -> ClientConnection:
        headers = stream.headers(url, self._credential) if self._credential else {}
        if self._via:
            via = urlsplit(self._via.replace("http", "ws", 1))
            url = urlsplit(url)._replace(scheme=via.scheme, netloc=via.netloc).geturl()
        return await connect(url, additional_headers=headers, proxy=None, compression=None)

    async def _carry(
        self, socket: ClientConnection, stream: Stream, parameters: Mapping[str, str]
    ) -> None:
        outgoing = asyncio.Queue[Json]()
        up, down = (Network(self._delay, self._jitter, self._chance) for _ in range(2))

        def send(message: Json) -> None:
            up.carry(partial(outgoing.put_nowait, message))

        async def write() -> None:
            while True:
                await socket.send(orjson.dumps(message := await outgoing.get()), text=True)
                if message["event"] == "stop":
                    return

        async def read() -> None:
            async for frame in socket:
                down.carry(self._effect_of(frame, stream))
            closed = asyncio.Event()
            down.carry(closed.set)
            await closed.wait()

        for message in stream.opening(parameters):
            send(message)
        self.streams += 1
        tasks = [asyncio.create_task(each) for each in (read(), write(), self._tick(stream, send))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                with suppress(ConnectionClosed):
                    task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _tick(self, stream: Stream, send: Callable[[Json], None]) -> None:
        due, overtaken = self._now(), None
        while not self._hanging_up:
            media = stream.media(bytes(self._mouth[:_CHUNK]).ljust(_CHUNK, _QUIET))
            del self._mouth[:_CHUNK]
            if overtaken is None and self._chance.random() < self._disorder:
                overtaken = media
            else:
                for each in filter(None, (media, overtaken)):
                    send(each)
                overtaken = None
            while self._keys:
                send(stream.key(self._keys.popleft()))
            for name in self._earpiece.marks_due(self._now()):
                send(stream.mark(name))
            self._ticked.set()
            await asyncio.sleep((due := due + TICK) - self._now())
        send(stream.stop())
        await asyncio.Future[None]()

    def _effect_of(self, frame: str | bytes, stream: Stream) -> Callable[[], None]:
        """A frame that the carrier would refuse or ignore fails the test."""
        earpiece, message = self._earpiece, orjson.loads(frame)
        match message if isinstance(frame, str) and stream.is_addressed(message) else None:
            case {"event": "media", "media": {"payload": str(payload)}}:
                if len(sound := base64.b64decode(payload, validate=True)) >= stream.least_bytes:
                    return lambda: earpiece.play(sound, self._now())
            case {"event": "mark", "mark": {"name": str(name)}}:
                return lambda: earpiece.mark(name)
            case {"event": "clear"}:
                return lambda: earpiece.clear(self._now())
            case _:
                pass
        raise ServerError(f"The carrier would not take {frame[:200]!r}.")


def _streams_in(target: str, parameters: Mapping[str, str]) -> list[tuple[str, dict[str, str]]]:
    if not target.lstrip().startswith("<"):
        return [(target.replace("http", "ws", target.startswith("http")), dict(parameters))]
    return [
        (
            stream.attrib["url"],
            {**parameters, **{each.attrib["name"]: each.attrib["value"] for each in stream}},
        )
        for stream in ElementTree.fromstring(target).iterfind("Connect/Stream")
    ]
