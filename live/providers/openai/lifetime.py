"""When to leave a connection, given that the service ends each one without warning.

It names the moment by its own wall clock, and ours may be out by any amount. So the figure counts
only where it is plausible, and never beyond the service's longest session. A short one may be true
or may be our clock: it is worth a move at a quiet moment, which costs nothing, but not a cut in
mid-reply. An expiry that does take us by surprise shows how long sessions really last.
"""

import math

from ...core.inputs import Leaving
from ...core.ports import Clock

LONGEST = 3600.0
LEAVE_EARLY, LAST_MOMENT = 300.0, 5.0
SHORTEST_STAY = 1.0
SHORTEST_LESSON = 60.0
"""Seconds. A session that ends sooner was cut short, and says nothing of the next."""


class Lifetime:
    """Of a session's newest connection, with what the earlier ones have shown."""

    def __init__(self) -> None:
        self._clock: Clock | None = None
        self._began = 0.0
        self._longest = LONGEST
        self._stated: float | None = None
        self._announced = False

    def begin(self, clock: Clock) -> None:
        self._clock, self._began, self._stated, self._announced = clock, clock.now(), None, False

    def stated(self, expires_at: float | None) -> None:
        """Only the first word counts, so that a step of our wall clock changes nothing."""
        if self._clock and expires_at and self._stated is None:
            left = expires_at - self._clock.wall_time()
            self._stated = self._age + left if left > 0 else math.inf

    def expired(self) -> None:
        if self._age >= SHORTEST_LESSON:
            self._longest = min(self._age, LONGEST)

    def leaving(self) -> Leaving | None:
        """Once, when the time has come."""
        length = min(self._stated or math.inf, self._longest)
        if self._announced or self._age < max(length - LEAVE_EARLY, length / 2, SHORTEST_STAY):
            return None
        self._announced = True
        deadline = length if length >= 2 * LEAVE_EARLY else self._longest
        return Leaving(self._began + deadline - LAST_MOMENT)

    @property
    def _age(self) -> float:
        return self._clock.now() - self._began if self._clock else 0.0
