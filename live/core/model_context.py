"""Keeps the model's context in step with ours: seeds, notes, new windows and new settings."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from datetime import datetime

from ...tools import ToolCall
from ..events import ContextPinned, WindowOpened
from ..memory import Archive, Memory
from ..providers.gemini import encode as client
from ..providers.gemini.encode import Line
from ..runtime.bus import Bus
from ..values import Turn
from .checkpoints import SEED, Checkpoints
from .compaction import Compactor
from .fitting import SMALLEST_BUDGET, shortened, tokens_in
from .history import History
from .meter import Meter
from .pending_context import Notes
from .plan import Plan
from .retelling import describe, note, pin, reminder
from .turns import Book
from .usage import estimate_tokens

SHRINK = 0.6
"""Our count of tokens is an estimate. A seed that overflowed is tried again at this share."""
SMALLEST_SHRUNK_SEED = 500
MOST_UNSUMMARISED = 1_000_000
"""Tokens of notes and old turns that stay in memory while no summary can be had."""


class Keeper:
    def __init__(
        self,
        plan: Callable[[], Plan],
        bus: Bus,
        book: Book,
        checkpoints: Checkpoints,
        notes: Notes,
        archive: Archive | None,
        memory: Memory,
        given: Iterable[Turn],
        changed: Callable[[], None],
    ) -> None:
        self.history = History(memory, given)
        self.meter = Meter(plan, bus, memory.usage)
        self.compactor = Compactor(
            plan, bus, book, self.history, self.meter, open_window=self.open_window, changed=changed
        )
        self.switch_due: str | None = None
        """Why the connection should be swapped for a fresh one at the next quiet moment."""
        self._plan = plan
        self._bus = bus
        self._book = book
        self._checkpoints = checkpoints
        self._notes = notes
        self._archive = archive
        self._reminded_at = -math.inf
        self._seed_tokens = 0
        self._seed_limit: int | None = None
        self.take_over_old_turns()
        if earlier := self.history.given:
            # So that a store can bring it back: it is part of no turn of this session.
            summary = f"{memory.window.summary}\n{earlier}".strip()
            bus.emit(WindowOpened(replace(memory.window, summary=summary), at=bus.now()))

    def seed(self) -> list[Line]:
        """What a fresh connection is told. Reseeding, compaction and `update` all come here."""
        lines = self.catch_up(SEED)
        self._notes.seeded(self._book.first_unfinished_id)
        self.switch_due, self._reminded_at = None, -math.inf
        self._seed_tokens = tokens_in(lines)
        self.meter.counts_from = self._book.first_unfinished_id
        self.meter.resize(self._plan().fixed_tokens + self._seed_tokens)
        return lines

    def catch_up(self, first_turn: int) -> list[Line]:
        """What a connection lacks whose handle ends before `first_turn`."""
        budget = min(self._plan().room, self._seed_limit or self._plan().room)
        lines, trimmed = self.history.told_from(first_turn, self._known_turns(), budget)
        if trimmed:
            message = "The history did not fit the new connection, so parts were left out."
            self._bus.problem("context_trimmed", message)
        return lines

    @property
    def seed_can_shrink(self) -> bool:
        return self._seed_tokens > SMALLEST_SHRUNK_SEED

    @property
    def seed_was_shrunk(self) -> bool:
        return self._seed_limit is not None

    def shrink_seed(self) -> None:
        self._seed_limit = int(SHRINK * min(self._seed_tokens, self._plan().window))

    def demand_switch(self, reason: str) -> None:
        self.switch_due = reason
        self.meter.counts_from = math.inf
        self._checkpoints.renounce()

    def go_back(self) -> bool:
        """No fresh connection can be had. Say whether the last one can be resumed instead."""
        if went_back := self._checkpoints.go_back():
            self.switch_due = None
            self.meter.counts_from = self._book.first_unfinished_id
        return went_back

    def open_window(self, summary: str, first_turn: int, reason: str = "compaction") -> None:
        history, plan = self.history, self._plan()
        history.open_window(summary, first_turn)
        lines, _ = history.told_from(SEED, self._known_turns(), plan.room)
        size = plan.fixed_tokens + tokens_in(lines)
        history.window = replace(history.window, starting_tokens=size, reset=reason == "reset")
        self._seed_limit = None
        self.compactor.window_opened()
        self.demand_switch(reason)
        self._bus.emit(WindowOpened(history.window, at=self._bus.now()))
        self.meter.resize(size)

    def reset(self) -> None:
        self.compactor.cancel()
        for key in self.history.pinned:
            self._bus.emit(ContextPinned(key, "", at=self._bus.now()))
        self.history.clear()
        self._notes.clear()
        self._checkpoints.discard()
        self.open_window("", self._book.next_id, "reset")

    def add(self, text: str, key: str | None) -> None:
        self._notes.check_room()
        text = self.within_limit(text)
        if key is None:
            self._keep_note(text)
            self.tell(note(text))
        elif self.history.pinned.get(key, "") != text:
            self.history.pin(key, text)
            self._bus.emit(ContextPinned(key, text, at=self._bus.now()))
            self.tell(pin(key, text), key)

    def within_limit(self, text: str) -> str:
        """No one piece may take more than half of the window, or no turn would fit beside it."""
        plan = self._plan()
        limit = max((plan.window - plan.fixed_tokens) // 2, SMALLEST_BUDGET)
        if (size := estimate_tokens(text)) > limit:
            message = f"A note, pin or result of about {size:,} tokens was cut to {limit:,}."
            self._bus.problem("context_trimmed", message)
        return shortened(text, limit)

    def note_late_result(self, call: ToolCall) -> None:
        """A summary or a handle that has the call's turn may know the call only as running."""
        self._keep_note(describe(call), call.turn_id)

    def take_over_old_turns(self) -> None:
        for turn in self._book.release_oldest():
            self.history.retire(turn)
        if self.history.shed(MOST_UNSUMMARISED):
            message = "With no summary to stand for them, the oldest turns and notes were dropped."
            self._bus.problem("context_trimmed", message)

    def tell(self, line: Line, key: Hashable = None) -> None:
        self._notes.add(client.history([line]), key)
        self.meter.resize(self.meter.usage.context_tokens + estimate_tokens(line.text))

    def remind(self) -> None:
        interval, now = self._plan().agent.time_reminder, self._bus.now()
        if interval and now - self._reminded_at >= interval:
            self._reminded_at = now
            local_time = datetime.fromtimestamp(self._bus.wall_time()).astimezone()
            self.tell(reminder(local_time), key=reminder)

    def _keep_note(self, text: str, about_turn: int | None = None) -> None:
        added = self.history.add_note(self._book.next_id, text, about_turn)
        if self._archive:
            self._archive.keep_note(added)
        self.take_over_old_turns()

    def _known_turns(self) -> list[Turn]:
        """An open turn counts once it is answered. Until then the outbox is to deliver it."""
        answered = [self._book.record_ahead(turn) for turn in self._book.open if turn.answered]
        return [*self._book.turns, *answered]
