"""The client's process. It runs in that client's environment, so it uses the standard library only.

    python -m benchmarks.rig.runner CLIENT ENDPOINTS [OPTION...]

ENDPOINTS is a JSON list of `[protocol, port]`. One session starts at once. Each line of standard
input is a command, in JSON, and is answered with a line of readings.
"""

import asyncio
import importlib
import json
import os
import random
import socket
import struct
import sys
import time
import traceback
from pathlib import Path
from time import monotonic

from .flow import Flow

FRAME_SECONDS = 0.02
MODELS = {"gemini": "gemini-3.8-live", "openai": "gpt-realtime-2.1"}
ROOM_NOISE = struct.pack("<4800h", *random.Random(1).choices(range(-200, 200), k=4800))


class App:
    """All that a client is given: an address, a microphone, a speaker and the body of its tools."""

    api_key = "a-dummy-key-as-long-as-a-real-one-00000"
    """Antiphon searches every frame for a key, but not for one that is as short as a word."""
    instructions = "Be brief."

    def __init__(self, endpoints, options):
        self.endpoints = [(protocol, f"127.0.0.1:{port}") for protocol, port in endpoints]
        self.protocol, self.address = self.endpoints[0]
        self.model = MODELS[self.protocol]
        self.options = options
        self.moments = {}
        """When things that only the client can see last happened, by name."""
        self.speech = Flow()
        self.underruns = lambda: 0
        """For a client that fills gaps with silence, which the speaker cannot tell from speech."""
        self.floods = asyncio.Queue()
        self._flat_out = "flat_out" in options
        self._dry_at = 0.0

    async def microphone(self, rate=16_000):
        """PCM16, in real time or in floods. A late reader catches up, and loses nothing."""
        size = round(2 * rate * FRAME_SECONDS)
        while self._flat_out:
            for index in range(await self.floods.get()):
                yield _frame(index, size)
                await asyncio.sleep(0)
        start = monotonic()
        for index in range(sys.maxsize):
            await asyncio.sleep(start + (index + 1) * FRAME_SECONDS - monotonic())
            yield _frame(index, size)

    def play(self, pcm, rate=24_000):
        seconds = len(pcm) / (2 * rate)
        self.speech.add(seconds)
        if not self._flat_out:
            self._dry_at = max(self._dry_at, monotonic()) + seconds

    @property
    def queued(self):
        """Seconds that the speaker has yet to play."""
        return max(0.0, self._dry_at - monotonic())

    def clear(self):
        self._dry_at = 0.0

    def work(self, seconds, busy):
        """Hold the calling thread, asleep or computing."""
        end = monotonic() + seconds
        while (left := end - monotonic()) > 0:
            if not busy:
                time.sleep(left)
        return {"done": True}


def _frame(index, size):
    """A new object each time, as from a socket, so that a client pays for what it keeps."""
    start = index * size % len(ROOM_NOISE)
    return ROOM_NOISE[start : start + size]


def allow_only_loopback():
    """End the run if Python looks up or connects to any other host. Native code is not covered."""

    def check(host):
        if host != "127.0.0.1":
            fail(f"The client tried to reach {host}.")

    look_up, connect = socket.getaddrinfo, socket.socket.connect
    socket.getaddrinfo = lambda host, *args, **kwargs: check(host) or look_up(host, *args, **kwargs)
    socket.socket.connect = lambda self, address: check(address[0]) or connect(self, address)


def fail(message):
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


async def hold_session(client, app):
    try:
        await client.run(app)
    except Exception:
        fail(traceback.format_exc())
    fail("A session ended.")


def readings(apps):
    resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "at": monotonic(),
        "cpu": time.process_time(),
        "megabytes": resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20,
        "speech": sum(app.speech.seconds for app in apps),
        "speech_lateness": max(app.speech.take_lateness() for app in apps),
        "underruns": sum(app.underruns() for app in apps),
        "moments": apps[-1].moments,
    }


async def obey(client, endpoints, options):
    apps, tasks = [], []

    def start_session():
        apps.append(App(endpoints, options))
        tasks.append(asyncio.create_task(hold_session(client, apps[-1])))

    start_session()
    commands = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(commands), sys.stdin
    )
    async for line in commands:
        match json.loads(line):
            case {"sessions": count}:
                while len(apps) < count:
                    start_session()
                    await asyncio.sleep(0.007)  # out of step with each other, as calls are
            case {"redial": endpoints, "options": options}:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                apps, tasks = [], []
                start_session()
            case {"flood": frames}:
                apps[0].floods.put_nowait(frames)
            case {"await_speech": seconds}:
                while any(app.speech.seconds < seconds - 1e-6 for app in apps):
                    await asyncio.sleep(0.02)
        print(json.dumps(readings(apps)), flush=True)
    os._exit(0)  # shutting down is no part of any measure


if __name__ == "__main__":
    allow_only_loopback()
    name, endpoints, *options = sys.argv[1:]
    client = importlib.import_module(f".clients.{name}", __package__)
    asyncio.run(obey(client, json.loads(endpoints), options))
