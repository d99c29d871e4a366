"""Joins the dispatcher to the conversation: calls go on their turns, and answers to `Results`.

Whether a call may run is the dispatcher's to say, from its ledger. This part keeps that ledger
true, by telling it what the model can have seen, and keeps the record of each call up to date even
when it ends long after its turn.

A call that comes during a pause is part of a reply that the user may be stopping. The dispatcher
takes it as any other, so that it can be cancelled or outlive its connection, but holds it until
the pause has ended. So it does with a call that waits for a guard to pass the user's words.
"""

import traceback
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...tools.call import CallStatus, ToolCall
from ...tools.ledger import Answer
from ..events import ToolAmended, ToolFinished, ToolRequested, ToolStarted
from ..memory import Memory
from .draft import Draft
from .inputs import FunctionCall
from .model_context import ModelContext
from .plan import Plans
from .playout import Hold, Playout
from .ports import Tools
from .reporter import Reporter, logger
from .results import STOPPED_BY_GUARD, Results
from .turns import Turns

REMEMBERED_ENDINGS = 256
"""Calls that have ended, and whose turns are kept in case there is more to tell of them."""

_INTERRUPTED = "Not run: the user interrupted."


@dataclass(eq=False, repr=False)
class Calls:
    _report: Reporter
    _plans: Plans
    _playout: Playout
    _turns: Turns
    _results: Results
    _context: ModelContext
    _tools: Tools

    def __post_init__(self) -> None:
        self.open: dict[str, ToolCall] = {}
        self.pending: set[str] = set()
        """Calls that the phase shows as awaiting dispatch."""
        self._held: dict[str, Hold | None] = {}
        self._asked_in: dict[str, Draft] = {}
        self._ended: OrderedDict[str, Draft] = OrderedDict()

    @property
    def blocking(self) -> bool:
        return any(not call.background for call in self.open.values())

    def remember(self, memory: Memory) -> None:
        """Take in an earlier process's calls, and work out which results the model went on from."""
        self._tools.remember(memory.calls)
        effects, untaken = self._tools.effects, list[ToolCall]()
        for turn in memory.turns:
            if turn.text and turn.user_text:
                effects.user_moved_on(turn.id)
            whole = turn.text and turn.outcome == "answered" and not turn.interrupted
            waiting, untaken = [*untaken, *turn.tool_calls], list[ToolCall]()
            for call in waiting:
                if call.taken_up or (whole and (call.ended_at or 0) <= (turn.completed_at or 0)):
                    effects.got(call.id, turn.id)
                else:
                    untaken.append(call)
        self._results.told(call.id for call in (*untaken, *memory.loose_calls))
        effects.doubt_all()

    def request(self, turn: Draft | None, request: FunctionCall, *, unwanted: bool) -> None:
        """A call is `unwanted` if it is part of a reply that the user has cut off."""
        id, name, args, plan = request.id, request.name, request.args, self._plans.current
        if turn is None:
            self._results.refuse(ToolCall(id or "", name, {}), _INTERRUPTED)
            return
        tools = plan.tools if turn.tools is None else turn.tools
        refusal = STOPPED_BY_GUARD if turn.blocked else _INTERRUPTED if unwanted else None
        hold = self._playout.hold
        held = not refusal and bool(hold or plan.guards["user"])
        call = self._tools.submit(
            tools, id, name, args, turn.id, refusal, unprompted=turn.unprompted, held=held
        )
        if call:
            if held:
                self._held[call.id] = hold
            self._results.asked(turn, call, id)
            self._asked_in[call.id] = turn
            turn.await_background(until=self._report.now() + plan.decline_timeout)
            self.changed(call)
        elif id:
            self._asked_again(turn, id, request)

    def release_held(self) -> None:
        for id, hold in [*self._held.items()]:
            turn, refusal = self._asked_in[id], None
            if turn.blocked:
                refusal = STOPPED_BY_GUARD
            elif hold and hold.outcome == "cut":
                refusal = _INTERRUPTED
            elif hold and not hold.outcome:
                continue
            elif turn.cleared or not self._plans.current.guards["user"]:
                self.pending.add(id)
            else:
                continue
            del self._held[id]
            self._tools.release(id, refusal)

    def turn_waiting_for(self, call: ToolCall) -> Draft | None:
        turn = self._asked_in.get(call.id)
        return turn if turn and not (call.background or turn.overtaken) else None

    def cancel(self, wire_ids: Iterable[str]) -> None:
        for id in map(self._tools.ids.meant_by, wire_ids):
            self._tools.cancel([id])
            if turn := self._ended.get(id):
                self._results.forget(id)
                self._mention_if_withheld(id, turn)

    def changed(self, call: ToolCall) -> None:
        turn = self._asked_in.get(call.id) or self._ended.get(call.id)
        if turn is None:
            return  # a new call, which `request` announces once it has a turn
        if call.status is CallStatus.PENDING:
            kind = ToolRequested
            if call.id not in self._held:
                self.pending.add(call.id)
        else:
            self.pending.discard(call.id)
            finished = ToolFinished if call.id in self.open else ToolAmended
            kind = finished if call.status.finished else ToolStarted
        self.open[call.id] = call
        turn.put_call(call)
        if call.status.finished:
            self._close(call, turn)
        self._report.emit(kind(call, at=self._report.now(), turn_id=turn.id))
        self._turns.amend(turn)

    def answered(self, answer: Answer) -> None:
        if answer.images and not self._plans.current.takes_tool_images:
            message = f"This model takes no images from tools: {answer.call.name}'s were left out."
            self._report.problem("image_unsupported", message, answer.call.turn_id)
        unwanted = answer.call.error in (_INTERRUPTED, STOPPED_BY_GUARD)
        if unwanted and (answer.call.background or self._plans.current.replies_on_request):
            answer = replace(answer, scheduling="silent")  # what cut it off has its own reply
        self._results.add(answer)

    def user_said(self, turn: Draft) -> None:
        """It may be the yes or no that a call is waiting for."""
        self._tools.hear(turn.id, turn.user_text)

    def model_went_on(self, turn: Draft, *, for_the_user: bool) -> None:
        self._results.reacted(turn)
        if for_the_user:
            self._tools.effects.user_moved_on(turn.id)

    def disconnected(self) -> None:
        self.pending.clear()
        self._tools.doubt_all()
        self._results.disconnected()

    def begin_closing(self) -> None:
        self._tools.begin_closing()

    def reset(self) -> None:
        self._tools.cancel_all()
        self._results.clear()

    def _asked_again(self, turn: Draft, wire_id: str, request: FunctionCall) -> None:
        """The server wants a call that has run, or is running."""
        id = self._tools.ids.meant_by(wire_id)
        call = self.open.get(id) or ToolCall(id, request.name, request.args)
        self._results.asked(turn, call, wire_id)
        if id not in self.open:
            self._results.add(self._tools.answer_again(call, wire_id))

    def _close(self, call: ToolCall, turn: Draft) -> None:
        del self.open[call.id]
        self._held.pop(call.id, None)
        if error := call.exception:
            # Its message may hold a secret, so the log has only where it was raised.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.debug("The tool %r raised %s:\n%s", call.name, type(error).__name__, frames)
        self._asked_in.pop(call.id, None)
        self._ended[call.id] = turn
        if len(self._ended) > REMEMBERED_ENDINGS:
            self._ended.popitem(last=False)
        if call.finished_anyway:
            self._mention_if_withheld(call.id, turn)
        elif call.status is CallStatus.CANCELLED:
            self._results.forget(call.id)
        if call.background or call.finished_anyway or turn.closed or turn.overtaken:
            self._context.note_late_result(call)

    def _mention_if_withheld(self, id: str, turn: Draft) -> None:
        answer = self._tools.ids.answer_of(id)
        if answer and self._tools.effects.is_withheld(id):
            self._results.mention(turn, answer)
