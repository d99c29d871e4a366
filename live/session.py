"""What an application holds of a conversation.

Each method checks its arguments, makes one change of the core, and at most waits for what comes of
it. After the session has ended, each raises the error that ended it, or `SessionClosed`.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, TypeVar, Unpack, overload

from ..tools import Image, ToolError
from ..vad import ManualDetection
from .agent import Agent, AgentTool
from .core.kept_audio import MAX_SECONDS
from .core.keypad import Reading
from .core.ports import INPUT_BYTES_PER_SECOND
from .core.prompter import Direction
from .directions import Say, Sound
from .errors import ConfigurationError, SessionClosed, check_text, require
from .events import Closed, Event, PhaseChanged, TurnCompleted
from .phases import Phase
from .runtime.bus import Bus, Handler
from .runtime.capture import Capture
from .runtime.dialler import Dialler
from .runtime.driver import Driver
from .runtime.ending import Ending
from .runtime.endpoints import agent_of
from .runtime.summarizer import Summarizer
from .values import Summary, Turn, Usage

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from pydantic import BaseModel

BACK_PRESSURE_BYTES = 2**20

_T = TypeVar("_T")
_Model = TypeVar("_Model", bound="BaseModel")


class Changes(TypedDict, total=False):
    instructions: str
    tools: Sequence[AgentTool]
    voice: str | None
    thinking: str | int | None
    model: str


class Session:
    """A conversation in progress, made by `connect`. Use it on the loop that it was made on."""

    def __init__(
        self,
        id: str,
        driver: Driver,
        bus: Bus,
        dialler: Dialler,
        capture: Capture,
        summarizer: Summarizer,
        ending: Ending,
    ) -> None:
        self.id = id
        self._driver, self._core, self._bus = driver, driver.core, bus
        self._dialler, self._capture, self._summarizer = dialler, capture, summarizer
        self._ending, self._closed = ending, ending.closed

    @property
    def agent(self) -> Agent:
        """The agent, with every `update` so far and any fallback's model and voice.

        An update that still waits for the end of a turn is included.
        """
        return agent_of(self._core.plans.newest)

    @property
    def model(self) -> str:
        """The model that has the conversation now, whether it was chosen or is a default."""
        return self._core.plans.current.settings.model

    @property
    def phase(self) -> Phase:
        """What the session is doing now."""
        return self._core.phases.phase

    @property
    def turns(self) -> list[Turn]:
        """The completed turns, up to the newest 1,000."""
        return list(self._core.turns.completed)

    @property
    def current_turn(self) -> Turn | None:
        """The turn that is open, if there is one."""
        turns = self._core.turns
        return turns.record(turns.newest) if turns.newest else None

    @property
    def resume_handle(self) -> str | None:
        """The newest handle with which Gemini could resume the conversation."""
        return self._core.checkpoints.token

    @property
    def usage(self) -> Usage:
        """The tokens billed so far, and how full the context is."""
        return self._core.meter.usage

    @property
    def muted(self) -> bool:
        """Whether the microphone is off."""
        return self._core.microphone.muted

    @property
    def levels(self) -> tuple[float, float]:
        """The latest RMS of the microphone and of the speaker, from 0 to 1."""
        return self._capture.levels

    @property
    def underruns(self) -> int:
        """How often a reply has had a gap because its audio came late."""
        return self._core.playout.underruns

    def __repr__(self) -> str:
        return f"<Session {self.id} {self.phase}>"

    def __aiter__(self) -> Self:
        """There is one stream: a second loop goes on where the first left off."""
        return self

    async def __anext__(self) -> Event:
        if (event := await self._bus.stream.get()) is not None:
            if isinstance(event, Closed):
                self._ending.tell()
            return event
        await self.wait_closed()
        raise StopAsyncIteration

    def on(self, handler: Handler) -> Callable[[], None]:
        """Call a function, sync or async, with each event. Returns the one that unsubscribes."""
        self._bus.stream.audio_goes_elsewhere = True
        return self._bus.subscribe(handler)

    async def send_text(self, text: str) -> None:
        """Send a typed turn, which interrupts any reply. It does not wait for the answer."""
        self._type(text)

    async def send_and_wait(self, text: str) -> Turn:
        """Send a typed turn, and return it once it is complete."""
        if (turn_id := self._type(text)) is None:
            raise SessionClosed("The call is ending, and takes no more turns.")
        turn = await self._first(
            lambda e: e.turn if isinstance(e, TurnCompleted) and e.turn_id == turn_id else None
        )
        # The end of the session completes every turn, but that is no answer.
        if self._core.ended and turn.outcome != "answered":
            await self.wait_closed()
            raise SessionClosed("The session ended before the turn did.")
        return turn

    async def prompt(
        self, text: str, scheduling: Literal["when_idle", "interrupt"] = "when_idle"
    ) -> Turn:
        """Have the model speak to the application's words, and return its turn once complete.

        A blocking tool cannot wait for what waits for it, so there it returns once it is queued.
        """
        check_text("text", text)
        require(
            scheduling in ("when_idle", "interrupt"),
            f'scheduling must be "when_idle" or "interrupt", not {scheduling!r}.',
        )
        if self._in_a_blocking_tool:
            with self._open() as core:
                core.direct(Direction(text, scheduling))
            return Turn(prompt=text, outcome="unanswered", reason="it waits for the tool to return")
        return await self._direct(Direction(text, scheduling, is_awaited=True))

    async def say(self, text: str, audio: Sound | None = None, interruptible: bool = True) -> Turn:
        """Play exactly these words, and return their turn once they have been heard or cut.

        Args:
            audio: A recording of them: a file, or 24 kHz mono PCM16.
            interruptible: If false, speech over them is kept, and answered afterwards.
        """
        return await self._direct(self._saying(Say(text, audio, interruptible)))

    async def read_digits(
        self,
        count: int | None = None,
        until: str | None = "#",
        timeout: float = 8,
        *,
        prompt: Say | None = None,
    ) -> str:
        """Return what the caller keys. Nothing that they say or key meanwhile reaches the model.

        Args:
            count: Stop after so many keys.
            until: Or at any of these, which is left out.
            timeout: Or after so many seconds without a key, once the agent is silent.
            prompt: The question, which the caller may key over.
        """
        require(prompt is None or type(prompt) is Say, "prompt takes a Say.")
        reading = Reading(count, until or "", timeout, prompt and self._saying(prompt))
        with self._open() as core:
            core.begin_reading(reading, self._driver.dispatcher.caller)
        try:
            if reading.prompt and not reading.is_over:
                await self._direct(reading.prompt)
            await self._until(lambda: reading.is_over)
        finally:
            self._driver.guarded(lambda core: core.end_reading(reading))
        return reading.digits

    async def hand_off(self, agent: Agent) -> None:
        """Return once the other agent has the call; or in a blocking tool, at once."""
        call = self._open().dispatcher.caller
        transfer = self._driver.hand_off(agent, call)
        if not self._in_a_blocking_tool:
            await self._until(lambda: transfer.done)
            if transfer.error:
                raise transfer.error

    async def send_audio(self, pcm: "bytes | bytearray | memoryview | NDArray[Any]") -> None:
        """In a raw session: 16 kHz mono, as PCM16 or an array of samples, in pieces of any size."""
        self._open()
        second = INPUT_BYTES_PER_SECOND
        if not self._core.playout.is_raw:
            raise ConfigurationError("send_audio is for a session without `audio=`.")
        if type(pcm) is not bytes:
            pcm = _pcm16(pcm)
        if len(pcm) > MAX_SECONDS * second:
            raise ConfigurationError(f"send_audio takes at most {MAX_SECONDS} s at a time.")
        self._capture.push(pcm[:second])
        for start in range(second, len(pcm), second):
            await asyncio.sleep(0)
            self._open()
            self._capture.push(pcm[start : start + second])
        while self._dialler.unsent_bytes > BACK_PRESSURE_BYTES:
            await asyncio.sleep(0.01)

    async def send_image(self, image: bytes | Image, text: str | None = None) -> None:
        """A JPEG, PNG or WebP: with `text` as a typed turn, and without as a frame of video."""
        try:
            image = image if isinstance(image, Image) else Image(image)
        except ToolError as error:
            raise ConfigurationError(str(error)) from None
        plan = self._core.plans.newest
        if image.mime_type not in plan.image_types:
            takes = " or ".join(plan.image_types)
            raise ConfigurationError(f"{plan.settings.model} takes {takes}, not {image.mime_type}.")
        if text is None:
            with self._open() as core:
                core.show(image)
        else:
            self._type(text, image)

    async def interrupt(self) -> None:
        """Stop the reply for the rest of its turn, and refuse the calls that it has yet to make."""
        with self._open() as core:
            core.interrupt()

    async def mute(self) -> None:
        """Turn the microphone off. That ends any utterance."""
        with self._open() as core:
            core.mute()

    async def unmute(self) -> None:
        """Turn the microphone on again."""
        with self._open() as core:
            core.unmute()

    async def start_utterance(self) -> None:
        """Begin the user's turn, as on pressing a key. Needs `turn_detection="manual"`."""
        with self._manual() as core:
            core.press()

    async def end_utterance(self) -> None:
        """End the user's turn, as on releasing the key. Needs `turn_detection="manual"`."""
        with self._manual() as core:
            core.release()

    async def update(self, **changes: Unpack[Changes]) -> None:
        """Change the agent from the next turn on."""
        with self._open() as core:
            if fixed := sorted(set(changes) - Changes.__optional_keys__):
                raise ConfigurationError(f"{', '.join(fixed)} cannot be changed in mid-call.")
            core.change(self._driver.plan_for(replace(self.agent, **changes)))

    async def add_context(self, text: str, *, key: str | None = None) -> None:
        """Tell the model something without drawing a reply.

        Under a key it replaces the earlier value and outlasts compaction. Empty text unpins it.
        """
        check_text("text", text, may_be_blank=key is not None)
        if key is not None:
            check_text("key", key)
        with self._open() as core:
            core.add_context(text, key)

    async def compact(self) -> bool:
        """Summarise now. False if that failed, or there were fewer than two turns to summarise."""
        with self._open() as core:
            job = core.compact()
        await self._until(lambda: not (job and core.job and core.job.request is job.request))
        return job is not None and job.request.granted

    @overload
    async def summarize(self, into: None = None) -> Summary: ...
    @overload
    async def summarize(self, into: type[_Model]) -> _Model: ...
    async def summarize(self, into: type[_Model] | None = None) -> Summary | _Model:
        """Summarise the conversation so far, without changing it. It also works after closing."""
        return await self._summarizer.summarize(into)

    async def reset(self) -> None:
        """Make the model forget everything, and cancel all work bound to what it knew."""
        with self._open() as core:
            core.reset()

    async def suspend(self) -> None:
        """Close the connection, and keep the session, until speech, a typed turn or `wake`."""
        with self._open() as core:
            core.suspend()

    async def wake(self) -> None:
        """Reconnect a suspended session."""
        with self._open() as core:
            core.wake()
        await self._until(lambda: core.link.up or core.link.suspended)

    async def wait_for(self, phase: Phase) -> None:
        """Return once the session is in a phase, or has passed through it."""
        if self.phase is not (phase := Phase(phase)):
            await self._first(
                lambda e: e if isinstance(e, PhaseChanged) and e.phase is phase else None
            )

    async def wait_quiet(self) -> None:
        """Return once nobody speaks, no turn is open and playback has ended."""
        await self._until(lambda: self._core.quiet)

    async def wait_closed(self) -> None:
        """Return once the session has ended, or raise the error that ended it."""
        if error := (await self._ending.wait()).error:
            self._ending.tell()
            raise error

    async def close(self) -> None:
        """End the session, and wait until it has closed. In a tool, return at once."""
        in_a_tool = self._driver.dispatcher.caller is not None
        self._driver.end("closed")
        if not in_a_tool:
            await self._ending.close()

    def _open(self) -> Driver:
        if isinstance(outcome := self._core.outcome, Exception):
            self._ending.tell()
            raise outcome
        if outcome is not None:
            raise SessionClosed("The session has ended.")
        return self._driver

    def _manual(self) -> Driver:
        if not isinstance(self._core.plans.current.detection, ManualDetection):
            raise ConfigurationError('Push-to-talk needs turn_detection="manual".')
        return self._open()

    @property
    def _in_a_blocking_tool(self) -> bool:
        """Whether the model waits for whoever is calling."""
        call, plan = self._driver.dispatcher.caller, self._core.plans.current
        return call is not None and (not call.background or plan.waits_for_all_calls)

    def _saying(self, words: Say) -> Direction:
        moment = "when_silent" if self._in_a_blocking_tool else "when_idle"
        return Direction(words, moment, is_awaited=True)

    def _type(self, text: str, image: Image | None = None) -> int | None:
        check_text("text", text)
        with self._open() as core:
            self._driver.follow_toolsets()
            return core.send_text(text, image)

    async def _direct(self, direction: Direction) -> Turn:
        with self._open() as core:
            self._driver.follow_toolsets()
            core.direct(direction)
        try:
            await self._driver.until(lambda: direction.is_over)
        except asyncio.CancelledError:
            self._driver.guarded(lambda core: core.withdraw(direction))
            raise
        if direction.error:
            raise direction.error
        if direction.turn and direction.is_over:
            turn = core.turns.record(direction.turn)
            if turn.outcome == "answered" or not core.ended:
                return turn
        self._open()
        raise SessionClosed("The session ended before the turn did.")

    async def _first(self, pick: Callable[[Event], _T | None]) -> _T:
        found: asyncio.Future[_T] = asyncio.get_running_loop().create_future()

        def look(event: Event) -> None:
            if not found.done() and (value := pick(event)) is not None:
                found.set_result(value)

        unsubscribe = self._bus.subscribe(look)
        try:
            if not self._closed.done():  # or its loop may be gone
                await asyncio.wait([found, self._closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            unsubscribe()
        if not found.done():
            self._open()
        return found.result()

    async def _until(self, condition: Callable[[], bool]) -> None:
        await self._driver.until(condition)
        self._open()


def _pcm16(sound: object) -> bytes:
    from ..audio.samples import as_pcm16  # numpy is slow to load, and plain bytes do not need it

    try:
        return as_pcm16(sound)
    except (TypeError, ValueError) as error:
        raise ConfigurationError(str(error)) from None
