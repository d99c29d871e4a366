"""A bare client of OpenAI Realtime, which checks every frame that the server sends it."""

import asyncio
import base64
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import soxr
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from support.openai_frames import check_server_frame
from support.speech import RATE, pcm, silence, speech


class Events(list):
    def of(self, kind):
        return [each for each in self if each["type"] == kind]

    def joined(self, kind):
        return "".join(each["delta"] for each in self.of(kind))

    @property
    def words(self):
        return self.joined("response.output_audio_transcript.delta")

    @property
    def sound(self):
        deltas = self.of("response.output_audio.delta")
        return b"".join(base64.b64decode(each["delta"]) for each in deltas)

    @property
    def response(self):
        return self.of("response.done")[-1]["response"]


class RealtimeClient:
    def __init__(self, socket, check):
        self.socket = socket
        self.seen = Events()
        self._check = check

    async def send(self, kind, /, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def until(self, kind, timeout=7200):
        """The events up to and including the next of a type. An error must be expected."""
        events = Events()
        async with asyncio.timeout(timeout):
            while not events.of(kind):
                frame = await self.socket.recv()
                assert isinstance(frame, str)
                events.append(event := json.loads(frame))
                self.seen.append(event)
                self._check(event)
                assert event["type"] != "error" or kind == "error", event
        return events

    async def next(self, kind):
        return (await self.until(kind))[-1]

    async def refused(self, kind, /, **fields):
        await self.send(kind, event_id="mine", **fields)
        return (await self.next("error"))["error"]

    async def update(self, **session):
        await self.send("session.update", session={"type": "realtime", **session})
        return (await self.next("session.updated"))["session"]

    async def listen(self, **settings):
        return await self.update(audio={"input": settings})

    async def add(self, item, **fields):
        if isinstance(item, str):
            item = self.message({"type": "input_text", "text": item})
        await self.send("conversation.item.create", item=item, **fields)
        return (await self.next("conversation.item.done"))["item"]

    async def respond(self, **response):
        await self.send("response.create", response=response)
        return await self.until("response.done")

    async def ask(self, text="Go.", **response):
        await self.add(text)
        return await self.respond(**response)

    async def begin(self, until="response.output_audio.delta"):
        """Type a turn, and read its reply as far as one event."""
        await self.add("Go.")
        await self.send("response.create")
        return await self.next(until)

    async def append(self, audio, step=4800):
        for start in range(0, len(audio), step):
            chunk = base64.b64encode(audio[start : start + step]).decode()
            await self.send("input_audio_buffer.append", audio=chunk)

    async def commit(self, audio=bytes(9600)):
        await self.append(audio)
        await self.send("input_audio_buffer.commit")

    async def closed(self):
        with pytest.raises(ConnectionClosed):
            await self.until("the close")
        return self.socket.close_code, self.socket.close_reason

    @staticmethod
    def message(*content, role="user", **fields):
        return {"type": "message", "role": role, "content": list(content), **fields}


@pytest.fixture(scope="session")
def check_frame():
    """Where the list of fields is absent, the official types still apply."""
    folder = Path(os.environ.get("ANTIPHON_TEST_DATA", Path(__file__).parents[3] / "shared"))
    listed = folder if (folder / "protocol" / "openai").is_dir() else None
    return lambda frame: check_server_frame(frame, listed)


@pytest.fixture
def dial_openai(check_frame):
    @asynccontextmanager
    async def dial(server, path="?model=gpt-realtime-2.1", **options):
        async with connect(server.url + path, proxy=None, max_queue=None, **options) as socket:
            yield RealtimeClient(socket, check_frame)

    return dial


@pytest.fixture
def open_openai(dial_openai):
    """A session whose client drives the turns, with one tool and transcripts."""

    @asynccontextmanager
    async def session(server):
        async with dial_openai(server) as client:
            await client.update(
                tools=[{"type": "function", "name": "weather"}],
                audio={"input": {"turn_detection": None, "transcription": {"model": "whisper-1"}}},
            )
            yield client

    return session


@pytest.fixture
async def realtime(scripted_server, open_openai):
    async with open_openai(scripted_server) as client:
        yield client


@pytest.fixture(scope="session")
def spoken():
    """One of the test phrases at 24 kHz, between silences."""

    def at_24_khz(name="question", before=0.0, after=1.0):
        clips = silence(before), speech(name), silence(after)
        return pcm(*(soxr.resample(clip, RATE, 24_000) for clip in clips))

    return at_24_khz
