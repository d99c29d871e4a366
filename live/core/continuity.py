"""Carries the conversation over from one connection to the next.

A connection ends in many ways: it drops, stalls, expires, or is given up for a new window or new
settings. All of them come through here, so each part is told in the same order that the old one is
gone, and then that a new one is up.
"""

from dataclasses import dataclass

from .calls import Calls
from .checkpoints import Checkpoints
from .floor import Floor
from .inputs import Checkpoint
from .link import Link
from .model_context import ModelContext
from .outbox import Outbox
from .plan import Plans
from .playout import Playout
from .ports import Opening
from .replies import Replies
from .reporter import Reporter
from .results import Results
from .turns import Turns

TRANSCRIPT_PATIENCE = 10.0
"""Seconds after a turn for which a move waits for its words."""


@dataclass(eq=False, repr=False)
class Continuity:
    _report: Reporter
    _plans: Plans
    _link: Link
    _checkpoints: Checkpoints
    _playout: Playout
    _turns: Turns
    _replies: Replies
    _results: Results
    _context: ModelContext
    _outbox: Outbox
    _floor: Floor
    _calls: Calls

    def __post_init__(self) -> None:
        self.first_safe_turn = 0
        """Before it, input may be swallowed by a call that was lost on its way here."""
        self._call_may_be_lost = self._ended_in_mid_turn = False

    @property
    def can_move(self) -> bool:
        """Whether to leave now would lose nothing. A seed has to wait for the turn's record."""
        if self._calls.open or self._results.undelivered or self._outbox.unanswered:
            return False
        if self._checkpoints.token:
            return not self._checkpoints.is_behind
        lately = self._report.wall_time() - TRANSCRIPT_PATIENCE
        answered = (turn for turn in self._turns.untranscribed if turn.answered)
        words_may_come = any((turn.completed_at or 0) > lately for turn in answered)
        return not (self._turns.open or words_may_come)

    def opening(self) -> Opening:
        token, history = self._context.opening(self._outbox.to_resend)
        open_calls, dismissed = self._results.unsettled if token else ((), ())
        return Opening(self._plans.current, token, history, open_calls, dismissed)

    def connected(self) -> None:
        wire, resumed = self._link.ready(), self._link.resuming
        self.first_safe_turn = self._turns.next_id if resumed and self._call_may_be_lost else 0
        self._outbox.drop_stale_speech()
        self._context.connected(resumed=resumed)
        self._results.connected(resumed=resumed)
        self._outbox.connected(wire, self._turns.first_unfinished_id, resumed=resumed)

    def restart(self, reason: str, delay: float | None = None) -> None:
        """Close this connection, then open another."""
        was_up = self._link.up
        self._link.restart(reason, delay)
        if was_up:
            self._disconnected()

    def suspend(self, reason: str, *, doze: bool = False) -> None:
        was_up = self._link.up
        if not doze and self._plans.current.tools and not all(r.begun for r in self._replies.live):
            self._checkpoints.renounce()  # it may hold a call that we will never see
        self._link.suspend(reason, doze=doze)
        if was_up:
            self._disconnected()

    def checkpointed(self, checkpoint: Checkpoint) -> None:
        if checkpoint.exact:
            self._outbox.checkpointed(checkpoint.unconfirmed)
        unfinished = (
            turn.id
            for turn in self._turns.open
            if not turn.closed or turn.has_open_calls or self._results.holds(turn)
        )
        first = min([next(unfinished, self._turns.next_id), *self._context.unconfirmed_recitals])
        self._checkpoints.take(checkpoint, first)

    def save_checkpoint(self) -> None:
        if self._checkpoints.are_saved:
            spoiled = self._ended_in_mid_turn or self._owes
            self._checkpoints.save(self._turns.next_id, spoiled=spoiled)

    def closing(self) -> None:
        """What is open now will be ended here, without the server's knowing."""
        self._ended_in_mid_turn = self._owes
        self.save_checkpoint()

    @property
    def _owes(self) -> bool:
        in_mid_turn = self._calls.open or any(not turn.closed for turn in self._turns.open)
        return bool(in_mid_turn) or self._results.outstanding or not self._context.is_in_step

    def _disconnected(self) -> None:
        plan = self._plans.current
        streamed = plan.server_detects and self._floor.speaking
        self._call_may_be_lost = bool(plan.tools and (self._replies.live or streamed))
        if streamed:
            self._floor.end_speech()
        self._withdraw_unheard_replies()
        self._calls.disconnected()
        self._replies.disconnected()
        self._playout.break_off()
        self._context.disconnected()
        self._outbox.disconnected()

    def _withdraw_unheard_replies(self) -> None:
        """If only a transcript came, or a guard still holds all that did, the user still waits."""
        needs_sound = self._plans.current.speaks and not self._playout.is_raw
        for reply in self._replies.live:
            turn, broke_off = reply.turn, reply.spoke and not (reply.is_over or reply.discarded)
            if not (turn and broke_off) or turn.calls:
                continue
            if turn.passed_text == "" or (needs_sound and not turn.audio_bytes):
                if turn.count_setback("unheard") == 1:  # or it could be asked for without end
                    self._outbox.take_back_answer(turn)
                self._turns.withdraw_reply(turn)
