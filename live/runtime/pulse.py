"""Tells a dead link from a server that is only thinking, sooner than `dead_after` can.

Some servers answer a ping at once, and others after half a minute. So a missing pong counts only on
a connection whose pongs have been prompt.
"""

PROMPT = 1.0
"""Seconds within which a pong is prompt, and between pings."""
TRUSTED_AGAIN_AFTER = 10


class Pulse:
    def __init__(self) -> None:
        self._pinged_at: float | None = None
        self._awaited = False
        self._doubts = 1
        """Prompt pongs that are still needed."""

    def ping_due(self, now: float) -> bool:
        """If so, the caller sends one."""
        recent = self._pinged_at is not None and now < self._pinged_at + PROMPT
        if due := not (self._awaited or recent):
            self._pinged_at, self._awaited = now, True
        return due

    def heard(self, now: float, *, pong: bool) -> None:
        if self._waited(now) > PROMPT:
            self._doubts = TRUSTED_AGAIN_AFTER
        elif pong:
            self._doubts = max(self._doubts - 1, 0)
        self._awaited &= not pong

    def missing_for(self, now: float) -> float:
        """Seconds for which the link may have been dead, or 0 if nothing says that it is."""
        waited = self._waited(now)
        return waited + PROMPT if waited > PROMPT and not self._doubts else 0.0

    def _waited(self, now: float) -> float:
        return now - self._pinged_at if self._awaited and self._pinged_at is not None else 0.0
