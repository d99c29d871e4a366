"""When a turn is over.

A turn completes once no part has any business with it: its input has gone, its replies have ended,
its calls are answered and its sound has been heard. Turns complete oldest first. Only the user's
transcript is not waited for beyond a moment, since it may never come, and can amend the turn.
"""

from dataclasses import dataclass

from ...tools.call import CallStatus
from .compaction import Compactor
from .draft import Draft
from .floor import Floor
from .link import Link
from .model_context import ModelContext
from .outbox import Outbox
from .playout import Playout
from .ports import Line
from .replies import Replies
from .reporter import Reporter
from .results import Results
from .turns import Turns

TRANSCRIPT_WAIT = 1.0
BAD_TURNS_BEFORE_FRESH_START = 2


@dataclass(eq=False, repr=False)
class Completion:
    _report: Reporter
    _link: Link
    _playout: Playout
    _turns: Turns
    _replies: Replies
    _results: Results
    _context: ModelContext
    _compactor: Compactor
    _outbox: Outbox
    _floor: Floor

    def __post_init__(self) -> None:
        self._free_since: tuple[Draft, float] | None = None
        """The oldest turn, and since when it has lacked nothing but a transcript."""
        self._bad_turns = 0

    @property
    def has_work(self) -> bool:
        """For a connection."""
        return bool(self._turns.open) or self._results.undelivered

    @property
    def quiet(self) -> bool:
        awaited = self._results.undelivered and not self._link.suspended
        return not (self._turns.open or self._playout.busy or awaited)

    @property
    def is_idle(self) -> bool:
        """Any open turn waits only for a transcript, or for a call that the model does not."""
        owed = self._results.undelivered or any(map(self._is_owed_something, self._turns.open))
        return not (owed or self._playout.busy)

    def is_under_way(self, turn: Draft) -> bool:
        """Apart from its sound."""
        return self._is_owed_something(turn) or turn.awaits_calls(self._report.now())

    def may_be_unheard(self, turn: Draft) -> bool:
        """Speech that was talked over, and drew not even a transcript, may have gone nowhere."""
        if not (turn.utterances and not turn.transcribed and self._outbox.is_unanswered(turn)):
            return False
        later = (each for each in self._turns.open if each.id > turn.id)
        return any(self._outbox.is_waiting(t) or self._replies.live_for(t) for t in later)

    def complete_ready(self) -> list[Draft]:
        now, completed = self._report.now(), list[Draft]()
        while self._turns.open:
            turn = self._turns.open[0]
            if (
                self.is_under_way(turn)
                or self._playout.is_playing(turn.id)
                or self.may_be_unheard(turn)
            ):
                self._free_since = None
                break
            if self._free_since is None or self._free_since[0] is not turn:
                self._free_since = turn, now
            if turn.awaits_transcript and now < self._free_since[1] + TRANSCRIPT_WAIT:
                break
            completed.append(self._turns.complete_oldest())
        for turn in completed:
            self._completed(turn)
        return completed

    def complete_all(self, reason: str) -> None:
        """Stop waiting. What has been heard so far is what the records will say."""
        playout = self._playout
        for turn in (turn for turn in self._turns.open if not turn.verdict):
            if not turn.answered:
                turn.judge("unanswered", reason)
            elif playout.is_playing(turn.id) or not (turn.interrupted or self._has_said_all(turn)):
                turn.judge("incomplete", reason)
        for turn in [self._turns.complete_oldest() for _ in range(len(self._turns.open))]:
            self._completed(turn)
        playout.cut()

    def _has_said_all(self, turn: Draft) -> bool:
        """The words before a call are whole, and the end may just have cancelled that call."""
        awaited = [call for call in turn.calls.values() if not (call.background or call.taken_up)]
        cancelled = any(call.status is CallStatus.CANCELLED for call in awaited)
        amid_calls = awaited and not turn.overtaken and (cancelled or self.is_under_way(turn))
        return self._playout.is_whole(turn.id) and not amid_calls

    def _is_owed_something(self, turn: Draft) -> bool:
        return (
            turn is self._floor.speaking
            or turn is self._floor.protected
            or turn.handing_over
            or self._outbox.holds(turn)
            or self._replies.holds(turn)
            or self._results.holds(turn)
        )

    def _completed(self, turn: Draft) -> None:
        outcome, reason = turn.outcome
        dropped = outcome == "unanswered" and turn.user_text and not turn.closed
        unheeded = [Line("user", turn.user_text)] if dropped else []
        if unheeded := unheeded + self._outbox.forget(turn):
            self._context.doubt(unheeded, turn.id + 1)
        self._results.turn_completed(turn)
        self._compactor.turn_completed(turn)
        self._link.retries.turn_completed()
        bad = outcome in ("empty", "rejected")
        self._bad_turns = self._bad_turns + 1 if bad else 0
        if bad:
            message = f"The reply was {outcome}: {reason or 'the server gave no reason'}."
            self._report.problem(f"turn_{outcome}", message, turn.id)
        if self._bad_turns == BAD_TURNS_BEFORE_FRESH_START:
            self._bad_turns = 0
            self._context.start_afresh("empty or rejected replies")
