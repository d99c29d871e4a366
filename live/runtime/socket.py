"""One WebSocket: opened within a deadline, written without waiting, and closed properly.

Every way in which it can fail comes out as a `LinkError` that names the cause, and no credential
gets past it: not in a frame, a close's reason, an error or a log.
"""

import asyncio
import contextlib
import logging
import re
import socket
import ssl
import threading
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any, cast

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed, InvalidProxy, InvalidStatus, WebSocketException
from websockets.frames import Frame, Opcode
from websockets.protocol import State

from ..core.plan import Plan
from ..endpoint import address_of
from ..errors import LinkError, Stage
from .credentials import fetch
from .provider import Provider
from .pulse import Pulse
from .redaction import Redactor
from .route import proxy_for, trusted_authorities
from .tap import Tap

PING_INTERVAL = 5.0
MAX_MESSAGE_BYTES = 8 * 2**20
MAX_UNSENT_BYTES = 64 * 2**20
CLOSE_TIMEOUT = 1.0
_PING = b"there?"
_this_thread = threading.local()


def send_at_once(transport: asyncio.BaseTransport) -> None:
    """asyncio leaves Nagle's algorithm on for a socket that it did not make: 40 ms on a frame."""
    with contextlib.suppress(OSError):  # it is closed already, or is not TCP
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def share_read_buffer(transport: asyncio.BaseTransport) -> None:
    """asyncio gives each TLS connection 256 kB to read into, almost half of a session's memory.

    It empties that buffer in the step that fills it, so one does for a whole thread.
    """
    tls: Any = getattr(transport, "_ssl_protocol", None)
    if hasattr(tls, "_ssl_buffer_view"):  # not with another loop, such as uvloop
        own = tls._ssl_buffer, tls._ssl_buffer_view
        tls._ssl_buffer, tls._ssl_buffer_view = vars(_this_thread).setdefault("read_buffer", own)


class _Connection(ClientConnection):
    heard_at = 0.0
    pulse: Pulse | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        send_at_once(transport)  # a SOCKS proxy's is such a socket
        share_read_buffer(transport)
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        # Pongs can take 30 s, so anything at all counts as a sign of life.
        self.heard_at = self.loop.time()
        super().data_received(data)

    def process_event(self, event: Any) -> None:
        if self.pulse:
            pong = isinstance(event, Frame) and event.opcode is Opcode.PONG and event.data == _PING
            self.pulse.heard(self.heard_at, pong=pong)
        super().process_event(event)


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """A redirect would carry the key to a host that the user did not name."""
        return exc


class _NoDebug(logging.LoggerAdapter[logging.Logger]):
    """At the debug level `websockets` logs the request's headers, and so the credential."""

    def isEnabledFor(self, level: int) -> bool:
        return level > logging.DEBUG and super().isEnabledFor(level)


