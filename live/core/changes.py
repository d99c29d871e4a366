"""New settings and new windows take effect between turns, and new input waits for them.

A turn runs under one plan and in one context from its start to its end. So a change waits until no
turn is under way, and input that has not begun is held back until the change has been made.
"""

from dataclasses import dataclass

from .compaction import Compactor
from .completion import Completion
from .continuity import Continuity
from .floor import Floor
from .link import Link
from .model_context import ModelContext
from .outbox import Outbox
from .plan import Plan, Plans
from .playout import Playout
from .turns import Turns


@dataclass(eq=False, repr=False)
class Changeover:
    _plans: Plans
    _link: Link
    _playout: Playout
    _turns: Turns
    _context: ModelContext
    _compactor: Compactor
    _outbox: Outbox
    _floor: Floor
    _completion: Completion
    _continuity: Continuity

    def request(self, plan: Plan) -> None:
        tools = self._plans.current.tools
        if self._plans.want(plan):
            for turn in self._turns.open:
                if not self._outbox.is_untouched(turn):
                    turn.keep_tools(tools)

    def make_if_due(self) -> None:
        link, context = self._link, self._context
        between_turns = self._is_due and self._is_between_turns()
        begun = link.up or link.setting_up
        if between_turns and self._plans.change_waits:
            begun |= link.is_dialling  # the address can depend on the plan
            unbegun = (turn.id for turn in self._turns.open if self._outbox.is_untouched(turn))
            context.change_plan(next(unbegun, self._turns.next_id))
        if between_turns and context.fresh_start_due and begun:
            self._continuity.restart(context.fresh_start_due)
        self._hold_input(between_turns)

    def connecting(self) -> None:
        """Input that waited for this fresh start would, if still held, fall behind the stream."""
        self._hold_input(self._is_due and self._is_between_turns())

    def _hold_input(self, between_turns: bool) -> None:
        due, busy = self._is_due, self._link.up and not self._link.takes_input
        busy |= self._floor.protected is not None
        # A server that heard speech now would have the old agent answer it.
        moving = due and (between_turns or any(turn.handing_over for turn in self._turns.open))
        self._outbox.hold(inputs=due or busy, stream=moving or busy)

    @property
    def _is_due(self) -> bool:
        waits = self._plans.change_waits or self._compactor.blocks_input
        return waits or self._context.fresh_start_due is not None

    def _is_between_turns(self) -> bool:
        completion, in_line, handing_over = self._completion, False, False
        for turn in self._turns.open:
            if turn.handing_over:
                if turn.is_blocked():
                    return False
                in_line = handing_over = True
            elif handing_over and self._plans.current.server_detects and not turn.answered:
                continue  # the stream is held, so only the next connection can hear it out
            elif self._outbox.is_untouched(turn):
                in_line = True  # turns complete in order, so later ones may only be waiting for it
            elif not (turn.overtaken and turn.answered):
                in_line |= completion.may_be_unheard(turn)  # it waits for the input that we hold
                if not in_line or completion.is_under_way(turn):
                    return False
        return not self._playout.busy
