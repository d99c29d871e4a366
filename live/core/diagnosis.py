"""Works out what a close was really about, and removes the cause where that is ours to remove.

A provider can only classify the words of a close, and services use the same words for different
things. The conversation knows more: whether it was idle, how full its context is, what it has just
changed, and which input was waiting. Nothing is blamed on one close alone, unless it cannot fit.
"""

from dataclasses import dataclass

from ..errors import LinkError
from .checkpoints import Checkpoints
from .compaction import Compactor
from .completion import Completion
from .inputs import Cause
from .link import Link
from .model_context import ModelContext
from .outbox import Outbox
from .plan import Plans
from .reporter import Reporter
from .tokens import estimate_tokens
from .usage import Meter

IDLE_AFTER = 25.0
"""A connection that ends after this many seconds without input was idle, whatever it is told."""
OVERFLOWS_RETRIED = 3

_REFUSED = (Cause.REFUSED, Cause.BAD_INPUT)
_CURED = Cause.DROPPED
"""With the cause removed, what is left is a connection to replace."""


@dataclass(eq=False, repr=False)
class Diagnosis:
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
