"""How many calls a bridge holds, what it adds to a turn, and whether its memory stays flat."""

import asyncio
import ssl
import time
from dataclasses import dataclass
from statistics import median
from time import monotonic

import numpy as np

from antiphon.audio import StreamAudio
from antiphon.audio.resample import Resampler
from antiphon.audio.samples import to_mulaw
from antiphon.live import Agent, ClientDetection, Endpoint, connect

from ..rig.limit import highest
from ..rig.runner import MODELS, App
from .bridge import antiphon
from .callers import Caller, Notes, hiss, keep_calling
from .model import REPLY_SECONDS

FEWEST, FIRST_TRY = 2, 20
RAMP, WINDOW = 6, 15
LATE = 0.1
PAIRS = 12


@dataclass(frozen=True)
class Window:
    lateness: float
    unanswered: float
    delay: float
    cpu: float
    """Seconds for each second of one call."""
    rig_cpu: float
    megabytes: float

    @property
    def holds(self):
        return self.lateness < LATE and self.unanswered < 0.1

    @property
    def is_hopeless(self):
        return self.lateness > 10 * LATE


@dataclass(frozen=True)
class Crowd:
    held: int
    window: Window
    megabytes: float
    next_was_the_rigs: bool


async def crowd(start_bridge, turns):
    """A count holds if no sound is late in either direction, at the first or the second try."""
    windows = {}

    async def holds(calls):
        # A new process each time, since an overloaded one is left with a backlog, and larger.
        async with start_bridge() as bridge:
            async with Caller(bridge.url, Notes()) as first:
                await first.ask(min(turns, key=len))
            callers = [
                asyncio.create_task(keep_calling(bridge.url, turns, bridge.notes, seed))
                for seed in range(calls)
            ]
            await asyncio.sleep(RAMP)
            if not (window := await _watch(bridge, calls)).holds and not window.is_hopeless:
                window = await _watch(bridge, calls)
            windows[calls] = window
            dropped = [caller for caller in callers if not caller.cancel()]
            await asyncio.gather(*callers, return_exceptions=True)
        return window.holds and not dropped

    await holds(FEWEST)
    most = await highest(holds, FIRST_TRY)
    growth = (windows[most].megabytes - windows[FEWEST].megabytes) / max(most - FEWEST, 1)
    next_tried = min((calls for calls in windows if calls > most), default=most)
    return Crowd(most, windows[most], growth, windows[next_tried].rig_cpu > 0.9)


async def _watch(bridge, calls):
    notes = bridge.notes
    notes.paces.clear()
    notes.delays.clear()
    cpu, rig_cpu = bridge.cpu, time.process_time()
    await asyncio.sleep(WINDOW)
    answered = [delay for delay in notes.delays if delay is not None]
    window = Window(
        lateness=max((pace.lateness for pace in notes.paces), default=np.inf),
        unanswered=1 - len(answered) / max(len(notes.delays), 1),
        delay=median(answered or [np.inf]),
        cpu=(bridge.cpu - cpu) / WINDOW / calls,
        rig_cpu=(time.process_time() - rig_cpu) / WINDOW,
        megabytes=bridge.megabytes,
    )
    print(calls, window, flush=True)
    return window


async def added_delay(turns):
    """Each sentence through the gateway, less the same to a session with no socket before it."""
    async with antiphon() as bridge:
        added = []
        for turn in turns[:PAIRS]:
            async with Caller(bridge.url, bridge.notes) as caller:
                await caller.ask(np.concatenate([hiss(1), turn]), listen=1.5)
            added.append(bridge.notes.delays[-1] - await _direct_delay(bridge, turn))
    return added


async def _direct_delay(bridge, turn):
    agent = Agent(model=MODELS["gemini"], turn_detection=ClientDetection(models=False))
    audio, sound = StreamAudio(8000, "mulaw"), np.concatenate([hiss(1), turn, hiss(REPLY_SECONDS)])
    # The detector's verdict depends on where its frames fall, so this is the carrier's very stream.
    codes = b"\xff" * 160 + to_mulaw(Resampler(16_000, 8000)(sound))

    async def first_sound():
        await anext(aiter(audio))
        return monotonic()

    trust = ssl.create_default_context(cafile=bridge.trusted)
    endpoint = Endpoint(bridge.model_url, App.api_key, proxy=None, ssl=trust)
    async with connect(agent, endpoint, audio=audio):
        heard, start = asyncio.create_task(first_sound()), monotonic()
        for index in range(len(codes) // 160):
            await asyncio.sleep(start + 0.02 * index - monotonic())
            audio.feed(codes[160 * index : 160 * (index + 1)])
            if index == 50 + len(turn) // 320:
                ended = monotonic()
            if heard.done():
                break
    return await heard - ended


async def soak(turns):
    """Memory with no call running, after 200 calls of one turn each, and after 1,000."""
    short = sorted(turns, key=len)[:10]

    async def call(numbers):
        for number in numbers:
            async with Caller(bridge.url, notes) as caller:
                await caller.ask(short[number % len(short)], listen=1.2)

    readings, notes = [], Notes()
    async with antiphon("--store", "calls.db") as bridge:
        for numbers in map(iter, (range(200), range(800))):
            await asyncio.gather(*(call(numbers) for _ in range(20)))
            await asyncio.sleep(2)
            readings.append(bridge.megabytes)
    assert notes.delays.count(None) < 100, "too few of the calls were answered to tell"
    return readings
