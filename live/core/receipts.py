"""The one receipt that every service gives: the model begins to answer.

That shows that it has the turn's input and all that went before: notes, results, the opening
history and any new settings. Everything that was being kept in case it had not can now be let go.
"""

from dataclasses import dataclass

from .calls import Calls
from .draft import Draft
from .link import Link
from .microphone import Microphone
from .model_context import ModelContext
from .outbox import Outbox


@dataclass(eq=False, repr=False)
class Receipts:
    _link: Link
    _context: ModelContext
    _outbox: Outbox
    _calls: Calls
    _microphone: Microphone

    def answering(self, turn: Draft) -> None:
        """Also when the model goes on after a tool's result."""
        retries = self._link.retries
        # A server that signals no speech may answer it before it has transcribed it.
        spoken = turn.utterances or (turn.maybe_spoken and self._microphone.heard_a_voice)
        for_the_user = bool(spoken or turn.user_text)
        turn.begin_answer(unprompted=not (for_the_user or retries.had_input))
        if spoken:
            retries.input_sent()
        retries.answered()
        self._microphone.voice_answered()
        self._context.answered(turn.id)
        self._outbox.answered(turn)
        self._calls.model_went_on(turn, for_the_user=for_the_user)
