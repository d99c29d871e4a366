"""The child process: it fetches and loads the models, and runs what `child.py` asks of them.

It must not outlive its parent with gigabytes in hand. So one thread does nothing but read the
parent's pipe, and ends the process when that closes, whatever the models are doing. Jobs take turns
under `scheduler.py`.
"""

import _thread
import os
import pickle
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

from ...models import whisper
from ...models.errors import ModelError
from ...models.voice import Voice
from ...models.voice import asset as voice_asset
from ..errors import ServerError
from ..model import Call, Prompt, Speech
from . import assets
from .child import HEADER_BYTES, frame
from .clauses import Clauses
from .scheduler import Cancelled, Job, Scheduler

# Half of the logical processors: the rest are hyperthreads, slow cores or the application's.
THREADS = min(8, max(2, (os.cpu_count() or 1) // 2))
CLEAN_UP_SECONDS = 1.0
# Markdown and emoji would be read out by name, and `[[` starts raw phonemes.
UNSPOKEN = re.compile(r"[*_#`~|<>\[\]{}\\\x00-\x1f\u2600-\u27bf\U0001f000-\U0001faff]")


class Models:
    """The methods that the parent can call. Each yields its answers."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def plan(self, voice: str, listen: bool, chat: str | None) -> Iterator[int]:
        self._assets = {"voice": voice_asset(voice)}
        if listen:
            self._assets["whisper"] = whisper.asset(assets.RECOGNISER)
        if chat:
            self._assets["chat"] = assets.chat_model(chat)
        yield sum(asset.download_bytes() for asset in self._assets.values())

    def load(self) -> Iterator[Path]:
        folders = {role: asset.install() for role, asset in self._assets.items()}
        self._voice = Voice(folders["voice"], THREADS)
        if "whisper" in folders:
            self._whisper = whisper.Whisper(folders["whisper"], THREADS)
        if "chat" in folders:
            from .chat import Chat

            self._chat = Chat(folders["chat"], THREADS, self._scheduler.pause)
            yield folders["chat"] / "tokenizer.json"

    def transcribe(self, pcm: bytes) -> Iterator[str]:
        yield self._whisper.transcribe(pcm, self._scheduler.pause)

    def speak(self, text: str) -> Iterator[bytes]:
        yield b"".join(self._voice.sentences(UNSPOKEN.sub(" ", text)))

    def warm(self, prompt: Prompt) -> Iterator[None]:
        yield self._chat.warm(prompt)

    def reply(self, prompt: Prompt) -> Iterator[Speech | Call]:
        """Each clause is spoken here, or the next token would be under way before it could be."""
        clauses = Clauses()
        with closing(self._chat.reply(prompt)) as pieces:
            for piece in pieces:
                yield from map(self._voiced, clauses.add(piece))
        yield from map(self._voiced, clauses.flush())

    def _voiced(self, part: str | Call) -> Speech | Call:
        return part if isinstance(part, Call) else Speech(part, next(self.speak(part)))


class Worker:
    def __init__(self, answers: BinaryIO) -> None:
        self._answers = answers
        self._scheduler = Scheduler()
        self._models = Models(self._scheduler)
        self._jobs: dict[int, Job] = {}
        self._warming = Job()

    def handle(self, job_id: int, method: str, args: tuple[Any, ...]) -> None:
        if method == "cancel":  # the last word on every job, finished or not
            self._jobs.pop(job_id).cancelled = True
            return
        job = self._jobs[job_id] = Job()
        if method in ("warm", "reply"):
            self._warming.cancelled = True
        if method == "warm":
            self._warming = job
        work = (job_id, job, method, args)
        if method in ("plan", "load"):  # on the main thread, where an exit can unwind them
            self._run(*work)
        else:
            threading.Thread(target=self._run, args=work, daemon=True).start()

    def _run(self, job_id: int, job: Job, method: str, args: tuple[Any, ...]) -> None:
        try:
            with suppress(Cancelled), self._scheduler.running(job):
                for item in getattr(self._models, method)(*args):
                    self._send(job_id, "item", item)
        except (ServerError, ModelError) as error:
            self._send(job_id, "error", str(error))
        except Exception as error:  # one job's failure must not end the others
            self._send(job_id, "error", f"The local models failed to {method}: {error!r}")
        else:
            self._send(job_id, "end", None)

    def _send(self, *answer: object) -> None:
        with suppress(OSError):  # the parent is gone, and `_read_requests` is ending the process
            self._answers.write(frame(answer))
            self._answers.flush()


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the parent's two pipes off the standard streams, which any library may touch.

    On Windows, a library that inspects standard input as it loads hangs while a thread reads it.
    """
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)  # what a library prints must not end up among the answers
    return requests, answers


def _read_requests(pipe: BinaryIO, requests: SimpleQueue[Any]) -> None:
    """The pipe closes however the parent ends, even by `kill -9`, and this process follows."""
    with suppress(EOFError, pickle.UnpicklingError):
        while header := pipe.read(HEADER_BYTES):
            requests.put(pickle.loads(pipe.read(int.from_bytes(header))))
    _thread.interrupt_main(signal.SIGTERM)  # lets a conversion tidy up
    requests.put(None)
    time.sleep(CLEAN_UP_SECONDS)
    os._exit(0)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda _signal, _frame: sys.exit())
    from_parent, to_parent = _take_pipes()
    worker = Worker(to_parent)
    requests = SimpleQueue[Any]()
    threading.Thread(target=_read_requests, args=[from_parent, requests], daemon=True).start()
    with suppress(SystemExit):
        while request := requests.get():
            worker.handle(*request)
    os._exit(0)  # a normal exit would tear the runtimes down under the jobs' threads


if __name__ == "__main__":
    main()
