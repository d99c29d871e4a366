"""Works out what a close was really about, and removes the cause where that is ours to remove."""

from typing import TYPE_CHECKING

from ..errors import LinkError
from ..providers.gemini.closes import Cause
from .usage import estimate_tokens

if TYPE_CHECKING:
    from .conversation import Conversation

IDLE_AFTER = 25.0
"""A connection that ends after this many seconds without input was idle, whatever it is told."""
OVERFLOWS_RETRIED = 3

_REFUSED = (Cause.REFUSED, Cause.BAD_INPUT)
_CURED = Cause.DROPPED
"""With the cause removed, what is left is a connection to replace."""


class Diagnosis:
    def __init__(self, parts: "Conversation") -> None:
        self._parts = parts

    def cause_of(self, failure: LinkError, cause: Cause, *, lasted: float) -> Cause:
        parts, retries = self._parts, self._parts.link.retries
        if cause in (Cause.RATE_LIMIT, Cause.QUOTA):
            parts.keeper.meter.notify(failure.reason or str(failure))
        if cause is Cause.NO_MARKS:
            return self._without_marks(failure)
        if cause in (Cause.IDLE, Cause.DROPPED):
            unused = cause is Cause.IDLE or (lasted >= IDLE_AFTER and not retries.had_input)
            idle = unused and parts.link.up and not (parts.book.open or parts.results.undelivered)
            return Cause.IDLE if idle else Cause.DROPPED
        if self._overflowed(cause):
            self._make_room(failure)
            return Cause.CONTEXT_FULL
        if self._is_about_a_change(failure, cause):
            return _CURED
        if cause is Cause.BAD_INPUT and parts.link.up:
            # The same words end healthy calls too, so an input is blamed only the second time.
            for turn in parts.outbox.unanswered:
                turn.refusals += 1
                if turn.refusals > 1:
                    parts.give_up(turn, "rejected", failure.reason)
        return cause

    def step_back(self, failure: LinkError) -> bool:
        """Undo an update, or else a move to a fresh connection. Say whether there was one."""
        parts = self._parts
        if parts.switch.undo(failure):
            return True
        if went_back := parts.checkpoints.has_untried_spare and parts.keeper.go_back():
            parts.bus.problem("reseed_refused", f"{failure} The earlier connection is resumed.")
        return went_back

    def _is_about_a_change(self, failure: LinkError, cause: Cause) -> bool:
        parts, retries = self._parts, self._parts.link.retries
        if cause is Cause.RATE_LIMIT:
            return parts.switch.undo(failure, if_model_changed=True)
        if cause is Cause.EXPIRED and not retries.renewable:
            return self.step_back(failure)  # a token may be good for resuming, and for no more
        refused = cause in _REFUSED and (failure.stage == "setup" or retries.refusals > 0)
        denied = cause in (Cause.QUOTA, Cause.DENIED)
        if (undone := (refused or denied) and parts.switch.undo(failure)) and denied:
            retries.denied()
        return undone

    def _without_marks(self, failure: LinkError) -> Cause:
        parts = self._parts
        if parts.plan.setup.detection is not None:
            return Cause.BAD_INPUT
        parts.switch.stop_marking_speech()
        parts.keeper.demand_switch("new settings")
        message = f"The server takes no marks around speech ({failure.reason.rstrip('.')})."
        parts.bus.problem("server_detection", f"{message} It now finds the speech itself.")
        return Cause.NO_MARKS

    def _overflowed(self, cause: Cause) -> bool:
        parts, retries = self._parts, self._parts.link.retries
        if not parts.link.up or cause is not Cause.BAD_INPUT:
            return parts.link.up and cause is Cause.CONTEXT_FULL
        # The service has no words of its own for a full context.
        typed = sum(estimate_tokens(turn.user_text) for turn in parts.outbox.unanswered)
        threshold = parts.plan.agent.compaction.background_threshold * parts.plan.window
        seed_suspected = parts.keeper.seed_was_shrunk or not (retries.had_input or retries.proven)
        nearly_full = parts.keeper.meter.usage.context_tokens + typed >= threshold
        return nearly_full or (seed_suspected and self._seed_may_be_too_large)

    @property
    def _seed_may_be_too_large(self) -> bool:
        return self._parts.checkpoints.seed_unproven and self._parts.keeper.seed_can_shrink

    def _make_room(self, failure: LinkError) -> None:
        parts, inputs = self._parts, self._parts.outbox.unanswered
        parts.checkpoints.discard()
        blamed = [turn for turn in inputs if estimate_tokens(turn.user_text) > parts.plan.room]
        if not blamed and self._seed_may_be_too_large:
            parts.keeper.shrink_seed()
            return
        if not blamed:
            parts.keeper.compactor.overflowed()
            for turn in inputs:
                turn.overflows += 1
            blamed = [turn for turn in inputs if turn.overflows > OVERFLOWS_RETRIED]
        for turn in blamed:
            parts.give_up(turn, "rejected", failure.reason)
