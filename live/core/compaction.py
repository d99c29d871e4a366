"""Replaces old turns with a summary as the window fills."""

import asyncio
from collections.abc import Callable, Sequence

from ..events import CompactionCompleted, CompactionStarted
from ..memory import MAX_TURNS
from ..runtime.bus import Bus
from ..runtime.summarizer import summarize
from ..values import Tokens, Turn
from .fitting import tokens_in
from .history import History
from .meter import Meter
from .plan import Plan
from .retelling import lines_of
from .turns import Book

FEWEST_TURNS = 2
TRANSCRIPT_SHARE = 0.8
"""Of the model's window. The rest is for the request and the summary."""
MOST_TURNS = MAX_TURNS * 9 // 10
"""A window is compacted before its oldest turns leave memory, however small they are."""


class Compactor:
    def __init__(
        self,
        plan: Callable[[], Plan],
        bus: Bus,
        book: Book,
        history: History,
        meter: Meter,
        *,
        open_window: Callable[[str, int], None],
        changed: Callable[[], None],
    ) -> None:
        self.task: asyncio.Task[bool] | None = None
        self.own_turns = sum(turn.id >= history.window.first_turn for turn in book.turns)
        """Turns that have completed since the window was opened."""
        self.full = False
        """The service has refused to take more, whatever our figures say."""
        self._plan = plan
        self._bus = bus
        self._book = book
        self._history = history
        self._meter = meter
        self._open_window = open_window
        self._changed = changed
        self._abandoned: set[asyncio.Task[bool]] = set()
        self._warned = False

    @property
    def blocks_input(self) -> bool:
        return self.task is not None and self._at_blocking_threshold

    @property
    def _at_blocking_threshold(self) -> bool:
        share = self._meter.usage.context_share
        return self.full or share >= self._plan().agent.compaction.blocking_threshold

    def consider(self) -> None:
        plan = self._plan()
        if not plan.agent.compaction.enabled:
            return
        threshold = plan.agent.compaction.background_threshold * plan.window
        fixed = plan.fixed_tokens + self._history.pinned_tokens
        if fixed >= threshold and not self._warned:
            self._warned = True
            self._bus.problem(
                "context_too_small",
                f"Instructions, tools and pinned context take about {fixed:,} tokens, and"
                f" compaction starts at {threshold:,.0f}. Shorten them, or raise the threshold.",
            )
        over = self._meter.usage.context_tokens >= threshold or self._meter.overshoots > 1
        if over or self.own_turns >= MOST_TURNS:
            self.start()

    def start(self) -> asyncio.Task[bool] | None:
        """The summary that is being made, unless there is too little to summarise."""
        enabled = self._plan().agent.compaction.enabled
        if self.task is None and enabled and self.own_turns >= FEWEST_TURNS:
            size = max(self._meter.usage.context_tokens, 1)
            self._bus.emit(CompactionStarted(size, at=self._bus.now()))
            turns = self._window_turns()
            compacting = self._compact(self._transcript(turns), turns[-1].id + 1)
            self.task = asyncio.create_task(compacting, name="summary")
        return self.task

    def overflowed(self) -> None:
        self.full = True
        self._meter.resize(max(self._meter.usage.context_tokens, self._plan().window))
        if not self.start():
            self._keep_recent_turns()

    def window_opened(self) -> None:
        self.own_turns, self.full = 0, False

    def cancel(self) -> None:
        if task := self.task:
            self.task = None
            task.cancel()
            self._abandoned.add(task)
            task.add_done_callback(self._abandoned.discard)

    async def aclose(self) -> None:
        self.cancel()
        if self._abandoned:
            await asyncio.wait(self._abandoned, timeout=2)

    async def _compact(self, transcript: str, first_kept: int) -> bool:
        try:
            summary = await summarize(self._plan(), transcript)
        except Exception as error:
            summary = None
            if self.task is asyncio.current_task():
                self._bus.failure("summary_failed", "The summary failed", error)
        if self.task is not asyncio.current_task():
            return False  # a summariser that swallowed its cancellation
        self.task = None
        if summary:
            self._meter.bill(summary.tokens_used)
            self._open_window(str(summary), first_kept)
        text, tokens = (str(summary), summary.tokens_used) if summary else ("", Tokens())
        self._bus.emit(CompactionCompleted(bool(summary), text, tokens, at=self._bus.now()))
        if not summary and self._at_blocking_threshold:
            self._keep_recent_turns()
        self._changed()
        return bool(summary)

    def _transcript(self, turns: Sequence[Turn]) -> str:
        plan = self._plan()
        own = plan.agent.compaction.summarizer
        budget = None if own else int(TRANSCRIPT_SHARE * plan.profile.context_tokens)
        transcript, trimmed = self._history.transcript(turns, budget)
        if trimmed:
            message = "The history did not fit the summariser's window, so parts were left out."
            self._bus.problem("context_trimmed", message)
        return transcript

    def _window_turns(self) -> Sequence[Turn]:
        return [turn for turn in self._book.turns if turn.id >= self._history.window.first_turn]

    def _keep_recent_turns(self) -> None:
        """Keep the earlier summary, and as many turns as fill half of the first threshold."""
        turns = list(self._window_turns())
        sizes = [tokens_in(lines_of(turn)) for turn in turns]
        goal = self._plan().agent.compaction.background_threshold / 2
        room = sum(sizes) * goal / max(self._meter.usage.context_share, goal)
        while len(sizes) > 1 and sum(sizes) > room:
            del sizes[0], turns[0]
        self._bus.problem(
            "context_trimmed",
            f"The context is full, with no new summary: keeping the last {len(turns)} turns.",
        )
        first_kept = turns[0].id if turns else self._book.first_unfinished_id
        self._open_window(self._history.window.summary, first_kept)
