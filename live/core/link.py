"""Whether there is a connection, and whether one is wanted.

The core opens no socket. It states its wish as an `Attempt`, and the runtime makes it so: when the
attempt is replaced or withdrawn, it hangs up, and dials again if there is a new one. While the
link is up the parts write to `wire`. While it is down there is none, and they keep what they have.
"""

from dataclasses import dataclass

from ..events import Reconnected, Reconnecting, Suspended
from ..phases import Phase, PhaseMachine
from .ports import Wire
from .reporter import Reporter
from .retries import Retries

HEALTHY_AFTER = 10.0
"""Seconds for which a connection must show life before the outage counts as over."""


@dataclass(frozen=True, eq=False, slots=True)
class Attempt:
    """One connection, from the wait before it to its end."""

    delay: float = 0.0


class Link:
    def __init__(self, report: Reporter, phases: PhaseMachine, retries: Retries) -> None:
        self.retries = retries
        self.attempt: Attempt | None = Attempt()
        self.wire: Wire | None = None
        self.is_dialling = False
        self.resuming = False
        """The latest connection was opened with a checkpoint."""
        self.dozing = False
        """Suspended only because the server closes idle connections: any input wakes it."""
        self.leave_by: float | None = None
        self.alive_at = self.up_since = self.down_since = self.wanted_at = 0.0
        self._report = report
        self._phases = phases
        self._unready: Wire | None = None
        self._reconnecting = self._stopped = False

    @property
    def up(self) -> bool:
        return self.wire is not None

    @property
    def takes_input(self) -> bool:
        return self.wire is not None and self.wire.takes_input

    @property
    def setting_up(self) -> bool:
        """The next connection has been told what it is to be, and is not yet up."""
        return self._unready is not None

    @property
    def suspended(self) -> bool:
        return self.attempt is None and not self._stopped

    @property
    def standing_by(self) -> bool:
        """Suspended by our own choice, and not merely dozing."""
        return self.suspended and not self.dozing

    def dialling(self) -> None:
        self.is_dialling, self.resuming = True, False
        self.retries.rotation.dialling(self._report.now())
        self._phases.move(Phase.CONNECTING)

    def set_up(self, wire: Wire, *, resuming: bool) -> None:
        self._unready, self.resuming, self.is_dialling = wire, resuming, False
        self._phases.move(Phase.SETUP_SENT)

    def ready(self) -> Wire:
        assert self._unready, "a provider says `Ready` once, after its setup"
        self.wire, self._unready = self._unready, None
        self.alive_at = self.up_since = self._report.now()
        self.retries.connected()
        self._phases.move(Phase.ACTIVE)
        if self._reconnecting:
            self._reconnecting = False
            self._report.emit(Reconnected(self.resuming, at=self.up_since))
        return self.wire

    def heard_at(self, moment: float) -> None:
        """The server's latest sign of life, which may be a mere pong."""
        self.alive_at = moment
        if self.up and moment > self.up_since + HEALTHY_AFTER:
            self.retries.recovered()

    def leave_before(self, moment: float) -> None:
        self.leave_by = moment

    def restart(self, reason: str, delay: float | None = None) -> None:
        """A connection that never came up hands its wait on to the next."""
        if self.attempt:
            waiting = 0.0 if self.up else self.attempt.delay
            if self._leave(Attempt(waiting if delay is None else delay)):
                self._announce(reason)

    def suspend(self, reason: str, *, doze: bool) -> None:
        self._leave(None)
        self._reconnecting, self.dozing = False, doze
        self._report.emit(Suspended(reason, at=self._report.now()))

    def wake(self) -> None:
        """Someone wants the conversation."""
        self.wanted_at = self._report.now()
        if self.suspended:
            self.attempt, self.dozing = Attempt(), False
            self.retries.recovered()
            self._announce("waking")

    def stop(self) -> None:
        self._stopped, self.dozing = True, False
        self.attempt = self.wire = self._unready = None

    def _leave(self, next_attempt: Attempt | None) -> bool:
        if was_up := self.up:
            self.down_since = self._report.now()
        self.attempt, self.is_dialling = next_attempt, False
        self.wire = self._unready = self.leave_by = None
        if self._phases.phase is not Phase.DISCONNECTED:
            self._phases.move(Phase.DISCONNECTED)
        return was_up

    def _announce(self, reason: str) -> None:
        self._reconnecting = True
        self._report.emit(Reconnecting(reason, at=self._report.now()))
