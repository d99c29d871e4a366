"""Carries the conversation over from one connection to the next."""

import asyncio
from typing import TYPE_CHECKING

from .archive import Archive
from .context.memory import SavedHandle
from .diagnosis import Diagnosis
from .errors import LinkError
from .events import Stalled
from .link.checkpoints import SEED
from .protocol.closes import Cause
from .protocol.server import Resumption, ServerMessage
from .turns.draft import Draft
from .turns.router import Response

if TYPE_CHECKING:
    from .conversation import Conversation

STALLS_RETRIED = 2
OPENING_REPLY_WAIT = 5.0
STALE_SPEECH = 30.0
"""With suspension on, speech that has waited this many seconds for a link is not sent."""


class Continuity:
    """A `LinkHost`."""

    def __init__(self, parts: "Conversation", archive: Archive | None, saved: str | None) -> None:
        self._parts = parts
        self._diagnosis = Diagnosis(parts)
        self._archive = archive
        self._saved = saved
        self._draws_reply = self._spoiled = self._notes_overflowed = self._call_may_be_lost = False
        self._suspect_until = 0
        """A call that was lost on its way here swallows the next input: that of earlier turns."""
        self._opening_reply: Response | None = None
        self._down_since = self._up_since = 0.0

    @property
    def awaits_opening_reply(self) -> bool:
        """Input waits for the reply that the history drew, or would be mixed up with it."""
        reply = self._opening_reply
        return reply is not None and not reply.ended and reply in self._parts.router.responses

    async def opening(self) -> None:
        compactor = self._parts.keeper.compactor
        if compactor.full and compactor.task:
            await asyncio.wait([compactor.task])

    def first_frames(self) -> list[bytes]:
        parts, checkpoints = self._parts, self._parts.checkpoints
        first = checkpoints.first_missing()
        if self._notes_overflowed or (first == SEED and not checkpoints.is_last_resort):
            checkpoints.renounce()
        if (handle := checkpoints.handle) is None:
            first, lines, self._notes_overflowed = SEED, parts.keeper.seed(), False
        else:
            lines = [] if first is None else parts.keeper.catch_up(first)
        checkpoints.opening(first if lines else None)
        self._draws_reply = bool(lines) and parts.plan.profile.seeding == "closed_turn"
        return parts.plan.setup.frames(handle, lines)

    def link_up(self, *, resumed: bool) -> None:
        parts, now = self._parts, self._parts.bus.now()
        self._up_since = now
        self._suspect_until = parts.book.next_id if resumed and self._call_may_be_lost else 0
        if self._draws_reply:
            self._opening_reply = parts.router.expect(None, now, optional=True)
            parts.outbox.hold(True)
            parts.stream.hold(True)
        if parts.standby.suspends and now - self._down_since > STALE_SPEECH:
            self._drop_stale_speech(now)
        parts.keeper.meter.connected(resumed=resumed)
        parts.results.connected(resumed=resumed)
        if self._draws_reply:
            parts.exchange.clear_the_way()
        for turn in parts.outbox.connected(resumed=resumed):
            parts.router.expect(turn, now, optional=True)
        if parts.stream.waiting:
            parts.exchange.stream_resumes()
        for turn in parts.stream.unanswered:
            turn.hear_afresh(utterances=0)
            turn.maybe_spoken = True
            parts.exchange.sent(turn, spoken=True)
        typed_at = min((turn.stream_position for turn in parts.outbox.unanswered), default=0)
        parts.stream.connected(typed_at, parts.outbox.flush)
        parts.first_up.set()
        parts.greet()
        parts.settle()

    def link_down(self) -> None:
        parts = self._parts
        self._down_since = parts.bus.now()
        if parts.plan.server_detects:
            parts.floor.end_speech()
        self._call_may_be_lost = bool(parts.plan.tools and parts.router.live)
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
        return self._diagnosis.cause_of(
            failure, cause, lasted=self._parts.bus.now() - self._up_since
        )

    def outlasts(self, failure: LinkError) -> bool:
        parts = self._parts
        reachable = failure.stage in ("setup", "active")
        if reachable and parts.link.retries.ever_up and self._diagnosis.step_back(failure):
            parts.link.retries.recovered()
            parts.link.restart(str(failure))
            return True
        return parts.standby.outlasts(failure)

    def notes_overflowed(self) -> None:
        self._notes_overflowed = True

    def note_handle(self, update: Resumption) -> None:
        parts = self._parts
        if update.handle and update.consumed_index is not None:
            parts.outbox.consumed(update.consumed_index)
        unfinished = (t.id for t in parts.book.open if not t.closed or t.has_open_calls)
        parts.checkpoints.take(update, next(unfinished, parts.book.next_id))

    def save_handle(self) -> None:
        """A process that continues knows only the records, so its handle must lack nothing."""
        parts = self._parts
        if self._archive:
            whole = parts.checkpoints.holds_all(parts.book.next_id) and self._nothing_is_owed()
            handle = parts.checkpoints.handle if whole else None
            if handle != self._saved:
                self._saved = handle
                self._archive.keep_handle(
                    SavedHandle(handle, parts.plan.origin) if handle else None
                )

    def closing(self) -> None:
        """What is open now will be ended here, without the server's knowing."""
        self._spoiled = not self._nothing_is_owed()
        self.save_handle()

    def _nothing_is_owed(self) -> bool:
        parts = self._parts
        open_turns = any(not turn.closed for turn in parts.book.open)
        owed = open_turns or parts.calls.open or parts.results.outstanding or parts.notes
        return not (owed or self._spoiled or self._notes_overflowed)

    def tick(self, now: float) -> None:
        parts, link = self._parts, self._parts.link
        link.tick(now)
        if not link.up:
            return
        parts.results.tick(now)
        if self._opening_reply and now > self._up_since + OPENING_REPLY_WAIT:
            if self.awaits_opening_reply and not self._opening_reply.begun:
                parts.router.close(self._opening_reply, now)
            self._opening_reply = None
        running = parts.calls.blocking
        if late := parts.replies.overdue(now, alive_at=link.alive_at, tool_running=running):
            self._reply_overdue(late, now)
        if link.leave_by is not None and now >= link.leave_by:
            link.restart("the server is about to close the connection")

    def hand_over_if_quiet(self) -> None:
        parts, link = self._parts, self._parts.link
        if link.leave_by is None or parts.checkpoints.is_behind:
            return
        if not (parts.calls.open or parts.results.undelivered or parts.outbox.unanswered):
            link.restart("the server is about to close the connection")

    def _reply_overdue(self, response: Response, now: float) -> None:
        parts, turn = self._parts, response.turn
        if turn is None or (response.optional_and_unbegun and not self._was_swallowed(turn)):
            parts.router.close(response, now)
            if turn:
                parts.outbox.resend_consumed(turn)
            return
        parts.bus.emit(Stalled(at=now, turn_id=turn.id))
        for behind in parts.outbox.unanswered:  # each will get at least one try of its own
            behind.stalls = max(behind.stalls, turn.stalls)
        turn.stalls += 1
        if turn.stalls > 1:
            parts.checkpoints.renounce()
        parts.link.restart("the reply is overdue")
        if turn.stalls > STALLS_RETRIED:
            parts.give_up(turn, "unanswered", "the server never replied")
            parts.bus.problem("no_reply", "Three connections gave no reply to this turn.", turn.id)

    def _was_swallowed(self, turn: Draft) -> bool:
        """Speech that the model only chose not to answer would have been transcribed."""
        suspect = turn.id < self._suspect_until and not turn.stalls
        return suspect and turn.awaits_transcript and not turn.answered

    def _drop_stale_speech(self, now: float) -> None:
        parts = self._parts
        for turn in [*parts.outbox.unanswered, *parts.stream.unanswered]:
            ended = turn.timing.speech_ended
            if turn.utterances and ended is not None and now - ended > STALE_SPEECH:
                parts.give_up(turn, "unanswered", "the link was down for too long")
        parts.stream.forget_all_but(STALE_SPEECH)
