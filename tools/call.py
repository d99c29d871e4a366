"""The record of one tool call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class CallStatus(StrEnum):
    """Where a call stands. It moves from pending, perhaps through executing, to one end."""

    PENDING = "pending"  # awaits dispatch or approval
    EXECUTING = "executing"
    COMPLETED = "completed"
    FAILED = "failed"
    REFUSED = "refused"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"  # the process ended while it ran

    @property
    def finished(self) -> bool:
        return self not in (CallStatus.PENDING, CallStatus.EXECUTING)


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A snapshot of one call that the model asked for."""

    id: str
    name: str
    args: Mapping[str, Any]
    status: CallStatus = CallStatus.PENDING
    result: Any = None
    """What the tool returned, as a JSON value."""
    error: str | None = None
    """The short text that the model was given in place of a result."""
    exception: BaseException | None = field(default=None, compare=False, repr=False)
    """What the tool really raised."""
    background: bool = False
    turn_id: int | None = None
    finished_anyway: bool = False
    """The function returned after a cancellation or timeout, and `result` holds what it gave."""
    reused_from: str | None = None
    """The id of the earlier call whose run this one shares."""
    still_running: bool = False
    """The call has ended, but its function has not, and may yet take effect."""
    ended_at: float | None = None
    """Unix time at which the function returned or raised."""
    duration: float | None = field(default=None, compare=False)
    """Seconds for which the function ran, once it has ended."""
    taken_up: bool = field(default=False, compare=False)
    """On a turn's record: the model went on from the result before the turn ended."""
    seal: str | None = field(default=None, compare=False, repr=False)
    """In a store, if `args` were redacted: what tells a repeat of the call. See seal.py."""
