"""What has to reach the model before the next input, or it would answer without knowing.

Notes, reminders and results that no connection would take are not sent as they arise, because
anything that is sent may interrupt a reply. They go in a lull, or just ahead of the user's input.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from ...tools.ledger import Answer
from .draft import Draft
from .link import Link
from .model_context import ModelContext
from .pending_context import PendingContext
from .plan import Plans
from .ports import Line
from .replies import Replies
from .results import Results, wants_a_word
from .retelling import describe_late, note
from .turns import Turns

IN_FLIGHT = 0.5
"""Seconds. A reply that the server has begun by itself may lack what was sent this lately."""


@dataclass(eq=False, repr=False)
class Briefing:
    _plans: Plans
    _link: Link
    _turns: Turns
    _replies: Replies
    _results: Results
    _context: ModelContext
    _pending: PendingContext

    def before_input(self, turn: Draft, *, spoken: bool) -> None:
        plan = self._plans.current
        self._link.retries.input_sent()
        turn.run_under(plan)
        if plan.speech_interrupts if spoken else plan.typing_interrupts:
            self._replies.overtake(
                "speech" if spoken else "text" if turn.user_text else "application"
            )
        self.tell_all(turn.id)
        self._results.take_unspoken()  # the reply to this input can speak of them

    def after_speech(self) -> None:
        """Its reply can also speak of results that went out while the user was talking."""
        self._results.take_unspoken(IN_FLIGHT if self._plans.current.server_detects else 0.0)

    def tell_all(self, before_turn: int) -> None:
        self._results.release_inherited()
        for untold in self._results.take_untold():
            self._context.tell(self._in_words(*untold))
        self._context.remind()
        self._pending.send(before_turn)

    def results_to_speak_of(self, *, all_calls: bool) -> tuple[Draft, list[Line]] | None:
        """A turn, and the results in words that should draw its reply. The rest become notes."""
        untold = self._results.take_untold()
        if all_calls or any(wants_a_word(*each) for each in untold):
            self._results.release_inherited()  # now, so that one prompt has their results too
            untold += self._results.take_untold()
        for each in untold:
            if not wants_a_word(*each):
                self._context.tell(self._in_words(*each))
        if not (aloud := [each for each in untold if wants_a_word(*each)]):
            return None
        return self._turn_for(turn for turn, _ in aloud), [self._in_words(*each) for each in aloud]

    def ask_about_results(self) -> None:
        if asked_in := self._results.take_unspoken():
            self._replies.ask(self._turn_for(asked_in))

    def tell_notes(self) -> None:
        unannounced = self._plans.current.server_detects  # then there is no moment before input
        if unannounced:
            self._context.remind()
        if (self._pending.fresh or unannounced) and not self._replies.live:
            self._pending.send(self._turns.next_id)

    def _turn_for(self, asked_in: Iterable[Draft]) -> Draft:
        """The turn in which the model is to speak of results: their own, if that still waits."""
        waiting = (turn for turn in asked_in if turn.is_open_to(self._plans.newest))
        turn = next(waiting, None) or self._turns.begin(self._plans.current)
        turn.reopen()
        return turn

    def _in_words(self, turn: Draft, answer: Answer) -> Line:
        asked_by = "" if turn.words_are_blocked else turn.user_text
        return note(self._context.within_limit(describe_late(answer.call, asked_by)))
