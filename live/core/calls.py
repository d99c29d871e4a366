"""Joins the dispatcher to the conversation: calls go on their turns, and answers on the wire."""

import traceback
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from ...tools import Approver, CallStatus, ToolCall
from ...tools.dispatcher import Dispatcher
from ...tools.ledger import Answer
from ..events import ToolAmended, ToolFinished, ToolRequested, ToolStarted
from ..memory import Archive, Memory
from ..providers.gemini.decode import FunctionCall
from ..runtime.bus import Bus, logger
from .draft import Draft
from .plan import Plan
from .results import Results
from .turns import Book

REMEMBERED_ENDINGS = 256
"""Calls that have ended, and whose turns are kept in case there is more to tell of them."""

_INTERRUPTED = "Not run: the user interrupted."


class Calls:
    def __init__(
        self,
        plan: Callable[[], Plan],
        bus: Bus,
        book: Book,
        results: Results,
        archive: Archive | None,
        *,
        approve: Approver | None,
        state: Any,
        answered_late: Callable[[ToolCall], None],
        changed: Callable[[], None],
        end_conversation: Callable[[], None],
    ) -> None:
        on_record = archive.on_record if archive else None
        self.dispatcher = Dispatcher(self, approve=approve, state=state, on_record=on_record)
        self.open: dict[str, ToolCall] = {}
        self.pending: set[str] = set()
        """Calls that the phase shows as awaiting dispatch."""
        self.problem = bus.problem
        self.end_conversation = end_conversation
        self._plan = plan
        self._bus = bus
        self._book = book
        self._results = results
        self._answered_late = answered_late
        self._changed = changed
        self._turns: dict[str, Draft] = {}
        self._ended: OrderedDict[str, Draft] = OrderedDict()
        self._cancelled_early: deque[str] = deque(maxlen=REMEMBERED_ENDINGS)
        """This connection's ids whose cancellation overtook the call."""

    @property
    def blocking(self) -> bool:
        return any(not call.background for call in self.open.values())

    def remember(self, memory: Memory) -> None:
        """Take in an earlier process's calls, and work out which results the model went on from."""
        self.dispatcher.earlier.remember(memory.calls)
        effects, untaken = self.dispatcher.effects, list[ToolCall]()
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

    def taken_up(self, call_id: str, turn: Draft) -> None:
        self.dispatcher.effects.got(call_id, turn.id)
        if call := turn.calls.get(call_id):
            turn.calls[call_id] = replace(call, taken_up=True)

    def is_echo(self, request: FunctionCall) -> bool:
        """Whether the server expects nothing of a call: it has just made it, or cancelled it."""
        if request.id is None:
            return False
        id = self.dispatcher.ids.identify(request.id, request.name, request.args)
        return request.id in self._cancelled_early or self._results.is_repeat(id)

    def request(self, turn: Draft | None, request: FunctionCall, *, unwanted: bool) -> None:
        """A call is `unwanted` if it is part of a reply that the user has cut off."""
        if self.is_echo(request):
            return  # it was not one yet on arrival, if the router held both
        if turn is None:
            self._results.refuse(ToolCall(request.id or "", request.name, {}), _INTERRUPTED)
            return
        self.dispatcher.tools = self._plan().tools if turn.tools is None else turn.tools
        refusal = _INTERRUPTED if unwanted else None
        if call := self.dispatcher.submit(
            request.id, request.name, request.args, turn.id, refusal, unprompted=turn.unprompted
        ):
            self._results.asked(turn, call, request.id)
            self._turns[call.id] = turn
            turn.background_until = self._bus.now() + self._plan().profile.decline_timeout
            self.call_changed(call)
        elif request.id:
            self._asked_again(turn, request.id, request)

    def cancel(self, wire_ids: Iterable[str]) -> None:
        for wire_id in wire_ids:
            id = self.dispatcher.ids.meant_by(wire_id)
            if not (id in self.open or self._results.is_current(id)):
                self._cancelled_early.append(wire_id)
                continue
            self.dispatcher.cancel([id])
            if turn := self._ended.get(id):
                self._results.forget(id)
                self._mention_if_withheld(id, turn)

    def disconnected(self) -> None:
        self.pending.clear()
        self._cancelled_early.clear()
        self.dispatcher.doubt_all()

    def call_changed(self, call: ToolCall) -> None:
        turn = self._turns.get(call.id) or self._ended.get(call.id)
        if turn is None:
            return  # a new call, which `request` announces once it has a turn
        if call.status is CallStatus.PENDING:
            kind = ToolRequested
            self.pending.add(call.id)
        else:
            self.pending.discard(call.id)
            finished = ToolFinished if call.id in self.open else ToolAmended
            kind = finished if call.status.finished else ToolStarted
        turn.calls[call.id] = self.open[call.id] = call
        if call.status.finished:
            self._close(call, turn)
        self._bus.emit(kind(call, at=self._bus.now(), turn_id=turn.id))
        self._book.amend(turn)
        self._changed()

    def answer(self, answer: Answer) -> None:
        if answer.images and not self._plan().profile.tool_images:
            message = f"This model takes no images from tools: {answer.call.name}'s were left out."
            self._bus.problem("image_unsupported", message, answer.call.turn_id)
        self._results.add(answer)

    def _asked_again(self, turn: Draft, wire_id: str, request: FunctionCall) -> None:
        """The server wants a call that has run, or is running."""
        id = self.dispatcher.ids.meant_by(wire_id)
        call = self.open.get(id) or ToolCall(id, request.name, request.args)
        self._results.asked(turn, call, wire_id)
        if id not in self.open:
            self._results.add(self.dispatcher.answer_again(call, wire_id))

    def _close(self, call: ToolCall, turn: Draft) -> None:
        del self.open[call.id]
        if error := call.exception:
            # Its message may hold a secret, so the log has only where it was raised.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.debug("The tool %r raised %s:\n%s", call.name, type(error).__name__, frames)
        self._turns.pop(call.id, None)
        self._ended[call.id] = turn
        if len(self._ended) > REMEMBERED_ENDINGS:
            self._ended.popitem(last=False)
        if call.finished_anyway:
            self._mention_if_withheld(call.id, turn)
        elif call.status is CallStatus.CANCELLED:
            self._results.forget(call.id)
        if call.background or call.finished_anyway or turn.closed or turn.overtaken:
            self._answered_late(call)

    def _mention_if_withheld(self, id: str, turn: Draft) -> None:
        answer = self.dispatcher.ids.answer_of(id)
        if answer and self.dispatcher.effects.is_withheld(id):
            self._results.mention(turn, answer)
