"""What to do when a reply that is owed does not come."""

from typing import TYPE_CHECKING

from ..events import Stalled
from ..providers.gemini.router import Response
from .draft import Draft

if TYPE_CHECKING:
    from .conversation import Conversation

STALLS_RETRIED = 2


class Stalls:
    def __init__(self, parts: "Conversation") -> None:
        self._parts = parts
        self._call_may_be_lost = False
        """A call that was on its way here when the link dropped swallows the next input."""
        self._first_safe_turn = 0

    def disconnected(self) -> None:
        self._call_may_be_lost = bool(self._parts.plan.tools and self._parts.router.live)

    def connected(self, *, resumed: bool) -> None:
        suspect = resumed and self._call_may_be_lost
        self._first_safe_turn = self._parts.book.next_id if suspect else 0

    def tick(self, now: float) -> None:
        parts = self._parts
        running = parts.calls.blocking
        if late := parts.replies.overdue(now, alive_at=parts.link.alive_at, tool_running=running):
            self._overdue(late, now)

    def _overdue(self, response: Response, now: float) -> None:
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
        suspect = turn.id < self._first_safe_turn and not turn.stalls
        return suspect and turn.awaits_transcript and not turn.answered
