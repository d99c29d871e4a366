"""Which resume handle to use, and what the conversation that it brings back may lack.

A handle may bring back the conversation as it is now, or as it was when the handle was given:
which of the two is not established. So it is trusted only while nothing speaks against it. The
server may have said that it is behind, or may count the messages that it holds. Or it was given
on a connection that never showed, by answering, that it had taken in its opening history.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ..events import HandleUpdated
from ..providers.gemini.decode import Resumption
from ..providers.gemini.setup import Setup
from ..runtime.bus import Bus
from .plan import Plan

SEED = 0
"""In place of a turn's id: all that a fresh connection was told."""


@dataclass(slots=True)
class _Checkpoint:
    handle: str
    setup: Setup
    first_missing: int
    """The id of the first turn that it may not include."""
    behind: bool = False
    last_resort: bool = False
    """It has failed, or a fresh connection has. If it is resumed, that is whatever it lacks."""


class Checkpoints:
    def __init__(
        self, plan: Callable[[], Plan], bus: Bus, saved: str | None, next_turn: int
    ) -> None:
        self._plan = plan
        self._bus = bus
        self._setup = plan().setup
        self._newest = _Checkpoint(saved, self._setup, next_turn) if saved else None
        self._spare: _Checkpoint | None = None
        """The way back, until a fresh connection has answered."""
        self._renounced = self._discarded = self._counted = False
        self._unproven: int | None = None
        """Where this connection's opening history begins, until it evidently has that."""
        self._unconsumed: deque[tuple[int, int]] = deque(maxlen=1000)
        """The index of each input's last message on this connection, with its turn's id."""
        self._announced = saved

    @property
    def handle(self) -> str | None:
        """What the next connection resumes."""
        return self._newest.handle if self._newest and not self._renounced else None

    @property
    def is_behind(self) -> bool:
        return self.handle is not None and bool(self._newest and self._newest.behind)

    @property
    def is_last_resort(self) -> bool:
        return bool(self._newest and self._newest.last_resort)

    @property
    def has_untried_spare(self) -> bool:
        return self._spare is not None and not self._spare.last_resort

    @property
    def seed_unproven(self) -> bool:
        return self._unproven == SEED

    def holds_all(self, next_turn: int) -> bool:
        missing = self.first_missing()
        doubted = self.is_behind or self._unproven is not None
        return self.handle is not None and not doubted and (missing is None or missing >= next_turn)

    def first_missing(self) -> int | None:
        """The turn from which a resumed connection has to be told, if it has to."""
        newest = self._newest
        return newest.first_missing if newest and (newest.behind or self._counted) else None

    def opening(self, first_told: int | None) -> None:
        """A connection is being set up, and will be told the history from this turn, if any."""
        if self.handle is None:
            self._spare, self._newest = self._newest or self._spare, None
        self._setup, self._unproven = self._plan().setup, first_told
        self._renounced = self._discarded = False
        self._unconsumed.clear()
        if first_told is not None:
            self._unconsumed.append((1, first_told))

    def settings_changed(self) -> None:
        self._setup = self._plan().setup

    def input_sent(self, index: int, turn_id: int) -> None:
        self._unconsumed.append((index, turn_id))

    def take(self, update: Resumption, first_unfinished: int | None) -> None:
        """`first_unfinished` is None for a handle that came too late to be placed."""
        if update.handle is None:
            if self._newest:
                self._newest.behind = True
            return
        if self._discarded or self._setup.declines_resumption:
            return
        if (index := update.consumed_index) is not None:
            self._counted = True
            self._unproven = None if index else self._unproven
            while self._unconsumed and self._unconsumed[0][0] <= index:
                self._unconsumed.popleft()
        late = first_unfinished is None
        if late:
            first_unfinished = self._newest.first_missing if self._newest else SEED
        unconsumed = self._unconsumed[0][1] if self._counted and self._unconsumed else None
        first = min(n for n in (first_unfinished, unconsumed, self._unproven) if n is not None)
        self._newest = _Checkpoint(update.handle, self._setup, first)
        if late:
            self.disconnected()
        self._announce()

    def answered(self) -> None:
        self._unproven = self._spare = None

    def disconnected(self) -> None:
        if self._newest and self._unproven is not None:
            self._newest.behind = True

    def renounce(self, *, failed: bool = False) -> None:
        """Make the next connection a fresh one, but keep the handle in case none can be had."""
        if self._newest and failed:
            self._newest.last_resort = True
        self._renounced = True
        self._announce()

    def discard(self) -> None:
        """What the handles bring back must not come back, whichever this connection still gives."""
        self._newest = self._spare = None
        self._discarded = True
        self._announce()

    def go_back(self) -> bool:
        """Take up the handle that was last renounced, if it suits the settings."""
        spare = (self._renounced and self._newest) or self._spare
        if spare is None or spare.setup != self._plan().setup:
            return False
        spare.last_resort = True
        self._newest, self._spare, self._unproven = spare, None, None
        self._renounced, self._discarded = False, True
        self._announce()
        return True

    def _announce(self) -> None:
        if (handle := self.handle) != self._announced:
            self._announced = handle
            self._bus.emit(HandleUpdated(handle, self._plan().settings, at=self._bus.now()))
