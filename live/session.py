"""What an application holds of a conversation."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

from ..tools import Image, ToolError
from ..vad import ManualDetection
from .agent import Agent, AgentTool, check_text
from .core.conversation import Conversation
from .core.kept_audio import MAX_SECONDS
from .errors import ConfigurationError, SessionClosed
from .events import Closed, Event, PhaseChanged, TurnCompleted
from .phases import Phase
from .providers.gemini import encode as client
from .runtime.bus import Handler
from .runtime.ending import Ending
from .values import Turn, Usage

if TYPE_CHECKING:
    from numpy.typing import NDArray

BACK_PRESSURE_BYTES = 2**20

_T = TypeVar("_T")


class Changes(TypedDict, total=False):
    instructions: str
    tools: Sequence[AgentTool]
    voice: str | None
    thinking: str | int | None
    model: str


class Session:
    """Made by `connect`. Use it on the event loop that it was made on."""

    def __init__(self, id: str, conversation: Conversation, ending: Ending, *, raw: bool) -> None:
        self.id = id
        self._parts = conversation
        self._ending = ending
        self._closed = ending.closed
        self._raw = raw

    @property
    def agent(self) -> Agent:
        """With every `update` so far, also one that is waiting for the next turn."""
        return self._parts.switch.newest_plan.agent

    @property
    def phase(self) -> Phase:
        return self._parts.phases.phase

    @property
    def turns(self) -> list[Turn]:
        """The completed turns, up to the newest 1,000."""
        return list(self._parts.book.turns)

    @property
    def current_turn(self) -> Turn | None:
        book = self._parts.book
        return book.record(book.newest) if book.newest else None

    @property
    def resume_handle(self) -> str | None:
        return self._parts.checkpoints.handle

    @property
    def usage(self) -> Usage:
        return self._parts.keeper.meter.usage

    @property
    def muted(self) -> bool:
        return self._parts.microphone.muted

    @property
    def levels(self) -> tuple[float, float]:
        """The latest RMS of the microphone and of the speaker, from 0 to 1."""
        return self._parts.microphone.levels

    @property
    def underruns(self) -> int:
        """How often a reply has had a gap because its audio came late."""
        return self._parts.speaker.underruns

    def __repr__(self) -> str:
        return f"<Session {self.id} {self.phase}>"

    def __aiter__(self) -> Self:
        """There is one stream: a second loop goes on where the first left off."""
        return self

    async def __anext__(self) -> Event:
        if (event := await self._parts.bus.stream.get()) is not None:
            if isinstance(event, Closed):
                self._ending.tell()
            return event
        await self.wait_closed()
        raise StopAsyncIteration

    def on(self, handler: Handler) -> Callable[[], None]:
        """Call a function, sync or async, with each event. Returns the one that unsubscribes."""
        self._parts.bus.stream.audio_goes_elsewhere = True
        return self._parts.bus.subscribe(handler)

    async def send_text(self, text: str) -> None:
        self._type(text)

    async def send_and_wait(self, text: str) -> Turn:
        turn_id = self._type(text)
        turn = await self._first(
            lambda e: e.turn if isinstance(e, TurnCompleted) and e.turn_id == turn_id else None
        )
        # The end of the session completes every turn, but that is no answer.
        if self._parts.ended and turn.outcome != "answered":
            await self.wait_closed()
            raise SessionClosed("The session ended before the turn did.")
        return turn

    async def send_audio(self, pcm: "bytes | bytearray | memoryview | NDArray[Any]") -> None:
        """In a raw session: 16 kHz mono, as PCM16 or an array of samples, in pieces of any size."""
        parts, second = self._open(), client.INPUT_BYTES_PER_SECOND
        if not self._raw:
            raise ConfigurationError("send_audio is for a session without `audio=`.")
        if type(pcm) is not bytes:
            pcm = _pcm16(pcm)
        if len(pcm) > MAX_SECONDS * second:
            raise ConfigurationError(f"send_audio takes at most {MAX_SECONDS} s at a time.")
        parts.microphone.push(pcm[:second])
        for start in range(second, len(pcm), second):
            await asyncio.sleep(0)
            self._open().microphone.push(pcm[start : start + second])
        while parts.link.unsent_bytes > BACK_PRESSURE_BYTES:
            await asyncio.sleep(0.01)

    async def send_image(self, image: bytes | Image, text: str | None = None) -> None:
        """A JPEG, PNG or WebP: with `text` as a typed turn, and without as a frame of video."""
        try:
            image = image if isinstance(image, Image) else Image(image)
        except ToolError as error:
            raise ConfigurationError(str(error)) from None
        if text is None:
            self._open().outbox.add_video(client.video(image))
        else:
            self._type(text, image)

    async def interrupt(self) -> None:
        """Stop the reply for the rest of its turn, and refuse the calls that it has yet to make."""
        self._open().floor.interrupt()
        self._parts.settle()

    async def mute(self) -> None:
        microphone = self._open().microphone
        if not microphone.muted:
            microphone.let_go()
            microphone.muted = True

    async def unmute(self) -> None:
        microphone = self._open().microphone
        if microphone.muted:
            microphone.forget()
            microphone.muted = False
            self._parts.greet()

    async def start_utterance(self) -> None:
        self._manual().microphone.press()

    async def end_utterance(self) -> None:
        self._manual().microphone.release()

    async def update(self, **changes: Unpack[Changes]) -> None:
        """Change the agent from the next turn on."""
        parts = self._open()
        if fixed := sorted(set(changes) - Changes.__optional_keys__):
            raise ConfigurationError(f"{', '.join(fixed)} cannot be changed in mid-call.")
        plan = parts.switch.newest_plan.but(agent=replace(self.agent, **changes))
        for warning in plan.warnings:
            parts.bus.problem("option_unverified", warning)
        parts.switch.request(plan)
        parts.settle()

    async def add_context(self, text: str, *, key: str | None = None) -> None:
        """Tell the model something without drawing a reply.

        Under a key it replaces the earlier value and outlasts compaction. Empty text unpins it.
        """
        check_text("text", text, may_be_blank=key is not None)
        if key is not None:
            check_text("key", key)
        self._open().keeper.add(text, key)
        self._parts.settle()

    async def compact(self) -> bool:
        """Summarise now. False if that failed, or there were fewer than two turns to summarise."""
        if (task := self._open().keeper.compactor.start()) is None:
            return False
        await asyncio.wait([task])
        self._open().settle()
        return not task.cancelled() and task.result()

    async def reset(self) -> None:
        """Make the model forget everything, and cancel all work bound to what it knew."""
        self._open().reset()

    async def suspend(self) -> None:
        """Close the connection, and keep the session, until speech, a typed turn or `wake`."""
        self._open().standby.suspend("requested")

    async def wake(self) -> None:
        parts = self._open()
        parts.wake()
        await self._until(lambda: parts.link.up or parts.link.suspended)

    async def wait_for(self, phase: Phase) -> None:
        """Return once the session is in a phase, or has passed through it."""
        if self.phase is not (phase := Phase(phase)):
            await self._first(
                lambda e: e if isinstance(e, PhaseChanged) and e.phase is phase else None
            )

    async def wait_quiet(self) -> None:
        """Return once nobody speaks, no turn is open and playback has ended."""
        await self._until(lambda: self._parts.quiet)

    async def wait_closed(self) -> None:
        if error := (await asyncio.shield(self._closed)).error:
            self._ending.tell()
            raise error

    async def close(self) -> None:
        self._parts.end("closed")
        await asyncio.shield(self._closed)

    def _open(self) -> Conversation:
        if self._parts.ended:
            if error := self._parts.outcome.exception():
                self._ending.tell()
            raise error or SessionClosed("The session has ended.")
        return self._parts

    def _manual(self) -> Conversation:
        if not isinstance(self._parts.plan.detection, ManualDetection):
            raise ConfigurationError('Push-to-talk needs turn_detection="manual".')
        return self._open()

    def _type(self, text: str, image: Image | None = None) -> int:
        check_text("text", text)
        parts = self._open()
        parts.switch.make_if_due()
        turn = parts.floor.prompt(client.prompt(text, image), text)
        parts.calls.dispatcher.hear(turn.id, text)
        parts.user_acted()
        return turn.id

    async def _first(self, pick: Callable[[Event], _T | None]) -> _T:
        found: asyncio.Future[_T] = asyncio.get_running_loop().create_future()

        def look(event: Event) -> None:
            if not found.done() and (value := pick(event)) is not None:
                found.set_result(value)

        unsubscribe = self._parts.bus.subscribe(look)
        try:
            await asyncio.wait([found, self._closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            unsubscribe()
        if not found.done():
            self._open()
        return found.result()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while self._open() and not condition():
            self._parts.changed.clear()
            await self._parts.changed.wait()


def _pcm16(sound: object) -> bytes:
    from ..audio.samples import as_pcm16  # numpy is slow to load, and plain bytes do not need it

    try:
        return as_pcm16(sound)
    except (TypeError, ValueError) as error:
        raise ConfigurationError(str(error)) from None
