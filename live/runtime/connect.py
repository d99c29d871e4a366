"""The way into a conversation: it checks the arguments, and starts the session's `Lifetime`."""

import asyncio
import inspect
import os
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from ...tools import Approver
from ..agent import Agent
from ..endpoint import Endpoint
from ..errors import ConfigurationError, SessionClosed
from ..fallback import Fallback
from ..session import Session
from ..values import Turn
from .bus import Handler
from .closing import see_out
from .lifetime import Lifetime

if TYPE_CHECKING:
    from ...audio import Audio
    from ..store import Store


@asynccontextmanager
async def connect(
    agent: Agent,
    endpoint: Endpoint | None = None,
    *,
    fallbacks: Iterable[Fallback | Endpoint] = (),
    agents: Iterable[Agent] = (),
    audio: "Audio | None" = None,
    text_only: bool = False,
    muted: bool = False,
    state: Any = None,
    approve: Approver | None = None,
    store: "Store | None" = None,
    session_id: str | None = None,
    create: bool = False,
    history: Iterable[Turn] = (),
    on_event: Handler | None = None,
    record: str | os.PathLike[str] | None = None,
    redact: Callable[[str], str] | None = None,
) -> AsyncGenerator[Session]:
    """Hold a conversation for the length of an `async with`, which is entered once it is active.

    If an error ends the session and the block has not been given it, leaving the block raises it.

    Args:
        endpoint: By default, `Endpoint.from_env()`.
        fallbacks: Where the conversation goes on if that fails, in order.
        agents: Others that may be handed the call, beyond those that the tools name.
        audio: The microphone and speaker. Without it the session is raw.
        text_only: A typed conversation, which waits for no sound.
        muted: Start with the microphone off, and save any greeting until `unmute`.
        state: What tools find in `ToolContext.state`.
        approve: Decides on calls of tools that have `confirm=True`.
        store: Where to keep the conversation.
        session_id: A conversation in the store to go on with.
        create: Begin that conversation if the store lacks it.
        history: Earlier turns for the model to know.
        on_event: Sees every event, from `Connecting` to `closed`.
        record: A folder to record sound, events and traffic into.
        redact: Changes each text before it is stored, recorded or logged.
    """
    history = tuple(history)
    if not all(isinstance(turn, Turn) for turn in history):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise ConfigurationError("history takes turns, such as Turn(user_text=..., text=...).")
    if session_id is not None and store is None:
        raise ConfigurationError("session_id names a stored session, so it needs a `store`.")
    if redact is not None and (not callable(redact) or inspect.iscoroutinefunction(redact)):
        raise ConfigurationError("redact takes a plain function from text to text, not async.")
    if isinstance(fallbacks, Fallback | Endpoint):
        raise ConfigurationError("fallbacks takes a list: write fallbacks=[Fallback(endpoint)].")
    others = [each if isinstance(each, Fallback) else Fallback(each) for each in fallbacks]
    endpoint = endpoint or Endpoint.from_env()
    life = Lifetime(
        agent=agent,
        agents=tuple(agents),
        endpoint=endpoint,
        fallbacks=others,
        audio=audio,
        text_only=text_only,
        muted=muted,
        state=state,
        approve=approve,
        store=store,
        session_id=session_id,
        create=create,
        history=history,
        record=record,
        redact=redact,
    )
    life.bus.stream.audio_goes_elsewhere = on_event is not None or audio is not None
    if on_event is not None:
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
