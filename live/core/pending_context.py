"""What the model is told without drawing a reply: notes, pins, reminders and new settings.

The server acknowledges none of it. So each piece stays in doubt after it has been sent, until the
model answers a later turn, and what is in doubt when the link drops is sent again.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeAlias

from ..errors import ConfigurationError
from .link import Link
from .plan import Plan
from .ports import Line

MAX_NOTES = 1000

Piece: TypeAlias = Sequence[Line] | Plan


class OffRecord(NamedTuple):
    """The key of a line that is in no history, so that a seed does not stand for it."""

    topic: str


class Recited(NamedTuple):
    """The key of the application's exact words, whose turn completes without the server."""

    turn: int


class PendingContext:
    def __init__(self, link: Link) -> None:
        self.overflowed = False
        """A piece has been let go that the next connection may lack, unless it is seeded."""
        self.fresh = False
        """Some piece has never been sent. One that is only being repeated can wait for input."""
        self._link = link
        self._waiting: dict[Hashable, Piece] = {}
        self._in_doubt: dict[Hashable, tuple[Piece, int]] = {}
        """Each with the id of the turn whose answer will show that it has arrived."""

    def __bool__(self) -> bool:
        return bool(self._waiting or self._in_doubt or self.overflowed)

    @property
    def recited(self) -> list[int]:
        """The turns of exact words that the model may lack."""
        return [key.turn for key in (*self._waiting, *self._in_doubt) if type(key) is Recited]

    def check_room(self) -> None:
        if len(self._waiting) >= MAX_NOTES:
            raise ConfigurationError(f"Too many notes are waiting: the limit is {MAX_NOTES}.")

    def add(self, line: Line, key: Hashable = None) -> None:
        """Under a key, it replaces the earlier one."""
        key = key or object()
        self._drop(key)
        self._waiting[key] = [line]
        self.fresh = True

    def add_in_doubt(self, lines: Sequence[Line], before_turn: int) -> None:
        """Something that this connection has had, and that the next may lack."""
        if self._link.up:
            self._doubt(object(), lines, before_turn)
        else:
            self._waiting[object()] = lines

    def update(self, plan: Plan, before_turn: int) -> bool:
        """Change the open connection's settings, and say whether that can be done."""
        self.forget_update()
        if updated := self._link.wire is not None and self._link.wire.update(plan):
            self._doubt(Plan, plan, before_turn)
        return updated

    def correct(self, told: str, heard: str) -> bool:
        """Say whether there was a connection to tell. A later one is seeded with what was heard."""
        if wire := self._link.wire:
            wire.correct(told, heard)
        return wire is not None

    def forget_update(self) -> None:
        self._drop(Plan)

    def send(self, before_turn: int) -> None:
        if wire := self._link.wire:
            for piece in self._waiting.values():
                if isinstance(piece, Plan):
                    wire.update(piece)
                else:
                    wire.tell(piece)
            self._sent(before_turn)

    def seeded(self, before_turn: int) -> None:
        """A fresh connection has been told it all, but may yet be given up for the old one."""
        off_record: list[Hashable] = [key for key in self._waiting if type(key) is OffRecord]
        left = {key: self._waiting.pop(key) for key in off_record}
        self._sent(before_turn)
        self._waiting, self.fresh, self.overflowed = left, bool(left), False

    def retold_from(self, first_turn: int) -> None:
        for turn in self.recited:
            if turn >= first_turn:
                self._drop(Recited(turn))

    def taken_in(self, turn_id: int) -> None:
        self._in_doubt = {key: sent for key, sent in self._in_doubt.items() if sent[1] > turn_id}

    def disconnected(self) -> None:
        doubted = {key: piece for key, (piece, _) in self._in_doubt.items()}
        self._waiting, self._in_doubt = doubted | self._waiting, {}

    def clear(self) -> None:
        self._waiting, self._in_doubt, self.fresh = {}, {}, False

    def _drop(self, key: Hashable) -> None:
        self._in_doubt.pop(key, None)
        self._waiting.pop(key, None)

    def _sent(self, before_turn: int) -> None:
        waiting, self._waiting, self.fresh = self._waiting, {}, False
        for key, piece in waiting.items():
            self._doubt(key, piece, before_turn)

    def _doubt(self, key: Hashable, piece: Piece, before_turn: int) -> None:
        self._in_doubt[key] = piece, before_turn
        if len(self._in_doubt) > MAX_NOTES:
            del self._in_doubt[next(iter(self._in_doubt))]
            self.overflowed = True
