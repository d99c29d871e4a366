"""When a call that is meant to end may do so.

The last reply is heard to its end. A user who speaks over a goodbye has more to say, so that keeps
the call, unless the end is firm.
"""

from dataclasses import dataclass
from typing import NamedTuple

from .floor import Floor
from .hand_offs import HandOffs
from .model_context import ModelContext
from .playout import Playout
from .prompter import Prompter
from .results import Results
from .transcripts import Transcripts
from .turns import Turns

BUDGET = "token_budget"

_KEPT = "The user has spoken, so the call has not ended."


class _End(NamedTuple):
    reason: str
    last_turn: int
    firm: bool


@dataclass(eq=False, repr=False)
class Farewell:
    _playout: Playout
    _turns: Turns
    _results: Results
    _context: ModelContext
    _floor: Floor
    _transcripts: Transcripts
    _prompter: Prompter
    _hand_offs: HandOffs

    def __post_init__(self) -> None:
        self._end: _End | None = None

    @property
    def is_due(self) -> bool:
        return self._end is not None

    @property
    def shuts_the_user_out(self) -> bool:
        return bool(self._end and self._end.firm and self._end.reason != BUDGET)

    @property
    def reason_to_end(self) -> str | None:
        if not self._end or self._playout.busy or self._results.undelivered:
            return None
        (reason, last_turn, firm), turns = self._end, self._turns.open
        if reason == BUDGET:  # no new reply is to be paid for
            return None if any(t.id <= last_turn or t.answered for t in turns) else reason
        someone_may_speak = self._playout.gives_way or self._transcripts.awaits_server
        more_to_say = turns or self._prompter.busy or self._hand_offs.pending
        return None if more_to_say or (someone_may_speak and not firm) else reason

    def end_after(self, turn_id: int, reason: str, *, firm: bool) -> None:
        if self._end is None or (firm and not self._end.firm) or reason == BUDGET:
            self._end = _End(reason, turn_id, firm)

    def settle(self) -> None:
        end = self._end
        if end and not end.firm and self._floor.last_user_turn > end.last_turn:
            self._end = None
            self._context.explain("the end of the call", _KEPT)

    def call_off(self) -> None:
        if not self.shuts_the_user_out:
            self._end = None
