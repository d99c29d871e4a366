"""A session from `connect` to `closed`."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...tools import Approver, Toolset
from ..agent import Agent
from ..core.conversation import Conversation
from ..core.plan import Plan
from ..endpoint import Endpoint
from ..errors import ConfigurationError, SessionClosed
from ..events import Closed
from ..memory import Memory
from ..phases import Phase
from ..session import Session
from ..values import Turn
from .bus import Bus, Handler
from .closing import Deadline, Resources, see_out
from .ending import Ending
from .tap import Tap
from .toolsets import Toolsets

if TYPE_CHECKING:
    from ...audio import Audio
    from ..store import Store


@asynccontextmanager
async def connect(
    agent: Agent,
    endpoint: Endpoint | None = None,
    *,
    audio: "Audio | None" = None,
    muted: bool = False,
    state: Any = None,
    approve: Approver | None = None,
    store: "Store | None" = None,
    session_id: str | None = None,
    history: Iterable[Turn] = (),
    on_event: Handler | None = None,
    record: str | os.PathLike[str] | None = None,
) -> AsyncGenerator[Session]:
    """Hold a conversation for the length of an `async with`, which is entered once it is active.

    If an error ends the session and the block has not been given it, leaving the block raises it.

    Args:
        endpoint: By default, `Endpoint.from_env()`.
        audio: The microphone and speaker. Without it the session is raw.
        muted: Start with the microphone off, and save any greeting until `unmute`.
        state: What tools find in `ToolContext.state`.
        approve: Decides on calls of tools that have `confirm=True`.
        store: Where to keep the conversation.
        session_id: A conversation in the store to go on with.
        history: Earlier turns for the model to know.
        on_event: Sees every event, from `Connecting` to `closed`.
        record: A folder to record sound, events and traffic into.
    """
    history = tuple(history)
    if not all(isinstance(turn, Turn) for turn in history):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise ConfigurationError("history takes turns, such as Turn(user_text=..., text=...).")
    if session_id is not None and store is None:
        raise ConfigurationError("session_id names a stored session, so it needs a `store`.")
    endpoint = endpoint or Endpoint.from_env()
    life = _Lifetime(
        agent, endpoint, audio, muted, state, approve, store, session_id, history, record
    )
    life.bus.stream.audio_goes_elsewhere = bool(on_event or audio)
    if on_event:
        life.bus.subscribe(on_event)
    task = asyncio.create_task(life.run(), name="session")
    closed = life.ending.closed
    try:
        await asyncio.wait([life.active, closed], return_when=asyncio.FIRST_COMPLETED)
        if not life.active.done():
            raise closed.result().error or SessionClosed("The session ended as it began.")
        yield life.active.result()
    finally:
        life.stop()
        await see_out(task)
        if not task.cancelled():
            task.result()
    if error := life.ending.untold_error:
        raise error


@dataclass
class _Lifetime:
    agent: Agent
    endpoint: Endpoint
    audio: "Audio | None"
    muted: bool
    state: Any
    approve: Approver | None
    store: "Store | None"
    session_id: str | None
    history: tuple[Turn, ...]
    record: str | os.PathLike[str] | None

    def __post_init__(self) -> None:
        loop = asyncio.get_running_loop()
        self.id = self.session_id or os.urandom(6).hex()
        self.bus = Bus()
        self.active: asyncio.Future[Session] = loop.create_future()
        self.ending = Ending()
        self._conversation: Conversation | None = None
        self._stopped: asyncio.Future[None] = loop.create_future()
        self._failure: Exception | None = None
        self._deadline = Deadline(self._report_overdue)
        self._resources = Resources(self._fail)
        self._recording = Resources(self._fail)
        """Closed last, so that it has the `closed` event."""

    def stop(self) -> None:
        if self._conversation:
            self._conversation.end("closed")
        self._stopped.cancel()

    async def run(self) -> None:
        bus, reason = self.bus, "closed"
        opening = asyncio.create_task(self._open(), name="opening")
        try:
            await asyncio.wait([opening, self._stopped], return_when=asyncio.FIRST_COMPLETED)
            if opening.done():
                self._conversation = conversation = opening.result()
                await self._converse(conversation)
                # Not raised here: its traceback shows how far the application has let it go.
                if isinstance(error := conversation.outcome.exception(), Exception):
                    self._failure = error
                else:
                    reason = conversation.outcome.result()
        except Exception as fault:
            self._failure = fault
        finally:
            opening.cancel()
            await self._resources.close(self._deadline, sparing=1.0)
            failure = self._failure
            bus.emit(closed := Closed("error" if failure else reason, failure, at=bus.now()))
            bus.end()
            self.ending.closed.set_result(closed)
            await self._recording.close(self._deadline, sparing=0.5)
            await bus.drain(self._deadline.left())

    async def _open(self) -> Conversation:
        bus, memory, journal = self.bus, Memory(), None
        tap = await self._open_recording()
        lists = {
            id(tool): await self._resources.enter("a toolset", tool.open())
            for tool in self.agent.tools
            if isinstance(tool, Toolset)
        }
        toolsets = Toolsets(lists, bus.problem)
        plan = Plan(self.agent, self.endpoint, toolsets.offered)
        for warning in plan.warnings:
            bus.problem("option_unverified", warning)
        if self.store:
            from ..store.journal import attach

            known = self.session_id is not None
            attached = attach(self.store, self.id, must_exist=known, now=bus.now, emit=bus.emit)
            journal = await self._resources.enter("the store", attached)
            bus.subscribe(journal.handle)
            memory = journal.memory
        if (budget := self.agent.token_budget) and memory.usage.total_tokens >= budget:
            raise ConfigurationError(
                f"This session has used {memory.usage.total_tokens:,} tokens, so its token_budget"
                f" of {budget:,} is spent. Raise the budget, or start a new session."
            )
        if self.audio:
            await self._resources.enter("the audio device", _opened(self.audio))
        return Conversation(
            plan,
            bus,
            memory,
            toolsets,
            audio=self.audio,
            muted=self.muted,
            history=self.history,
            approve=self.approve,
            state=self.state,
            tap=tap,
            archive=journal,
        )

    async def _open_recording(self) -> Tap | None:
        if self.record is None:
            return None
        from ..recording import Recorder

        bus = self.bus
        recorder = Recorder(self.record, bus.now, bus.emit)
        await self._recording.enter("the recording", recorder)
        bus.subscribe(recorder.handle)
        return recorder

    async def _converse(self, conversation: Conversation) -> None:
        def watch(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            conversation.end(error if isinstance(error, Exception) else "hung_up")

        link = asyncio.create_task(conversation.link.run(), name="the connection")
        sound = asyncio.create_task(self._run_audio(conversation), name="the audio")
        for task in (link, sound):
            task.add_done_callback(watch)
        try:
            conversation.guard(conversation.tick)
            ends: list[asyncio.Future[Any]] = [conversation.outcome, self._stopped]
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        finally:
            conversation.end("closed")
            conversation.changed.set()
            sound.cancel()
            await self._wind_down(conversation, [link, sound])

    async def _run_audio(self, conversation: Conversation) -> None:
        await conversation.first_up.wait()
        self.active.set_result(Session(self.id, conversation, self.ending, raw=self.audio is None))
        await (self.audio.run(conversation.microphone) if self.audio else asyncio.Future[None]())

    async def _wind_down(self, conversation: Conversation, tasks: list[asyncio.Task[None]]) -> None:
        phases = conversation.phases
        if phases.phase.can_transition_to(Phase.DISCONNECTING):
            phases.move(Phase.DISCONNECTING)
        conversation.handle_saver.closing()
        conversation.calls.dispatcher.begin_closing()
        conversation.end_open_turns("the session ended")
        summary = asyncio.create_task(conversation.keeper.compactor.aclose(), name="the summary")
        calls = asyncio.create_task(conversation.calls.dispatcher.aclose(), name="the tools")
        await self._deadline.wait([*tasks, summary, calls], sparing=2.5)
        conversation.handle_saver.save()  # the server may have given one more as it hung up
        if phases.phase is not Phase.DISCONNECTED:
            phases.move(Phase.DISCONNECTED)

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        if self._conversation:
            self._conversation.end(error)
        self._stopped.cancel()

    def _report_overdue(self, name: str) -> None:
        if not self.ending.closed.done():
            self.bus.problem("close_overdue", f"Closing went on without waiting for {name}.")


@asynccontextmanager
async def _opened(audio: "Audio") -> AsyncGenerator[None]:
    try:
        await audio.open()
        yield
    finally:
        await audio.close()
