"""What one caller may use, so that none can spoil the calls of the others."""

import asyncio
import math
from dataclasses import dataclass, fields

from ..live.errors import require
from .errors import LineError

BURST_SECONDS = 10
"""A rate may be exceeded by this much of it at once, as happens after a stall on the way."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Limits:
    """What one caller may use. A call that goes beyond one is ended."""

    longest_call: float = 3600
    """Seconds."""
    start_timeout: float = 5
    """Seconds from the handshake to the caller's `start`."""
    send_timeout: float = 5
    """Seconds for which a caller may leave a frame unread once the socket is full."""
    frame_bytes: int = 65_536
    frames_per_second: float = 200
    speed: float = 2
    """Seconds of sound that may come in one second."""

    def __post_init__(self) -> None:
        for each in fields(self):
            require(0 < getattr(self, each.name) < math.inf, f"{each.name} must be positive.")


class Allowance:
    """So much a second. What is not used adds up, to `BURST_SECONDS` of it."""

    def __init__(self, per_second: float, what: str) -> None:
        self._per_second, self._what = per_second, what
        self._now = asyncio.get_running_loop().time
        self._paid_until = -math.inf

    def spend(self, amount: float = 1) -> float:
        """Return by how many seconds the caller is now ahead of the rate."""
        now = self._now()
        self._paid_until = max(self._paid_until, now) + amount / self._per_second
        if (ahead := self._paid_until - now) > BURST_SECONDS:
            message = f"The caller sent more than {self._per_second:g} {self._what} a second."
            raise LineError("too_fast", message)
        return ahead
