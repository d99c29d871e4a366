"""Which checkpoint to resume, and what the conversation that it brings back may lack.

A checkpoint (the application knows it as a resume handle) may bring back the conversation as it is
now, or as it was when the checkpoint was given: which of the two is not established. So it is
trusted only while nothing speaks against it. The server may have said that it is behind, or
exactly what it includes. Or it was given on a connection that never showed, by answering, that it
had taken in its opening history.

What a checkpoint lacks is known only to this process. One that continues the session has the
records alone, so the store is given either a whole checkpoint, or none.
"""

from dataclasses import dataclass

from ..events import HandleUpdated
from ..memory import Archive, SavedHandle
from .inputs import SEED, Checkpoint
from .plan import Plans
from .reporter import Reporter


@dataclass(slots=True)
class _Kept:
    token: str
    origin: str
    first_missing: int
    """The id of the first turn that it may not include."""
    behind: bool = False
    last_resort: bool = False
    """It has failed, or a fresh connection has. If it is resumed, that is whatever it lacks."""


class Checkpoints:
    def __init__(
        self, report: Reporter, plans: Plans, archive: Archive | None, saved: SavedHandle | None
    ) -> None:
        self._report = report
        self._plans = plans
        self._archive = archive
        self._saved = saved
        self._origin = plans.current.origin
        """Of the present connection."""
        self._newest: _Kept | None = None
        self._spare: _Kept | None = None
        """The way back, until a fresh connection has answered."""
        self._renounced = self._discarded = self._exact = False
        self._told_from: int | None = None
        """The turn at which this connection's opening history begins, if it had one."""
        self._unproven: int | None = None
        """The same, until it has evidently taken that in."""
        self._announced: str | None = None

    @property
    def are_saved(self) -> bool:
        return self._archive is not None

    @property
    def token(self) -> str | None:
        """What the next connection resumes."""
        return self._newest.token if self._newest and not self._renounced else None

    @property
    def is_behind(self) -> bool:
        return self.token is not None and bool(self._newest and self._newest.behind)

    @property
    def is_last_resort(self) -> bool:
        return bool(self._newest and self._newest.last_resort)

    @property
    def has_untried_spare(self) -> bool:
        return self._spare is not None and not self._spare.last_resort

    @property
    def seed_unproven(self) -> bool:
        return self._unproven == SEED

    @property
    def first_missing(self) -> int | None:
        """The turn from which a resumed connection has to be told, if it has to."""
        newest = self._newest
        return newest.first_missing if newest and (newest.behind or self._exact) else None

    def take_up_saved(self, next_turn: int) -> None:
        if self._saved and self._saved.origin == self._origin:
            self._newest = _Kept(self._saved.handle, self._origin, next_turn)
            self._announced = self.token

    def save(self, next_turn: int, *, spoiled: bool) -> None:
        """`spoiled` says that the server is in the middle of something, or has yet to hear it."""
        token, missing = self.token, self.first_missing
        doubted = spoiled or self.is_behind or self._unproven is not None
        whole = not doubted and (missing is None or missing >= next_turn)
        saved = SavedHandle(token, self._plans.current.origin) if token and whole else None
        if self._archive and saved != self._saved:
            self._saved = saved
            self._archive.keep_handle(saved)

    def opening(self, told_from: int | None) -> None:
        """A connection is being set up, and will be told the history from this turn, if any."""
        if self.token is None:
            self._spare, self._newest = self._newest or self._spare, None
        self._told_from = self._unproven = told_from
        self._renounced = self._discarded = False
        self.settings_changed()

    def settings_changed(self) -> None:
        self._origin = self._plans.current.origin

    def take(self, checkpoint: Checkpoint, first_unfinished: int | None) -> None:
        """`first_unfinished` is None for one that came as the connection was closing."""
        if checkpoint.token is None:
            if self._newest:
                self._newest.behind = True
            return
        if self._discarded:
            return
        self._exact |= checkpoint.exact
        if checkpoint.exact and SEED not in checkpoint.unconfirmed:
            self._unproven = None
        late = first_unfinished is None
        if late:
            first_unfinished = self._newest.first_missing if self._newest else SEED
        lacking = [turn or self._told_from for turn in checkpoint.unconfirmed if self._exact]
        first = min(n for n in (first_unfinished, self._unproven, *lacking) if n is not None)
        self._newest = _Kept(checkpoint.token, self._origin, first)
        if late:
            self.disconnected()
        self._announce()

    def answered(self) -> None:
        self._unproven = self._spare = None

    def disconnected(self) -> None:
        if self._newest and self._unproven is not None:
            self._newest.behind = True

    def renounce(self, *, failed: bool = False) -> None:
        """Make the next connection a fresh one, but keep the checkpoint in case none can be had."""
        if self._newest and failed:
            self._newest.last_resort = True
        self._renounced = True
        self._announce()

    def discard(self) -> None:
        """What they bring back must not come back, whichever this connection still gives."""
        self._newest = self._spare = None
        self._discarded = True
        self._announce()

    def go_back(self) -> bool:
        """Take up the checkpoint that was last renounced, if it suits the settings."""
        spare = (self._renounced and self._newest) or self._spare
        if spare is None or spare.origin != self._plans.current.origin:
            return False
        spare.last_resort = True
        self._newest, self._spare, self._unproven = spare, None, None
        self._renounced, self._discarded = False, True
        self._announce()
        return True

    def _announce(self) -> None:
        if (token := self.token) != self._announced:
            self._announced = token
            settings = self._plans.current.settings
            self._report.emit(HandleUpdated(token, settings, at=self._report.now()))
