"""The listening socket: who may connect, and what a test can see of those who did.

It listens on loopback only. Any web page can reach that too, so a client that sends an `Origin` is
refused unless it was named. Whatever happens on any connection sets one event, which lets a test
wait for a condition without sleeping.
"""

import asyncio
import hmac
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from ssl import SSLContext
from typing import TYPE_CHECKING, Self, TypedDict, TypeVar
from urllib.parse import parse_qs
from weakref import WeakSet

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.typing import Origin

from .connection import Connection, Link, Socket
from .errors import Refusal, ServerError, exhausted
from .fields import Json
from .reading import camel

if TYPE_CHECKING:
    from ..live import Endpoint

MAX_MESSAGE_BYTES = 20 * 2**20  # a tool's result with three 5 MB images, in base64
SETUP_SECONDS = 10

T = TypeVar("T")

# Its debug lines hold credentials, and its errors are clients that left in mid-handshake.
_quiet = logging.getLogger("antiphon.server.websockets")
_quiet.setLevel(logging.CRITICAL)


class HostOptions(TypedDict, total=False):
    port: int
    api_key: str | None
    origins: Sequence[str]
    ssl: SSLContext | None
    max_sessions: int
    record: bool


class Host(ABC):
    def __init__(
        self,
        *,
        port: int = 0,
        api_key: str | None = None,
        origins: Sequence[str] = (),
        ssl: SSLContext | None = None,
        max_sessions: int = 32,
        record: bool = False,
    ) -> None:
        self.connections: list[Connection] = []
        """Oldest first. Closed ones stay only with `record`."""
        self._port = port
        self._api_key = api_key
        self._origins = [None, *map(Origin, origins)]
        self._ssl = ssl
        self._max_sessions = max_sessions
        self._record = record
        self._links: list[Link] = []
        self._sockets = WeakSet[Socket]()
        self._change = asyncio.Event()
        self._server: Server | None = None

    async def __aenter__(self) -> Self:
        sockets = self._sockets

        class Tracked(Socket):
            def connection_made(self, transport: asyncio.BaseTransport) -> None:
                super().connection_made(transport)
                sockets.add(self)

        try:
            self._server = await serve(
                self._accept,
                "127.0.0.1",
                self._port,
                ssl=self._ssl,
                origins=self._origins,
                create_connection=Tracked,
                max_size=MAX_MESSAGE_BYTES,
                compression=None,
                ping_interval=None,
                close_timeout=1,
                logger=_quiet,
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise ServerError(f"Cannot listen on port {self._port}: {cause}.") from error
        self._port = next(iter(self._server.sockets)).getsockname()[1]
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        assert self._server
        self._server.close()
        for link in self._links:
            link.drop(1001, "The server is shutting down.")
        for socket in self._sockets:
            if not socket.request:  # Or the wait would last until its handshake times out.
                socket.transport.abort()
        await self._server.wait_closed()

    @property
    def url(self) -> str:
        if not self._server:
            raise ServerError("The server has not started: enter it with `async with`.")
        return f"{'wss' if self._ssl else 'ws'}://127.0.0.1:{self._port}"

    @property
    def endpoint(self) -> "Endpoint":
        """What to pass to `connect`."""
        from ..live import Endpoint

        return Endpoint(self.url, self._api_key, proxy=None)

    @property
    def setups(self) -> list[Json]:
        """The body of each connection's `setup`."""
        return [connection.setup for connection in self.connections if connection.setup]

    @property
    def received(self) -> list[Json]:
        """Every message from every client, connection by connection. Needs `record`."""
        return [message for connection in self.connections for message in connection.received]

    async def wait_for(self, field: str, count: int = 1, *, timeout: float = 10) -> Json:
        """The `count`th message received that has a field, such as `toolResponse` or `audio`."""

        def found() -> list[Json]:
            return [message for message in self.received if _has(message, field)][count - 1 :]

        try:
            return (await self.wait_until(found, timeout=timeout))[0]
        except TimeoutError:
            raise TimeoutError(f"No {field} number {count} came in {timeout:g} s.") from None

    async def wait_until(self, condition: Callable[[], T], *, timeout: float | None = 10) -> T:
        """The first true value of `condition`, which is tried whenever the server does anything."""
        async with asyncio.timeout(timeout):
            while not (value := condition()):
                self._change.clear()
                await self._change.wait()
        return value

    @abstractmethod
    async def _converse(self, link: Link, first: Json) -> None:
        """Serve a client that has been let in, from its first message on."""

    async def _accept(self, socket: ServerConnection) -> None:
        assert isinstance(socket, Socket)
        link = Link(socket, self._change.set, record=self._record)
        full = sum(other.open for other in self._links) >= self._max_sessions
        self._links.append(link)
        self.connections.append(link)
        self._change.set()
        try:
            await link.run(self._admit(link, full))
        finally:
            self._links.remove(link)
            if not self._record:
                self.connections.remove(link)
            self._change.set()

    async def _admit(self, link: Link, full: bool) -> None:
        if full:
            raise exhausted()
        try:
            async with asyncio.timeout(SETUP_SECONDS):
                setup = await link.receive()
        except TimeoutError:
            raise Refusal(1008, "The operation was aborted.") from None
        self._check_key(link)  # Like the service, only now: a bad key still gets its handshake.
        await self._converse(link, setup)

    def _check_key(self, link: Link) -> None:
        if not self._api_key:
            return
        query = parse_qs(link.path.partition("?")[2])
        key = (
            link.headers.get("x-goog-api-key")
            or link.headers.get("authorization", "").partition(" ")[2]
            or (query.get("key") or query.get("access_token") or [""])[0]
        )
        if not key:
            raise Refusal(
                1008,
                "Method doesn't allow unregistered callers (callers without established identity). "
                "Please use API Key or other form of API consumer identity to call this API.",
            )
        if not hmac.compare_digest(key.encode(errors="replace"), self._api_key.encode()):
            raise Refusal(1007, "API key not valid. Please pass a valid API key.")


def _has(message: Json, field: str) -> bool:
    names = list(message)
    for body in message.values():
        if isinstance(body, dict):
            names += body  # pyright: ignore[reportUnknownVariableType]
    return field in map(camel, names)
