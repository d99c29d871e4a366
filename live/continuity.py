"""Carries the conversation over from one connection to the next."""

import asyncio
from collections import deque
from typing import TYPE_CHECKING

from .errors import LinkError
from .events import Stalled
from .protocol.client import Line
from .protocol.closes import Cause
from .protocol.server import Resumption, ServerMessage
from .turns.draft import Draft
from .turns.router import Response
from .turns.turn import Outcome

if TYPE_CHECKING:
    from .conversation import Conversation

STALLS_RETRIED = 2
STALE_SPEECH = 30.0
"""With suspension on, speech that has waited this many seconds for a link is not sent."""


class Continuity:
    """A `LinkHost`."""

    def __init__(self, parts: "Conversation") -> None:
        self._parts = parts
        self._first_missing = parts.book.next_id
        """The id of the first turn that the handle may not include."""
        self._indexed = self._catching_up = False
        self._unconsumed: deque[tuple[int, int]] = deque(maxlen=1000)
        """The index of each input's last message on this connection, with its turn's id."""
        self._down_since = 0.0

    async def opening(self) -> None:
        compactor = self._parts.keeper.compactor
        if compactor.full and compactor.task:
            await asyncio.wait([compactor.task])

    def first_frames(self, handle: str | None) -> list[bytes]:
        parts = self._parts
        lines: list[Line] = []
        if handle is None:
            lines = parts.keeper.seed()
        elif self._indexed or parts.link.handle_is_behind:
            lines = parts.keeper.catch_up(self._first_missing)
        self._catching_up = bool(handle and lines)
        return parts.plan.setup.frames(handle, lines)

    def link_up(self, *, resumed: bool) -> None:
        parts, now = self._parts, self._parts.bus.now()
        parts.switch.accepted()
        self._unconsumed.clear()
        if self._catching_up:
            self._unconsumed.append((1, self._first_missing))
        if parts.standby.suspends and now - self._down_since > STALE_SPEECH:
            self._drop_stale_speech(now)
        parts.keeper.meter.connected(resumed=resumed)
        parts.results.connected(resumed=resumed)
        if parts.stream.waiting:
            parts.exchange.clear_the_way()
        for turn in parts.outbox.connected(resumed=resumed):
            parts.router.expect(turn, now, optional=True)
        for turn in parts.stream.unanswered:
            turn.hear_afresh(utterances=0)
            turn.maybe_spoken = True
            parts.exchange.sent(turn, spoken=True)
        parts.stream.connected()
        parts.outbox.flush()
        parts.first_up.set()
        parts.greet()
        parts.settle()

    def link_down(self) -> None:
        parts = self._parts
        self._down_since = parts.bus.now()
        if parts.plan.server_detects:
            parts.floor.end_speech()
        parts.calls.disconnected()
        parts.replies.disconnected()
        parts.results.disconnected()
        parts.notes.disconnected()
        parts.outbox.disconnected()
        parts.stream.disconnected()
        parts.settle_soon()

    def received(self, messages: list[ServerMessage]) -> None:
        self._parts.received(messages)

    def link_failed(self, failure: LinkError, cause: Cause) -> Cause:
        parts = self._parts
        meter = parts.keeper.meter
        if cause in (Cause.RATE_LIMIT, Cause.QUOTA):
            meter.notify(failure.reason or str(failure))
        if cause is Cause.IDLE and (parts.book.open or not parts.link.up):
            return Cause.DROPPED
        if not parts.link.up:
            refused = failure.stage == "setup" and cause in (Cause.REFUSED, Cause.BAD_INPUT)
            return Cause.DROPPED if refused and parts.switch.undo(failure) else cause
        # The service has no words of its own for a full context.
        nearly_full = meter.usage.context_share >= parts.plan.agent.compaction.background_threshold
        if cause is Cause.CONTEXT_FULL or (cause is Cause.BAD_INPUT and nearly_full):
            parts.link.renounce_handle()
            parts.keeper.compactor.overflowed()
            return Cause.CONTEXT_FULL
        if cause is Cause.BAD_INPUT:
            # The same words end healthy calls too, so an input is blamed only the second time.
            for turn in parts.outbox.unanswered:
                turn.refusals += 1
                if turn.refusals > 1:
                    self._give_up(turn, "rejected", failure.reason)
        return cause

    def outlasts(self, failure: LinkError) -> bool:
        return self._parts.standby.outlasts(failure)

    def note_sent(self, turn: Draft) -> None:
        self._unconsumed.append((self._parts.link.next_index - 1, turn.id))

    def note_handle(self, update: Resumption) -> None:
        book = self._parts.book
        if update.handle is None:
            return
        self._first_missing = book.first_unfinished_id
        if (index := update.consumed_index) is not None:
            self._indexed = True
            self._parts.outbox.consumed(index)
            while self._unconsumed and self._unconsumed[0][0] <= index:
                self._unconsumed.popleft()
            self._first_missing = self._unconsumed[0][1] if self._unconsumed else book.next_id

    def tick(self, now: float) -> None:
        parts, link = self._parts, self._parts.link
        link.tick(now)
        if not link.up:
            return
        parts.results.tick(now)
        running = parts.calls.blocking
        if late := parts.replies.overdue(now, alive_at=link.alive_at, tool_running=running):
            self._reply_overdue(late, now)
        if link.leave_by is not None and now >= link.leave_by:
            link.restart("the server is about to close the connection")

    def hand_over_if_quiet(self) -> None:
        parts, link = self._parts, self._parts.link
        if link.leave_by is None or link.handle_is_behind:
            return
        if not (parts.calls.open or parts.results.undelivered or parts.outbox.unanswered):
            link.restart("the server is about to close the connection")

    def _reply_overdue(self, response: Response, now: float) -> None:
        parts, turn = self._parts, response.turn
        if response.optional_and_unbegun or turn is None:
            parts.router.close(response, now)
            if turn:
                turn.closed = not parts.outbox.resend_consumed(turn)
            return
        parts.bus.emit(Stalled(at=now, turn_id=turn.id))
        turn.stalls += 1
        if turn.stalls > 1:
            parts.link.renounce_handle()
        parts.link.restart("the reply is overdue")
        if turn.stalls > STALLS_RETRIED:
            self._give_up(turn, "unanswered", "the server never replied")
            parts.bus.problem("no_reply", "Three connections gave no reply to this turn.", turn.id)

    def _drop_stale_speech(self, now: float) -> None:
        parts = self._parts
        for turn in [*parts.outbox.unanswered, *parts.stream.unanswered]:
            ended = turn.timing.speech_ended
            if turn.utterances and ended is not None and now - ended > STALE_SPEECH:
                self._give_up(turn, "unanswered", "the link was down for too long")
        parts.stream.forget_all_but(STALE_SPEECH)

    def _give_up(self, turn: Draft, outcome: Outcome, reason: str) -> None:
        turn.verdict, turn.overtaken = (outcome, reason), True
        self._parts.outbox.forget(turn.id)
        self._parts.stream.forget(turn.id)
