"""New settings and new windows take effect between turns, and new input waits for them.

A server may refuse new settings at setup, or only at the first input. So each change can be
taken back, the newest first, until the model has answered under it.
"""

from typing import TYPE_CHECKING

from ..errors import LinkError
from ..runtime.toolsets import Toolsets
from .draft import Draft
from .plan import Plan

if TYPE_CHECKING:
    from .conversation import Conversation

UNDONE_SINGLY = 3
"""Older changes that are still unproven are taken back all at once."""


class Switch:
    def __init__(self, parts: "Conversation", toolsets: Toolsets) -> None:
        self._parts = parts
        self._toolsets = toolsets
        self._waiting: list[Plan] = []
        self._earlier: list[Plan] = []
        """What to go back to, from the last plan that the model answered under."""
        self._first_turn = 0
        """The id of the first turn that runs under the present plan."""

    @property
    def newest_plan(self) -> Plan:
        return self._waiting[-1] if self._waiting else self._parts.plan

    def request(self, plan: Plan) -> None:
        parts = self._parts
        if plan.setup != parts.plan.setup:
            self._waiting = [*self._waiting[-UNDONE_SINGLY:], plan]
            return
        # The server need not know. But a turn that has begun keeps the functions that it had.
        for turn in parts.book.open:
            if turn.tools is None and not parts.outbox.is_untouched(turn):
                turn.tools = parts.plan.tools
        parts.plan, self._waiting = plan, []

    def make_if_due(self) -> None:
        parts, keeper, link = self._parts, self._parts.keeper, self._parts.link
        self.follow_toolsets()
        due = bool(self._waiting or keeper.switch_due or keeper.compactor.blocks_input)
        between_turns = due and self._is_between_turns()
        if between_turns and self._waiting:
            self._make()
        if between_turns and keeper.switch_due and (link.up or link.setting_up):
            link.restart(keeper.switch_due)
        held = bool(self._waiting or keeper.switch_due or keeper.compactor.blocks_input)
        opening = parts.seed_reply.awaited
        parts.outbox.hold(held or opening)
        parts.stream.hold((held and between_turns) or opening)

    def follow_toolsets(self) -> None:
        if self._toolsets.changed:
            plan = self.newest_plan
            self.request(plan.but(toolsets=self._toolsets.take_up(plan.agent)))

    def answered(self, turn: Draft) -> None:
        if turn.id >= self._first_turn:
            self._earlier = []

    def undo(self, refusal: LinkError, *, if_model_changed: bool = False) -> bool:
        """Go back on the newest unproven update, if there is one, and say whether there was."""
        parts = self._parts
        blamed = (p for p in self._earlier if p.agent.model != parts.plan.agent.model)
        if not self._earlier or (if_model_changed and not any(blamed)):
            return False
        parts.plan, self._waiting = self._earlier.pop(), []
        parts.notes.drop(Plan)
        parts.keeper.demand_switch("new settings")
        parts.keeper.go_back()
        parts.bus.problem("update_refused", f"{refusal} The earlier settings stay.")
        return True

    def stop_marking_speech(self) -> None:
        parts = self._parts
        parts.plan = parts.plan.but(marks_speech=False)
        self._waiting = [plan.but(marks_speech=False) for plan in self._waiting]
        self._earlier = [plan.but(marks_speech=False) for plan in self._earlier]

    def _make(self) -> None:
        parts, earlier = self._parts, self._parts.plan
        *passed_over, parts.plan = self._waiting
        self._waiting = []
        self._earlier += [earlier, *passed_over]
        del self._earlier[1:-UNDONE_SINGLY]
        unbegun = (turn.id for turn in parts.book.open if parts.outbox.is_untouched(turn))
        self._first_turn = next(unbegun, parts.book.next_id)
        if parts.link.up and earlier.can_become(parts.plan):
            parts.notes.add(parts.plan.setup.context_update(), key=Plan)
            parts.checkpoints.settings_changed()
        else:
            parts.notes.drop(Plan)
            parts.keeper.demand_switch("new settings")

    def _is_between_turns(self) -> bool:
        parts, in_line = self._parts, False
        for turn in parts.book.open:
            if parts.outbox.is_untouched(turn):
                in_line = True  # turns complete in order, so later ones may only be waiting for it
            elif turn.overtaken and turn.answered:
                continue
            elif not in_line or parts.holds(turn) or turn.awaits_calls(parts.bus.now()):
                return False
        return not parts.speaker.audible
