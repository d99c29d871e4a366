"""What outlives a connection, and with a store, the process."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...tools import ToolCall
from ..turns.turn import Turn
from .usage import Usage

MAX_TURNS = 1000
"""How many turns a session keeps in memory. A store keeps them all."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Window:
    """A stretch of conversation that the model holds at once. Compaction and reset open one."""

    number: int = 1
    previous: int | None = None
    summary: str = ""
    """Stands for every turn before `first_turn`, and every note before `first_note`."""
    starting_tokens: int = 0
    first_turn: int = 0
    first_note: int = 0
    reset: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Note:
    """Something that the model was told between turns: by `add_context`, or a late result."""

    number: int
    before_turn: int
    text: str
    about_turn: int | None = None
    """For a result: the turn that made the call, whose own record tells it too."""


@dataclass(frozen=True, slots=True)
class SavedHandle:
    handle: str = field(repr=False)
    origin: str
    """A digest of the endpoint and the setup that it came from, and may go back to."""


@dataclass(frozen=True, slots=True, kw_only=True)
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
