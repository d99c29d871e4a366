"""python -m benchmarks.failover: what moving a call to the other protocol adds to setup.

A session of 20 turns, with no retries, loses its socket, and so moves at once. The time from the
cut is set against a plain connect to the same second server, by the same process when it is warm.
A move is judged by when the microphone reaches that server, which is after the history.

The caller's whole wait has the default retries. The first server is killed, and the second speaks
as soon as it hears the microphone.
"""

import asyncio
from collections import defaultdict
from statistics import median
from time import monotonic

from .page import judged, publish_rows
from .recovery import SETUP_SECONDS
from .rig.line import CHUNK_SECONDS, QUESTION, WORDS
from .rig.trial import trial

ROUNDS = 5
TURNS = 20
TARGET_MS = 100
DIRECTIONS = {"Gemini to OpenAI": ("gemini", "openai"), "OpenAI to Gemini": ("openai", "gemini")}


async def one_process(protocols):
    """Milliseconds, by name."""
    async with trial(
        "antiphon", "no_retries", protocols=protocols, setup_delay=SETUP_SECONDS
    ) as run:
        both = [server.endpoint for server in run.servers]
        moves = {"first": await move(run)}
        await run.ask(redial=both, options=["no_retries"])
        moves["later"] = await move(run)
        await run.ask(redial=both[1:], options=[])
        plain = await plain_connect(run)
        await run.ask(redial=both, options=[])
        seconds = {"plain": plain, "wait": await whole_wait(run)}
    for which, stages in moves.items():
        seconds |= {f"{which} {stage}": taken - plain for stage, taken in stages.items()}
    return {name: 1e3 * figure for name, figure in seconds.items()}


async def move(run):
    line = await talk(run)
    cut_at = monotonic()
    line.drop()
    line = await taken_over(run)
    active_at = (await run.ask())["moments"]["active"]
    if active_at < cut_at:
        raise RuntimeError("The session did not report its new connection.")
    return {"active": active_at - cut_at, "heard": await line.first_heard - cut_at}


async def plain_connect(run):
    await (await run.servers[1].next_line()).first_heard
    moments = (await run.ask())["moments"]
    return moments["active"] - moments["dialled"]


async def whole_wait(run):
    spoken = (await talk(run)).spoken
    killed_at = monotonic()
    run.servers[0].kill()
    line = await taken_over(run)
    await line.hear()
    await line.pour(1)
    return (await run.ask(await_speech=spoken + CHUNK_SECONDS))["at"] - killed_at


async def talk(run):
    line = await run.next_line()
    await line.first_heard
    for _ in range(TURNS):
        await line.hear()
        await line.speak(CHUNK_SECONDS)
        await line.end_turn()
        await asyncio.sleep(2 * CHUNK_SECONDS)
    await asyncio.sleep(0.3)
    return line


async def taken_over(run):
    """The second server's line, once it has the microphone."""
    line = await run.servers[1].next_line()
    await line.first_heard
    history = " ".join(line.history)
    if min(history.count(QUESTION), history.count(WORDS.strip())) < TURNS:
        raise RuntimeError(f"The history did not go along: {line.history}")
    return line


def spread(figures):
    return f"{median(figures):z,.0f} ms ({min(figures):z,.0f} to {max(figures):z,.0f})"


def rows(direction, figures):
    titles = {
        "first": f"A process's first failover, {direction}: beyond a plain connect",
        "later": "… a later one",
    }
    for which, title in titles.items():
        active, heard = figures[f"{which} active"], figures[f"{which} heard"]
        figure = f"Active {median(active):z.0f} ms; microphone flowing {spread(heard)}"
        yield title, f"{TARGET_MS} ms", judged(figure, met=median(heard) <= TARGET_MS)
    yield "… a killed server to the fallback's first audio", "", spread(figures["wait"])


async def main():
    published = []
    for direction, protocols in DIRECTIONS.items():
        figures = defaultdict(list)
        for _ in range(ROUNDS):
            measured = await one_process(protocols)
            print(direction, *(f"{name}={ms:z.0f}" for name, ms in measured.items()), sep=", ")
            for name, ms in measured.items():
                figures[name].append(ms)
        published += rows(direction, figures)
    publish_rows("failover", published)


if __name__ == "__main__":
    asyncio.run(main())
