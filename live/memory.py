"""What a store gives a session to start from, and what it needs of one beyond its events."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Protocol

from ..tools.call import ToolCall
from .value_class import value_class
from .values import Note, Turn, Usage, Window

MAX_TURNS = 1000
"""How many turns a session keeps in memory. A store keeps them all."""


@value_class(frozen=True)
class SavedHandle:
    handle: str = field(repr=False)
    origin: str
    """A digest of the endpoint and the setup that it came from, and may go back to."""


@value_class(frozen=True, kw_only=True)
class Memory:
    """Where a session starts from."""

    turns: tuple[Turn, ...] = ()
    """Oldest first: the newest `MAX_TURNS`, and any others that no summary stands for."""
    window: Window = Window()
    notes: tuple[Note, ...] = ()
    """Those of the window."""
    pinned: Mapping[str, str] = field(default_factory=dict[str, str])
    usage: Usage = field(default_factory=Usage)
    handle: SavedHandle | None = None
    loose_calls: tuple[ToolCall, ...] = ()
    """Calls of a turn that never completed, because the process died in the middle of it."""
    next_turn: int = 1
    agent: str | None = None
    """The name of the one that was last handed the call."""
    last_reset: int = 0
    """The id of the first turn since the model was made to forget."""

    @property
    def calls(self) -> list[ToolCall]:
        """Those since the last reset, each with a time: in store format 1, its turn's."""
        dated = (
            replace(call, ended_at=call.ended_at or turn.completed_at)
            for turn in self.turns
            for call in turn.tool_calls
        )
        return [c for c in (*dated, *self.loose_calls) if (c.turn_id or 0) >= self.last_reset]


class Archive(Protocol):
    def keep_handle(self, handle: SavedHandle | None) -> None: ...
    def keep_note(self, note: Note) -> None: ...
    async def on_record(self) -> None:
        """Return once all that has happened is durable, or raise a `ToolError`."""
