"""What to do when a connection ends, stalls or says that it is about to end.

The aim is that the user notices nothing. A drop is retried within a budget; a stall is cured by a
new connection, on which the input goes again; a connection that is leaving is left at a quiet
moment. Only when nothing is left to try does the failure come back to the caller.
"""

from dataclasses import dataclass

from ..errors import LinkError
from ..events import Stalled
from .calls import Calls
from .checkpoints import Checkpoints
from .continuity import Continuity
from .diagnosis import Diagnosis
from .draft import Draft
from .inputs import Cause, Lost
from .link import Link
from .outbox import Outbox
from .plan import Plans
from .replies import Replies, Reply
from .reporter import Reporter
from .results import Results

STALLS_RETRIED = 2

_LEAVING = "the server is about to close the connection"


@dataclass(eq=False, repr=False)
class Recovery:
    _report: Reporter
    _plans: Plans
    _link: Link
    _checkpoints: Checkpoints
    _replies: Replies
    _results: Results
    _outbox: Outbox
    _calls: Calls
    _diagnosis: Diagnosis
    _continuity: Continuity

    def recover(self, lost: Lost) -> bool:
        """Say whether there is anything left to try."""
        failure, link, retries = lost.error, self._link, self._link.retries
        cause = self._diagnosis.cause_of(failure, lost.cause)
        retry = retries.after(failure, cause, resuming=link.resuming, now=self._report.now())
        if retry is None:
            reachable = failure.stage in ("setup", "active") and retries.ever_up
            if stepped_back := reachable and self._diagnosis.step_back(failure):
                retries.recovered()
                self._continuity.restart(str(failure))
            return stepped_back
        if retry.doze:
            self._continuity.suspend("the server closes idle connections", doze=True)
            return True
        if retry.drop_checkpoint and self._checkpoints.token:
            why = failure.reason or str(failure).rstrip(".")
            message = f"Going on from the turns so far, since resuming failed ({why})."
            self._report.problem("handle_refused", message)
            if cause is Cause.STALE_CHECKPOINT:
                self._checkpoints.discard()
            else:
                self._checkpoints.renounce(failed=True)
        self._continuity.restart(str(failure), retry.delay)
        return True

    def give_up(self, failure: LinkError) -> LinkError:
        self._checkpoints.go_back()  # a fresh connection did no better, so it was not to blame
        if attempts := self._link.retries.attempts:
            failure.args = (f"Gave up after {attempts} attempts to reconnect. {failure}",)
        return failure

    def tick(self, now: float) -> None:
        if not self._link.up:
            return
        self._results.tick(now)
        if self._replies.live and self._is_overdue(first := self._replies.live[0], now):
            self._chase(first, now)
        if self._link.leave_by is not None and now >= self._link.leave_by:
            self._continuity.restart(_LEAVING)

    def leave_if_quiet(self) -> None:
        if self._link.leave_by is not None and self._continuity.can_move:
            self._continuity.restart(_LEAVING)

    def _is_overdue(self, reply: Reply, now: float) -> bool:
        plan = self._plans.current
        if reply.is_over:
            return False
        if (
            self._calls.blocking
            or not self._link.takes_input
            or (reply.turn and reply.turn.has_open_calls)
        ):
            reply.sign_of_life(now)
        if reply.may_be_declined:
            # On a dead link the silence is no choice, and the input must be kept for the next.
            return self._link.alive_at > reply.last_sign + plan.decline_timeout
        return now > reply.last_sign + plan.reply_timeout

    def _chase(self, reply: Reply, now: float) -> None:
        turn = reply.turn
        if turn is None or (reply.may_be_declined and not self._was_swallowed(turn)):
            self._replies.stop_awaiting(reply)
            if turn:
                self._outbox.resend_included(turn)
            return
        self._report.emit(Stalled(at=now, turn_id=turn.id))
        for behind in self._outbox.unanswered:  # each will get at least one try of its own
            behind.share_stalls(turn)
        if (stalls := turn.count_setback("stall")) > 1:
            self._checkpoints.renounce()
        self._continuity.restart("the reply is overdue")
        if stalls > STALLS_RETRIED:
            self._outbox.give_up(turn, "unanswered", "the server never replied")
            self._report.problem(
                "no_reply", "Three connections gave no reply to this turn.", turn.id
            )

    def _was_swallowed(self, turn: Draft) -> bool:
        """Speech that the model only chose not to answer would have been transcribed."""
        suspect = turn.id < self._continuity.first_safe_turn and not turn.setbacks["stall"]
        return suspect and turn.awaits_transcript and not turn.answered
