"""The settings that a connection has, and the changes that the server has yet to answer.

The server answers updates in order: with `session.updated`, or with an error, after which the call
goes on as if nothing had been sent.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ...core.plan import Plan
from ..traffic import FIRST_EVENT
from .sender import Sender
from .setup import Setup


class _Update(NamedTuple):
    plan: Plan
    sent_at: float


class Updates:
    def __init__(self, plan: Plan, sender: Sender, now: Callable[[], float]) -> None:
        self._sender, self._now = sender, now
        self._accepted = plan
        self._unanswered: deque[_Update] = deque()
        sender.send("session.update", id=FIRST_EVENT, session=self.setup.session)

    @property
    def plan(self) -> Plan:
        """The one in force for whatever is sent next, if all goes well."""
        return self._unanswered[-1].plan if self._unanswered else self._accepted

    @property
    def setup(self) -> Setup:
        return self.plan.setup

    @property
    def overdue(self) -> bool:
        oldest = self._unanswered[0] if self._unanswered else None
        return oldest is not None and self._now() > oldest.sent_at + oldest.plan.setup_timeout

    def send(self, plan: Plan, *, has_spoken: bool) -> bool:
        """False if it takes a new connection."""
        if plan.setup == self.setup:
            return True
        if session := self.setup.update_to(plan.setup, has_spoken=has_spoken):
            self._unanswered.append(_Update(plan, self._now()))
            self._sender.send("session.update", session=session)
        return session is not None

    def accepted(self) -> None:
        if self._unanswered:
            self._accepted = self._unanswered.popleft().plan

    def refused(self) -> Plan | None:
        return self._unanswered.popleft().plan if self._unanswered else None
