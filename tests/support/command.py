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
PATIENCE = 100  # Seconds for each thing that is expected of a child: less than a test has.


@dataclass
class Result:
    status: int
    out: str
    err: str

    def __str__(self):
        return f"status {self.status}\n--- stdout\n{self.out}--- stderr\n{self.err}"

    def events(self, kind=None):
        events = [json.loads(line) for line in self.out.splitlines()]
        return [event for event in events if kind in (None, event["type"])]

    @property
    def turns(self):
        return [event["turn"] for event in self.events("turn_completed")]


class Child:
    def __init__(self, process, patience):
        self.process = process
        self._patience = patience
        self._read = {"stdout": b"", "stderr": b""}

    async def expect(self, text, stream="stdout"):
        """The next line that holds `text`."""
        async with self._awaiting(repr(text)):
            return await self._line_with(text, stream)

    async def expect_event(self, *kinds, **fields):
        """The next event of one of `kinds` that has these `fields`."""
        async with self._awaiting(f"{' or '.join(kinds)} {fields or ''}".strip()):
            while True:
                event = json.loads(await self._line_with('"type": "', "stdout"))
                if event["type"] in kinds and fields.items() <= event.items():
                    return event

    async def _line_with(self, text, stream):
        while line := await getattr(self.process, stream).readline():
            self._read[stream] += line
            if text in line.decode():
                return line.decode()
        raise EOFError

    @asynccontextmanager
    async def _awaiting(self, what):
        """A wait that fails says what the child did instead."""
        try:
            async with asyncio.timeout(self._patience):
                yield
        except EOFError:
            raise AssertionError(f"It ended without {what}:\n{await self.finish()}") from None
        except TimeoutError:
            self.process.kill()
            result = await self.finish()
            raise AssertionError(f"No {what} in {self._patience} s:\n{result}") from None

    def type(self, line):
        self.process.stdin.write(line.encode() + b"\n")

    async def finish(self, signal=None):
        if signal:
            self.process.send_signal(signal)
        out, err = await asyncio.gather(self.process.stdout.read(), self.process.stderr.read())
        out, err = self._read["stdout"] + out, self._read["stderr"] + err
        return Result(await self.process.wait(), out.decode(), err.decode())


@asynccontextmanager
async def python(
    *args, env=None, stdin=DEVNULL, cwd=None, executable=None, cold=False, patience=PATIENCE
):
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
        yield Child(process, patience)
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
