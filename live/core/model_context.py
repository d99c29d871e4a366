"""Keeps what the model knows in step with our history.

The model's context lives on the server, and can be lost at any moment. Ours is the original. Each
new connection is therefore told whatever it may lack: nothing, if its checkpoint is whole; the
last turns, if that is behind; or everything, as a seed. Compaction, a reset and most changes of
settings all come down to the last: they ask for a fresh connection.
"""

import math
from collections.abc import Container, Hashable
from dataclasses import dataclass, replace
from datetime import datetime

from ...tools.call import ToolCall
from ..events import ContextPinned, WindowOpened
from ..memory import Archive
from ..values import Turn
from .checkpoints import Checkpoints
from .draft import Draft
from .fitting import SMALLEST_BUDGET, shortened, tokens_in
from .history import History
from .inputs import SEED
from .pending_context import OffRecord, PendingContext
from .plan import Plans
from .ports import Line
from .reporter import Reporter
from .retelling import describe, note, pin, reminder
from .tokens import estimate_tokens
from .turns import Turns
from .usage import Meter

SHRINK = 0.6
"""Our count of tokens is an estimate. A seed that overflowed is tried again at this share."""
SMALLEST_SHRUNK_SEED = 500
MOST_UNSUMMARISED = 1_000_000
"""Tokens of notes and old turns that stay in memory while no summary can be had."""


