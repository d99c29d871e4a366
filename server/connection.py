"""One client's socket: what came over it, the tasks that serve it, and the ways to break it.

A test sees a `Connection`; the server sees the same object as a `Link`, which can also receive and
start tasks. A fault may strike at any moment, so sending never waits, and every task belongs to its
link and is cancelled when that halts. A task ends the connection by raising: a `Refusal` becomes
that close frame, and any other error a 1011.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

import orjson
from websockets.asyncio.server import ServerConnection, broadcast
from websockets.exceptions import ConnectionClosed
from websockets.protocol import State

from .dialect import Dialect, Json, ProtocolName
from .errors import Refusal, ServerError

logger = logging.getLogger("antiphon.server")

T = TypeVar("T")

_MAX_REASON_BYTES = 123
_MAX_UNSENT_BYTES = 32 * 2**20


class Socket(ServerConnection):
    deaf = False
    """Whether even pings and close frames go unnoticed, as on a half-open connection."""

    def data_received(self, data: bytes) -> None:
        if not self.deaf:
            super().data_received(data)


class Connection:
    """One client's connection, as the server saw it."""

    def __init__(
        self, socket: Socket, dialect: Dialect, changed: Callable[[], None], *, record: bool
    ) -> None:
        assert socket.request
        self.protocol: ProtocolName = dialect.name
        self.path = socket.request.path
        self.headers: Mapping[str, str] = {
            name.lower(): value for name, value in socket.request.headers.raw_items()
        }
        self.setup: Json = {}
        """The body of `setup`, or the `session` of the first `session.update`, once it has come."""
        self.received: list[Json] = []
        """Every message from the client, as it was sent."""
        self.sent: list[Json] = []
        """Every message to the client."""
        self._socket = socket
        self._dialect = dialect
        self._changed = changed
        self._record = record
        self._deadline: asyncio.TimerHandle | None = None
        self._closing: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[object]] = set()
        self._halted = asyncio.Event()

    @property
    def open(self) -> bool:
        """Whether neither side has begun to close it."""
        return self._socket.state is State.OPEN and not (
            self._closing or self._socket.transport.is_closing()
        )

    @property
    def close_code(self) -> int | None:
        """The code of the client's close frame: 1006 if it sent none, None until the end."""
        return self._socket.close_code

    def send(self, message: Json | str | bytes) -> None:
        """Send a message as the service would, or a `str` or `bytes` frame just as it is."""
        if not self.open:
            return
        if isinstance(message, dict):
            if self._record:
                self.sent.append(message)
            message = self._dialect.encode(message)
        # Unlike send(), broadcast() writes at once, so frames leave in the order of decisions.
        broadcast([self._socket], message)
        if self._socket.transport.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            logger.warning("Dropped a client that does not read")
            self.drop()
        self._changed()

    def go_away(self, seconds: float = 50) -> None:
        """End the session in that time, as its limit would. Only Gemini gives notice."""
        if notice := self._dialect.notice(seconds):
            self.send(notice)
        if self._deadline:
            self._deadline.cancel()
        if self.open:
            loop = asyncio.get_running_loop()
            self._deadline = loop.call_later(seconds, self._refuse, self._dialect.out_of_time())

    def drop(self, code: int | None = None, reason: str = "") -> None:
        """Close with a code and a reason. With no code, cut the socket with no close frame."""
        if code in (None, 1006) or self._socket.deaf:
            self._socket.transport.abort()
        elif self.open:
            reason = reason.encode()[:_MAX_REASON_BYTES].decode(errors="ignore")
            self._closing = asyncio.create_task(self._socket.close(code, reason))
        self._halt()

    def stall(self, *, half_open: bool = False) -> None:
        """Answer nothing more but pings. A half-open connection does not answer those either."""
        self._socket.deaf |= half_open
        self._halt()

    def _refuse(self, refusal: Refusal) -> None:
        if refusal.last_words and not self._halted.is_set():
            self.send(refusal.last_words)
        self.drop(refusal.code, refusal.reason)

    def _halt(self) -> None:
        self._halted.set()
        for task in self._tasks:
            if not task.cancelling():  # A second cancellation would cut its clean-up short.
                task.cancel()
        self._changed()


class Link(Connection):
    """The side of a connection that only the server uses."""

    @property
    def halted(self) -> bool:
        return self._halted.is_set()

    async def run(self, serve: Coroutine[Any, Any, None]) -> None:
        """Own every task of this connection, until the socket has closed."""
        self.spawn(serve)
        try:
            await self._halted.wait()
            if self._tasks:
                await asyncio.wait(self._tasks)
            with suppress(ConnectionClosed):
                while True:  # A stalled connection still records what comes.
                    with suppress(Refusal):
                        await self.receive()
            if self._closing:
                await self._closing
        finally:
            if self._deadline:
                self._deadline.cancel()
            self._halt()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Start a task that ends with the connection, and whose failure ends the connection."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        if self.halted:
            task.cancel()
        return task

    async def receive(self) -> Json:
        while isinstance(message := _parse(await self._socket.recv()), str):
            complaint = self._dialect.unreadable(message)
            if not self.halted:
                self.send(complaint)
        self.setup = self.setup or self._dialect.setup_in(message)
        if self._record:
            self.received.append(message)
        self._changed()
        return message

    async def drain(self) -> None:
        """Let the client catch up, and let its messages in."""
        with suppress(OSError):  # The reader learns of a lost connection too, and ends it.
            await self._socket.drain()
        await asyncio.sleep(0)

    async def linger(self, seconds: float) -> None:
        """Wait that long, or until the client leaves."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._socket.wait_closed()

    def _finished(self, task: asyncio.Task[object]) -> None:
        self._tasks.discard(task)
        match None if task.cancelled() else task.exception():
            case None:
                pass
            case ConnectionClosed():
                self._halt()
            case Refusal() as refusal:
                logger.info("Closed a connection with %d: %r", refusal.code, refusal.reason)
                self._refuse(refusal)
            case ServerError() as error:
                logger.error("%s", error)
                self.drop(1011, f"Internal error encountered. {error}")
            case error:
                logger.error("A connection failed: %s", error, exc_info=error)
                self.drop(1011, "Internal error encountered.")


def _parse(frame: str | bytes) -> Json | str:
    """The object in a frame, or else what is wrong with it."""
    try:
        message = orjson.loads(frame)
    except orjson.JSONDecodeError as error:
        return error.msg
    return cast(Json, message) if isinstance(message, dict) else "Root element must be a message."
