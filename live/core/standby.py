"""Notices that nothing is happening, and lets go of the connection until something does."""

from typing import TYPE_CHECKING

from ..errors import LinkError
from ..events import Idle

if TYPE_CHECKING:
    from .conversation import Conversation

SLEEP_GAP = 30.0
"""A jump of the wall clock between two ticks that means the machine was asleep."""


class StandbyWatch:
    def __init__(self, parts: "Conversation") -> None:
        self._parts = parts
        self._settings = parts.plan.agent.standby
        self._quiet_since: float | None = 0.0
        """None once `idle` has been emitted."""
        self._last_tick = parts.bus.wall_time()

    @property
    def suspends(self) -> bool:
        return self._settings is not None and self._settings.suspend

    @property
    def _standing_by(self) -> bool:
        return self._parts.link.suspended and not self._parts.link.dozing

    def busy(self) -> None:
        self._quiet_since = self._parts.bus.now()

    def tick(self, now: float) -> None:
        parts, wall = self._parts, self._parts.bus.wall_time()
        slept, self._last_tick = wall - self._last_tick > SLEEP_GAP, wall
        if slept and self.suspends:
            self.suspend("the machine was asleep")
        elif slept and parts.link.up:
            parts.link.restart("the machine was asleep")

        if not parts.quiet or parts.calls.open or parts.keeper.compactor.task:
            self.busy()
        elif self._settings and self._quiet_since is not None and not self._standing_by:
            if now - self._quiet_since < self._settings.after:
                return
            self._quiet_since = None
            parts.bus.emit(Idle(at=now))
            if self.suspends:
                parts.link.suspend("idle")
                parts.microphone.look_back()

    def outlasts(self, failure: LinkError) -> bool:
        """An outage is waited out. A first connection that fails, or a refusal, is an error."""
        if self.suspends and self._parts.link.retries.ran_out:
            self._parts.bus.problem("link_lost", f"{failure} Suspended until it is needed again.")
            self.suspend("the link is down")
            return True
        return False

    def suspend(self, reason: str) -> None:
        parts = self._parts
        if not self._standing_by:
            if parts.plan.tools and any(not response.begun for response in parts.router.live):
                parts.checkpoints.renounce()  # it may hold a call that we will never see
            parts.link.suspend(reason)
            parts.end_open_turns(f"suspended: {reason}")
            parts.settle()
