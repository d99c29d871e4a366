"""Carries the conversation over from one connection to the next."""

import asyncio
from typing import TYPE_CHECKING

from ..errors import LinkError
from ..providers.gemini.closes import Cause
from ..providers.gemini.decode import Resumption, ServerMessage
from .checkpoints import SEED
from .diagnosis import Diagnosis
from .stalls import Stalls

if TYPE_CHECKING:
    from .conversation import Conversation

STALE_SPEECH = 30.0
"""With suspension on, speech that has waited this many seconds for a link is not sent."""


class Continuity:
    """A `LinkHost`."""

    def __init__(self, parts: "Conversation") -> None:
        self._parts = parts
        self._diagnosis = Diagnosis(parts)
        self._stalls = Stalls(parts)
        self._draws_reply = False
        self._down_since = self._up_since = 0.0

    async def opening(self) -> None:
        compactor = self._parts.keeper.compactor
        if compactor.full and compactor.task:
            await asyncio.wait([compactor.task])

    def first_frames(self) -> list[bytes]:
        parts, checkpoints = self._parts, self._parts.checkpoints
        first = checkpoints.first_missing()
        if parts.notes.overflowed or (first == SEED and not checkpoints.is_last_resort):
            checkpoints.renounce()
        if (handle := checkpoints.handle) is None:
            first, lines = SEED, parts.keeper.seed()
        else:
            lines = [] if first is None else parts.keeper.catch_up(first)
        checkpoints.opening(first if lines else None)
        self._draws_reply = bool(lines) and parts.plan.profile.seeding == "closed_turn"
        return parts.plan.setup.frames(handle, lines)

    def link_up(self, *, resumed: bool) -> None:
        parts, now = self._parts, self._parts.bus.now()
        self._up_since = now
        self._stalls.connected(resumed=resumed)
        if self._draws_reply:
            parts.seed_reply.expect(now)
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
        self._stalls.disconnected()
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
        lasted = self._parts.bus.now() - self._up_since
        return self._diagnosis.cause_of(failure, cause, lasted=lasted)

    def outlasts(self, failure: LinkError) -> bool:
        parts = self._parts
        reachable = failure.stage in ("setup", "active")
        if reachable and parts.link.retries.ever_up and self._diagnosis.step_back(failure):
            parts.link.retries.recovered()
            parts.link.restart(str(failure))
            return True
        return parts.standby.outlasts(failure)

    def note_handle(self, update: Resumption) -> None:
        parts = self._parts
        if update.handle and update.consumed_index is not None:
            parts.outbox.consumed(update.consumed_index)
        unfinished = (t.id for t in parts.book.open if not t.closed or t.has_open_calls)
        parts.checkpoints.take(update, next(unfinished, parts.book.next_id))

    def tick(self, now: float) -> None:
        parts, link = self._parts, self._parts.link
        link.tick(now)
        if not link.up:
            return
        parts.results.tick(now)
        parts.seed_reply.tick(now, input_waits=bool(parts.book.open or parts.stream.waiting))
        self._stalls.tick(now)
        if link.leave_by is not None and now >= link.leave_by:
            link.restart("the server is about to close the connection")

    def hand_over_if_quiet(self) -> None:
        parts, link = self._parts, self._parts.link
        if link.leave_by is None or parts.checkpoints.is_behind:
            return
        if not (parts.calls.open or parts.results.undelivered or parts.outbox.unanswered):
            link.restart("the server is about to close the connection")

    def _drop_stale_speech(self, now: float) -> None:
        parts = self._parts
        for turn in [*parts.outbox.unanswered, *parts.stream.unanswered]:
            ended = turn.timing.speech_ended
            if turn.utterances and ended is not None and now - ended > STALE_SPEECH:
                parts.give_up(turn, "unanswered", "the link was down for too long")
        parts.stream.forget_all_but(STALE_SPEECH)
