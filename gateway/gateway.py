"""The listening socket: it routes each request, and counts and ends the calls."""

import asyncio
import json
import logging
import socket as sockets
from collections.abc import Mapping
from http import HTTPStatus
from typing import Self, Unpack

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from ..live import Agent, Endpoint, Store
from ..live.errors import require
from ..live.runtime.socket import send_at_once
from . import page
from .call import Call, Service, fields, log
from .capacity import Capacity
from .carriers import CARRIERS, CarrierName, carrier_named
from .choice import check_agent
from .doors import Doors
from .errors import GatewayError
from .limits import Limits
from .line import Line
from .markup import markup_for
from .phone_audio import PhoneAudio
from .responses import response
from .values import Chooser, SessionOptions
from .warm_up import warm_up

MAX_CALLS = 30

_CLOSE_CODES = {
    "too_large": CloseCode.MESSAGE_TOO_BIG,
    "shutdown": CloseCode.SERVICE_RESTART,
    "error": CloseCode.INTERNAL_ERROR,
    "unsupported": CloseCode.UNSUPPORTED_DATA,
    **dict.fromkeys(("no_start", "malformed", "too_fast", "stalled"), CloseCode.POLICY_VIOLATION),
}

# Its debug lines hold credentials and words, and its errors are callers who left in mid-handshake.
_quiet = logging.getLogger("antiphon.gateway.websockets")
_quiet.setLevel(logging.CRITICAL)


