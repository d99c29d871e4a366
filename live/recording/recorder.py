"""Taking what a session hears, says and sends, without ever making it wait."""

import asyncio
import os
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, cast

from ..errors import ConfigurationError
from ..events import Event, Problem
from .files import Files

if TYPE_CHECKING:
    from ...audio.protocol import Samples
    from .redacted import HeldFiles

MAX_PENDING_BYTES = 64 << 20
"""Some minutes of a conversation, for a disk that stalls."""
ENTRY_BYTES = 500
FLUSH_SECONDS = 0.1
"""The most that a crash loses."""
IDLE_SECONDS = 5.0
"""With `redact`, how often a silent session looks whether what is held back has settled."""

Sink: TypeAlias = "Files | HeldFiles"
Entry: TypeAlias = Callable[[Sink], None]


class Recorder:
    """A `Tap` and a subscriber. When the disk fails it, it stops and says so."""

    def __init__(
        self,
        directory: str | os.PathLike[str],
        now: Callable[[], float],
        emit: Callable[[Event], None],
        redact: Callable[[str], str] | None = None,
    ) -> None:
        self._directory = Path(directory).expanduser()
        self._now = now
        self._emit = emit
        self._redact = redact
        self._pending: list[Entry] = []
        self._pending_bytes = 0
        self._stopped = False
        self._closing = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "antiphon-recorder")

    async def __aenter__(self) -> Self:
        loop = asyncio.get_running_loop()
        make = Files if self._redact is None else self._held_files(self._redact)
        try:
            files = await loop.run_in_executor(self._thread, make, self._directory, self._now())
        except BaseException as error:
            self._thread.shutdown(wait=False)
            if isinstance(error, OSError):
                message = f"Cannot record to {self._directory}: {error.strerror}."
                raise ConfigurationError(message) from error
            raise
        self._writing = asyncio.create_task(self._write(files))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        await self._writing

    def handle(self, event: Event) -> None:
        self._put(lambda files: files.event(event), len(getattr(event, "pcm", b"")))

    def frame(self, sender: Literal["client", "server"], data: bytes) -> None:
        at = self._now()
        self._put(lambda files: files.frame(at, sender, data), len(data))

    def socket_closed(self, code: int, reason: str) -> None:
        at = self._now()
        self._put(lambda files: files.socket_closed(at, code, reason), 0)

    def sound(self, mic: "Samples", clean: bytes, played: "Samples | None") -> None:
        at = self._now()
        blocks = _pcm(mic), clean, bytes(2 * len(mic)) if played is None else _pcm(played)
        self._put(lambda files: files.sound(at, *blocks), 3 * len(clean))

    def _held_files(self, redact: Callable[[str], str]) -> Callable[[Path, float], Sink]:
        from ..redaction import Redaction, reporting
        from .redacted import HeldFiles

        redaction = Redaction(redact, reporting("the recording", self._now, self._emit))
        return lambda directory, at: HeldFiles(directory, at, redaction)

    def _waited(self) -> Entry:
        at = self._now()
        return lambda files: cast("HeldFiles", files).wait(at)

    def _put(self, entry: Entry, size: int) -> None:
        if self._stopped:
            return
        self._pending_bytes += size + ENTRY_BYTES
        if self._pending_bytes > MAX_PENDING_BYTES:
            self._stop("the disk is too slow")
        else:
            self._pending.append(entry)

    async def _write(self, files: Sink) -> None:
        loop, written_at = asyncio.get_running_loop(), self._now()
        try:
            while self._pending or not (self._closing.is_set() or self._stopped):
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), FLUSH_SECONDS)
                batch, self._pending, self._pending_bytes = self._pending, [], 0
                if self._redact and not batch and self._now() > written_at + IDLE_SECONDS:
                    batch = [self._waited()]
                if batch:
                    written_at = self._now()
                    await loop.run_in_executor(self._thread, _write_batch, files, batch)
            if not self._stopped:  # or what is held lacks the rest of its turn
                await asyncio.shield(loop.run_in_executor(self._thread, files.finish))
        except OSError as error:
            self._stop(error.strerror or str(error))
        except struct.error:
            self._stop("a WAV file holds no more than 37 hours")
        finally:
            self._stopped = True
            self._pending.clear()
            closed = loop.run_in_executor(self._thread, _close, files)
            self._thread.shutdown(wait=False)
            await asyncio.shield(closed)

    def _stop(self, cause: str) -> None:
        # A recording with a hole in it would mislead. One that ends early does not.
        self._stopped = True
        message = f"The recording in {self._directory} ends here: {cause}."
        self._emit(Problem("recording_stopped", message, at=self._now()))


def _write_batch(files: Sink, batch: list[Entry]) -> None:
    for entry in batch:
        entry(files)
    files.flush()


def _close(files: Sink) -> None:
    with suppress(OSError, struct.error):  # all is flushed, or the failure has been reported
        files.close()


def _pcm(samples: "Samples") -> bytes:
    return (samples * 32768).round().clip(-32768, 32767).astype("<i2").tobytes()
