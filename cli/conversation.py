"""A conversation on a thread of its own, so that nothing a terminal does can delay its audio.

A write to a terminal can block for as long as the person likes, as after Ctrl-S. So the view has
the main thread, and the session another. Updates go to the view through one queue, on which the
session never waits: if the view falls too far behind, events are left out and counted. What the
person does goes the other way as a call scheduled on the session's loop.
"""

import asyncio
import math
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

from ..live import Event, LiveError, Problem, Session, Turn
from ..tools import ToolCall

MAX_BACKLOG = 10_000
"""Events that may wait for a view that has stopped reading."""
_PATIENCE_SECONDS = 5
_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait.


@dataclass(frozen=True, slots=True)
class Question:
    """A call that awaits approval. It is withdrawn if the call ends first."""

    call: ToolCall
    _answer: Future[bool] = field(default_factory=Future[bool])

    @property
    def open(self) -> bool:
        return not self._answer.done()

    def answer(self, approved: bool) -> None:
        with suppress(InvalidStateError):  # It has been withdrawn.
            self._answer.set_result(approved)

    def leave_unasked(self) -> None:
        with suppress(InvalidStateError):
            self._answer.set_exception(EOFError("Standard input has ended."))

    async def wait(self) -> bool:
        return await asyncio.wrap_future(self._answer)


@dataclass(frozen=True, slots=True)
class Note:
    """A word from the program to the person."""

    text: str


@dataclass(frozen=True, slots=True)
class Typed:
    """A line from standard input, or `None` at its end."""

    line: str | None


@dataclass(frozen=True, slots=True)
class Attached:
    """The session can be used from now on, which no event says."""


@dataclass(frozen=True, slots=True)
class LineWanted:
    """A typed conversation is ready for its next turn, which goes to `Conversation.enter`."""


@dataclass(frozen=True, slots=True)
class Begun:
    """Ahead of a turn's first event: its agent and prompt, which events tell only at its end."""

    turn: Turn


Update: TypeAlias = Event | Question | Note | Typed | Attached | LineWanted | Begun


class Conversation:
    """What passes between the session's thread and the view, which has the main one."""

    def __init__(self, first_agent: str | None = None) -> None:
        self.updates: SimpleQueue[Update | None] = SimpleQueue()
        """Ends with `None`."""
        self.session: Session | None = None
        self.heard_speech = False
        self._loop = asyncio.new_event_loop()
        self._hung_up = asyncio.Event()
        self._settled = threading.Event()
        self._unshown = 0
        self._first_agent = first_agent
        self._last_begun = 0
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()

    # For the session's thread.

    def attach(self, session: Session) -> None:
        self.session = session
        self.updates.put(Attached())
        self._settled.set()

    def on_event(self, event: Event) -> None:
        self.heard_speech |= event.type in ("speech_started", "user_transcript")
        if event.type == "closed":
            self._lines.put_nowait(None)
        if self.updates.qsize() >= MAX_BACKLOG and event.type != "closed":
            self._unshown += 1
            return
        if self._unshown:
            message = f"The output was blocked, and {self._unshown} events were not shown."
            self.updates.put(Problem("view_overflow", message, at=event.at))
            self._unshown = 0
        if event.turn_id and event.turn_id > self._last_begun:
            self._begin(event.turn_id)
        self.updates.put(event)

    async def next_line(self) -> str | None:
        """None once the input or the session has ended."""
        if self._lines.empty():
            self.updates.put(LineWanted())
        return await self._lines.get()

    def _begin(self, turn_id: int) -> None:
        self._last_begun = turn_id
        # A greeting can begin before the session is handed over.
        turn = (
            self.session.current_turn if self.session else Turn(id=turn_id, agent=self._first_agent)
        )
        if turn and turn.id == turn_id:
            self.updates.put(Begun(turn))

    def note(self, text: str) -> None:
        self.updates.put(Note(text))

    async def approve(self, call: ToolCall) -> bool:
        self.updates.put(question := Question(call))
        return await question.wait()

    # For the view's.

    def __iter__(self) -> Iterator[Update]:
        """Wait for each update, until the conversation is over."""
        while True:
            with suppress(Empty):
                if (update := self.updates.get(timeout=_POLL_SECONDS)) is None:
                    return
                yield update

    def wait_connected(self) -> bool:
        """False if the conversation ended before it began."""
        while not self._settled.wait(_POLL_SECONDS):
            pass
        return self.session is not None

    def do(self, action: Callable[[Session], Awaitable[object]]) -> None:
        """Start a call on the session. If it is refused, the person is told why."""

        async def attempt(session: Session) -> None:
            try:
                await action(session)
            except LiveError as error:
                self.note(str(error))

        if session := self.session:
            self._call_soon(lambda: self._loop.create_task(attempt(session)))
        else:
            self.note("Not connected yet.")

    def enter(self, line: str | None) -> None:
        """What `next_line` waits for."""
        self._call_soon(lambda: self._lines.put_nowait(line))

    def hang_up(self) -> None:
        self._call_soon(self._hung_up.set)

    @contextmanager
    def running(self, main: Coroutine[Any, Any, None]) -> Generator[None]:
        """Run `main` meanwhile. On the way out, hang up, wait for it, and raise its error."""
        outcome: Future[None] = Future()
        thread = threading.Thread(target=self._run, args=(main, outcome), name="antiphon-session")
        with _on_stop_signals(self.hang_up):
            thread.start()
            try:
                yield
            finally:
                self.hang_up()
                thread.join()
        outcome.result()

    def _call_soon(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has closed: the conversation is over.
            self._loop.call_soon_threadsafe(callback)

    def _run(self, main: Coroutine[Any, Any, None], outcome: Future[None]) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                outcome.set_result(runner.run(self._until_hung_up(main)))
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            self.updates.put(None)
            self._settled.set()

    async def _until_hung_up(self, main: Coroutine[Any, Any, None]) -> None:
        talking = asyncio.create_task(main)
        asyncio.create_task(self._hung_up.wait()).add_done_callback(lambda _: talking.cancel())
        with suppress(asyncio.CancelledError):
            await talking


@contextmanager
def _on_stop_signals(stop: Callable[[], None]) -> Generator[None]:
    """Ctrl-C, `kill` and a closed terminal all hang up. Nothing is ever raised mid-write."""
    first = math.inf

    def handle(*_: object) -> None:
        nonlocal first
        first = min(first, time.monotonic())
        if time.monotonic() - first > _PATIENCE_SECONDS:
            os._exit(1)  # Something, such as a tool, has blocked the loop for good.
        stop()

    numbers = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    heeded = [n for n in numbers if n and signal.getsignal(n) is not signal.SIG_IGN]  # nohup
    before = {number: signal.signal(number, handle) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
