"""A `realtime_inference` span for each generation on one connection.

A span cannot be added to once it has ended, and a bill may come after its generation. So each waits
for its bill for as long as the core does, or until the connection is gone.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from ...tools.call import ToolCall
from ..core import inputs
from ..core.plan import Plans
from ..core.ports import Due
from ..core.replies import LATE_NEWS
from . import messages, names
from .agents import Agents
from .generation import Generation
from .signals import Attributes, Signals
from .tokens import usage_attributes
from .turns import Turns
from .words import Words

MAX_OPEN = 256
MAX_RESULTS = 256


class Generations:
    def __init__(
        self,
        signals: Signals,
        words: Words,
        agents: Agents,
        turns: Turns,
        plans: Plans,
        now: Callable[[], float],
        site: Attributes,
        connection: str,
    ) -> None:
        self._signals, self._words, self._agents, self._turns = signals, words, agents, turns
        self._plans = plans
        self._now = now
        self._labels = {names.OPERATION: names.INFERENCE, **site}
        self._connection = connection
        self._open: dict[inputs.ReplyId, Generation] = {}
        self._exported: deque[inputs.ReplyId] = deque(maxlen=MAX_OPEN)
        self._results: deque[ToolCall] = deque(maxlen=MAX_RESULTS)
        self._is_closed = False

    # What the core has done.

    def asked(self, turn: int, due: Due) -> None:
        self.expected(turn, due).ask(self._now(), optional=due.optional)

    def spoken_to(self, turn: int, due: Due) -> None:
        """With server detection, we learn only afterwards that the server had its cue."""
        (self.expected if self._plans.current.server_detects else self.asked)(turn, due)

    def expected(self, turn: int, due: Due) -> Generation:
        generation = self._open.get(due.reply) or self._add(due.reply, turn)
        generation.results += self._results
        self._results.clear()
        return generation

    def answered(self, call: ToolCall) -> None:
        self._results.append(call)

    def turn_goes_on(self, turn: int) -> None:
        """The user had only paused, so what is on its way will be no part of the turn's text."""
        for generation in self._open.values():
            generation.share.withdrawn |= generation.turn == turn and not generation.calls

    def forgotten(self, reply: inputs.ReplyId) -> None:
        if generation := self._open.get(reply):
            generation.close(self._now())

    # What the server has said, or has not.

    def take(self, news: inputs.ReplyNews) -> None:
        id = news.reply
        if (generation := self._open.get(id)) is None:
            begins = isinstance(news, inputs.Content | inputs.Working)
            if self._is_closed or not begins or id == inputs.NO_REPLY or id in self._exported:
                return
            generation = self._add(id, None)  # nobody is to hear it, but it is billed
        generation.take(news, self._now())
        if generation.is_paid and generation.closed_at is not None:
            self._export(id)

    def tick(self, now: float) -> None:
        for id, generation in [*self._open.items()]:
            if generation.closed_at is not None and now >= generation.closed_at + LATE_NEWS:
                self._export(id)

    def close(self, at: float, error: str | None) -> None:
        self._is_closed = True
        for id, generation in [*self._open.items()]:
            generation.close(at, error)
            self._export(id)

    def _add(self, id: inputs.ReplyId, turn: int | None) -> Generation:
        if len(self._open) >= MAX_OPEN:
            self.forgotten(oldest := next(iter(self._open)))
            self._export(oldest)
        shares = [] if turn is None else self._turns.shares_of(turn, self._now())
        self._open[id] = Generation(turn, self._plans.current, shares=shares)
        return self._open[id]

    def _export(self, id: inputs.ReplyId) -> None:
        generation, signals = self._open.pop(id), self._signals
        self._exported.append(id)
        began, ended = generation.began, generation.made_at
        if began is None or ended is None or not generation.took_place:
            return
        ended = max(began, ended)
        usage: Attributes = usage_attributes(generation.tokens) if generation.tokens else {}
        attributes = {
            **self._labels,
            **usage,
            names.CONNECTION: self._connection,
            names.AGENT: generation.plan.agent.name,
            names.TURN_ID: generation.turn,
            names.OUTPUT_TYPE: names.SPEECH if generation.plan.speaks else names.TEXT,
            names.RESPONSE_ID: generation.name,
            names.FINISH_REASONS: [generation.reason],
            names.FIRST_CHUNK: generation.first_chunk,
            names.ERROR: generation.error,
        }
        title = f"{names.INFERENCE} {self._labels[names.MODEL]}"
        operation = signals.begin(title, began, self._agents.current, attributes, client=True)
        signals.stop(operation, ended, {})
        describe = partial(messages.of_generation, generation)
        self._words.add(operation, generation.turn, describe, event=names.INFERENCE_DETAILS)
        self._measure(generation, ended - began, usage)

    def _measure(self, generation: Generation, seconds: float, usage: Attributes) -> None:
        signals, labels = self._signals, self._labels
        signals.measure(names.INFERENCE_DURATION, seconds, labels | {names.ERROR: generation.error})
        if generation.first_chunk is not None:
            signals.measure(names.TIME_TO_FIRST_CHUNK, generation.first_chunk, labels)
        if generation.gaps:
            signals.measure_each(names.TIME_PER_CHUNK, generation.gaps, labels)
        for count, metric in names.TOKENS_PER_GENERATION.items() if usage else ():
            signals.measure(metric, usage[names.usage(count)], labels)