class Socket:
    def __init__(
        self, connection: _Connection, provider: Provider, redactor: Redactor, tap: Tap | None
    ) -> None:
        self._connection = connection
        self._provider = provider
        self._redactor = redactor
        self._tap = tap
        self._stage: Stage = "setup"
        self._why_aborted = ""
        self._recent: deque[bytes] = deque(maxlen=8)

    @classmethod
    async def open(cls, provider: Provider, plan: Plan, tap: Tap | None = None) -> "Socket":
        endpoint, timeout = provider.endpoint(plan), plan.connect_timeout
        headers, secrets = await fetch(provider, endpoint, timeout)
        redactor = Redactor(secrets, provider.audio_begins)
        tls = None
        if endpoint.url.lower().startswith("wss"):
            tls = endpoint.ssl or trusted_authorities()
        through: dict[str, Any] = {"proxy": proxy_for(endpoint)}
        if str(through["proxy"]).startswith("https:"):
            through["proxy_ssl"] = trusted_authorities()
        try:
            connection = await _Connect(
                endpoint.url,
                additional_headers=headers,
                ssl=tls,
                compression=None,
                open_timeout=timeout,
                ping_interval=min(PING_INTERVAL, plan.agent.recovery.dead_after / 3),
                ping_timeout=None,
                close_timeout=CLOSE_TIMEOUT,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=None,  # the reader never waits, and a close must not stall behind it
                logger=_NoDebug(logging.getLogger("websockets.client")),
                create_connection=_Connection,
                **through,
            )
        except (OSError, WebSocketException, ImportError) as error:
            status, reason = None, ""
            what = _describe(error, timeout, secure=tls is not None)
            if isinstance(error, InvalidStatus):
                status, reason = error.response.status_code, _code_in(error.response.body)
                cure = provider.cure(status, reason := redactor.reason(reason))
                what = (
                    f"the handshake was refused with HTTP {status} {reason}".strip() + f". {cure}"
                )
            what = redactor.reason(what.strip())
            message = f"Could not connect to {address_of(endpoint)}: {what}"
            raise LinkError(message, stage="connect", code=status, reason=reason) from None
        return cls(cast(_Connection, connection), provider, redactor, tap)

    @property
    def silent_for(self) -> float:
        return self._connection.loop.time() - self._connection.heard_at

    @property
    def unsent_bytes(self) -> int:
        transport = self._connection.transport
        return 0 if transport.is_closing() else transport.get_write_buffer_size()

    def take_pulse(self) -> float:
        """Call it often. Returns `Pulse.missing_for`."""
        connection, now = self._connection, self._connection.loop.time()
        pulse = connection.pulse = connection.pulse or Pulse()
        is_open = connection.state is State.OPEN and not connection.transport.is_closing()
        if is_open and pulse.ping_due(now):
            connection.protocol.send_ping(_PING)
            connection.send_data()
        return pulse.missing_for(now)

    def send(self, frame: bytes) -> None:
        """A failure shows in `receive`, and what was lost is sent again from the outbox."""
        if self._tap:
            self._tap.frame("client", frame)
        if not self._connection.transport.is_closing():
            # The library's one way to send without a task or a wait.
            broadcast((self._connection,), frame, text=True)

    @contextlib.asynccontextmanager
    async def setting_up(self, timeout: float) -> AsyncGenerator[None]:
        """For the block that waits until the server has accepted the setup."""
        try:
            async with asyncio.timeout(timeout):
                yield
        except TimeoutError:
            what = f"The server did not answer setup within {timeout:g} s."
            raise LinkError(f"{what} {self._provider.cure(None, '')}", stage="setup") from None
        self._stage = "active"

    async def receive(self) -> bytes:
        try:
            frame = self._redactor.frame(await self._connection.recv(decode=False))
        except ConnectionClosed as closed:
            raise self._failure(closed) from None
        if self._tap:
            self._tap.frame("server", frame)
        if len(frame) > 3:  # some servers send `{}` by the dozen
            self._recent.append(frame)
        return frame

    def abort(self, why: str) -> None:
        self._why_aborted = why
        self._connection.transport.abort()

    async def close(self, timeout: float = CLOSE_TIMEOUT) -> list[bytes]:
        """Shake hands, and return what arrived meanwhile."""
        unread: list[bytes] = []
        try:
            # `close` alone would first wait, without a deadline, for a full buffer to drain.
            async with asyncio.timeout(timeout):
                await self._connection.close()
                while True:
                    unread.append(self._redactor.frame(await self._connection.recv(decode=False)))
        except (ConnectionClosed, TimeoutError):
            return unread
        finally:
            self._connection.transport.abort()

    def _failure(self, closed: ConnectionClosed) -> LinkError:
        frame = closed.rcvd
        code, reason = (frame.code, frame.reason) if frame else (1006, "")
        reason = self._redactor.reason(reason)
        if self._tap:
            self._tap.socket_closed(code, reason)
        when = "during setup" if self._stage == "setup" else "while active"
        if frame:
            said = f"The server closed the connection {when} ({code}): {reason or 'no reason'}"
            message = f"{said.rstrip('.')}. {self._provider.cure(code, reason)}".strip()
        else:
            why = self._why_aborted or (closed.sent and closed.sent.reason)
            message = f"The connection dropped {when}{f': {why}' if why else ''}."
        failure = LinkError(message, stage=self._stage, code=code, reason=reason)
        if kinds := [kind for each in self._recent for kind in self._provider.kinds_in(each)]:
            failure.add_note(f"The server's last messages: {', '.join(kinds)}")
        return failure


def _code_in(body: bytes | bytearray) -> str:
    """One HTTP status can mean a passing limit or a spent quota. A JSON body may say which."""
    found = re.search(rb'"code"\s*:\s*"(\w{1,80})"', body)
    return found[1].decode() if found else ""


def _describe(error: Exception, timeout: float, *, secure: bool) -> str:
    if isinstance(error, TimeoutError):
        return f"no handshake within {timeout:g} s. Check the URL and any proxy."
    if isinstance(error, ImportError):
        cure = "Run: pip install '.[socks]' (or 'antiphon[socks] @ git+URL')"
        return f"a SOCKS proxy needs an extra. {cure}"
    if isinstance(error, ssl.SSLCertVerificationError):
        why = getattr(error, "verify_message", error)  # the system's store does not always set it
        return f"{why}. To trust its certificate, set SSL_CERT_FILE."
    if isinstance(error, InvalidProxy):  # its own text has the proxy's password
        return f"the proxy's address is not valid: {error.msg}."
    if isinstance(error, ConnectionRefusedError):
        return "the connection was refused. Is the server, and any proxy, running?"
    if secure and isinstance(error, ssl.SSLError | ConnectionResetError):
        return "the TLS handshake failed. If the server has no certificate, use ws://."
    return f"{str(error) or type(error).__name__}."
