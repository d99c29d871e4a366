"""Which endpoint to turn to when one fails, and how soon.

A caller will not sit through a whole budget of retries while another endpoint could answer, so one
that is slow to come back is left after a few seconds. But the fault may be in our own network, or
the fallback may be worse. So an endpoint that was only left stays in the rotation, and only one
that has refused for good or spent its budget is out, until the outage is over.
"""


class Rotation:
    def __init__(self, count: int, patience: float) -> None:
        self._count, self._patience = count, patience
        self._last_was_up = False
        self.recovered()

    def recovered(self) -> None:
        self.failures: dict[int, str] = {}
        """Why each endpoint was left in this outage."""
        self._spent: set[int] = set()
        self._since: float | None = None
        """From when the caller has been waiting for the present endpoint."""
        self._has_failed = False

    def dialling(self, now: float) -> None:
        """A connection that we left by choice has ended any wait, so the next has one anew."""
        if self._since is None or self._last_was_up:
            self._since, self._last_was_up = now, False

    def connected(self) -> None:
        """After a failure, a connection has yet to show that it works."""
        self._last_was_up = True
        if not self._has_failed:
            self._since = None

    def first_connected(self) -> None:
        """Until now nothing was retried, so an endpoint that was passed over has had no budget."""
        self._spent.clear()

    def failed(self, now: float, unused_for: float) -> None:
        """Nobody waits while a connection is up and has been given no input."""
        self._since = now if self._since is None else self._since + unused_for
        self._has_failed, self._last_was_up = True, False

    def is_out_of_patience(self, moment: float) -> bool:
        return self._since is not None and moment >= self._since + self._patience

    def untried(self, here: int) -> int | None:
        return next((place for place in self._after(here) if place not in self.failures), None)

    def following(self, here: int) -> int | None:
        left = (place for place in self._after(here) if place not in self._spent)
        return next(left, None) if (untried := self.untried(here)) is None else untried

    def leave(self, here: int, why: str, *, spent: bool) -> None:
        self.failures[here] = why
        self._since, self._has_failed = None, False
        if spent:
            self._spent.add(here)

    def _after(self, here: int) -> list[int]:
        return [*range(here + 1, self._count), *range(here)]
