"""Moves the conversation to another endpoint, which may speak another protocol.

To the other parts a move is a fresh connection under another plan. What they keep for any new
connection is in neutral values, so the history, open calls and unanswered input all go along. What
belongs to the old endpoint does not: its checkpoint, and settings that it had yet to take in.

The application is told once a new endpoint is up, not of each one that is tried.
"""

from dataclasses import dataclass

from ..errors import LinkError
from ..events import FailedOver
from .compaction import Compactor
from .continuity import Continuity
from .inputs import Cause
from .link import Link
from .model_context import ModelContext
from .plan import Plans
from .reporter import Reporter

_NOT_THE_ENDPOINTS_FAULT = (Cause.IDLE, Cause.CONTEXT_FULL, Cause.ADAPTED)
_WILL_LAST = (Cause.RATE_LIMIT, Cause.QUOTA, Cause.DENIED)


@dataclass(eq=False, repr=False)
class Failover:
    _report: Reporter
    _plans: Plans
    _link: Link
    _context: ModelContext
    _compactor: Compactor
    _continuity: Continuity

    def __post_init__(self) -> None:
        self._rotation = self._link.retries.rotation
        self._serving = 0
        """The place of the endpoint that the application takes to have the conversation."""
        self._why_left = ""

    def rather_than_retry(self, failure: LinkError, cause: Cause, delay: float) -> bool:
        """Move if the wait would be too long, and say whether it has. So do the next two."""
        if cause in _NOT_THE_ENDPOINTS_FAULT:
            return False
        link, rotation, now = self._link, self._rotation, self._report.now()
        rotation.failed(now, now - link.up_since if link.up and not link.retries.had_input else 0)
        will_last = cause in _WILL_LAST or (cause is Cause.EXPIRED and not link.retries.renewable)
        too_long = will_last or rotation.is_out_of_patience(now + delay)
        return too_long and self._move(rotation.following(self._here), str(failure), delay)

    def rather_than_give_up(self, failure: LinkError) -> bool:
        return self._move(self._rotation.following(self._here), str(failure), spent=True)

    def rather_than_wait(self, why: str) -> bool:
        """An endpoint that may yet answer is left only for one that has not failed as well."""
        return self._move(self._rotation.untried(self._here), why)

    def link_seems_dead(self, seconds: float) -> None:
        if self._link.up and seconds >= (
            limit := self._plans.current.agent.recovery.failover_after
        ):
            self.rather_than_wait(f"Nothing came from the server for {limit:g} s.")

    def tick(self, now: float) -> None:
        link = self._link
        if (link.is_dialling or link.setting_up) and self._rotation.is_out_of_patience(now):
            plan = self._plans.current
            waited = plan.agent.recovery.failover_after
            self.rather_than_wait(f"{plan.address} was not ready within {waited:g} s.")

    def connected(self) -> None:
        plan = self._plans.current
        if plan.place != self._serving:
            self._serving, now = plan.place, self._report.now()
            self._report.emit(FailedOver(self._why_left, plan.address, plan.settings.model, at=now))

    def other_failures(self) -> list[str]:
        """For the error that ends the session."""
        places, failures = self._plans.current.places, self._rotation.failures.items()
        return [f"At {places[at].address}: {why}" for at, why in failures if at != self._here]

    @property
    def _here(self) -> int:
        return self._plans.current.place

    def _move(self, place: int | None, why: str, delay: float = 0, *, spent: bool = False) -> bool:
        if place is None:
            return False
        if self._here == self._serving:
            self._why_left = why
        untried = place not in self._rotation.failures
        self._rotation.leave(self._here, why, spent=spent)
        # The old connection is wound up under its own plan.
        self._continuity.restart(why, 0.0 if untried else delay)
        self._plans.move(place)
        self._link.retries.moved(self._plans.current.renewable, untried=untried)
        self._context.moved()
        self._compactor.moved()
        return True
