"""Works out what a close was really about, and removes the cause where that is ours to remove."""

from typing import TYPE_CHECKING

from .context.usage import estimate_tokens
from .errors import LinkError
from .protocol.closes import Cause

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
        return (refused or cause in (Cause.QUOTA, Cause.DENIED)) and parts.switch.undo(failure)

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
        parts = self._parts
        # The service has no words of its own for a full context.
        threshold = parts.plan.agent.compaction.background_threshold
        nearly_full = parts.keeper.meter.usage.context_share >= threshold
        full = cause is Cause.CONTEXT_FULL or (cause is Cause.BAD_INPUT and nearly_full)
        return full and parts.link.up

    def _make_room(self, failure: LinkError) -> None:
        parts = self._parts
        for turn in parts.outbox.unanswered:
            turn.overflows += 1
            too_large = estimate_tokens(turn.user_text) > parts.plan.room
            if too_large or turn.overflows > OVERFLOWS_RETRIED:
                parts.give_up(turn, "rejected", failure.reason)
        seed_too_large = parts.checkpoints.seed_unproven and parts.keeper.shrink_seed()
        parts.checkpoints.discard()
        if not seed_too_large:
            parts.keeper.compactor.overflowed()
