"""A session from `connect` to `closed`. One task opens everything, and so closes everything."""

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..tools import Approver, Toolset
from .agent import Agent
from .bus import Bus, Handler
from .context.memory import Memory
from .conversation import Conversation
from .errors import ConfigurationError, SessionClosed
from .events import Closed
from .link.endpoint import Endpoint
from .phases import Phase
from .plan import Plan
from .session import Session
from .tap import Tap
from .turns.turn import Turn

if TYPE_CHECKING:
    from ..audio import Audio
    from .store import Store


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
    if on_event:
        life.bus.subscribe(on_event)
    task = asyncio.create_task(life.run(), name="session")
    try:
        await asyncio.wait([life.active, life.closed], return_when=asyncio.FIRST_COMPLETED)
        if not life.active.done():
            raise life.closed.result().error or SessionClosed("The session ended as it began.")
        yield life.active.result()
    finally:
        if life.conversation:
            life.conversation.end("closed")
        elif not life.closed.done():
            task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()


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
        self.closed: asyncio.Future[Closed] = loop.create_future()
        self.conversation: Conversation | None = None

    async def run(self) -> None:
        bus, reason, failure = self.bus, "closed", None
        async with AsyncExitStack() as until_after_closed:
            try:
                tap = await self._open_recording(until_after_closed)
                async with AsyncExitStack() as resources:
                    self.conversation = await self._open(resources, tap)
                    await self._converse(self.conversation)
                reason = self.conversation.outcome.result()
            except Exception as error:
                reason, failure = "error", error
            finally:
                bus.emit(closed := Closed(reason, failure, at=bus.now()))
                bus.end()
                self.closed.set_result(closed)
        await bus.drain()

    async def _open_recording(self, stack: AsyncExitStack) -> Tap | None:
        if self.record is None:
            return None
        from .recording import Recorder

        bus = self.bus
        recorder = await stack.enter_async_context(Recorder(self.record, bus.now, bus.emit))
        bus.subscribe(recorder.handle)
        return recorder

    async def _open(self, stack: AsyncExitStack, tap: Tap | None) -> Conversation:
        bus, memory, journal = self.bus, Memory(), None
        toolsets = {
            id(tool): await stack.enter_async_context(tool.open())
            for tool in self.agent.tools
            if isinstance(tool, Toolset)
        }
        plan = Plan(self.agent, self.endpoint, toolsets)
        for warning in plan.warnings:
            bus.problem("option_unverified", warning)
        for tools in toolsets.values():
            for why in getattr(tools, "skipped", dict[str, str]()).values():
                bus.problem("tool_skipped", why)
        if self.store:
            from .store.journal import attach

            known = self.session_id is not None
            attached = attach(self.store, self.id, must_exist=known, now=bus.now, emit=bus.emit)
            journal = await stack.enter_async_context(attached)
            bus.subscribe(journal.handle)
            memory = journal.memory
        if self.audio:
            stack.push_async_callback(self.audio.close)
            await self.audio.open()
        return Conversation(
            plan,
            bus,
            memory,
            audio=self.audio,
            muted=self.muted,
            history=self.history,
            approve=self.approve,
            state=self.state,
            tap=tap,
            archive=journal,
        )

    async def _converse(self, conversation: Conversation) -> None:
        def watch(task: asyncio.Task[None]) -> None:
            error = None if task.cancelled() else task.exception()
            conversation.end(error if isinstance(error, Exception) else "hung_up")

        link = asyncio.create_task(conversation.link.run(), name="link")
        sound = asyncio.create_task(self._run_audio(conversation), name="audio")
        for task in (link, sound):
            task.add_done_callback(watch)
        try:
            conversation.guard(conversation.tick)
            await asyncio.wait([conversation.outcome])
        finally:
            conversation.end("closed")
            conversation.changed.set()
            sound.cancel()
            await self._wind_down(conversation, [link, sound])

    async def _run_audio(self, conversation: Conversation) -> None:
        await conversation.first_up.wait()
        session = Session(self.id, conversation, self.closed, raw=self.audio is None)
        self.active.set_result(session)
        await (self.audio.run(conversation.microphone) if self.audio else asyncio.Future[None]())

    async def _wind_down(self, conversation: Conversation, tasks: list[asyncio.Task[None]]) -> None:
        phases = conversation.phases
        if phases.phase.can_transition_to(Phase.DISCONNECTING):
            phases.move(Phase.DISCONNECTING)
        conversation.calls.dispatcher.begin_closing()
        conversation.end_open_turns("the session ended")
        await conversation.keeper.compactor.aclose()
        await conversation.calls.dispatcher.aclose()
        await asyncio.wait(tasks)
        if phases.phase is not Phase.DISCONNECTED:
            phases.move(Phase.DISCONNECTED)