class Gateway:
    """Answers carriers and browsers for the length of an `async with`. Leaving it hangs up."""

    def __init__(
        self,
        agent: Agent | Chooser,
        endpoint: Endpoint | None = None,
        *,
        host: str = "127.0.0.1",
        port: int | sockets.socket = 0,
        public_url: str | None = None,
        credentials: Mapping[str, str] | None = None,
        store: Store | None = None,
        max_calls: int | Capacity = MAX_CALLS,
        limits: Limits = Limits(),
        echo_cancellation: bool = True,
        **options: Unpack[SessionOptions],
    ) -> None:
        """
        Args:
            agent: Or a function, sync or async, that is given each `IncomingCall`, and returns an
                `Agent`, an `Answer`, or None to turn the caller away.
            endpoint: By default, `Endpoint.from_env()`.
            port: Or a socket that is listening already. 0 picks a free one.
            public_url: What a carrier dials, such as `wss://voice.example`.
            credentials: Of "twilio", "telnyx" and "page". By default, from their variables.
            options: Go to each call's `connect`.
        """
        require(isinstance(agent, Agent) or callable(agent), "agent takes an Agent or a function.")
        if isinstance(agent, Agent):
            check_agent(agent)
        unknown = ", ".join(sorted(options.keys() - SessionOptions.__optional_keys__))
        require(not unknown, f"A gateway takes no {unknown}.")
        self._capacity = max_calls if isinstance(max_calls, Capacity) else Capacity(max_calls)
        require(self._capacity.most > 0, "max_calls must be positive.")
        self._service = Service(
            agent=agent,
            endpoint=endpoint or Endpoint.from_env(),
            store=store,
            limits=limits,
            options=options,
        )
        self._host, self._port = host, port
        self._public_url, self._credentials = public_url, credentials
        self._echo_cancellation = echo_cancellation
        self._calls: set[Call] = set()
        self._stopping = False
        self._server: Server | None = None
        self._doors: Doors | None = None

    async def __aenter__(self) -> Self:
        port = self._port
        listener = port if isinstance(port, sockets.socket) else listen(self._host, port)
        try:
            host, port, *_ = listener.getsockname()
            self._doors = Doors(host, port, self._public_url, self._credentials)
            await warm_up(self._service.agent, trace=self._service.options.get("trace", False))
            self._server = await serve(
                self._take_call,
                sock=listener,
                process_request=self._answer,
                server_header=None,
                compression=None,
                max_size=self._service.limits.frame_bytes,
                open_timeout=self._service.limits.start_timeout,
                close_timeout=2,
                logger=_quiet,
            )
        except BaseException:
            listener.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stopping = True
        for call in self._calls:
            call.hang_up()
        await self.drain()

    @property
    def url(self) -> str:
        """Where it listens, with `http://`."""
        return self._started().url

    @property
    def calls(self) -> int:
        """How many are under way."""
        return self._capacity.calls

    def markup(self, carrier: CarrierName) -> str:
        """The TwiML or TeXML that sends a call here."""
        can_rejoin = self._service.store is not None
        return markup_for(carrier_named(carrier), self._started().public_url, can_rejoin=can_rejoin)

    async def drain(self) -> None:
        """Give up the port, and return once the running calls have ended by themselves."""
        if self._server:
            self._server.close(close_connections=False)
            await self._server.wait_closed()

    def _started(self) -> Doors:
        if not self._doors:
            raise GatewayError("The gateway has not started: enter it with `async with`.")
        return self._doors

    def _answer(self, socket: ServerConnection, request: Request) -> Response | None:
        if (answer := self._route(request)) and request.method == "HEAD":
            answer.body = b""
        return answer

    def _route(self, request: Request) -> Response | None:
        """None lets a call in."""
        route, target, doors = _route_of(request), request.path, self._started()
        headers = {name.lower(): value for name, value in request.headers.raw_items()}
        if request.method not in ("GET", "HEAD"):
            return response(HTTPStatus.METHOD_NOT_ALLOWED, "Not allowed.\n", Allow="GET, HEAD")
        if route == "healthz":
            health = {"status": "ok", "calls": self.calls, "max_calls": self._capacity.most}
            return response(HTTPStatus.OK, json.dumps(health) + "\n", "application/json")
        if route in CARRIERS or route == page.SOCKET_ROUTE:
            return self._refusal(_caller_on(route), doors.objection(route, target, headers))
        return page.respond(route, target, headers, doors.page)

    def _refusal(self, route: str, objection: str | None) -> Response | None:
        """A call that is let in has its place until its connection's task ends, however it does."""
        if objection is None and self._capacity.take():
            task = asyncio.current_task()
            assert task
            task.add_done_callback(lambda _: self._capacity.release())
            return None
        log.info("refused %s", fields({"route": route, "why": objection or "too many calls"}))
        if objection:
            return response(HTTPStatus.FORBIDDEN, "Forbidden.\n")
        return response(HTTPStatus.SERVICE_UNAVAILABLE, "All lines are busy.\n")

    async def _take_call(self, socket: ServerConnection) -> None:
        assert socket.request
        send_at_once(socket.transport)
        route = _route_of(socket.request)
        call = Call(self._service, _caller_on(route), self._line(route, socket))
        self._calls.add(call)
        if self._stopping:  # its handshake had just got through
            call.hang_up()
        try:
            reason = await call.hold()
        finally:
            self._calls.remove(call)
        await _close(socket, reason)

    def _line(self, route: str, socket: ServerConnection) -> Line:
        limits, echo = self._service.limits, self._echo_cancellation
        if route in CARRIERS:
            return PhoneAudio(socket, CARRIERS[route].name, limits=limits, echo_cancellation=echo)
        can_rejoin = self._service.store is not None
        return page.PageLine(socket, limits, can_rejoin=can_rejoin, echo_cancellation=echo)


def listen(host: str, port: int) -> sockets.socket:
    family = sockets.AF_INET6 if ":" in host else sockets.AF_INET
    try:
        return sockets.create_server((host, port), family=family, backlog=512)
    except (OSError, OverflowError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (")[0]
        raise GatewayError(f"Cannot listen on {host}, port {port}: {cause}.") from error


def _caller_on(route: str) -> str:
    return route if route in CARRIERS else "page"


def _route_of(request: Request) -> str:
    return request.path.partition("?")[0].strip("/")


async def _close(socket: ServerConnection, reason: str) -> None:
    """What the caller still sends is read, or their answer to the close would wait behind it."""
    closing = asyncio.create_task(socket.close(_CLOSE_CODES.get(reason, 1000), reason))
    try:
        async with asyncio.timeout(socket.close_timeout):
            async for _ in socket:
                pass
    except TimeoutError:
        socket.transport.abort()
    except ConnectionClosed:
        pass
    await closing
