"""Whether, when and how to try again after a connection has failed.

A close says little about whether another try will do better. What has worked before says more: a
refusal is fatal on a first connection, and worth a few retries once the model has answered. Each
outage has a budget of its own, which is given back only when the link has shown itself to work.
"""

import random
from typing import NamedTuple

from ..errors import LinkError
from ..values import Recovery
from .inputs import Cause
from .rotation import Rotation

FIRST_DELAY, LONGEST_DELAY = 0.2, 10.0
LONGEST_DELAY_AFTER_SETUP = 1.0
RATE_LIMIT_DELAY = 5.0
REFUSALS_RETRIED = 3
RESUMES_TRIED = 3

_REFUSALS = (Cause.REFUSED, Cause.BAD_INPUT, Cause.EXPIRED)
_LASTING = (Cause.QUOTA, Cause.DENIED)


class Retry(NamedTuple):
    delay: float
    drop_checkpoint: bool = False
    doze: bool = False
    """Wait for input: another connection would only be closed again, and may be billed."""


class Retries:
    def __init__(self, budget: Recovery, renewable: bool, endpoints: int = 1) -> None:
        """`renewable` says that each connection fetches its own credential."""
        self.rotation = Rotation(endpoints, budget.failover_after)
        self.ever_up = False
        self.proven = False
        """The session has got as far as an answer or a whole turn, so a refusal may be chance."""
        self.renewable = renewable
        self.had_input = False
        """On this connection."""
        self._budget = budget
        self._idle_closes = self._denials = 0
        self.recovered()

    def connected(self) -> None:
        if not self.ever_up:
            self.rotation.first_connected()
        self.ever_up, self.had_input = True, False
        self.rotation.connected()

    def input_sent(self) -> None:
        self.had_input, self._idle_closes = True, 0

    def turn_completed(self) -> None:
        self.proven = True

    def denied(self) -> None:
        self._denials += 1

    def answered(self) -> None:
        """Only this shows that a denial is over: the service may take setup, and refuse input."""
        self.proven, self._denials = True, 0
        self.recovered()

    def recovered(self) -> None:
        """The link has shown itself to work, so the next outage has a budget of its own."""
        self._renew_budget()
        self.rotation.recovered()

    def moved(self, renewable: bool, *, untried: bool) -> None:
        """What one endpoint has shown says nothing of another. Each is given one whole budget."""
        self.renewable, self.proven = renewable, False
        self._idle_closes = self._denials = self.refusals = 0
        if untried:
            self._renew_budget()

    def after(
        self, failure: LinkError, cause: Cause, *, resuming: bool, now: float
    ) -> Retry | None:
        """None means give up."""
        was_up = failure.stage == "active"
        if cause is Cause.IDLE and was_up:
            self._idle_closes += 1
            return Retry(0.0, doze=self._idle_closes > 1)
        if cause is Cause.ADAPTED:
            return Retry(0.0)
        if cause is Cause.DENIED and resuming and not self.ever_up:
            return Retry(0.0, drop_checkpoint=True)  # a stored one may be another key's
        if cause in _LASTING:
            self.denied()
            if self._denials > (REFUSALS_RETRIED if self.proven else 0):
                return None
        doubted = not self.ever_up or (cause is Cause.REFUSED and not self.proven)
        refused = cause is Cause.STALE_CHECKPOINT or doubted
        if resuming and failure.stage == "setup" and refused and cause not in _LASTING:
            return Retry(0.0, drop_checkpoint=True)

        renewing = cause is Cause.EXPIRED and self.renewable
        if not (self.ever_up or (renewing and not self.attempts)):
            return None
        if cause in _REFUSALS:
            self.refusals += 1
            if self.refusals > (REFUSALS_RETRIED if self.proven or renewing else 0):
                return None

        self._since = self._since if self.attempts else now
        delay = self._delay(cause, was_up)
        too_late = now + delay > self._since + self._budget.seconds
        if too_late or self.attempts >= self._budget.attempts:
            self.ran_out = True
            return None
        self.attempts += 1
        if cause in (*_LASTING, Cause.RATE_LIMIT):
            return Retry(delay)
        # A server that cannot be reached says nothing against the checkpoint.
        if resuming and failure.stage in ("setup", "active") and self.attempts > 1:
            self._failed_resumes += 1
        hopeless = self._failed_resumes >= (2 if cause in _REFUSALS else RESUMES_TRIED)
        return Retry(delay, drop_checkpoint=hopeless or cause is Cause.STALE_CHECKPOINT)

    def _renew_budget(self) -> None:
        self.attempts = self.refusals = self._failed_resumes = 0
        self._since = 0.0
        self.ran_out = False

    def _delay(self, cause: Cause, was_up: bool) -> float:
        doubled = 2.0 ** min(self.attempts, 10)
        if cause is Cause.RATE_LIMIT:
            longest = RATE_LIMIT_DELAY * min(doubled, 8)
        elif self.attempts:
            cap = LONGEST_DELAY_AFTER_SETUP if was_up else LONGEST_DELAY
            longest = min(FIRST_DELAY * doubled / 2, cap)
        else:
            return 0.0
        return random.uniform(longest / 2, longest)
