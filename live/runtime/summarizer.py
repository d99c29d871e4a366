"""Runs the core's summary job: the application's own function, or the model on a side connection.

Whatever happens, within the job's deadline the core gets either a summary or an error.
"""

import asyncio
import inspect
from dataclasses import replace

from ...tools.run import start_soon
from ..core.compaction import SummaryJob
from ..core.tokens import estimate_tokens
from ..errors import LinkError, LiveError
from ..values import Summary, Tokens, from_prose
from .driver import Driver
from .endpoints import Endpoints
from .socket import Socket

STOP_TIMEOUT = 2.0


class Summarizer:
    def __init__(self, driver: Driver, endpoints: Endpoints) -> None:
        self._driver = driver
        self._endpoints = endpoints
        self._job: SummaryJob | None = None
        self._running: set[asyncio.Task[None]] = set()
        driver.follow(self._follow)

    async def wait_stopped(self) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=STOP_TIMEOUT)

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
            result = await self._summarize(job)
        except Exception as error:
            result = error
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            result = LiveError("The summariser awaited something that was cancelled.")
        with self._driver as core:
            core.summarized(job, result)

    async def _summarize(self, job: SummaryJob) -> Summary:
        timeout, transcript = job.plan.summary_timeout, job.transcript
        try:
            async with asyncio.timeout(timeout):
                if own := job.plan.agent.compaction.summarizer:
                    result = await asyncio.to_thread(own, transcript)
                    result = await result if inspect.isawaitable(result) else result
                else:
                    result = await self._ask_model(job)
        except TimeoutError:
            raise LiveError(f"No summary came within {timeout:g} s.") from None
        summary = from_prose(result) if isinstance(result, str) else result
        if not summary:
            raise LiveError("The summary was empty.")
        if summary.tokens_used.input_tokens:
            return summary
        sizes = estimate_tokens(transcript), estimate_tokens(str(summary))
        return replace(summary, tokens_used=Tokens(input_tokens=sizes[0], output_tokens=sizes[1]))

    async def _ask_model(self, job: SummaryJob) -> Summary:
        provider = self._endpoints.provider(job.plan)
        request = provider.summary(job.plan, job.transcript, asyncio.get_running_loop().time)
        socket = await Socket.open(provider, job.plan)

        async def exchange() -> None:
            for frame in request.take_frames():
                socket.send(frame)
            try:
                async with asyncio.timeout_at(request.wait_until):
                    request.receive(await socket.receive())
            except TimeoutError:
                request.stop_waiting()

        try:
            async with socket.setting_up(job.plan.setup_timeout):
                while not request.ready:
                    await exchange()
            while not request.done:
                await exchange()
        except LinkError:
            if not request.called:  # a call comes in one frame, so a later drop has not cut it
                raise
        finally:
            await socket.close()
        return request.result()
