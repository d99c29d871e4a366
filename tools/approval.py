"""Who decides whether a `confirm=True` tool may run.

Only `True` lets it. No approver, an error, a deadline and a value that is merely truthy are all
refusals, worded so that the model knows that nothing was done. A sync approver may wait for a
person, so it runs in a thread.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor

from .call import ToolCall
from .outcome import Outcome
from .spoken import Questions, SpokenApproval

Approver = Callable[[ToolCall], bool | Awaitable[bool]] | SpokenApproval
"""A function, sync or async, that returns True to let a call run; or `SpokenApproval()`."""

APPROVAL_TIMEOUT = 300.0


def approve_all(call: ToolCall) -> bool:
    """Let every call run without asking."""
    return True


class Approvals:
    """Puts one session's calls to its approver. Anything but a yes is a refusal."""

    def __init__(self, approve: Approver | None, threads: Executor) -> None:
        self._approve = Questions(approve) if isinstance(approve, SpokenApproval) else approve
        self._threads = threads
        self._asking = 0

    @property
    def waiting(self) -> bool:
        spoken = isinstance(self._approve, Questions) and self._approve.unanswered
        return spoken or self._asking > 0

    def hear(self, turn_id: int, text: str) -> None:
        if isinstance(self._approve, Questions):
            self._approve.hear(turn_id, text)

    async def refusal(self, call: ToolCall, fingerprint: str) -> Outcome | None:
        """What to tell the model if the call may not run."""
        deadline = asyncio.timeout(APPROVAL_TIMEOUT)
        self._asking += 1
        try:
            async with deadline:
                reason = await self._ask(call, fingerprint)
        except Exception as error:
            why = "nobody approved it in time" if deadline.expired() else "asking for it failed"
            return Outcome(error=f"Not done: it needs approval, and {why}.", exception=error)
        finally:
            self._asking -= 1
        return Outcome(error=reason) if reason else None

    async def _ask(self, call: ToolCall, fingerprint: str) -> str | None:
        approve = self._approve
        if approve is None:
            return "Not done: it needs approval, and there is no way to ask for it."
        if isinstance(approve, Questions):
            return await approve.refusal(call, fingerprint)
        if approve is approve_all or inspect.iscoroutinefunction(approve):
            decision = approve(call)
        else:  # it may wait for a person
            loop = asyncio.get_running_loop()
            decision = await loop.run_in_executor(self._threads, approve, call)
        if inspect.isawaitable(decision):
            decision = await decision
        return None if decision is True else "Not done: the user declined."
