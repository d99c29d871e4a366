"""One WebSocket: opened within a deadline, written without waiting, and closed properly."""

import asyncio
import contextlib
import logging
import ssl
from collections import deque
from typing import Any, cast

from websockets.asyncio.client import ClientConnection, connect
from websockets.asyncio.connection import broadcast
from websockets.exceptions import ConnectionClosed, InvalidProxy, InvalidStatus, WebSocketException

from ..endpoint import Endpoint, address_of, headers_for, secrets_in
from ..errors import LinkError, LiveError, Stage
from ..providers.gemini.closes import classify
from ..providers.gemini.decode import ServerMessage, SetupComplete, UnreadableFrame, decode
from .redaction import Redactor
from .route import proxy_for, trusted_authorities
from .tap import Tap

MAX_MESSAGE_BYTES = 8 * 2**20
MAX_UNSENT_BYTES = 64 * 2**20
CLOSE_TIMEOUT = 1.0


class _Connection(ClientConnection):
    heard_at = 0.0

    def data_received(self, data: bytes) -> None:
        # Pongs can take 30 s, so anything at all counts as a sign of life.
        self.heard_at = self.loop.time()
        super().data_received(data)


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
        self, connection: _Connection, endpoint: Endpoint, redactor: Redactor, tap: Tap | None
    ) -> None:
        self.sent = 0
        """Messages so far, which is also the next one's index."""
        self._connection = connection
        self._endpoint = endpoint
        self._redactor = redactor
        self._tap = tap
        self._stage: Stage = "setup"
        self._why_aborted = ""
        self._recent: deque[list[ServerMessage]] = deque(maxlen=8)

    @classmethod
    async def open(
        cls, endpoint: Endpoint, timeout: float, ping_interval: float, tap: Tap | None = None
    ) -> "Socket":
        headers = await _credentials(endpoint, timeout)
        redactor = Redactor(secrets_in(endpoint, headers))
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
                ping_interval=ping_interval,
                ping_timeout=None,
                close_timeout=CLOSE_TIMEOUT,
                max_size=MAX_MESSAGE_BYTES,
                max_queue=None,  # the reader never waits, and a close must not stall behind it
                logger=_NoDebug(logging.getLogger("websockets.client")),
                create_connection=_Connection,
                **through,
            )
        except (OSError, WebSocketException, ImportError) as error:
            status = error.response.status_code if isinstance(error, InvalidStatus) else None
            what = redactor.reason(_describe(error, status, timeout, secure=tls is not None))
            message = f"Could not connect to {address_of(endpoint)}: {what}"
            raise LinkError(message, stage="connect", code=status) from None
        return cls(cast(_Connection, connection), endpoint, redactor, tap)

    @property
    def silent_for(self) -> float:
        return self._connection.loop.time() - self._connection.heard_at

    @property
    def unsent_bytes(self) -> int:
        transport = self._connection.transport
        return 0 if transport.is_closing() else transport.get_write_buffer_size()

    def send(self, frame: bytes) -> None:
        """A failure shows in `receive`, and what was lost is sent again from the outbox."""
        self.sent += 1
        if self._tap:
            self._tap.frame("client", frame)
        if not self._connection.transport.is_closing():
            # The library's one way to send without a task or a wait.
            broadcast((self._connection,), frame, text=True)

    async def set_up(self, setup: bytes, timeout: float) -> list[ServerMessage]:
        """Send `setup`, and return whatever came up to and with its acceptance."""
        self.send(setup)
        early: deque[ServerMessage] = deque(maxlen=100)
        try:
            async with asyncio.timeout(timeout):
                while SetupComplete() not in early:
                    with contextlib.suppress(UnreadableFrame):
                        early += await self.receive()
        except TimeoutError:
            raise LinkError(
                f"The server did not answer setup within {timeout:g} s. An option that the model"
                " lacks can cause this: affective dialog, proactive audio or a raw `setup` field.",
                stage="setup",
            ) from None
        self._stage = "active"
        return list(early)

    async def receive(self) -> list[ServerMessage]:
        try:
            frame = self._redactor.frame(await self._connection.recv(decode=False))
        except ConnectionClosed as closed:
            raise self._failure(closed) from None
        if self._tap:
            self._tap.frame("server", frame)
        if messages := decode(frame):
            self._recent.append(messages)
        return messages

    def abort(self, why: str) -> None:
        self._why_aborted = why
        self._connection.transport.abort()

    async def close(self) -> list[ServerMessage]:
        """Shake hands, and return what arrived meanwhile."""
        unread: list[ServerMessage] = []
        try:
            # `close` alone would first wait, without a deadline, for a full buffer to drain.
            async with asyncio.timeout(CLOSE_TIMEOUT):
                await self._connection.close()
                while True:
                    frame = self._redactor.frame(await self._connection.recv(decode=False))
                    with contextlib.suppress(UnreadableFrame):
                        unread += decode(frame)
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
            message = f"{said.rstrip('.')}. {_cure(self._endpoint, code, reason)}".strip()
        else:
            why = self._why_aborted or (closed.sent and closed.sent.reason)
            message = f"The connection dropped {when}{f': {why}' if why else ''}."
        failure = LinkError(message, stage=self._stage, code=code, reason=reason)
        if kinds := [type(message).__name__ for frame in self._recent for message in frame]:
            failure.add_note(f"The server's last messages: {', '.join(kinds)}")
        return failure


async def _credentials(endpoint: Endpoint, timeout: float) -> dict[str, str]:
    try:
        async with asyncio.timeout(timeout):
            return await headers_for(endpoint)
    except LiveError:
        raise
    except Exception as error:
        # Its text may hold a secret. The application finds the error itself in `__context__`.
        what = type(error).__name__
        if type(error) is TimeoutError:
            what = f"no answer within {timeout:g} s"
        elif type(error).__module__.startswith("google.auth"):
            what += ". Check them, or run `gcloud auth application-default login`"
        raise LinkError(f"Could not get credentials: {what}.", stage="credentials") from None


def _cure(endpoint: Endpoint, code: int, reason: str) -> str:
    if "publisher model" not in reason.lower():
        return classify(code, reason).cure
    # The reason is usually cut off before it says what is wrong.
    return (
        f"Vertex AI does not serve this model in the location {endpoint.location or 'global'}. "
        "Choose another `model`, or another `location` or GOOGLE_CLOUD_LOCATION."
    )


def _describe(error: Exception, status: int | None, timeout: float, *, secure: bool) -> str:
    if status:
        return f"the handshake was refused with HTTP {status}. {classify(status, '').cure}".strip()
    if isinstance(error, TimeoutError):
        return f"no handshake within {timeout:g} s. Check the URL and any proxy."
    if isinstance(error, ImportError):
        return "a SOCKS proxy needs an extra. In Antiphon's folder, run: pip install '.[socks]'"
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
