"""The listening socket: who may connect, and what a test can see of those who did.

It listens on loopback only. Any web page can reach that too, so a client that sends an `Origin` is
refused unless it was named. Both protocols share the port, and each handshake shows which it wants.
Whatever happens on any connection sets one event, which lets a test wait without sleeping.
"""

import asyncio
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from ssl import SSLContext
from typing import TYPE_CHECKING, Self, TypedDict, TypeVar
from urllib.parse import parse_qs
from weakref import WeakSet

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.typing import Origin, Subprotocol

from .connection import Connection, Link, Socket
from .dialect import Dialect, Json, ProtocolName
from .errors import Refusal, ServerError
from .gemini.dialect import GeminiDialect
from .openai.dialect import OpenAIDialect

if TYPE_CHECKING:
    from ..live import Endpoint

MAX_MESSAGE_BYTES = 20 * 2**20  # a tool's result with three 5 MB images, in base64
SETUP_SECONDS = 10

T = TypeVar("T")

_DIALECTS: dict[ProtocolName, Dialect] = {"gemini": GeminiDialect(), "openai": OpenAIDialect()}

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
    protocol: ProtocolName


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
        protocol: ProtocolName = "gemini",
    ) -> None:
        if protocol not in _DIALECTS:
            raise ValueError(f'protocol must be "gemini" or "openai", not {protocol!r}.')
        self.protocol: ProtocolName = protocol
        """The protocol of `endpoint`. The server accepts both, whatever this is."""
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
                select_subprotocol=_subprotocol,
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

        return Endpoint(self.url, self._api_key, proxy=None, protocol=self.protocol)

    @property
    def setups(self) -> list[Json]:
        """The `setup` of each connection that has sent one."""
        return [connection.setup for connection in self.connections if connection.setup]

    @property
    def received(self) -> list[Json]:
        """Every message from every client, connection by connection. Needs `record`."""
        return [message for connection in self.connections for message in connection.received]

    async def wait_for(self, field: str, count: int = 1, *, timeout: float = 10) -> Json:
        """The `count`th message received that has a field, such as `toolResponse` or `audio`.

        On OpenAI that finds the event which does the same job. An event's `type` works too.
        """

        def found() -> list[Json]:
            return [
                message
                for each in self.connections
                for message in _DIALECTS[each.protocol].find(field, each.received)
            ][count - 1 :]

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
    async def _converse(self, link: Link, setup: Json | None) -> None:
        """Serve a client that has been let in. A Gemini client has sent `setup` by then."""

    async def _accept(self, socket: ServerConnection) -> None:
        assert isinstance(socket, Socket) and socket.request
        link = Link(socket, _dialect_of(socket.request.path), self._change.set, record=self._record)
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
        dialect = _DIALECTS[link.protocol]
        if full:
            raise dialect.full()
        setup = await _setup_of(link) if link.protocol == "gemini" else None
        # Like the services, only now: a bad key still gets its handshake.
        dialect.check_caller(link.path, link.headers, self._api_key)
        await self._converse(link, setup)


async def _setup_of(link: Link) -> Json:
    try:
        async with asyncio.timeout(SETUP_SECONDS):
            return await link.receive()
    except TimeoutError:
        raise Refusal(1008, "The operation was aborted.") from None


def _dialect_of(path: str) -> Dialect:
    """It must be known before any message, since on OpenAI the server speaks first."""
    route, _, query = path.partition("?")
    named = "model" in parse_qs(query, keep_blank_values=True)
    realtime = route.rstrip("/").endswith("/realtime")
    openai = realtime or (named and "BidiGenerateContent" not in route)
    return _DIALECTS["openai" if openai else "gemini"]


def _subprotocol(_: ServerConnection, offered: Sequence[Subprotocol]) -> Subprotocol | None:
    """A browser gives OpenAI its key as a subprotocol, and hangs up unless one is chosen."""
    return Subprotocol("realtime") if "realtime" in offered else None
