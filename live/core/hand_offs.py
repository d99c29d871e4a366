"""Passes the call from one agent to another.

A hand-off is a change of plan that always takes a fresh connection, seeded with the conversation.
If a tool asks for it, the results of that reply's calls are kept from the old connection, or the
old agent would go on to speak for the new one. Whoever has the call once a connection is up again
is told how things stand and speaks first: the new agent, or if that was refused, the old one.
"""

from dataclasses import dataclass

from ..directions import Say, Words
from ..errors import ConfigurationError, LiveError
from ..events import HandedOff
from .draft import Draft
from .floor import Floor
from .link import Link
from .model_context import ModelContext
from .outbox import Outbox, Prompt
from .plan import Plan, Plans
from .prompter import Direction, Prompter
from .reporter import Reporter
from .results import Results
from .retelling import from_the_application

MOST_IN_A_ROW = 3
"""Hand-offs by tools, with no word from the user between them."""
MOST_REFUSALS = 2

_TOPIC = "who has the call"
_SPEAK_FIRST = "Speak now. Deal with what the user has asked for, or else ask how you can help."
_FAILED = "Passing the call on has failed, so you still have it. Say so, and help as best you can."


class HandOffRefused(ConfigurationError):
    """Its words suit the model as well as the application."""


@dataclass(eq=False, repr=False, slots=True)
class Transfer:
    plan: Plan | None
    """None only ends the turn of an agent that will not stop asking for hand-offs."""
    turn: Draft | None
    """The one whose tool waits for it."""
    done: bool = False
    error: LiveError | None = None


@dataclass(eq=False, repr=False)
class HandOffs:
    _report: Reporter
    _plans: Plans
    _link: Link
    _results: Results
    _context: ModelContext
    _outbox: Outbox
    _floor: Floor
    _prompter: Prompter

    def __post_init__(self) -> None:
        self.pending: Transfer | None = None
        self._serving = self._plans.current
        """That of the agent which the application takes to have the call."""
        self._greeted = [self._serving.role]
        self._streak_since = self._in_a_row = self._refusals = 0

    @property
    def in_mid_turn(self) -> bool:
        """Then the old agent must be given nothing more to speak of."""
        return bool(self.pending and self.pending.turn)

    def request(self, plan: Plan, turn: Draft | None, *, by_tool: bool) -> Transfer:
        if self._streak_since != self._floor.last_user_turn:
            self._streak_since, self._in_a_row, self._refusals = self._floor.last_user_turn, 0, 0
        if self.pending:
            raise HandOffRefused("The call is already being handed to another agent.")
        if plan.role == self._plans.newest.role:
            self._refuse("That agent has the call already.", turn)
        if by_tool and self._in_a_row >= MOST_IN_A_ROW:
            message = f"A loop of hand-offs was stopped after {MOST_IN_A_ROW}."
            self._report.problem("hand_off_loop", message, turn and turn.id)
            self._refuse("The call has been passed on too often. Help the user yourself.", turn)
        self._in_a_row += by_tool
        self._plans.want(plan)
        return self._begin(Transfer(plan, turn))

    def connecting(self) -> None:
        """A connection is ready, and has not yet been sent any input."""
        transfer, plan, before = self.pending, self._plans.current, self._serving
        if plan.role != before.role:
            self._serving = plan
            self._report.emit(HandedOff(plan.agent.name, before.agent.name, at=self._report.now()))
        if transfer is None:
            if plan.role != before.role:  # the server refused the new agent only at its first turn
                self._context.explain(_TOPIC, _FAILED)
        elif self._plans.newest.role == plan.role and not self._context.fresh_start_due:
            self._finish(transfer, before)

    def reset(self) -> None:
        """It goes ahead, but the question that led to it is forgotten with the rest."""
        if self.pending:
            self.pending.turn = None

    def _begin(self, transfer: Transfer) -> Transfer:
        self.pending = transfer
        if transfer.turn:
            transfer.turn.hand_over(True)
        self._link.wake()
        return transfer

    def _refuse(self, why: str, turn: Draft | None) -> None:
        self._refusals += turn is not None
        if turn and self._refusals > MOST_REFUSALS:  # any answer would only draw another try
            self._context.start_clean("a loop of hand-offs")
            self._begin(Transfer(None, turn))
        raise HandOffRefused(why)

    def _finish(self, transfer: Transfer, before: Plan) -> None:
        plan, turn = self._plans.current, transfer.turn
        self.pending, transfer.done = None, True
        if turn:
            turn.hand_over(False)
            self._results.leave_to_the_seed(turn)
        if transfer.plan is None:
            return
        if plan.role != transfer.plan.role:
            name = transfer.plan.agent.name or "the new agent"
            transfer.error = LiveError(f"The server refused {name}. {self._context.last_refusal}")
            self._report.problem("hand_off_failed", str(transfer.error))
            self._context.explain(_TOPIC, _FAILED)
            self._have_speak(_SPEAK_FIRST, turn)
            return
        self._context.explain(_TOPIC, _introduction(plan, before, turn))
        greeting = None if plan.role in self._greeted else plan.agent.greeting
        self._greeted = [*self._greeted[-MOST_IN_A_ROW * 100 :], plan.role]
        self._have_speak(greeting or _SPEAK_FIRST, turn)

    def _have_speak(self, words: Words, turn: Draft | None) -> None:
        """Unless the user has spoken meanwhile, and so is about to be answered."""
        if isinstance(words, Say):
            self._prompter.add(Direction(words, "when_silent", lapses=True))
            words, turn = _SPEAK_FIRST, None
        if self._outbox.unanswered or self._floor.speaking:
            return
        text = from_the_application(words).text
        if turn and not (turn.overtaken or turn.text or turn.audio_bytes):
            turn.pass_to(self._plans.current)  # the user's question is still to be answered
            self._outbox.add_prompt(turn, Prompt(text, ahead=True))
        else:
            self._prompter.add(Direction(text, lapses=True, is_opening=True))


def _introduction(plan: Plan, before: Plan, turn: Draft | None) -> str:
    you = f" You are {plan.agent.name}." if plan.agent.name else ""
    asked = f" The user's last words were: {turn.user_text!r}" if turn and turn.user_text else ""
    return (
        f"The call has been handed to you from {before.agent.name or 'another agent'}, who gave the"
        f" replies so far.{you} The transfer is complete, so do not speak of it.{asked}"
    )