@dataclass(eq=False, repr=False)
class ModelContext:
    _report: Reporter
    _plans: Plans
    _turns: Turns
    _history: History
    _meter: Meter
    _checkpoints: Checkpoints
    _pending: PendingContext
    _archive: Archive | None

    def __post_init__(self) -> None:
        self.fresh_start_due: str | None = None
        """Why the connection should be swapped for a fresh one at the next quiet moment."""
        self.last_refusal = ""
        """Why a change of plan was last undone."""
        self._reminded_at = -math.inf
        self._seed_tokens = 0
        self._seed_limit: int | None = None
        self._told_ahead: dict[Draft, str] = {}
        """Replies that this connection was told whole, while the user was still hearing them."""
        self._told_short: dict[Draft, str] = {}
        """What it was told of those of which a guard was still holding some back."""
        self.take_over_old_turns()
        if given := self._history.given:
            # So that a store can bring it back: it is part of no turn of this session.
            window = self._history.window
            window = replace(window, summary=f"{window.summary}\n{given}".strip())
            self._report.emit(WindowOpened(window, at=self._report.now()))

    # A new connection.

    def opening(self, resent: Container[Draft]) -> tuple[str | None, list[Line]]:
        """The checkpoint to resume, if any, and the history, less the turns that go as input."""
        known = self._known_turns(resent)
        checkpoints, first = self._checkpoints, self._checkpoints.first_missing
        if self._pending.overflowed or (first == SEED and not checkpoints.is_last_resort):
            checkpoints.renounce()
        if (token := checkpoints.token) is None:
            first, lines = SEED, self._seed(known)
        else:
            lines = [] if first is None else self._told_from(first, known)
            if first is not None:
                self._pending.retold_from(first)
        checkpoints.opening(first if lines else None)
        self._told_short = {
            turn: self._turns.record(turn, once_played=True).played_text
            for turn in self._turns.open
            if first is not None and turn.id >= first and self._turns.is_held_back(turn)
        }
        return token, self._marked_if_playing(lines)

    def correct_cut_replies(self) -> None:
        """Queued sound outlives its connection, and can be cut after the next has been told it."""
        for turn, told in [*self._told_ahead.items()]:
            heard = self._turns.record(turn, once_played=True).played_text
            if heard.startswith(told):
                settled = turn.completed_at is not None
            else:
                settled = self._pending.correct(told, heard)
            if settled:
                del self._told_ahead[turn]

    def tell_passed_replies(self) -> None:
        """A guarded reply outlives its connection too, and can pass after the next has begun."""
        for turn in [turn for turn in self._told_short if not self._turns.is_held_back(turn)]:
            told = self._told_short.pop(turn)
            if rest := self._turns.record(turn, once_played=True).played_text[len(told) :].strip():
                self.tell(Line("model", rest))

    @property
    def is_in_step(self) -> bool:
        return not self._pending

    @property
    def unconfirmed_recitals(self) -> list[int]:
        return self._pending.recited

    def connected(self, *, resumed: bool) -> None:
        self._meter.connected(resumed=resumed)

    def disconnected(self) -> None:
        self._checkpoints.disconnected()
        self._pending.disconnected()

    def answered(self, turn_id: int, *, asked: bool) -> None:
        """The model has evidently taken in all that it was told before this turn."""
        if asked:  # or its reply may have crossed a note
            self._pending.taken_in(turn_id)
        self._checkpoints.answered()
        self._plans.answered(turn_id)

    @property
    def seed_may_be_too_large(self) -> bool:
        return self._checkpoints.seed_unproven and self._seed_tokens > SMALLEST_SHRUNK_SEED

    @property
    def seed_was_shrunk(self) -> bool:
        return self._seed_limit is not None

    def shrink_seed(self) -> None:
        self._seed_limit = int(SHRINK * min(self._seed_tokens, self._plans.current.window))

    def start_afresh(self, reason: str) -> None:
        self.fresh_start_due = reason
        self._meter.count_from(math.inf)
        self._checkpoints.renounce()

    def moved(self) -> None:
        """To another endpoint, which knows nothing and must be given nothing of the last one's."""
        self._seed_limit = None
        self.start_clean("another endpoint")

    def start_clean(self, reason: str) -> None:
        """Afresh, and with no way back to this connection."""
        self._checkpoints.discard()
        self._pending.forget_update()
        self.start_afresh(reason)

    def go_back(self) -> bool:
        """No fresh connection can be had. Say whether the last one can be resumed instead."""
        if went_back := self._checkpoints.go_back():
            self.fresh_start_due = None
            self._meter.count_from(self._turns.first_unfinished_id)
        return went_back

    # New settings, and new windows.

    def change_plan(self, first_turn: int) -> None:
        role = self._plans.current.role
        self._plans.advance(first_turn)
        if self._plans.current.role == role:
            self._tell_plan(first_turn)
        else:
            self.start_clean("a hand-off")

    def undo_change(self, refusal: object) -> bool:
        """Go back on the newest unproven change of plan, and say whether there was one."""
        if undone := self._plans.undo():
            self._pending.forget_update()
            self.start_afresh("new settings")
            self.go_back()
            self.last_refusal = str(refusal)
            self._report.problem("update_refused", f"{refusal} The earlier settings stay.")
        return undone

    def update_refused(self, origin: str, reason: str) -> None:
        """The connection stays open. A plan that a later one has replaced no longer matters."""
        if origin == self._plans.current.origin and self._plans.undo():
            for turn in self._turns.open:  # its input went out behind the update
                turn.run_under(self._plans.current)
            self._tell_plan(self._turns.first_unfinished_id)
            self._report.problem("update_refused", f"{reason} The earlier settings stay.")

    def open_window(self, summary: str, first_turn: int, reason: str = "compaction") -> None:
        history, plan = self._history, self._plans.current
        history.open_window(summary, first_turn)
        lines, _ = history.told_from(SEED, self._known_turns(self._turns.open), plan.room)
        size = plan.fixed_tokens + tokens_in(lines)
        history.describe_window(size, reset=reason == "reset")
        self._seed_limit = None
        self.start_afresh(reason)
        self._report.emit(WindowOpened(history.window, at=self._report.now()))
        self._meter.resize(size)

    def reset(self) -> None:
        for key in self._history.pinned:
            self._report.emit(ContextPinned(key, "", at=self._report.now()))
        self._history.clear()
        self._pending.clear()
        self._checkpoints.discard()
        self.open_window("", self._turns.next_id, "reset")

    # Notes and pins.

    def add(self, text: str, key: str | None) -> None:
        if key is not None and self._history.pinned.get(key, "") == shortened(text, self._limit):
            return
        self._pending.check_room()
        text = self.within_limit(text)
        if key is None:
            self._keep_note(text)
            self.tell(note(text))
        else:
            self._history.pin(key, text)
            self._report.emit(ContextPinned(key, text, at=self._report.now()))
            self.tell(pin(key, text), key)

    def within_limit(self, text: str) -> str:
        if (size := estimate_tokens(text)) > self._limit:
            message = f"A note, pin or result of about {size:,} tokens was cut to {self._limit:,}."
            self._report.problem("context_trimmed", message)
        return shortened(text, self._limit)

    def note_late_result(self, call: ToolCall) -> None:
        """A summary or a checkpoint that has the call's turn may know the call only as running."""
        self._keep_note(describe(call), call.turn_id)

    def note_late_words(self, turn: Draft) -> None:
        if turn.user_text:
            self._keep_note(f"Earlier, the user said: {turn.user_text!r}", turn.id)

    def take_over_old_turns(self) -> None:
        for turn in self._turns.release_oldest():
            self._history.retire(turn)
        if self._history.shed(MOST_UNSUMMARISED):
            message = "With no summary to stand for them, the oldest turns and notes were dropped."
            self._report.problem("context_trimmed", message)

    def tell(self, line: Line, key: Hashable = None) -> None:
        self._pending.add(line, key)
        self._meter.grow(estimate_tokens(line.text))

    def explain(self, topic: str, text: str) -> None:
        """How things now stand. It is for the model's next reply, on whichever connection."""
        self.tell(note(text), OffRecord(topic))

    def doubt(self, lines: list[Line], before_turn: int) -> None:
        """Nothing shows that the model has these, and later input may depend on them."""
        self._pending.add_in_doubt(lines, before_turn)

    def remind(self) -> None:
        interval, now = self._plans.current.agent.time_reminder, self._report.now()
        if interval and now - self._reminded_at >= interval:
            self._reminded_at = now
            local_time = datetime.fromtimestamp(self._report.wall_time()).astimezone()
            self.tell(reminder(local_time), key=reminder)

    @property
    def _limit(self) -> int:
        """No one piece may take more than half of the window, or no turn would fit beside it."""
        plan = self._plans.current
        return max((plan.window - plan.fixed_tokens) // 2, SMALLEST_BUDGET)

    def _tell_plan(self, first_turn: int) -> None:
        if self._pending.update(self._plans.current, first_turn):
            self._checkpoints.settings_changed()
        else:
            self.start_afresh("new settings")

    def _seed(self, known: list[Turn]) -> list[Line]:
        lines, first_open = self._told_from(SEED, known), self._turns.first_unfinished_id
        self._pending.seeded(first_open)
        self.fresh_start_due, self._reminded_at = None, -math.inf
        self._seed_tokens = tokens_in(lines)
        self._meter.count_from(first_open)
        self._meter.resize(self._plans.current.fixed_tokens + self._seed_tokens)
        return lines

    def _told_from(self, first_turn: int, known: list[Turn]) -> list[Line]:
        room = self._plans.current.room
        budget = min(room, self._seed_limit or room)
        # In place of the sound there is only a note, which is worth it for an answer to nothing.
        wordless = {
            turn.id
            for turn in self._turns.untranscribed
            if self._plans.current.retells_sound or (turn.answered and not turn.shown)
        }
        lines, trimmed = self._history.told_from(first_turn, known, budget, wordless)
        if trimmed:
            message = "The history did not fit the new connection, so parts were left out."
            self._report.problem("context_trimmed", message)
        return lines

    def _marked_if_playing(self, lines: list[Line]) -> list[Line]:
        self._told_ahead = {}
        for turn in self._turns.open:
            told = self._turns.record(turn, once_played=True).played_text
            if told != self._turns.record(turn).played_text and Line("model", told) in lines:
                self._told_ahead[turn] = told
        playing = [Line("model", told) for told in self._told_ahead.values()]
        return [line._replace(playing=True) if line in playing else line for line in lines]

    def _keep_note(self, text: str, about_turn: int | None = None) -> None:
        added = self._history.add_note(self._turns.next_id, text, about_turn)
        if self._archive:
            self._archive.keep_note(added)
        self.take_over_old_turns()

    def _known_turns(self, resent: Container[Draft]) -> list[Turn]:
        """An open turn counts too, if it has been answered, or was talked over and let go."""
        past = (turn for turn in self._turns.open if turn.answered or turn not in resent)
        return [*self._turns.completed, *(self._turns.record(t, once_played=True) for t in past)]
