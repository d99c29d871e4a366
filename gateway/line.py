"""One caller's socket as a session's sound, whoever is at the other end.

Two tasks carry frames, one each way. Whatever stops either of them (a hang-up, a bad frame, a
limit, a stalled reader) ends the line in the same way: it is noted in `ended`, and the sound
stops, which ends that one session. A subclass says what the frames mean.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine
from typing import Any, Literal, Protocol, Self, TypeAlias, cast

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from ..audio import StreamAudio
from ..audio.stream_audio import Piece
from ..live import Event, Session
from .errors import LineError
from .limits import Allowance, Limits
from .values import IncomingCall

Frame: TypeAlias = str | bytes

_FAIR_SHARE = 0.05
"""Seconds ahead of a rate, beyond which a line lets the others have a turn after each frame."""


class Socket(AsyncIterable[Frame], Protocol):
    def send(self, message: Any, /) -> Awaitable[object]: ...


class Line(StreamAudio, ABC):
    """Entering it waits for the caller's `start`. Leaving it does not close the socket."""

    def __init__(
        self,
        frames: AsyncIterable[Frame],
        send: Callable[[Any], Awaitable[object]],
        limits: Limits,
        rate: int,
        encoding: Literal["pcm16", "mulaw"],
        *,
        echo_cancellation: bool,
    ) -> None:
        super().__init__(rate, encoding, echo_cancellation=echo_cancellation, marks=True)
        loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[LineError] = loop.create_future()
        """Why nothing more comes from the caller."""
        self._frames, self._send_frame, self._limits = frames, send, limits
        self._started: asyncio.Future[IncomingCall] = loop.create_future()
        self._frames_allowed = Allowance(limits.frames_per_second, "frames")
        self._sound_allowed = Allowance(limits.speed, "seconds of sound")
        self._bytes_per_second = rate * self._width
        self._sound_ahead = 0.0
        self._tasks: list[asyncio.Task[None]] = []
        self._entered = 0

    @property
    def call(self) -> IncomingCall:
        """Who is calling, once the call has started."""
        if not self._started.done():
            raise LineError("no_start", "The call has not started: enter it with `async with`.")
        return self._started.result()

    async def __aenter__(self) -> Self:
        self._entered += 1
        try:
            if not self._tasks:
                self._carry(self._read(), "the caller's frames")
                self._carry(self._write(), "the frames to the caller")
            timeout = self._limits.start_timeout
            await asyncio.wait(
                [self._started, self.ended], timeout=timeout, return_when=asyncio.FIRST_COMPLETED
            )
            if not self._started.done():
                self.end(LineError("no_start", f"No `start` came in {timeout:g} s."))
                raise self.ended.result()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._entered -= 1
        if not self._entered:
            self.hang_up()
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(self._tasks)

    async def open(self) -> None:
        self._entered += 1  # for `close`, which follows even if this fails
        await super().open()
        async with self:
            pass

    async def close(self) -> None:
        await super().close()
        await self.__aexit__()

    def end(self, why: LineError) -> None:
        if not self.ended.done():
            self.ended.set_result(why)
        self.hang_up()

    # For the gateway to call. Only a line that shows the conversation has a use for them.

    def show(self, event: Event) -> None:
        """Each event of the session, from its first."""

    async def attend(self, session: Session) -> None:
        """Runs while the session is active, until cancelled."""

    async def part(self, reason: str) -> None:
        """The call is over, or was not taken, and the socket is about to be closed."""

    # For a subclass.

    @abstractmethod
    def _take(self, frame: Frame) -> None:
        """Act on a frame of the caller's, or raise `LineError`."""

    @abstractmethod
    def _frame_for(self, piece: Piece) -> Frame: ...

    def _start(self, call: IncomingCall) -> None:
        if self._started.done():
            raise LineError("malformed", "A second `start` came.")
        self._started.set_result(call)

    def _allow_sound(self, size: int) -> None:
        self._sound_ahead = self._sound_allowed.spend(size / self._bytes_per_second)

    async def _send(self, frame: Frame) -> None:
        seconds = self._limits.send_timeout
        try:
            async with asyncio.timeout(seconds):
                await self._send_frame(frame)
        except TimeoutError:
            raise LineError("stalled", f"The caller read nothing for {seconds:g} s.") from None

    def _carry(self, work: Coroutine[Any, Any, None], name: str) -> None:
        """Run a task of the line's, whose failure ends it."""
        self._tasks.append(task := asyncio.create_task(work, name=name))
        task.add_done_callback(self._carried)

    def _carried(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.end(self._explained(error))

    def _explained(self, error: BaseException) -> LineError:
        if isinstance(error, LineError):
            return error
        sent = isinstance(error, ConnectionClosed) and not error.rcvd_then_sent and error.sent
        if sent and sent.code == CloseCode.MESSAGE_TOO_BIG:
            return self._too_large()
        if sent and sent.code == CloseCode.INTERNAL_ERROR:
            return LineError("stalled", "The caller answered no ping.")
        return LineError("hung_up", f"The line broke: {type(error).__name__}.")

    def _too_large(self) -> LineError:
        return LineError("too_large", f"A frame had over {self._limits.frame_bytes:,} bytes.")

    async def _read(self) -> None:
        async for frame in self._frames:
            if len(frame) > self._limits.frame_bytes:
                raise self._too_large()
            ahead = self._frames_allowed.spend()
            try:
                self._take(frame)
            except LineError:
                raise
            except Exception as fault:  # which must not pass for a hang-up
                raise LineError(
                    "error", f"Taking a frame raised {type(fault).__name__}."
                ) from fault
            if max(ahead, self._sound_ahead) > _FAIR_SHARE:
                await asyncio.sleep(0)
        raise LineError("hung_up", "The caller has hung up.")

    async def _write(self) -> None:
        async for piece in self:
            # As one frame, or the first 20 ms of a reply could run out before the rest arrives.
            while type(piece) is bytes and self._outgoing and type(self._outgoing[0]) is bytes:
                piece += cast(bytes, self._outgoing.popleft())
            await self._send(self._frame_for(piece))
