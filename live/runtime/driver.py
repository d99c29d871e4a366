"""Runs the core on the event loop: gives it one change at a time, and carries out what it decides.

    with driver as core:
        core.send_text("Hello")

On leaving the block, frames go to the socket, tasks start or stop to match the core's wishes, and
only then are events delivered. So a handler never sees the session in the middle of a change, and
a slow one does not delay what the change has sent. A block within a block leaves all that to the
outermost.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ...tools.approval import Approver
from ...tools.call import ToolCall
from ...tools.dispatcher import Dispatcher
from ...tools.ledger import Answer
from ..agent import Agent
from ..core.conversation import Conversation
from ..core.hand_offs import HandOffRefused, Transfer
from ..core.plan import Plan
from ..core.ports import Detector
from ..errors import ConfigurationError
from ..memory import Archive, Memory
from ..values import Turn
from .bus import Bus
from .endpoints import Endpoints, agent_of
from .successors import successor_to
from .toolsets import Toolsets

if TYPE_CHECKING:
    from ...audio import Playback

TICK = 0.25

Change = Callable[[Conversation], object]


class Driver:
    def __init__(
        self,
        plan: Plan,
        memory: Memory,
        bus: Bus,
        endpoints: Endpoints,
        toolsets: Toolsets,
        detector: Detector,
        *,
        first: Agent,
        plays: bool,
        text_only: bool,
        muted: bool,
        history: Sequence[Turn],
        approve: Approver | None,
        state: Any,
        archive: Archive | None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[None] = self._loop.create_future()
        self.playback = _playback(self._settle_soon) if plays else None
        self.dispatcher = Dispatcher(
            _ToolReports(self._report, self._tool_hands_off, bus.report.problem),
            approve=approve,
            state=state,
            on_record=archive.on_record if archive else None,
        )
        self.core = Conversation(
            plan,
            memory,
            clock=bus,
            tools=self.dispatcher,
            detector=detector,
            speaker=self.playback,
            archive=archive,
            history=history,
            muted=muted,
            text_only=text_only,
        )
        """To be read at any time, and changed only inside `with`."""
        self._first = first
        self._bus, self._endpoints, self._toolsets = bus, endpoints, toolsets
        self._send_frames: Callable[[], None] = lambda: None
        self._followers: list[Callable[[], None]] = []
        self._changed = asyncio.Event()
        self._depth = self._revision = 0
        self._dirty = False
        self._timer: asyncio.Handle | None = None
        self._settling: asyncio.Handle | None = None

    def __enter__(self) -> Conversation:
        self._depth += 1
        self._dirty = True
        return self.core

    def __exit__(self, *_: object) -> None:
        try:
            # Again, if a handler has made a change of its own, as an eager task can.
            while self._depth == 1 and self._dirty:
                self._dirty = False
                self._carry_out()
        finally:
            self._depth -= 1

    def send_with(self, send_frames: Callable[[], None]) -> None:
        self._send_frames = send_frames

    def follow(self, follower: Callable[[], None]) -> None:
        """Have it called whenever the core has settled, to do what the core then wants."""
        self._followers.append(follower)

    def plan_for(self, agent: Agent) -> Plan:
        newest = self.core.plans.newest
        return self._endpoints.plan(agent, newest.toolsets, newest)

    def hand_off(self, agent: object, call: ToolCall | None) -> Transfer:
        successor = successor_to(self._first, agent)
        role = successor.name or agent
        plan = self._endpoints.plan_successor(successor, role, self.core.plans.newest)
        with self as core:
            try:
                return core.hand_off(plan, call)
            finally:
                self._settle_soon()

    def follow_toolsets(self) -> None:
        """Inside `with`. A toolset changes its list without a word, so this looks for that."""
        if self._toolsets.changed and not self.core.ended:
            agent = agent_of(newest := self.core.plans.newest)
            self.core.change(self._endpoints.plan(agent, self._toolsets.take_up(agent), newest))

    def keep_time(self, tick: Change) -> None:
        if not self.core.ended:
            self._timer = self._loop.call_later(TICK, self.keep_time, tick)
            self.guarded(tick)

    async def until(self, condition: Callable[[], object]) -> None:
        """Or until the session has ended."""
        while not (condition() or self.core.ended):
            self._changed.clear()
            await self._changed.wait()

    def end(self, outcome: str | Exception) -> None:
        with self as core:
            core.end(outcome)

    def guarded(self, change: Change) -> None:
        """A fault in a callback ends the session with that error, where the loop would log it."""
        try:
            with self as core:
                change(core)
        except Exception as error:
            self.end(error)

    def _carry_out(self) -> None:
        core = self.core
        if settled := core.revision != self._revision:
            self.follow_toolsets()
            self._revision = core.revision
            for follower in self._followers:
                follower()
        self._send_frames()
        while core.events:
            self._bus.emit(core.events.popleft())
        if settled:
            self._changed.set()
            if core.ended and not self.ended.done():
                self.ended.set_result(None)
                if self._timer:
                    self._timer.cancel()

    def _tool_hands_off(self, call: ToolCall, agent: object) -> str | None:
        try:
            self.hand_off(agent, call)
        except HandOffRefused as refusal:
            return str(refusal)
        except ConfigurationError as error:
            self._bus.report.problem("hand_off_failed", str(error), call.turn_id)
            return "The call cannot be passed on, so you still have it."
        return None

    def _report(self, change: Change) -> None:
        self.guarded(change)
        self._settle_soon()

    def _settle_soon(self) -> None:
        """For callers that are themselves in the middle of a change."""
        self._settling = self._settling or self._loop.call_soon(self._settle)

    def _settle(self) -> None:
        self._settling = None
        self.guarded(Conversation.settle)


class _ToolReports:
    """A `DispatcherHost`, which turns each report into a change of the core."""

    def __init__(
        self,
        report: Callable[[Change], None],
        hand_off: Callable[[ToolCall, object], str | None],
        problem: Callable[[str, str], None],
    ) -> None:
        self._report, self._hand_off, self._problem = report, hand_off, problem

    def call_changed(self, call: ToolCall) -> None:
        self._report(lambda core: core.call_changed(call))

    def answer(self, answer: Answer) -> None:
        self._report(lambda core: core.call_answered(answer))

    def end_conversation(self, call: ToolCall, force: bool) -> None:
        self._report(lambda core: core.end_after_reply(call, force=force))

    def hand_off(self, call: ToolCall, successor: object) -> str | None:
        return self._hand_off(call, successor)

    def problem(self, code: str, message: str) -> None:
        self._problem(code, message)


def _playback(on_change: Callable[[], None]) -> "Playback":
    from ...audio import Playback  # numpy is slow to load, and a raw session may not need it

    return Playback(on_change)
