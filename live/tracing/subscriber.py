"""A session's trace from `connect` to `closed`: it makes the parts, and tells each what it needs.

Only the events that are named here are looked at, so a new one, whatever it holds, is not traced
until someone decides that it should be. No fault in here, or in a provider, reaches the call.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Self

from ...tools.run import Run
from .. import events
from ..core.inputs import Input
from ..core.plan import Plans
from ..core.ports import Wire
from ..core.reporter import Reporter
from ..endpoint import Endpoint
from ..events import Closed, Event
from ..values import Usage
from .agents import Agents
from .calls import Calls
from .connections import Connections
from .generations import Generations
from .outlet import Outlet
from .signals import Signals
from .sites import site_of
from .tokens import count_tokens
from .turns import Turns
from .words import Words, capture_from_env

TICK = 1.0

_ABOUT_WORDS = (
    events.SpeechStarted,
    events.TextSent,
    events.GuardTripped,
    events.TurnCompleted,
    events.TurnAmended,
)


class Tracing:
    """A subscriber, and the dialler's `Onlooker`. The span that is current now is its parent."""

    def __init__(
        self,
        conversation: str,
        agent: str | None,
        endpoints: Sequence[Endpoint],
        report: Reporter,
        redact: Callable[[str], str] | None,
    ) -> None:
        self._endpoints = endpoints
        self._is_following = self._is_closed = False
        # Exporting goes on after `closed`, which has to be the last event.
        self._report = Reporter(report, lambda e: None if self._is_closed else report.emit(e))
        self._outlet = Outlet(self._report)
        self._signals = Signals(conversation, report, self._outlet)
        self._words = self._choose_words(redact)
        self._agents = Agents(self._signals, agent)
        self._agents.served_by(site_of(endpoints[0], None))

    async def __aenter__(self) -> Self:
        self._outlet.open()
        self._keep_time()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._timer.cancel()
        # If it was cancelled, no `closed` will come.
        self.handle(Closed("closed", None, at=self._report.now()))
        await self._outlet.close()

    def follow(self, plans: Plans, usage: Usage) -> None:
        """All is open, and the conversation begins."""
        signals, words, agents = self._signals, self._words, self._agents
        agents.name = plans.current.agent.name
        self._turns = turns = Turns(signals, words, agents, plans)
        self._calls = Calls(signals, words, agents, plans)
        generations = partial(Generations, signals, words, agents, turns, plans, self._report.now)
        self._connections = Connections(signals, agents, plans, self._endpoints, generations)
        self._last_bill = usage.last_response
        self._is_following = True

    def handle(self, event: Event) -> None:
        if self._is_closed:
            return
        if isinstance(event, Closed):
            self._close(event)
        elif self._is_following:
            self._safely(self._route, event)

    def watch(self, wire: Wire) -> Wire:
        return self._connections.watch(wire, self._safely)

    def see(self, news: Input) -> None:
        self._connections.see(news)

    def enter_tool(self, run: Run) -> None:
        self._safely(self._calls.enter, run)

    def _route(self, event: Event) -> None:
        connections, turns, at = self._connections, self._turns, event.at
        if isinstance(event, _ABOUT_WORDS):
            self._words.take(event)
        match event:
            case events.ModelAudio(turn_id=int(id)):
                turns.sounded(id, event)
            case events.ModelTranscript(turn_id=int(id)):
                turns.model_spoke(id, at)
            case events.UserTranscript(turn_id=int(id)):
                turns.seen(id, at)
            case events.PhaseChanged():
                connections.phase_changed(event)
            case events.UsageUpdated(usage) if usage.last_response is not self._last_bill:
                self._last_bill = usage.last_response
                count_tokens(self._signals, usage.last_response, connections.site)
            case events.SpeechStarted(turn_id=int(id)):
                turns.speech_started(id, at, connections.site)
            case events.TextSent(turn_id=int(id)):
                turns.typed(id, at)
            case events.Interrupted(turn_id=int(id)):
                turns.interrupted(id, event, connections.site)
            case events.TranscriptWithdrawn("model", turn_id=int(id)):
                turns.reply_withdrawn(id, at)
            case events.GuardTripped(turn_id=int(id)):
                turns.guard_tripped(id, event)
            case events.TurnCompleted(turn):
                turns.completed(turn, at, connections.site)
                self._words.release(at)
            case events.ToolRequested(call):
                self._calls.requested(call, at)
            case events.ToolStarted(call):
                self._calls.started(call, at)
            case events.ToolFinished(call):
                self._calls.finished(call, at)
            case events.HandedOff():
                self._agents.handed_off(event)
            case events.Stalled():
                connections.stalled()
            case events.Suspended():
                connections.suspended(at)
            case events.Reconnecting():
                connections.reconnecting(at)
            case events.Reconnected():
                connections.reconnected(event)
            case events.FailedOver():
                connections.failed_over(at)
            case _:
                pass

    def _keep_time(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(TICK, self._keep_time)
        if self._is_following:
            self._safely(self._connections.tick, now := self._report.now())
            self._safely(self._words.release, now)

    def _close(self, event: Closed) -> None:
        self._is_closed = True
        if self._is_following:
            self._safely(self._connections.close, event)
            self._safely(self._calls.close, event.at)
        self._safely(self._words.release, math.inf)
        self._safely(self._agents.close, event)

    def _safely(self, step: Callable[..., object], *args: object) -> None:
        try:
            step(*args)
        except Exception as error:
            self._outlet.failed(error)

    def _choose_words(self, redact: Callable[[str], str] | None) -> Words:
        report = self._report
        if not any(capture := capture_from_env(report)):
            return Words(self._signals, self._outlet)
        from ..redaction import Redaction, reporting
        from .held_words import HeldWords

        redaction = redact and Redaction(redact, reporting("the trace", report.now, report.emit))
        return HeldWords(self._signals, self._outlet, capture, redaction)
