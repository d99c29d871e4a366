"""The parent's handle on the process that runs the models (`worker.py` is the other side).

The models take gigabytes, and compute for seconds on end. In a process of their own they cannot
block the event loop, and running out of memory there is an error here. Jobs share one pair of pipes
and are told apart by number. Each ends with a `cancel`, finished or not, so a reply that nobody
reads stops.
"""

import asyncio
import itertools
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import AsyncGenerator
from concurrent.futures import Future
from contextlib import aclosing, suppress
from importlib.util import find_spec
from typing import Any, Self

from ..errors import ServerError

EXTRA = ("ctranslate2", "httpx2", "huggingface_hub", "onnx", "onnxruntime", "piper", "tokenizers")
ASK_ABOVE_BYTES = 500_000_000
ANSWER_SECONDS = 600.0  # only a wedged process is silent for this long
EXIT_SECONDS = 0.5  # then it is killed, which harms no download or conversion
HEADER_BYTES = 4
ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MALLOC_ARENA_MAX": "1",  # or glibc keeps what each job's thread has freed in a heap of its own
}


def frame(message: object) -> bytes:
    """A message for the pipe. Both ends are this package, so pickle is safe."""
    body = pickle.dumps(message)
    return len(body).to_bytes(HEADER_BYTES) + body


class Child:
    """Requests are `(job, method, args)`. Answers are `(job, "item" | "end" | "error", value)`."""

    def __init__(self) -> None:
        self._ids = itertools.count()
        # A job's answers are bounded by the length of a reply.
        self._answers: dict[int, asyncio.Queue[tuple[str, Any]]] = {}
        self._failure: str | None = "The local models are not running."

    async def __aenter__(self) -> Self:
        if not all(map(find_spec, EXTRA)):
            raise ServerError(
                "The local models need an extra. Run: pip install '.[local]' (or"
                " 'antiphon[local] @ git+URL'). Or talk to a service, with GEMINI_API_KEY or"
                " OPENAI_API_KEY."
            )
        self._process = await asyncio.create_subprocess_exec(
            # -P keeps the application's folder, and so its modules, off the import path.
            *(sys.executable, "-P", "-m", f"{__package__}.worker"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ENVIRONMENT,
            # Ctrl-C is the parent's to handle. The child ends when its pipe closes.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        self._reader = asyncio.create_task(self._read(self._process.stdout))
        self._failure = None
        return self

    async def __aexit__(self, *_: object) -> None:
        self._failure = "The local models were closed."
        self._requests.close()
        try:
            await asyncio.wait([self._reader], timeout=EXIT_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                self._process.kill()
            await self._reader

    async def load(self, voice: str, *, listen: bool = False, chat: str | None = None) -> Any:
        """Fetch and load the models. Returns the path of the chat model's tokenizer, if any."""
        if size := await self.call("plan", voice, listen, chat):
            await _announce_download(size)
        # A download may take hours. The hub's client has a deadline for each read.
        return await self.call("load", seconds=None)

    async def call(self, method: str, *args: object, seconds: float | None = ANSWER_SECONDS) -> Any:
        async with aclosing(self.stream(method, *args, seconds=seconds)) as answers:
            return await anext(answers, None)

    async def stream(
        self, method: str, *args: object, seconds: float | None = ANSWER_SECONDS
    ) -> AsyncGenerator[Any]:
        """Run one of the worker's methods. Closing the generator cancels it."""
        if self._failure:
            raise ServerError(self._failure)
        job = next(self._ids)
        answers = self._answers[job] = asyncio.Queue()
        try:
            self._requests.write(frame((job, method, args)))
            while True:
                try:
                    async with asyncio.timeout(seconds):
                        kind, value = await answers.get()
                except TimeoutError:
                    raise ServerError(f"The local models were silent for {seconds:g} s.") from None
                if kind == "error":
                    raise ServerError(value)
                if kind == "end":
                    return
                yield value
        finally:
            del self._answers[job]
            if not self._failure:
                self._requests.write(frame((job, "cancel", ())))

    async def _read(self, pipe: asyncio.StreamReader) -> None:
        with suppress(asyncio.IncompleteReadError):
            while True:
                size = int.from_bytes(await pipe.readexactly(HEADER_BYTES))
                job, kind, value = pickle.loads(await pipe.readexactly(size))
                if job in self._answers:
                    self._answers[job].put_nowait((kind, value))
        status = await self._process.wait()
        self._failure = self._failure or (
            f"The local models' process ended with status {status}. "
            "If memory ran out, free about 3 GB and start again."
        )
        for answers in self._answers.values():
            answers.put_nowait(("error", self._failure))


async def _announce_download(size: int) -> None:
    amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
    print(f"The local models need a one-time download of {amount}.", file=sys.stderr)
    if size > ASK_ABOVE_BYTES and os.isatty(0) and sys.stderr.isatty():
        print("Download now? [Y/n] ", end="", file=sys.stderr, flush=True)
        line = await _read_line()
        if not line or line.strip().lower() not in (b"", b"y", b"yes"):
            raise ServerError("Download declined. `antiphon demo --quick` needs no large one.")


async def _read_line() -> bytes:
    # Not `to_thread(input)`: after Ctrl-C, the interpreter would wait for Enter before exiting.
    line = Future[bytes]()
    line.set_running_or_notify_cancel()
    threading.Thread(target=lambda: line.set_result(os.read(0, 1024)), daemon=True).start()
    return await asyncio.wrap_future(line)
