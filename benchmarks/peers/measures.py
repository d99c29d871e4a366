"""The work that every client is given. Each function starts it afresh, and returns its figures."""

import asyncio
import random
from statistics import median
from time import monotonic

from ..rig.limit import highest
from ..rig.runner import FRAME_SECONDS
from ..rig.trial import trial
from .environments import python

MESSAGES = 10_000
TOOL_CALLS = 20
PIPELINES = ("livekit", "pipecat")
"""These take async tools only, and hold far fewer sessions."""
CONNECTING = 20
"""Seconds after which a client that has not got all its sessions going is overloaded."""
TURN_SECONDS = 4
SESSIONS = 20
LATE = 0.1
"""Seconds that a piece may be behind its time: the depth of a usual jitter buffer."""


def _trial(client, protocol, *options, script=None):
    return trial(client, *options, protocols=[protocol], python=python(client), script=script)


async def flat_out(client, protocol):
    """Start-up, then tool calls, then a flood of audio in each direction."""
    async with _trial(client, protocol, "flat_out") as run:
        line = await run.next_line()
        figures = {"start": line.setup_at - run.started_at}
        await asyncio.sleep(0.5)
        await _speech_cost(run, line, 100)  # to warm up
        for tool in ["async_tool"] + ["sync_tool"] * (client not in PIPELINES):
            figures[tool] = median([await _tool_turn(line, tool) for _ in range(TOOL_CALLS)])
        figures["speech"] = await _speech_cost(run, line, MESSAGES)
        figures["microphone"] = await _microphone_cost(run, line, MESSAGES)
    if protocol == "openai":  # where the others are given 24 kHz, and have nothing to resample
        resamples = client == "antiphon"
        figures["unresampled"] = await _unresampled_cost() if resamples else figures["microphone"]
    return figures


async def _unresampled_cost():
    async with _trial("antiphon", "openai", "flat_out", "no_resampling") as run:
        return await _microphone_cost(run, await run.next_line(), MESSAGES)


async def _tool_turn(line, tool):
    await line.hear()
    await asyncio.sleep(0.01)
    round_trip = await line.call(tool)
    await line.pour(1)
    await line.end_turn()
    await asyncio.sleep(0.02)
    return round_trip


async def _speech_cost(run, line, messages):
    await line.hear()
    before = await run.ask()
    await line.pour(messages)
    await line.end_turn()
    after = await run.ask(await_speech=line.spoken)
    return (after["cpu"] - before["cpu"]) / messages


async def _microphone_cost(run, line, frames):
    await _flood(run, line, 100)  # to warm up
    before = await run.ask()
    await _flood(run, line, frames)
    return ((await run.ask())["cpu"] - before["cpu"]) / frames


async def _flood(run, line, frames):
    # Half a frame is spared, since a resampler holds a little back.
    enough = line.microphone.seconds + (frames - 0.5) * FRAME_SECONDS
    await run.ask(flood=frames)
    while line.microphone.seconds < enough:
        await asyncio.sleep(0.005)


async def real_time(client, protocol):
    """One session, then twenty, with the microphone and the model both streaming."""
    async with _trial(client, protocol, script=_turn_after_turn) as run:
        await run.grow_to(1)
        one = await run.watch(TURN_SECONDS)
        await run.grow_to(SESSIONS)
        await asyncio.sleep(1)
        many = await run.watch(2 * TURN_SECONDS)
        return {
            "memory": one.megabytes,
            "further_memory": (many.megabytes - one.megabytes) / (SESSIONS - 1),
            "session_cpu": many.cpu,
            "delivered": many.delivered,
        }


async def _turn_after_turn(line):
    start = monotonic() + 0.5 + random.random() / 25
    await asyncio.sleep(0.3)
    while True:
        await line.hear()
        await line.speak(TURN_SECONDS, start)
        await line.end_turn()
        start += TURN_SECONDS


async def capacity(client, protocol, *options):
    """The most sessions with which no audio is late, either way, in any of them."""

    async def holds(sessions):
        # A new process each time, since an overloaded one is left with a backlog.
        async with _trial(client, protocol, *options, script=_endless_reply) as run:
            try:
                await asyncio.wait_for(run.grow_to(sessions), CONNECTING)
            except TimeoutError:
                return False
            # A second look, since catching up after the new connections may spoil the first.
            return await _on_time(run) or await _on_time(run)

    return await highest(holds, first=SESSIONS if client in PIPELINES else 4 * SESSIONS)


async def _endless_reply(line):
    await asyncio.sleep(0.3 + random.random() / 25)
    await line.hear()
    await line.speak(3600)


async def _on_time(run):
    window = await run.watch(4)
    lateness = max(window.speech_lateness, window.microphone_lateness)
    return lateness <= LATE and not window.underruns
