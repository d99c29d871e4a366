"""The `antiphon` command, and other Python programs, as child processes."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE

import numpy as np
import soundfile

from support import warm
from support.speech import RATE

EXAMPLES = Path(__file__).parents[2] / "examples"
ANTIPHON = ("-m", "antiphon.cli")


@dataclass
class Result:
    status: int
    out: str
    err: str

    def events(self, kind=None):
        events = [json.loads(line) for line in self.out.splitlines()]
        return [event for event in events if kind in (None, event["type"])]

    @property
    def turns(self):
        return [event["turn"] for event in self.events("turn_completed")]


class Child:
    def __init__(self, process):
        self.process = process
        self._read = {"stdout": b"", "stderr": b""}

    async def expect(self, text, stream="stdout"):
        """The next line that holds `text`."""
        while line := await getattr(self.process, stream).readline():
            self._read[stream] += line
            if text in line.decode():
                return line.decode()
        raise AssertionError(f"It ended without {text!r}: {await self.finish()}")

    async def expect_event(self, kind, **fields):
        while True:
            event = json.loads(await self.expect(f'"type": "{kind}"'))
            if fields.items() <= event.items():
                return event

    def type(self, line):
        self.process.stdin.write(line.encode() + b"\n")

    async def finish(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        out, err = await asyncio.gather(self.process.stdout.read(), self.process.stderr.read())
        out, err = self._read["stdout"] + out, self._read["stderr"] + err
        return Result(await self.process.wait(), out.decode(), err.decode())


@asynccontextmanager
async def python(*args, env=None, stdin=DEVNULL, cwd=None, executable=None, cold=False):
    """Use `cold` if it matters that nothing has been imported yet: see `support.warm`."""
    args = list(map(str, args))
    env = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"} | (env or {})
    options = {"env": env, "cwd": cwd, "stdin": stdin}
    if warm.can_run(args) and not (cold or executable):
        process = await warm.Process.start(args, **options)
    else:
        process = await asyncio.create_subprocess_exec(
            executable or sys.executable, *args, stdout=PIPE, stderr=PIPE, **options
        )
    try:
        yield Child(process)
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


async def antiphon(*args, **options):
    async with python(*ANTIPHON, *args, **options) as child:
        return await child.finish()


def write_wav(path, *parts):
    soundfile.write(path, np.concatenate(parts), RATE)
    return path
