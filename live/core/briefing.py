"""What follows when input goes out and when its answer comes: the two sides' meeting point."""

from dataclasses import replace
from typing import TYPE_CHECKING

from ...tools.ledger import Answer
from ..providers.gemini import encode as client
from ..providers.gemini.decode import FunctionCall
from ..providers.gemini.encode import Line
from ..values import Tokens
from .draft import Draft
from .retelling import describe_late, note

if TYPE_CHECKING:
    from .conversation import Conversation

BAD_TURNS_BEFORE_SWITCH = 2


class Exchange:
    """The outbox's `InputWatcher`, the results' `ResultWatcher` and the replies' `ReplyHost`."""

    def __init__(self, parts: "Conversation") -> None:
        self._parts = parts
        self._bad_turns = 0

    def sending(self, turn: Draft, *, spoken: bool) -> None:
        parts, now = self._parts, self._parts.bus.now()
        parts.link.retries.input_sent()
        if not turn.answered:
            turn.settings = parts.plan.settings
        if parts.floor.speech_interrupts if spoken else parts.plan.profile.typed_turn_interrupts:
            parts.router.overtake(now)
        self.clear_the_way()
        self._tell_all(turn.id)

    def stream_resumes(self) -> None:
        """A burst of the microphone is about to go out, and any speech in it needs all we know."""
        parts = self._parts
        self.clear_the_way()
        if not (parts.outbox.unanswered or parts.stream.unanswered):
            self.use_lull()
        self._tell_all(parts.book.first_unfinished_id)

    def clear_the_way(self) -> None:
        """A call that was open when the last connection ended would swallow the next input."""
        for _ in range(self._parts.results.answer_stale()):
            self._parts.router.expect_empty(self._parts.bus.now())

    def sent(self, turn: Draft, *, spoken: bool) -> None:
        parts, now = self._parts, self._parts.bus.now()
        if not turn.answered:
            turn.timing = replace(turn.timing, sent=now)
        parts.router.expect(turn, now, optional=spoken and parts.plan.may_decline)
        parts.checkpoints.input_sent(parts.link.next_index - 1, turn.id)

    def result_sent(self, turn: Draft, answer: Answer) -> None:
        self._parts.replies.expect_reaction(turn, answer)

    def result_taken(self, call_id: str, turn: Draft) -> None:
        self._parts.calls.taken_up(call_id, turn)

    def answering(self, turn: Draft) -> None:
        parts = self._parts
        # A server that signals no speech may answer it before it has transcribed it.
        spoken = turn.utterances or (turn.maybe_spoken and parts.microphone.heard_a_voice)
        parts.microphone.voice_answered()
        if not (spoken or turn.user_text or parts.link.retries.had_input):
            turn.unprompted = True
        elif spoken:
            parts.link.retries.input_sent()
        parts.notes.taken_in(turn.id)
        parts.checkpoints.answered()
        parts.switch.answered(turn)
        parts.outbox.answered(turn)
        parts.stream.answered(turn)
        parts.results.reacted(turn)
        if spoken or turn.user_text:
            parts.calls.dispatcher.effects.user_moved_on(turn.id)
        parts.link.retries.answered()

    def call(self, turn: Draft | None, call: FunctionCall, *, unwanted: bool) -> None:
        self._parts.calls.request(turn, call, unwanted=unwanted)

    def cancel_calls(self, ids: tuple[str, ...]) -> None:
        self._parts.calls.cancel(ids)

    def billed(self, tokens: Tokens, turn: Draft | None, calls: int) -> None:
        self._parts.keeper.meter.bill(tokens, turn, calls)

    def stray_turn_complete(self) -> None:
        self._parts.results.give_up_on_stale(self._parts.bus.now())

    def awaits_result(self, turn: Draft) -> bool:
        return self._parts.results.holds(turn)

    def use_lull(self) -> None:
        """Send what might interrupt a reply, now that there is none to interrupt."""
        parts = self._parts
        untold = parts.results.take_untold()
        if any(_wants_a_word(*each) for each in untold):
            self.clear_the_way()  # now, so that one prompt has the results of stale calls too
            untold += parts.results.take_untold()
        for each in untold:
            if not _wants_a_word(*each):
                parts.keeper.tell(self._in_words(*each))
        if aloud := [each for each in untold if _wants_a_word(*each)]:
            self._prompt_with(aloud)
        if parts.plan.server_detects:  # the next input will come unannounced
            parts.keeper.remind()
        if (parts.notes.fresh or parts.plan.server_detects) and not parts.router.live:
            parts.notes.send(parts.book.next_id)

    def completed(self, turn: Draft) -> None:
        parts = self._parts
        unheeded = parts.outbox.is_unanswered(turn) or turn in parts.stream.unanswered
        parts.outbox.forget(turn)
        parts.stream.forget(turn)
        parts.results.turn_completed(turn)
        parts.keeper.meter.turn_completed(turn)
        parts.keeper.compactor.own_turns += 1
        parts.keeper.take_over_old_turns()
        parts.link.retries.proven = True
        outcome, reason = turn.outcome
        dropped = outcome == "unanswered" and turn.user_text and not turn.closed
        asked = [Line("user", turn.user_text)] if dropped else []
        if lines := asked + (turn.results_told if unheeded else []):
            # Nothing shows that the model has these, and later input may depend on them.
            parts.notes.add_in_doubt(client.history(lines), turn.id + 1)
        bad = outcome in ("empty", "rejected")
        self._bad_turns = self._bad_turns + 1 if bad else 0
        if bad:
            message = f"The reply was {outcome}: {reason or 'the server gave no reason'}."
            parts.bus.problem(f"turn_{outcome}", message, turn.id)
        if self._bad_turns == BAD_TURNS_BEFORE_SWITCH:
            self._bad_turns = 0
            parts.keeper.demand_switch("empty or rejected replies")

    def _prompt_with(self, results: list[tuple[Draft, Answer]]) -> None:
        parts, lines = self._parts, [self._in_words(*each) for each in results]
        waiting = (turn for turn, _ in results if not turn.overtaken)
        turn = next(waiting, None) or parts.book.begin(parts.plan.settings)
        turn.results_told, turn.closed = turn.results_told + lines, False
        parts.outbox.add_prompt(turn, client.prompt("\n".join(line.text for line in lines)))

    def _tell_all(self, before_turn: int) -> None:
        parts = self._parts
        for asked_in, answer in parts.results.take_untold():
            parts.keeper.tell(self._in_words(asked_in, answer))
        parts.keeper.remind()
        parts.notes.send(before_turn)

    def _in_words(self, turn: Draft, answer: Answer) -> Line:
        return note(self._parts.keeper.within_limit(describe_late(answer.call, turn.user_text)))


def _wants_a_word(turn: Draft, answer: Answer) -> bool:
    return answer.scheduling != "silent" and (answer.call.background or not turn.cut)
