"""Notices that nothing is happening, and lets go of the connection until something does.

An open connection may be billed, and after a machine's sleep it is dead without anyone having said
so. Suspending ends the open turns and keeps everything else, so waking is an ordinary reconnect.
A background tool runs on meanwhile, since it needs a connection only for its result.
"""

from dataclasses import dataclass

from ...tools.call import CallStatus
from ...tools.ledger import Answer
from ..errors import LinkError
from ..events import Idle, InterruptCause
from .calls import Calls
from .compaction import Compactor
from .completion import Completion
from .continuity import Continuity
from .floor import Floor
from .guards import Guards
from .link import Link
from .microphone import Microphone
from .plan import Plans
from .reporter import Reporter

SLEEP_GAP = 30.0
"""A jump of the wall clock between two ticks that means the machine was asleep."""


@dataclass(eq=False, repr=False)
class StandbyWatch:
    _report: Reporter
    _plans: Plans
    _link: Link
    _compactor: Compactor
    _floor: Floor
    _calls: Calls
    _microphone: Microphone
    _completion: Completion
    _guards: Guards
    _continuity: Continuity

    def __post_init__(self) -> None:
        self._settings = self._plans.current.agent.standby
        self._suspends = self._settings is not None and self._settings.suspend
        self._busy_at = 0.0
        self._announced: float | None = None
        """The start of the last quiet spell for which `idle` was emitted."""
        self._last_tick = self._report.wall_time()

    def busy(self) -> None:
        self._busy_at = self._report.now()

    def answered(self, answer: Answer) -> None:
        """Only its coming wakes the session, or an outage would be redialled without end."""
        to_be_spoken = answer.final and answer.call.background and answer.scheduling != "silent"
        if to_be_spoken and self._link.standing_by and self._completion.has_work:
            self._link.wake()

    def tick(self, now: float) -> None:
        link, wall = self._link, self._report.wall_time()
        slept, self._last_tick = wall - self._last_tick > SLEEP_GAP, wall
        if slept and self._suspends:
            self.suspend("the machine was asleep")
        elif slept and link.up:
            self._continuity.restart("the machine was asleep")

        calls = self._calls.open.values()
        waited_for = any(not c.background or c.status is CallStatus.PENDING for c in calls)
        if not self._completion.quiet or waited_for or self._compactor.job:
            self.busy()
        since = max(self._busy_at, link.wanted_at)
        due = self._settings and now - since >= self._settings.after and since != self._announced
        if due and not link.standing_by:
            self._announced = since
            self._report.emit(Idle(at=now))
            if self._suspends:
                self._continuity.suspend("idle")
                self._microphone.look_back()

    def outlasts(self, failure: LinkError) -> bool:
        """An outage is waited out. A first connection that fails, or a refusal, is an error."""
        if waits := self._suspends and self._link.retries.ran_out:
            self._report.problem("link_lost", f"{failure} Suspended until it is needed again.")
            self.suspend("the link is down")
        return waits

    def suspend(self, reason: str, cause: InterruptCause = "closing") -> None:
        if not self._link.standing_by:
            self._floor.fall_silent(cause)
            self._continuity.suspend(reason)
            self._guards.stop_waiting()
            self._microphone.discard()
            self._completion.complete_all(f"suspended: {reason}")
