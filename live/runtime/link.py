"""Keeps one connection up for as long as the session wants one."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from ..core.checkpoints import Checkpoints
from ..core.plan import Plan
from ..core.retries import Retries
from ..errors import LinkError
from ..events import Reconnected, Reconnecting, Suspended
from ..phases import Phase, PhaseMachine
from ..providers.gemini.closes import Cause, classify
from ..providers.gemini.decode import GoAway, Resumption, ServerMessage, UnreadableFrame
from .bus import Bus
from .socket import MAX_UNSENT_BYTES, Socket
from .tap import Tap

PING_INTERVAL = 5.0
HEALTHY_AFTER = 10.0
GO_AWAY_MARGIN = 5.0


class LinkHost(Protocol):
    async def opening(self) -> None:
        """Called before each connection, which waits for it."""

    def first_frames(self) -> list[bytes]: ...
    def link_up(self, *, resumed: bool) -> None: ...
    def link_down(self) -> None: ...
    def received(self, messages: list[ServerMessage]) -> None: ...
    def link_failed(self, failure: LinkError, cause: Cause) -> Cause:
        """Take note, and say what the cause really was: the host knows more than the close."""
        ...

    def outlasts(self, failure: LinkError) -> bool:
        """No retry is left. Say whether the session goes on in some other way."""
        ...


class Link:
    def __init__(
        self,
        host: LinkHost,
        plan: Callable[[], Plan],
        bus: Bus,
        phases: PhaseMachine,
        tap: Tap | None,
        checkpoints: Checkpoints,
    ) -> None:
        self.up = False
        self.dozing = False
        """Suspended only because the server closes idle connections: any input wakes it."""
        self.leave_by: float | None = None
        """Set by `goAway`."""
        self.retries = Retries(plan().agent.recovery, renewable=callable(plan().endpoint.token))
        self._host = host
        self._plan = plan
        self._bus = bus
        self._phases = phases
        self._tap = tap
        self._checkpoints = checkpoints
        self._socket: Socket | None = None
        self._connection: asyncio.Task[None] | None = None
        self._awake = asyncio.Event()
        self._awake.set()
        self._delay = self._up_since = 0.0
        self._resuming = self._reconnecting = self._stopped = False

    @property
    def suspended(self) -> bool:
        return not self._awake.is_set()

    @property
    def setting_up(self) -> bool:
        """The next connection has been told what it is to be, and is not yet up."""
        return self._phases.phase is Phase.SETUP_SENT

    @property
    def next_index(self) -> int:
        return self._socket.sent if self._socket else 0

    @property
    def unsent_bytes(self) -> int:
        return self._socket.unsent_bytes if self._socket else 0

    @property
    def silent_for(self) -> float:
        return self._socket.silent_for if self._socket else 0.0

    @property
    def alive_at(self) -> float:
        """When the server last gave any sign of life."""
        return self._bus.now() - self._socket.silent_for if self._socket else 0.0

    async def run(self) -> None:
        """Returns after `stop`, and raises when recovery fails."""
        while await self._awake.wait() and not self._stopped:
            connection = self._connection = asyncio.create_task(self._connect(), name="connection")
            try:
                await asyncio.wait([connection])
            finally:
                connection.cancel()
                await self._hang_up()
            if not connection.cancelled():
                connection.result()

    def send(self, frame: bytes) -> None:
        if self.up and self._socket:
            self._socket.send(frame)

    def tick(self, now: float) -> None:
        if not (self.up and self._socket):
            return
        dead_after = self._plan().agent.recovery.dead_after
        if self._socket.silent_for > dead_after:
            self._socket.abort(f"nothing came from the server for {dead_after:g} s")
        elif self._socket.unsent_bytes > MAX_UNSENT_BYTES:
            self._socket.abort("the server stopped reading")
        elif self.alive_at > self._up_since + HEALTHY_AFTER:
            self.retries.recovered()

    def restart(self, reason: str) -> None:
        """Close this connection, then open another."""
        if not (self.suspended or self._stopped):
            self._leave(reason)

    def suspend(self, reason: str) -> None:
        if (self.dozing or not self.suspended) and not self._stopped:
            self._awake.clear()
            self._reconnecting = self.dozing = False
            self._leave(None)
            self._bus.emit(Suspended(reason, at=self._bus.now()))

    def wake(self) -> None:
        if self.suspended:
            self._delay, self.dozing = 0.0, False
            self.retries.recovered()
            self._announce("waking")
            self._awake.set()

    def stop(self) -> None:
        self._stopped, self.up = True, False
        self._awake.set()
        if self._connection:
            self._connection.cancel()

    async def _connect(self) -> None:
        try:
            if self._delay:
                await asyncio.sleep(self._delay)
            await self._host.opening()
            socket = await self._set_up()
            while self.up:
                try:
                    self._take(await socket.receive())
                except UnreadableFrame as error:
                    self._bus.problem("unreadable_frame", str(error))
        except LinkError as failure:
            self._recover_from(failure)

    async def _set_up(self) -> Socket:
        plan = self._plan()
        self._phases.move(Phase.CONNECTING)
        interval = min(PING_INTERVAL, plan.agent.recovery.dead_after / 3)
        socket = await Socket.open(plan.endpoint, plan.profile.connect_timeout, interval, self._tap)
        self._socket = socket
        plan = self._plan()  # it may have changed meanwhile
        setup, *seed = self._host.first_frames()
        self._resuming = self._checkpoints.handle is not None
        self._phases.move(Phase.SETUP_SENT)
        early = await socket.set_up(setup, plan.profile.setup_timeout)
        for frame in seed:
            socket.send(frame)
        self.up, self._up_since, self._delay = True, self._bus.now(), 0.0
        self.retries.connected()
        self._phases.move(Phase.ACTIVE)
        if self._reconnecting:
            self._reconnecting = False
            self._bus.emit(Reconnected(self._resuming, at=self._bus.now()))
        self._host.link_up(resumed=self._resuming)
        if self.up:
            self._take(early)
        return socket

    def _take(self, messages: list[ServerMessage]) -> None:
        for message in messages:
            if type(message) is GoAway:
                left = message.seconds_left
                self.leave_by = self._bus.now() + left - min(GO_AWAY_MARGIN, left / 2)
        if messages:
            self._host.received(messages)

    def _recover_from(self, failure: LinkError) -> None:
        cause = self._host.link_failed(failure, classify(failure.code, failure.reason).cause)
        retry = self.retries.after(failure, cause, resuming=self._resuming, now=self._bus.now())
        if retry is None:
            if self._host.outlasts(failure):
                return
            raise self._final(failure)
        if retry.doze:
            self.suspend("the server closes idle connections")
            self.dozing = True
            return
        if retry.drop_handle and self._checkpoints.handle:
            why = failure.reason or str(failure).rstrip(".")
            message = f"Going on from the turns so far, since resuming failed ({why})."
            self._bus.problem("handle_refused", message)
            if cause is Cause.STALE_HANDLE:
                self._checkpoints.discard()
            else:
                self._checkpoints.renounce(failed=True)
        self._leave(str(failure))
        self._delay = retry.delay

    def _final(self, failure: LinkError) -> LinkError:
        self._checkpoints.go_back()  # a fresh connection did no better, so it was not to blame
        if attempts := self.retries.attempts:
            failure.args = (f"Gave up after {attempts} attempts to reconnect. {failure}",)
        return failure

    def _leave(self, reason: str | None) -> None:
        was_up, self.up, self.leave_by = self.up, False, None
        # The connection's own task, if that is the caller, ends by itself once the link is down.
        if self._connection and self._connection is not asyncio.current_task():
            self._connection.cancel()
        if self._phases.phase is not Phase.DISCONNECTED:
            self._phases.move(Phase.DISCONNECTED)
        if was_up:
            self._checkpoints.disconnected()
            if reason:
                self._announce(reason)
            self._host.link_down()

    def _announce(self, reason: str) -> None:
        self._reconnecting = True
        self._bus.emit(Reconnecting(reason, at=self._bus.now()))

    async def _hang_up(self) -> None:
        """The service refuses a handle whose socket is still open, so this comes first."""
        socket, self._socket = self._socket, None
        for message in await socket.close() if socket else ():
            if type(message) is Resumption:
                self._checkpoints.take(message, None)
