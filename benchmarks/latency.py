"""python -m benchmarks.latency [--local]: from the end of speech to the first sound, by stage.

Synthesised questions go through `FileAudio` in real time, with the default client detection and
echo cancellation. The other end is a script that answers at once, or the local models. Those start
while the client still waits out its silence, so their stages are moments after the end of speech.
"""

import argparse
import asyncio
import re
from contextlib import aclosing
from dataclasses import asdict
from pathlib import Path
from statistics import median
from time import monotonic

import numpy as np
import psutil
import soxr

from antiphon.audio import FileAudio
from antiphon.live import LOCAL_MODEL, Agent, ClientDetection, connect
from antiphon.server import Call, Declaration, LiveServer, Prompt, ScriptedServer
from antiphon.server.local import LocalModel, synthesize
from antiphon.tools import tool
from tests.support.speech import speech

from .page import judged, publish_rows

PLAIN = ClientDetection(models=False)  # so that every turn ends after the same silence
FIRST_SOUND = "first_audio_played"
LOCAL_STAGES = {
    "words": "the transcript",
    "sent": "the client's end of the turn",
    "call": "the call, written",
    "clause": "the first clause, written and spoken",
}
INSTRUCTIONS = "You are a voice assistant. Answer in one short sentence."
QUESTIONS = [
    "How are you today?",
    "What is the capital of France?",
    "Can you name a large animal?",
    "What should I cook for dinner tonight?",
    "How many days are there in a week?",
    "Why is the sky blue?",
    "What is a good name for a cat?",
    "Which planet is closest to the sun?",
    "What can I do on a rainy day?",
    "That was very helpful.",
]
REQUESTS = [
    "What is the weather in Paris?",
    "Set a timer for five minutes.",
    "Tell me the weather in London.",
    "Make a note to buy milk.",
    "How warm is it in Madrid today?",
    "Start a timer for twenty minutes.",
    "Write down that the meeting is on Friday.",
    "Check the weather in Boston.",
]


@tool
def weather(city: str) -> dict:
    """The current weather in a city."""
    return {"celsius": 18, "sky": "cloudy"}


@tool
def set_timer(minutes: int) -> str:
    """Start a countdown timer."""
    return f"The timer is set for {minutes} minutes."


@tool
def add_note(text: str) -> str:
    """Save a note."""
    return "Saved."


TOOLS = [weather, set_timer, add_note]


class TimedModel(LocalModel):
    """Notes when each stage was last done, since a pause in a question starts them all again."""

    def __init__(self):
        super().__init__()
        self.done = {}

    async def transcribe(self, pcm):
        text = await super().transcribe(pcm)
        self.done = {"words": monotonic()}
        return text

    async def reply(self, prompt):
        async with aclosing(super().reply(prompt)) as pieces:
            async for piece in pieces:
                self.done.setdefault("call" if isinstance(piece, Call) else "clause", monotonic())
                yield piece


async def converse(agent, endpoint, clips, server_moments=dict):
    """For each turn, the moments of its stages, in milliseconds from where its clip ends."""
    turns, audio, origins = [], FileAudio(), []

    def note_origin(event):
        origins.append(monotonic() - event.at)

    async with connect(agent, endpoint, audio=audio, on_event=note_origin) as session:
        for clip in clips:
            await asyncio.sleep(0.5)
            audio.speak(clip)
            await audio.wait_input_ended()
            clip_ended = monotonic()
            turn = await anext(e.turn async for e in session if e.type == "turn_completed")
            moments = {stage: at + min(origins) for stage, at in asdict(turn.timing).items()}
            moments |= server_moments()
            turns.append({stage: 1e3 * (at - clip_ended) for stage, at in moments.items()})
    return turns


def spread(values):
    return f"{median(values):,.0f} ms ({min(values):,.0f} to {max(values):,.0f})"


def against(target, values):
    return f"{target:,} ms", judged(spread(values), met=median(values) <= target)


async def scripted():
    clips = [speech(name) for name in ("question", "interruption", "yes", "stop")] * 5
    async with ScriptedServer(respond=lambda _: "Certainly.") as server:
        turns = await converse(Agent(turn_detection=PLAIN), server.endpoint, clips)
    total, detector = ([turn[at] for turn in turns] for at in (FIRST_SOUND, "speech_ended"))
    serving = [turn["first_audio_received"] - turn["sent"] for turn in turns]
    client = np.array(total) - detector - PLAIN.silence * 1e3 - serving
    return [
        ("End of speech to first sound, scripted server", "", spread(total)),
        ("… the detector hears the voice end later than it does", "", spread(detector)),
        ("… the silence that ends a turn", "", f"{PLAIN.silence * 1e3:.0f} ms"),
        ("… the server", "", spread(serving)),
        ("… the client: sending the turn's end, and starting playback", *against(20, client)),
    ]


async def local():
    clips = [trimmed(pcm) for pcm in await synthesize(QUESTIONS + REQUESTS)]
    questions, requests = clips[: len(QUESTIONS)], clips[len(QUESTIONS) :]
    async with TimedModel() as model, LiveServer(model) as server:

        async def talk(tools, clips):
            agent = Agent(INSTRUCTIONS, model=LOCAL_MODEL, tools=tools)
            # As `antiphon talk` does, before anybody speaks.
            declared = (Declaration(each.name, each.description, each.parameters) for each in tools)
            await model.warm(Prompt(INSTRUCTIONS, tuple(declared), ()))
            return await converse(agent, server.endpoint, clips, lambda: model.done)

        chat = await talk([], questions)
        mixed = await talk(TOOLS, questions + requests)
        gigabytes = peak_gigabytes()
    # A misheard turn may go the other way, and is timed as what it became.
    calls = [turn for turn in mixed if "call" in turn]
    no_calls = [turn for turn in mixed if "call" not in turn]
    print(f"{len(requests)} requests and {len(questions)} other turns drew {len(calls)} calls.")
    memory = judged(f"{gigabytes:.1f} GB", met=gigabytes < 3)
    return [
        *local_rows("End of speech to first sound, local models", 1500, chat),
        *local_rows("The same for an agent with three tools, and no call", 1500, no_calls),
        *local_rows("The same with a call to an instant tool", 2500, calls),
        ("Peak memory of the client, the server and its models", "3 GB", memory),
    ]


def local_rows(measure, target, turns):
    yield measure, *against(target, [turn[FIRST_SOUND] for turn in turns])
    for stage, name in LOCAL_STAGES.items():
        if all(stage in turn for turn in turns):
            yield f"… to {name}", "", spread([turn[stage] for turn in turns])


def trimmed(pcm):
    samples = soxr.resample(np.frombuffer(pcm, "<i2").astype(np.float32) / 32768, 24_000, 16_000)
    return samples[: np.flatnonzero(abs(samples) > 0.02)[-1]]


def peak_gigabytes():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--local", action="store_true", help="use the local models (3.8 GB)")
    if parser.parse_args().local:
        publish_rows("latency --local", asyncio.run(local()))
    else:
        publish_rows("latency", asyncio.run(scripted()))
