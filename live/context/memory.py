"""What outlives a connection, and with a store, the process."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ...tools import CallStatus, ToolCall
from ..turns.turn import Settings, Turn
from .usage import Usage

MAX_TURNS = 1000
"""How many turns a session keeps in memory. A store keeps them all."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Window:
    """A stretch of conversation that the model holds at once. Compaction and reset open one."""

    number: int = 1
    previous: int | None = None
    summary: str = ""
    """Stands for every turn before `first_turn`."""
    starting_tokens: int = 0
    first_turn: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """Where a session starts from."""

    turns: tuple[Turn, ...] = ()
    """The newest `MAX_TURNS`, oldest first."""
    window: Window = Window()
    pinned: Mapping[str, str] = field(default_factory=dict[str, str])
    usage: Usage = field(default_factory=Usage)
    handle: str | None = field(default=None, repr=False)
    handle_settings: Settings | None = None
    """What the agent was on the connection that `handle` resumes."""
    loose_calls: tuple[ToolCall, ...] = ()
    """Calls of a turn that never completed, because the process died in the middle of it."""

    @property
    def calls(self) -> list[ToolCall]:
        """Each with a time, which in store format 1 only its turn has."""
        dated = (
            replace(call, ended_at=call.ended_at or turn.completed_at)
            for turn in self.turns
            for call in turn.tool_calls
        )
        return [*dated, *self.loose_calls]

    @property
    def next_turn(self) -> int:
        ids = [turn.id for turn in self.turns] + [call.turn_id or 0 for call in self.loose_calls]
        return max(max(ids, default=0) + 1, self.window.first_turn)

    def handle_for(self, settings: Settings) -> str | None:
        """A handle would bring back the old agent, or a call that nobody can answer now."""
        unknown = any(call.status is CallStatus.UNKNOWN for call in self.calls[-20:])
        usable = settings == self.handle_settings and not (self.loose_calls or unknown)
        return self.handle if usable else None
