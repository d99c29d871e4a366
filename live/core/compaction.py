"""Replaces old turns with a summary as the window fills.

A summary takes seconds, so it is a job: this part asks for one by setting `job`, the runtime runs
it, and the result comes back through `finish`. The conversation goes on meanwhile, unless the
window is all but full. If no summary can be had by then, the oldest turns are dropped, with a word.
"""

from dataclasses import dataclass

from ..events import CompactionCompleted, CompactionStarted
from ..memory import MAX_TURNS
from ..values import Summary, Tokens, Turn
from .draft import Draft
from .fitting import tokens_in
from .history import History
from .model_context import ModelContext
from .plan import Plan, Plans
from .reporter import Reporter
from .retelling import lines_of
from .turns import Turns
from .usage import Meter

FEWEST_TURNS = 2
TRANSCRIPT_SHARE = 0.8
"""Of the model's window. The rest is for the request and the summary."""
MOST_TURNS = MAX_TURNS * 9 // 10
"""A window is compacted before its oldest turns leave memory, however small they are."""


@dataclass(eq=False, slots=True)
class Request:
    """One wish for a summary. It takes a second job if the conversation changes endpoints."""

    granted: bool = False


@dataclass(eq=False, repr=False, slots=True)
class SummaryJob:
    plan: Plan
    transcript: str
    first_kept: int
    """The id of the first turn that the summary will not stand for."""
    request: Request


@dataclass(eq=False, repr=False)
class Compactor:
    _report: Reporter
    _plans: Plans
    _turns: Turns
    _history: History
    _meter: Meter
    _context: ModelContext

    def __post_init__(self) -> None:
        self.job: SummaryJob | None = None
        self._own_turns = len(self._window_turns())
        """Turns that have completed since the window was opened."""
        self._full = False
        """The service has refused to take more, whatever our figures say."""
        self._warned = False

    @property
    def blocks_input(self) -> bool:
        return self.job is not None and self._at_blocking_threshold

    @property
    def blocks_connecting(self) -> bool:
        return self.job is not None and self._full

    def turn_completed(self, turn: Draft) -> None:
        self._own_turns += 1
        self._meter.turn_completed(turn)
        self._context.take_over_old_turns()

    def transcribed(self, turn: Draft) -> None:
        """A summary that was asked for before these words came will stand for the turn."""
        if turn.id < (self.job.first_kept if self.job else self._history.window.first_turn):
            self._context.note_late_words(turn)

    def consider(self) -> None:
        plan = self._plans.current
        if not plan.agent.compaction.enabled:
            return
        threshold = plan.agent.compaction.background_threshold * plan.window
        fixed = plan.fixed_tokens + self._history.pinned_tokens
        if fixed >= threshold and not self._warned:
            self._warned = True
            self._report.problem(
                "context_too_small",
                f"Instructions, tools and pinned context take about {fixed:,} tokens, and"
                f" compaction starts at {threshold:,.0f}. Shorten them, or raise the threshold.",
            )
        over = self._meter.usage.context_tokens >= threshold or self._meter.overshoots > 1
        if over or self._own_turns >= MOST_TURNS:
            self.start()

    def start(self) -> None:
        """Unless a summary is being made, or there is too little to summarise."""
        plan = self._plans.current
        if self.job or not plan.agent.compaction.enabled or self._own_turns < FEWEST_TURNS:
            return
        size = max(self._meter.usage.context_tokens, 1)
        self._report.emit(CompactionStarted(size, at=self._report.now()))
        self.job = self._job_for(plan)

    def whole_transcript(self) -> str:
        turns = [*self._turns.completed, *map(self._turns.record, self._turns.open)]
        return self._transcript_of(turns, self._plans.current)

    def moved(self) -> None:
        """The endpoint that was to make the summary has failed, so the new one is asked."""
        if (job := self.job) and not job.plan.agent.compaction.summarizer:
            self.job = self._job_for(self._plans.current, job.request)

    def finish(self, job: SummaryJob, result: Summary | Exception) -> None:
        if job is not self.job:
            return  # it was cancelled
        self.job, report = None, self._report
        if isinstance(result, Summary):
            job.request.granted = True
            self._meter.bill(result.tokens_used, model=job.plan.settings.model)
            self._open_window(str(result), job.first_kept)
            report.emit(CompactionCompleted(True, str(result), result.tokens_used, at=report.now()))
            return
        report.failure("summary_failed", "The summary failed", result)
        report.emit(CompactionCompleted(False, "", Tokens(), at=report.now()))
        if self._at_blocking_threshold:
            self._keep_recent_turns()

    def overflowed(self) -> None:
        self._full = True
        self._meter.resize(max(self._meter.usage.context_tokens, self._plans.current.window))
        self.start()
        if self.job is None:
            self._keep_recent_turns()

    def cancel(self) -> None:
        self.job = None

    def reset(self) -> None:
        self.job, self._own_turns, self._full = None, 0, False
        self._context.reset()

    @property
    def _at_blocking_threshold(self) -> bool:
        share = self._meter.usage.context_share
        return self._full or share >= self._plans.current.agent.compaction.blocking_threshold

    def _job_for(self, plan: Plan, request: Request | None = None) -> SummaryJob:
        turns = self._window_turns()
        transcript = self._transcript_of(turns, plan)
        return SummaryJob(plan, transcript, turns[-1].id + 1, request or Request())

    def _transcript_of(self, turns: list[Turn], plan: Plan) -> str:
        own = plan.agent.compaction.summarizer
        budget = None if own else int(TRANSCRIPT_SHARE * plan.context_tokens)
        transcript, trimmed = self._history.transcript(turns, budget)
        if trimmed:
            message = "The history did not fit the summariser's window, so parts were left out."
            self._report.problem("context_trimmed", message)
        return transcript

    def _window_turns(self) -> list[Turn]:
        return [
            turn for turn in self._turns.completed if turn.id >= self._history.window.first_turn
        ]

    def _open_window(self, summary: str, first_turn: int) -> None:
        self._own_turns, self._full = 0, False
        self._context.open_window(summary, first_turn)

    def _keep_recent_turns(self) -> None:
        """Keep the earlier summary, and as many turns as fill half of the first threshold."""
        turns = self._window_turns()
        sizes = [tokens_in(lines_of(turn)) for turn in turns]
        goal = self._plans.current.agent.compaction.background_threshold / 2
        room = sum(sizes) * goal / max(self._meter.usage.context_share, goal)
        while len(sizes) > 1 and sum(sizes) > room:
            del sizes[0], turns[0]
        self._report.problem(
            "context_trimmed",
            f"The context is full, with no new summary: keeping the last {len(turns)} turns.",
        )
        first_kept = turns[0].id if turns else self._turns.first_unfinished_id
        self._open_window(self._history.window.summary, first_kept)
