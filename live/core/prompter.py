"""The application's own turns: a prompt for the model to speak to, or exact words to play.

The user always gets the floor at once. The application queues for it, so that it cuts no reply,
cancels no call and is never taken for the user. Exact words never pass through the conversation's
model: the runtime makes their sound as a job, it is played like any reply, and the model is told.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..directions import Say, Words
from ..errors import ConfigurationError
from .calls import Calls
from .completion import Completion
from .draft import Draft
from .floor import Floor
from .link import Link
from .model_context import ModelContext
from .outbox import Prompt
from .pending_context import PendingContext, Recited
from .plan import Plans
from .playout import Playout
from .ports import Line
from .reporter import Reporter
from .retelling import from_the_application
from .transcripts import Transcripts
from .turns import Turns

MAX_WAITING = 100

Moment: TypeAlias = Literal["when_idle", "interrupt", "when_silent"]
"""`when_silent` waits only for the sound to stop, so a turn may be in the middle of its calls."""


@dataclass(eq=False, repr=False, slots=True)
class Direction:
    words: Words
    moment: Moment = "when_idle"
    lapses: bool = False
    """It has no point once the user has spoken."""
    is_opening: bool = False
    """A greeting, which goes to the model as it is and ahead of others, and is on no record."""
    is_awaited: bool = False
    """Someone will learn of its failure, so it need not be reported."""

    since_turn: int = 0
    sound: bytes | None = None
    turn: Draft | None = None
    error: Exception | None = None
    heard: bool = False
    """Exact words have been played to their end, or cut."""

    @property
    def is_over(self) -> bool:
        """Turns complete in order, so that of words said in a tool has to wait for the tool's."""
        return bool(self.error or self.heard or (self.turn and self.turn.completed_at is not None))

    @property
    def is_protected(self) -> bool:
        return isinstance(self.words, Say) and not self.words.interruptible


@dataclass(eq=False, repr=False)
class Prompter:
    _report: Reporter
    _plans: Plans
    _link: Link
    _playout: Playout
    _turns: Turns
    _context: ModelContext
    _pending: PendingContext
    _floor: Floor
    _transcripts: Transcripts
    _calls: Calls
    _completion: Completion

    def __post_init__(self) -> None:
        self._waiting: list[Direction] = []
        self._saying: Direction | None = None

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._saying)

    @property
    def unvoiced(self) -> list[Direction]:
        """The next exact words that need their sound made."""
        if self._playout.is_read:
            return []
        says = [d for d in self._waiting if isinstance(d.words, Say) and d.sound is None]
        return [d for d in says if d is says[0] or d.moment != "when_idle"]

    def check_room(self) -> None:
        if len(self._waiting) >= MAX_WAITING:
            raise ConfigurationError(f"Too many prompts are waiting: the limit is {MAX_WAITING}.")

    def add(self, direction: Direction) -> None:
        direction.since_turn = self._turns.next_id
        self._waiting.insert(0 if direction.is_opening else len(self._waiting), direction)
        self._link.wake()

    def withdraw(self, direction: Direction) -> None:
        """Unless it has begun to be heard."""
        if direction in self._waiting:
            self._waiting.remove(direction)
            self._floor.unprotect(direction.turn)

    def voiced(self, direction: Direction, result: bytes | Exception) -> None:
        if isinstance(result, bytes):
            direction.sound = result
        else:
            self._fail(direction, result)

    def catch_up(self) -> None:
        if self._saying:
            self._follow_say(self._saying)
        for direction in [*self._waiting]:
            user_spoke = self._floor.last_user_turn >= direction.since_turn
            stopped = direction.turn and (direction.turn.silenced or direction.turn.completed_at)
            if stopped or (direction.lapses and user_spoke and not direction.is_protected):
                self.withdraw(direction)

    def begin_next(self, *, handing_off: bool) -> None:
        if direction := self._next(handing_off):
            if isinstance(direction.words, Say):
                self._say(direction, direction.words)
            elif direction.is_opening or not self._floor.may_be_wanted:
                self._prompt(direction, direction.words)
            else:
                self._link.wake()  # for the server to say
            if direction.moment == "interrupt" and direction.turn:
                self._line_up_behind(direction)
        elif self._link.suspended and not all(each.lapses for each in self._waiting):
            self._link.wake()  # what it waits for may need a connection

    def _next(self, handing_off: bool) -> Direction | None:
        """In order, but those that do not wait for idleness go ahead of those that do."""
        if not self._waiting:
            return None
        if protected := self._floor.protected:  # which may only be waiting for its sound
            return next((d for d in self._waiting if d.turn is protected), None)
        if self._floor.speaking or self._transcripts.awaits_server or self._playout.gives_way:
            return None
        first = {direction.moment: direction for direction in reversed(self._waiting)}
        urgent, silent = first.get("interrupt"), first.get("when_silent")
        may_block = self._plans.current.waits_for_all_calls and self._calls.open
        waits = self._calls.blocking or handing_off or (may_block and not self._completion.is_idle)
        if urgent and not waits:
            return urgent
        if silent:
            return None if self._playout.busy else silent
        return first.get("when_idle") if not waits and self._completion.is_idle else None

    def _line_up_behind(self, begun: Direction) -> None:
        """Urgent words were meant to cut what they found, and not those that they waited with."""
        self._waiting.sort(key=lambda direction: direction.moment != "interrupt")
        for direction in self._waiting:
            if direction.moment == "interrupt" and direction is not begun:
                direction.moment = "when_idle"

    def _prompt(self, direction: Direction, text: str) -> None:
        opening, own = Prompt(text, ahead=True), Prompt(from_the_application(text).text, asked=text)
        try:
            direction.turn = self._floor.prompt(opening if direction.is_opening else own)
        except ConfigurationError as error:
            self._fail(direction, error)
        self.withdraw(direction)
        self._link.wake()

    def _say(self, direction: Direction, say: Say) -> None:
        """Protected words take the floor at once, or the user might while their sound is made."""
        playout, moment = self._playout, direction.moment
        has_sound = direction.sound is not None or playout.is_read
        if direction.turn is None and (has_sound or direction.is_protected):
            direction.turn = self._floor.begin_own_turn(
                cutting=moment == "interrupt", overtaking=moment != "when_silent"
            )
            if direction.is_protected:
                self._floor.protect(direction.turn)
        if (turn := direction.turn) is None or not has_sound:
            return
        self._waiting.remove(direction)
        turn.recite(say.text, direction.sound or b"", self._report.now())
        playout.recite(turn.id, say.text, direction.sound or b"")
        self._context.tell(Line("model", say.text, playing=True), Recited(turn.id))
        self._saying = direction
        self._follow_say(direction)

    def _follow_say(self, direction: Direction) -> None:
        turn = direction.turn
        if turn is None or self._playout.is_playing(turn.id):
            return
        direction.heard, self._saying = True, None
        self._floor.unprotect(turn)
        if (heard := self._turns.record(turn).played_text) != turn.text:
            self._pending.correct(turn.text, heard)

    def _fail(self, direction: Direction, error: Exception) -> None:
        if direction in self._waiting:
            direction.error = error
            if direction.turn:
                direction.turn.judge("unanswered", "its words could not be said")
            self.withdraw(direction)
            if not direction.is_awaited:
                self._report.failure("not_said", "The application's words were not said", error)
