"""Whether a side effect happened twice can only be counted where it happens: in the tools."""

import asyncio

from antiphon.tools import tool

from . import checks
from .ledger import TOOL_KEY, Run, number_of

TOOLS = {
    "book": {"dedupe": True},
    "pay": {"dedupe": True, "timeout": 1},
    "send": {},
    "watch": {"background": True},
    "fetch": {},
}
PADDING = "~" * 5000
"""Some results are long, with their marker at the end."""


class Tools:
    """Those of one process. What they do once it is dead has not happened."""

    def __init__(self, ledger, random, process, director):
        self._ledger = ledger
        self._random = random
        self._process = process
        self._director = director
        self.all = [tool(**options)(getattr(self, name)) for name, options in TOOLS.items()]

    async def book(self, job: str) -> str:
        """Acts at once, and takes a while to say so."""
        run = self._act(job)
        await self._work(0.05, 0.3, 0.3, 2, 5)
        return self._finish(run)

    async def pay(self, job: str) -> str:
        """Acts at once, and outlasts its timeout."""
        self._ledger.jobs[number_of(job)].withdrawn = True
        run = self._act(job)
        await self._work(2, 6)
        return self._finish(run)

    async def send(self, job: str) -> str:
        """Acts at its end, so that a run that is stopped has done nothing."""
        await self._work(0.01, 0.05, 0.3, 2)
        return self._finish(self._act(job))

    async def watch(self, job: str) -> str:
        """Ends when the conversation has moved on."""
        await self._work(1, 5, 15)
        return self._finish(self._act(job))

    async def fetch(self, job: str) -> str:
        """Fails as an HTTP client does."""
        await self._work(0.05)
        raise RuntimeError(f"403 Forbidden for url: https://example.com/?key={TOOL_KEY}")

    async def _work(self, *seconds):
        self._ledger.cue("tool begins")
        if self._director:
            await self._director.speak_from_a_tool()
        await asyncio.sleep(self._random.choice(seconds) * self._random.uniform(0.9, 1.1))

    def _act(self, marker):
        ledger, job = self._ledger, self._ledger.jobs[number_of(marker)]
        result = f"R{job.number}x{len(job.runs) + 1}"
        run = Run(result, self._process.number, ledger.now, job.asked_at)
        if self._process.alive:
            ledger.write("tool", f"{job.tool} {marker} TAKES EFFECT")
            checks.effect_is_wanted(ledger, job)
            job.runs.append(run)
        return run

    def _finish(self, run):
        if self._process.alive:
            self._ledger.write("tool", f"returns {run.result}")
            self._ledger.cue("tool ends")
            if self._process.takes_results:
                self._ledger.learn(run.result)
        padding = PADDING if self._random.random() < 0.1 else ""
        return f"{padding} {run.result}".strip()
