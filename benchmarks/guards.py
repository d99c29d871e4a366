"""python -m benchmarks.guards: what a guard adds to the wait for a reply, and any gaps in it.

The reply is three sentences of real speech, with each word ahead of its sound, generated at some
multiple of real time. The floor is the moment when the server has sent the first sentence's text.
"""

import asyncio
import re
import sys
from pathlib import Path
from statistics import median
from time import monotonic

from antiphon.live import Agent, Guard, connect
from antiphon.server import ScriptedServer, Speech

from .page import judged, publish_rows

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.speech import WORDS, reply_pcm

ROUNDS = 3
SECOND = 48_000
TARGET_MS = 20
CARD = re.compile(r"(?:\d\W*){16}")
TEXT, PCM = WORDS["reply"], reply_pcm()


def script(speed, moments):
    """Each word has an equal share of the sound for each of its letters."""
    steps, start = [lambda: moments.setdefault("began", monotonic())], 0
    for word in re.finditer(r"\s*\S+", TEXT):
        end = len(PCM) * word.end() // len(TEXT) // 2 * 2
        due = start / SECOND / speed
        steps.append(lambda due=due: asyncio.sleep(moments["began"] + due - monotonic()))
        if word[0].endswith("."):
            steps.append(lambda: moments.setdefault("sentence", monotonic()))
        steps.append(Speech(word[0], PCM[start:end]))
        start = end
    return steps


async def one_reply(protocol, speed, guards):
    """Seconds to the first sentence's text and to the first sound, and seconds of gaps."""
    moments, size, dry_at, gaps = {}, 0, None, 0.0
    async with (
        ScriptedServer(script(speed, moments), protocol=protocol) as server,
        connect(Agent(guards=guards), server.endpoint) as session,
    ):
        await session.send_text("The weather?")
        async for event in session:
            if event.type == "model_audio":
                now = monotonic()
                moments.setdefault("sound", now)
                gaps += max(0, now - (dry_at or now))
                dry_at = max(now, dry_at or now) + len(event.pcm) / SECOND
                if (size := size + len(event.pcm)) == len(PCM):
                    break
    return moments["sentence"] - moments["began"], moments["sound"] - moments["began"], gaps


async def measure(speed, guards):
    runs = [await one_reply(p, speed, guards) for p in ("gemini", "openai") for _ in range(ROUNDS)]
    beyond = median(sound - sentence for sentence, sound, _ in runs)
    return median(run[1] for run in runs), beyond, max(run[2] for run in runs)


async def main():
    guards = [Guard(lambda text: not CARD.search(text))]
    unguarded, _, _ = await measure(5, [])
    rows = [("First sound with no guard", "At once", f"{unguarded * 1e3:.0f} ms")]
    for speed in (5, 2.5, 1):
        wait, beyond, gaps = await measure(speed, guards)
        figure = f"{wait * 1e3:.0f} ms, {beyond * 1e3:.0f} ms after that text; gaps of {gaps:.1f} s"
        rows.append(
            (
                f"First sound under a guard, generated at {speed:g} x real time",
                "The first sentence's text; no gap",
                judged(figure, met=beyond * 1e3 <= TARGET_MS and gaps < 0.05),
            )
        )
    publish_rows("guards", rows)


if __name__ == "__main__":
    asyncio.run(main())
