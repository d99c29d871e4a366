"""Makes summaries: with the application's own function, or the model on a side connection.

The core's job runs in a task here, and within its deadline the core gets a summary or an error. One
that the application asks for runs in the caller's task, so the session's end does not cut it short.
"""

import asyncio
import inspect
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ...tools.run import start_soon
from ..core.compaction import SummaryJob
from ..core.conversation import Conversation
from ..core.plan import Plan
from ..core.tokens import estimate_tokens
from ..errors import LiveError, require
from ..values import Summary, Tokens, from_prose
from .daemon import on_a_daemon
from .driver import Driver
from .endpoints import Endpoints
from .forms import ask_model, with_a_second_try
from .provider import SUMMARY, Form, form_of

STOP_TIMEOUT = 2.0


class Summarizer:
    def __init__(self, driver: Driver, endpoints: Endpoints) -> None:
        self._driver = driver
        self._endpoints = endpoints
        self._job: SummaryJob | None = None
        self._running: set[asyncio.Task[None]] = set()
        driver.follow(self._follow)

    async def summarize(self, into: object) -> Any:
        """A `Summary`, or an instance of `into`. An answer that does not fit gets a second try."""
        form = SUMMARY if into is None else form_of(into)
        with self._core() as core:
            plan, transcript = core.plans.current, core.transcript()
        require(transcript.strip(), "There is nothing to summarise: nothing has been said.")
        bills: list[Tokens] = []
        try:
            return await with_a_second_try(
                form, lambda asked: self._fill(asked, plan, transcript, bills.append)
            )
        finally:
            if (tokens := sum(bills, Tokens())).total_tokens:
                with self._core() as core:
                    core.spent(tokens, plan)

    async def wait_stopped(self) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=STOP_TIMEOUT)

    @contextmanager
    def _core(self) -> Generator[Conversation]:
        """Once the session has ended, a change goes unannounced: `closed` is the last event."""
        with self._driver as core:
            earlier = len(core.events)
            yield core
            while core.ended and len(core.events) > earlier:
                core.events.pop()

    def _follow(self) -> None:
        if (job := self._driver.core.job) is self._job:
            return
        self._job = job
        for task in self._running:
            task.cancel()
        if job:
            self._running.add(task := start_soon(self._run(job), "summary"))
            task.add_done_callback(self._running.discard)

    async def _run(self, job: SummaryJob) -> None:
        try:
            result = await self._fill(SUMMARY, job.plan, job.transcript, lambda _: None)
        except Exception as error:
            result = error
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            result = LiveError("The summariser awaited something that was cancelled.")
        with self._driver as core:
            core.summarized(job, result)

    async def _fill(
        self, form: Form, plan: Plan, transcript: str, bill: Callable[[Tokens], None]
    ) -> Any:
        """`bill` is told the cost as it was reported, of a failure too."""
        own = plan.agent.compaction.summarizer if form is SUMMARY else None
        try:
            async with asyncio.timeout(plan.summary_timeout):
                if own:
                    result = await _ask_function(own, transcript)
                    bill(result.tokens_used)
                else:
                    provider = self._endpoints.provider(plan)
                    result = await ask_model(provider, plan, form, transcript, bill)
        except TimeoutError:
            raise LiveError(f"No summary came within {plan.summary_timeout:g} s.") from None
        if isinstance(result, Summary) and not result.tokens_used.input_tokens:
            sizes = estimate_tokens(transcript), estimate_tokens(str(result))
            return replace(
                result, tokens_used=Tokens(input_tokens=sizes[0], output_tokens=sizes[1])
            )
        return result


async def _ask_function(summarizer: Callable[[str], Any], transcript: str) -> Summary:
    result = await on_a_daemon(summarizer, transcript)
    result = await result if inspect.isawaitable(result) else result
    if not (summary := from_prose(result) if isinstance(result, str) else result):
        raise LiveError("The summary was empty.")
    return summary
