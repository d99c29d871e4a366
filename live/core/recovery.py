"""What to do when a connection ends, stalls or says that it is about to end.

The aim is that the user notices nothing. A drop is retried within a budget; a stall is cured by a
new connection, on which the input goes again; a connection that is leaving is left at a quiet
moment. Where that is slow or hopeless, `failover` may have another endpoint. Only when nothing is
left to try does the failure come back to the caller.
"""

from dataclasses import dataclass

from ..errors import LinkError
from ..events import Stalled
from .calls import Calls
from .checkpoints import Checkpoints
from .compaction import Compactor
from .completion import Completion
from .continuity import Continuity
from .draft import Draft
from .failover import Failover
from .inputs import Cause, Lost
from .link import Link
from .model_context import ModelContext
from .outbox import Outbox
from .plan import Plans
from .replies import Replies, Reply
from .reporter import Reporter
from .results import Results
from .tokens import estimate_tokens
from .usage import Meter

IDLE_AFTER = 25.0
"""A connection that ends after this many seconds without input was idle, whatever it is told."""
OVERFLOWS_RETRIED = 3
STALLS_RETRIED = 2

_REFUSED = (Cause.REFUSED, Cause.BAD_INPUT)
_CURED = Cause.DROPPED
"""With the cause removed, what is left is a connection to replace."""
_OVERDUE = "the reply is overdue"
_LEAVING = "the server is about to close the connection"


@dataclass(eq=False, repr=False)
class Diagnosis:
    """Works out what a close was really about, and removes the cause if that is ours to remove.

    Services use the same words for different things. The conversation knows more: whether it was
    idle, how full its context is, what it has just changed, and which input was waiting.
    """

    _report: Reporter
    _plans: Plans
    _link: Link
    _checkpoints: Checkpoints
    _meter: Meter
    _context: ModelContext
    _compactor: Compactor
    _outbox: Outbox
    _completion: Completion

    def cause_of(self, failure: LinkError, cause: Cause) -> Cause:
        link = self._link
        if cause in (Cause.RATE_LIMIT, Cause.QUOTA):
            self._meter.notify(failure.reason or str(failure))
        if cause is Cause.ADAPTED:
            self._context.start_afresh("new settings")
            return cause
        if cause in (Cause.IDLE, Cause.DROPPED):
            lasted = self._report.now() - link.up_since
            unused = cause is Cause.IDLE or (lasted >= IDLE_AFTER and not link.retries.had_input)
            idle = unused and link.up and not self._completion.has_work
            return Cause.IDLE if idle else Cause.DROPPED
        if link.up and (cause is Cause.CONTEXT_FULL or self._may_have_overflowed(cause)):
            self._make_room(failure)
            return Cause.CONTEXT_FULL
        if self._is_about_a_change(failure, cause):
            return _CURED
        if cause is Cause.BAD_INPUT and link.up:
            # The same words end healthy calls too, so an input is blamed only the second time.
            for turn in self._outbox.unanswered:
                if turn.count_setback("refusal") > 1:
                    self._outbox.give_up(turn, "rejected", failure.reason)
        return cause

    def step_back(self, failure: LinkError) -> bool:
        """Undo an update, or else a move to a fresh connection. Say whether there was one."""
        if self._context.undo_change(failure):
            return True
        if went_back := self._checkpoints.has_untried_spare and self._context.go_back():
            self._report.problem("reseed_refused", f"{failure} The earlier connection is resumed.")
        return went_back

    def _is_about_a_change(self, failure: LinkError, cause: Cause) -> bool:
        retries = self._link.retries
        if cause is Cause.RATE_LIMIT:
            return self._plans.model_is_unproven and self._context.undo_change(failure)
        if cause is Cause.EXPIRED and not retries.renewable:
            return self.step_back(failure)  # a token may be good for resuming, and for no more
        refused = cause in _REFUSED and (failure.stage == "setup" or retries.refusals > 0)
        denied = cause in (Cause.QUOTA, Cause.DENIED)
        if (undone := (refused or denied) and self._context.undo_change(failure)) and denied:
            retries.denied()
        return undone

    def _may_have_overflowed(self, cause: Cause) -> bool:
        """A service may have no words of its own for a full context."""
        if cause is not Cause.BAD_INPUT:
            return False
        plan, retries, context = self._plans.current, self._link.retries, self._context
        typed = sum(estimate_tokens(turn.user_text) for turn in self._outbox.unanswered)
        threshold = plan.agent.compaction.background_threshold * plan.window
        seed_suspected = context.seed_was_shrunk or not (retries.had_input or retries.proven)
        nearly_full = self._meter.usage.context_tokens + typed >= threshold
        return nearly_full or (seed_suspected and context.seed_may_be_too_large)

    def _make_room(self, failure: LinkError) -> None:
        inputs, room = self._outbox.unanswered, self._plans.current.room
        self._checkpoints.discard()
        blamed = [turn for turn in inputs if estimate_tokens(turn.user_text) > room]
        if not blamed and self._context.seed_may_be_too_large:
            self._context.shrink_seed()
        elif not blamed:
            self._compactor.overflowed()
            blamed = [turn for turn in inputs if turn.count_setback("overflow") > OVERFLOWS_RETRIED]
        for turn in blamed:
            self._outbox.give_up(turn, "rejected", failure.reason)


@dataclass(eq=False, repr=False)
class LinkRecovery:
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
    _failover: Failover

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
            return stepped_back or self._failover.rather_than_give_up(failure)
        if self._failover.rather_than_retry(failure, cause, retry.delay):
            return True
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
        if others := self._failover.other_failures():
            last = f"At {self._plans.current.address}: {failure}"
            failure.args = (" ".join(["Every endpoint has failed.", *others, last]),)
        return failure

    def tick(self, now: float) -> None:
        if not self._link.up:
            self._failover.tick(now)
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
        has_a_cure = turn.id < self._continuity.first_safe_turn and stalls == 1
        if has_a_cure or not self._failover.rather_than_wait(_OVERDUE):
            self._continuity.restart(_OVERDUE)
        if stalls > STALLS_RETRIED:
            self._outbox.give_up(turn, "unanswered", "the server never replied")
            self._report.problem(
                "no_reply", "Three connections gave no reply to this turn.", turn.id
            )

    def _was_swallowed(self, turn: Draft) -> bool:
        """Speech that the model only chose not to answer would have been transcribed."""
        suspect = turn.id < self._continuity.first_safe_turn and not turn.setbacks["stall"]
        return suspect and turn.awaits_transcript and not turn.answered
