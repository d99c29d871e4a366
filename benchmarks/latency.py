"""python -m benchmarks.latency [--local]: from the end of speech to the first sound, by stage.

Synthesised questions go through `FileAudio` in real time, with the default client detection and
echo cancellation. The other end is a script that answers at once, or the local models.
"""

import argparse
import asyncio
import re
from collections import defaultdict
from pathlib import Path
from statistics import median
from time import monotonic

import numpy as np
import psutil
import soxr

from antiphon.audio import FileAudio
from antiphon.live import LOCAL_MODEL, Agent, ClientDetection, connect
from antiphon.server import LiveServer, ScriptedServer
from antiphon.server.local import LocalModel, synthesize
from tests.support.speech import speech

from .page import judged, publish_rows

DETECTION = ClientDetection(models=False)  # so that every turn ends after the same silence
SILENCE = DETECTION.silence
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


class TimedModel(LocalModel):
    transcribing = 0.0
    """Seconds for the latest utterance. A pause in a question makes two of one turn."""

    async def transcribe(self, pcm):
        start = monotonic()
        text = await super().transcribe(pcm)
        self.transcribing = monotonic() - start
        return text


async def converse(agent, endpoint, clips, transcribing=lambda: 0.0):
    """Milliseconds in each stage of each turn. The clips end where their voice does."""
    stages, audio, origins = defaultdict(list), FileAudio(), []

    def note_origin(event):
        origins.append(monotonic() - event.at)

    async with connect(agent, endpoint, audio=audio, on_event=note_origin) as session:
        for clip in clips:
            await asyncio.sleep(0.5)
            audio.speak(clip)
            await audio.wait_input_ended()
            clip_ended = monotonic() - min(origins)
            turn = await anext(e.turn async for e in session if e.type == "turn_completed")
            timing = turn.timing
            for stage, seconds in {
                "detector": timing.speech_ended - clip_ended,
                "sending": timing.sent - timing.speech_ended - SILENCE,
                "transcribing": transcribing(),
                "server": timing.first_audio_received - timing.sent,
                "playback": timing.first_audio_played - timing.first_audio_received,
                "total": timing.first_audio_played - clip_ended,
            }.items():
                stages[stage].append(1e3 * seconds)
            stages["client"].append(stages["sending"][-1] + stages["playback"][-1])
    return stages


def spread(values):
    return f"{median(values):,.0f} ms ({min(values):,.0f} to {max(values):,.0f})"


async def scripted():
    clips = [speech(name) for name in ("question", "interruption", "yes", "stop")] * 5
    async with ScriptedServer(respond=lambda _: "Certainly.") as server:
        stages = await converse(Agent(turn_detection=DETECTION), server.endpoint, clips)
    client = judged(spread(stages["client"]), met=median(stages["client"]) <= 20)
    return [
        ("End of speech to first sound, scripted server", "", spread(stages["total"])),
        ("… the detector hears the voice end later than it does", "", spread(stages["detector"])),
        ("… the silence that ends a turn", "", f"{SILENCE * 1e3:.0f} ms"),
        ("… the server", "", spread(stages["server"])),
        ("… the client: sending the turn's end, and starting playback", "20 ms", client),
    ]


async def local():
    clips = [trimmed(pcm) for pcm in await synthesize(QUESTIONS)]
    agent = Agent(
        "You are a voice assistant. Answer in one short sentence.",
        model=LOCAL_MODEL,
        turn_detection=DETECTION,
    )
    async with TimedModel() as model, LiveServer(model) as server:
        stages = await converse(agent, server.endpoint, clips, lambda: model.transcribing)
        gigabytes = peak_gigabytes()
    replying = [a - b for a, b in zip(stages["server"], stages["transcribing"], strict=True)]
    total = judged(spread(stages["total"]), met=median(stages["total"]) <= 2000)
    memory = judged(f"{gigabytes:.1f} GB", met=gigabytes < 3)
    return [
        ("End of speech to first sound, local models", "2,000 ms", total),
        ("… speech to text", "", spread(stages["transcribing"])),
        ("… the first clause, written and spoken", "", spread(replying)),
        ("Peak memory of the client, the server and its models", "3 GB", memory),
    ]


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
