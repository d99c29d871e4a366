"""Carries events to handlers and to `async for`, without ever waiting for either.

The audio must not depend on how fast the application reads. So each reader has a bounded queue of
its own, and one that falls behind loses its oldest audio first, and is told so.
"""

import asyncio
import inspect
import math
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeAlias

from ..core.ports import OUTPUT_RATE
from ..core.reporter import Reporter, logger
from ..events import Event, ModelAudio, Problem

Handler: TypeAlias = Callable[[Event], object]

MAX_QUEUED_EVENTS = 10_000
MAX_QUEUED_AUDIO_SECONDS = 120
UNREAD_AUDIO_SECONDS = 5
"""What is kept for an `async for` that has not begun, when the audio has somewhere else to go."""
HANDLER_TASK = "event handler"
HANDLER_GRACE = 2.0
"""Seconds that async handlers get to catch up once the session has closed."""

handling: ContextVar[asyncio.Task[None] | None] = ContextVar("handling", default=None)
"""The task of the async handler that this code is part of, or was started by."""


class EventQueue:
    """Events that await a consumer. When it is full, old audio goes first, and then old events."""

    def __init__(self) -> None:
        self._events: deque[Event] = deque()
        self._audio_bytes = 0
        self._dropped = 0
        self._changed = asyncio.Event()
        self._ended = self._read = False
        self.audio_goes_elsewhere = False

    def put(self, event: Event) -> None:
        self._events.append(event)
        if type(event) is ModelAudio:
            self._audio_bytes += len(event.pcm)
        unwanted = self.audio_goes_elsewhere and not self._read
        seconds = UNREAD_AUDIO_SECONDS if unwanted else MAX_QUEUED_AUDIO_SECONDS
        if self._audio_bytes > seconds * 2 * OUTPUT_RATE or len(self._events) > MAX_QUEUED_EVENTS:
            self._shed()
        self._changed.set()

    def end(self) -> None:
        self._ended = True
        self._changed.set()

    def skip_to_last(self) -> None:
        while len(self._events) > 1:
            self._events.popleft()
            self._dropped += 1

    async def get(self) -> Event | None:
        """The next event, or None once there will be no more."""
        self._read = True
        while not self._events:
            if self._ended:
                return None
            self._changed.clear()
            await self._changed.wait()
        if self._dropped:
            message = f"{self._dropped} events were dropped because they were not read in time."
            self._dropped = 0
            return Problem("events_dropped", message, at=self._events[0].at)
        event = self._events.popleft()
        if type(event) is ModelAudio:
            self._audio_bytes -= len(event.pcm)
        return event

    def _shed(self) -> None:
        """Make plenty of room at once, so that the cost for each event stays constant."""
        audio = [event for event in self._events if type(event) is ModelAudio]
        oldest = set(map(id, audio[: math.ceil(len(audio) / 2)]))
        kept = [event for event in self._events if id(event) not in oldest]
        kept = kept[-MAX_QUEUED_EVENTS * 3 // 4 :]
        self._dropped += len(self._events) - len(kept)
        self._events = deque(kept)
        self._audio_bytes = sum(len(event.pcm) for event in kept if type(event) is ModelAudio)


class Bus:
    """Also the session's clock, since every event bears the time."""

    def __init__(self, redact: Callable[[str], str] | None = None) -> None:
        """`redact` is for the log, until the last handler has been drained. Events stay real."""
        self._logs = None
        if redact is not None:
            from ..redaction.logs import RedactedLogs

            self._logs = RedactedLogs(redact)
        self.stream = EventQueue()
        self._clock = asyncio.get_running_loop().time
        self._start = self._clock()
        self.report = Reporter(self, self.emit)
        """For the runtime's own problems, which need not wait for a change to be complete."""
        self._subscribers: tuple[_Subscriber, ...] = ()
        self._tasks: dict[asyncio.Task[None], EventQueue] = {}

    def is_handling(self) -> bool:
        """Whether one of its own async handlers is the caller."""
        return handling.get() in self._tasks

    def now(self) -> float:
        return self._clock() - self._start

    def wall_time(self) -> float:
        return time.time()

    def emit(self, event: Event) -> None:
        self.stream.put(event)
        for subscriber in self._subscribers:
            subscriber.deliver(event)

    def subscribe(self, handler: Handler) -> Callable[[], None]:
        subscriber = _Subscriber(handler, self._handler_failed, self._tasks)
        self._subscribers += (subscriber,)

        def unsubscribe() -> None:
            subscriber.stop()
            self._subscribers = tuple(s for s in self._subscribers if s is not subscriber)

        return unsubscribe

    def end(self) -> None:
        self.stream.end()
        for subscriber in self._subscribers:
            subscriber.stop()
        self._subscribers = ()

    async def drain(self, seconds: float) -> None:
        grace = min(HANDLER_GRACE, seconds / 2)
        for task in await self._unfinished(grace):
            self._tasks[task].skip_to_last()  # so that it sees `closed`
        for task in await self._unfinished(grace):
            task.cancel()
        await asyncio.sleep(0)
        if self._logs:
            self._logs.close()

    async def _unfinished(self, grace: float) -> set[asyncio.Task[None]]:
        if not self._tasks:
            return set()
        return (await asyncio.wait(self._tasks, timeout=grace))[1]

    def _handler_failed(self, event: Event, error: BaseException) -> None:
        logger.error("A handler failed on %s", event.type, exc_info=error)
        if not isinstance(event, Problem):  # or a handler that always fails would never stop
            self.report.failure("handler_failed", f"A handler of {event.type} failed", error)


class _Subscriber:
    """A handler gets events in order. An async one gets the next once it has done with the last."""

    def __init__(
        self,
        handler: Handler,
        failed: Callable[[Event, BaseException], None],
        tasks: dict[asyncio.Task[None], EventQueue],
    ) -> None:
        self._handler = handler
        self._failed = failed
        self._tasks = tasks
        self._queue: EventQueue | None = None
        self._stopped = False

    def deliver(self, event: Event) -> None:
        if self._queue:
            self._queue.put(event)
        elif (result := self._call(event)) is not None and inspect.isawaitable(result):
            self._queue = EventQueue()
            if self._stopped:
                self._queue.end()
            task = asyncio.create_task(self._work(self._queue, event, result), name=HANDLER_TASK)
            self._tasks[task] = self._queue
            task.add_done_callback(self._tasks.pop)

    def stop(self) -> None:
        self._stopped = True
        if self._queue:
            self._queue.end()

    def _call(self, event: Event) -> object:
        try:
            return self._handler(event)
        except Exception as error:
            return self._failed(event, error)

    async def _work(self, queue: EventQueue, event: Event | None, result: object) -> None:
        await asyncio.sleep(0)  # an eager task would run the handler in the middle of a change
        handling.set(asyncio.current_task())
        while event:
            try:
                if inspect.isawaitable(result):
                    await result
            except (Exception, asyncio.CancelledError) as error:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                self._failed(event, error)
            if event := await queue.get():
                result = self._call(event)
