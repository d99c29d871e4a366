"""A session from `connect` to `closed`: it opens what is needed, and owns every task.

However a session ends (the application leaves the block, the link fails for good, a device goes,
a fault in a callback) it ends in the same way. The core is told, everything is wound down within
one deadline, `closed` is the last event, and an error that nobody has been given is raised.
"""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...tools import Approver, Toolset
from ...tools.definition import AnyTool
from ...vad import ClientDetection
from ..agent import Agent
from ..core.budget import require_budget
from ..endpoint import Endpoint
from ..errors import ConfigurationError
from ..events import Closed
from ..fallback import Fallback
from ..memory import Memory
from ..session import Session
from ..team import team_of
from ..values import Turn
from .bus import Bus
from .capture import Capture, LazyListener
from .closing import Deadline, Resources
from .dialler import Dialler
from .directing import Directing
from .driver import Driver
from .ending import Ending
from .endpoints import Endpoints, role_of
from .successors import last_to_have_the_call, successor_to
from .summarizer import Summarizer
from .tap import Tap
from .toolsets import Toolsets

if TYPE_CHECKING:
    from ...audio import Audio
    from ..store import Store
    from ..store.journal import Journal
    from ..tracing import Tracing


@dataclass(kw_only=True)
class Lifetime:
    agent: Agent
    agents: tuple[Agent, ...]
    endpoint: Endpoint
    fallbacks: list[Fallback]
    audio: "Audio | None"
    text_only: bool
    muted: bool
    state: Any
    approve: Approver | None
    store: "Store | None"
    session_id: str | None
    create: bool
    history: tuple[Turn, ...]
    record: str | os.PathLike[str] | None
    redact: Callable[[str], str] | None
    trace: bool

    def __post_init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.id = os.urandom(6).hex() if self.session_id is None else self.session_id
        self.bus = Bus(self.redact)
        self.active: asyncio.Future[Session] = loop.create_future()
        self.ending = Ending()
        self.session_for: Callable[[AnyTool, Session], object] = lambda _, session: session
        """What a tool finds in `ToolContext.session`."""
        self.stand_in: Callable[[AnyTool], AnyTool] = lambda tool: tool
        self._endpoints = Endpoints(self.endpoint, self.fallbacks, self.bus.report.problem)
        self._driver: Driver | None = None
        self._stopped: asyncio.Future[None] = loop.create_future()
        self._failure: Exception | None = None
        self._deadline = Deadline(self._report_overdue)
        self._resources = Resources(self._fail)
        self._witnesses = Resources(self._fail)
        """The recording and the trace. Closed last, so that they have the `closed` event."""
        self._tracing: Tracing | None = None
        self._journal: Journal | None = None

    def stop(self) -> None:
        if self._driver:
            self._driver.end("closed")
        self._stopped.cancel()

    async def run(self) -> None:
        bus, reason = self.bus, "closed"
        opening = asyncio.create_task(self._open(), name="opening")
        try:
            await asyncio.wait([opening, self._stopped], return_when=asyncio.FIRST_COMPLETED)
            if opening.done():
                # Not raised here: its traceback shows how far the application has let it go.
                if isinstance(outcome := await self._converse(*opening.result()), Exception):
                    self._failure = outcome
                else:
                    reason = outcome or reason
        except Exception as fault:
            self._failure = fault
        finally:
            opening.cancel()
            if self._journal and self.active.done():
                self._journal.keep_ending("error" if self._failure else reason)
            await self._resources.close(self._deadline, sparing=1.0)
            failure = self._failure
            bus.emit(closed := Closed("error" if failure else reason, failure, at=bus.now()))
            bus.end()
            self.ending.closed.set_result(closed)
            await self._witnesses.close(self._deadline, sparing=0.5)
            await bus.drain(self._deadline.left())

    async def _open(self) -> tuple[Driver, LazyListener, Tap | None]:
        bus, memory, journal = self.bus, Memory(), None
        await self._open_tracing()
        tap = await self._open_recording()
        team = team_of(self.agent, self.agents)
        unopened = {id(t): t for agent in team for t in agent.tools if isinstance(t, Toolset)}
        lists = {
            key: await self._resources.enter("a toolset", toolset.open())
            for key, toolset in unopened.items()
        }
        toolsets = Toolsets(lists, bus.report.problem)
        plan = self._endpoints.plan(self.agent, toolsets.offered)
        if self.store:
            from ..store.journal import attach

            known = self.session_id is not None and not self.create
            attached = attach(
                self.store,
                self.id,
                must_exist=known,
                now=bus.now,
                emit=bus.emit,
                redact=self.redact,
            )
            self._journal = journal = await self._resources.enter("the store", attached)
            bus.subscribe(journal.handle)
            memory = journal.memory
        if (
            agent := last_to_have_the_call(team, memory.agent, bus.report.problem)
        ) is not self.agent:
            plan = self._endpoints.plan_successor(
                successor_to(self.agent, agent), role_of(agent), plan
            )
        require_budget(plan.agent, memory, bus.wall_time())
        if self.audio:
            await self._resources.enter("the audio device", _opened(self.audio))
        echo = self.audio is not None and self.audio.echo_cancellation
        listener = LazyListener(plan.detection, bus.report.problem, echo_cancellation=echo)
        if self.audio or (isinstance(plan.detection, ClientDetection) and not self.text_only):
            listener.load()
        if self.audio:
            judging = listener.load_models()
            if judging and _is_recording(self.audio):
                await judging.wait_loaded()
        driver = Driver(
            plan,
            memory,
            bus,
            self._endpoints,
            toolsets,
            listener,
            first=self.agent,
            plays=self.audio is not None,
            text_only=self.text_only,
            muted=self.muted,
            history=self.history,
            approve=self.approve,
            state=self.state,
            archive=journal,
        )
        return driver, listener, tap

    async def _open_tracing(self) -> None:
        if not self.trace:
            return
        endpoints = [self.endpoint, *(fallback.endpoint for fallback in self.fallbacks)]
        make = load_tracing()
        self._tracing = make(self.id, self.agent.name, endpoints, self.bus.report, self.redact)
        await self._witnesses.enter("the trace", self._tracing)
        self.bus.subscribe(self._tracing.handle)

    async def _open_recording(self) -> Tap | None:
        if self.record is None:
            return None
        from ..recording import Recorder

        bus = self.bus
        recorder = Recorder(self.record, bus.now, bus.emit, self.redact)
        await self._witnesses.enter("the recording", recorder)
        bus.subscribe(recorder.handle)
        return recorder

    async def _converse(
        self, driver: Driver, listener: LazyListener, tap: Tap | None
    ) -> str | Exception | None:
        def watch(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            driver.end(error if isinstance(error, Exception) else "hung_up")

        self._driver = driver
        if tracing := self._tracing:
            core = driver.core
            tracing.follow(core.plans, core.meter.usage)
            driver.dispatcher.prepare = tracing.enter_tool
        dialler = Dialler(driver, self._endpoints, self.bus, tap, tracing)
        summarizer = Summarizer(driver, self._endpoints)
        directing = Directing(driver, self._endpoints, self.bus.report.problem)
        capture = Capture(driver, listener, self.bus, tap)
        session = Session(self.id, driver, self.bus, dialler, capture, summarizer, self.ending)
        driver.dispatcher.session_for = lambda tool: self.session_for(tool, session)
        driver.dispatcher.stand_in = self.stand_in
        link = asyncio.create_task(dialler.run(), name="the connection")
        sound = asyncio.create_task(self._run_audio(driver, capture, session), name="the audio")
        for task in (link, sound):
            task.add_done_callback(watch)
        try:
            driver.keep_time(dialler.tick)
            await asyncio.wait([driver.ended, self._stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            driver.end("closed")
            sound.cancel()
            capture.close()
            with driver as core:
                core.begin_closing()
            summary = asyncio.create_task(summarizer.wait_stopped(), name="the summary")
            guards = asyncio.create_task(directing.wait_stopped(), name="the guards")
            calls = asyncio.create_task(driver.dispatcher.aclose(), name="the tools")
            await self._deadline.wait([link, sound, summary, guards, calls], sparing=2.5)
            with driver as core:
                core.finish_closing()
        return core.outcome

    async def _run_audio(self, driver: Driver, capture: Capture, session: Session) -> None:
        await driver.until(lambda: driver.core.link.retries.ever_up)
        if driver.core.link.retries.ever_up:
            self.active.set_result(session)
            await (self.audio.run(capture) if self.audio else asyncio.Future[None]())

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        if self._driver:
            self._driver.end(error)
        self._stopped.cancel()

    def _report_overdue(self, name: str) -> None:
        if not self.ending.closed.done():
            self.bus.report.problem("close_overdue", f"Closing went on without waiting for {name}.")


def load_tracing() -> "type[Tracing]":
    try:
        from ..tracing import Tracing
    except ImportError as error:
        message = (
            "Tracing needs an extra. Run: pip install '.[otel]' (or 'antiphon[otel] @ git+URL')"
        )
        raise ConfigurationError(message) from error
    return Tracing


def _is_recording(audio: "Audio") -> bool:
    """A person needs no models for their first second. A file may, and does not mind waiting."""
    return getattr(audio, "is_recorded", False)


@asynccontextmanager
async def _opened(audio: "Audio") -> AsyncGenerator[None]:
    try:
        await audio.open()
        yield
    finally:
        await audio.close()
