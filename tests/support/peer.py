"""A session, and a bare socket at its other end on which a test writes each frame itself.

It shares no code with `antiphon.server`, and is meant for the virtual clock, on which `pause`
costs nothing and returns only once everything else has run.
"""

import asyncio
import base64
import contextlib
import json
import os
from collections import deque
from itertools import pairwise
from pathlib import Path

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from antiphon.live import Agent, Endpoint, connect
from support.fields import check_client_message

DATA = Path(os.environ.get("ANTIPHON_TEST_DATA", Path(__file__).parents[3] / "shared")).resolve()

MANUAL = Agent(turn_detection="manual")
ALWAYS_ANSWERS = "gemini-3.1-flash-live-preview"
GENERATED = {"serverContent": {"generationComplete": True}}
COMPLETE = {"serverContent": {"turnComplete": True}}
INTERRUPTED = {"serverContent": {"interrupted": True}}
START = {"voiceActivity": {"type": "ACTIVITY_START"}}
END = {"voiceActivity": {"type": "ACTIVITY_END"}}


def hum(seconds, rate=24_000, level=4000):
    period = level.to_bytes(2, "little") * 20 + (-level).to_bytes(2, "little", signed=True) * 20
    return period * round(seconds * rate / 40)


def audio(seconds=0.5, level=4000):
    data = base64.b64encode(hum(seconds, level=level)).decode()
    part = {"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": data}}
    return {"serverContent": {"modelTurn": {"parts": [part]}}}


def words(text):
    return {"serverContent": {"outputTranscription": {"text": text}}}


def heard(text):
    return {"serverContent": {"inputTranscription": {"text": text}}}


def complete(prompt=None, output=0, **content):
    usage = {"usageMetadata": {"promptTokenCount": prompt, "responseTokenCount": output}}
    return {"serverContent": {"turnComplete": True, **content}, **(usage if prompt else {})}


def reply(text, seconds=0.5, prompt=None):
    return words(text), audio(seconds), GENERATED, complete(prompt)


def call(id, name, **args):
    return {"toolCall": {"functionCalls": [{"id": id, "name": name, "args": args}]}}


def cancel(*ids):
    return {"toolCallCancellation": {"ids": ids}}


def handle(name, index=None):
    consumed = {} if index is None else {"lastConsumedClientMessageIndex": str(index)}
    return {"sessionResumptionUpdate": {"newHandle": name, "resumable": True, **consumed}}


def go_away(seconds):
    return {"goAway": {"timeLeft": f"{seconds}s"}}


async def pause(seconds=0.01):
    await asyncio.sleep(seconds)


class Wire:
    """One connection, from the server's side."""

    def __init__(self, socket):
        self.socket = socket
        self.setup = None
        self.messages = []
        self.overlapped = False

    @property
    def handle(self):
        return self.setup.get("sessionResumption", {}).get("handle")

    @property
    def kinds(self):
        """What was sent, with each run of audio as one."""
        kinds = [next(iter(m.get("realtimeInput", m))) for m in self.messages]
        return [b for a, b in pairwise([None, *kinds]) if not a == b == "audio"]

    @property
    def pcm(self):
        blobs = (m.get("realtimeInput", {}).get("audio") for m in self.messages)
        return b"".join(base64.b64decode(blob["data"]) for blob in blobs if blob)

    @property
    def contents(self):
        return [m["clientContent"] for m in self.messages if "clientContent" in m]

    @property
    def texts(self):
        turns = [turn for content in self.contents for turn in content["turns"]]
        return [part["text"] for turn in turns for part in turn["parts"] if "text" in part]

    @property
    def told(self):
        return "\n".join(self.texts)

    @property
    def responses(self):
        messages = (m["toolResponse"] for m in self.messages if "toolResponse" in m)
        return [response for message in messages for response in message["functionResponses"]]

    async def send(self, *frames):
        for frame in frames:
            raw = frame if isinstance(frame, bytes | str) else json.dumps(frame, indent=1).encode()
            await self.socket.send(raw)
        await pause()

    async def drop(self, code=None, reason=""):
        if code:
            await self.socket.close(code, reason)
        else:
            self.socket.transport.abort()
        await pause()


class Peer:
    def __init__(self):
        self.wires = []
        self.setups = deque()
        """For the next setups: seconds of delay, or a close's code and reason."""
        self.events = []
        self.session = None

    async def serve(self, socket):
        wire = Wire(socket)
        wire.overlapped = any(other.socket.close_code is None for other in self.wires)
        with contextlib.suppress(ConnectionClosed):
            wire.setup = json.loads(await socket.recv(decode=None))["setup"]
            self.wires.append(wire)
            fault = self.setups.popleft() if self.setups else 0
            if isinstance(fault, tuple):
                return await socket.close(*fault)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(socket.wait_closed(), fault)
            await socket.send(b'{"setupComplete": {}}')
            async for text in socket:
                wire.messages.append(json.loads(text) if isinstance(text, str) else {"binary": 1})
        return None

    @property
    def wire(self):
        return self.wires[-1]

    async def send(self, *frames):
        await self.wire.send(*frames)

    async def type(self, text):
        await self.session.send_text(text)
        await pause()

    async def exchange(self, text, answer="Fine.", prompt=None):
        await self.type(text)
        await self.send(*reply(answer, prompt=prompt))

    async def press(self, seconds=0.5):
        await self.session.start_utterance()
        await self.session.send_audio(hum(seconds, 16_000))
        await pause(seconds)

    async def release(self):
        await self.session.end_utterance()
        await pause()

    async def utter(self, seconds=0.5):
        await self.press(seconds)
        await self.release()

    def of(self, *types):
        return [event for event in self.events if event.type in types]

    @property
    def phases(self):
        return [event.phase.value for event in self.of("phase_changed")]

    @property
    def problems(self):
        return [event.code for event in self.of("problem")]

    @property
    def turns(self):
        return self.session.turns

    def audio_seconds(self, turn_id):
        return sum(len(e.pcm) for e in self.of("model_audio") if e.turn_id == turn_id) / 48_000


@contextlib.asynccontextmanager
async def listening(port=0, **options):
    peer = Peer()
    options = {"ping_interval": None, "max_size": None} | options
    async with serve(peer.serve, "127.0.0.1", port, **options) as server:
        peer.server = server
        peer.port = server.sockets[0].getsockname()[1]
        peer.url = f"ws://127.0.0.1:{peer.port}"
        yield peer


@contextlib.asynccontextmanager
async def talking(agent=MANUAL, *, platform="gemini", setups=(), port=0, **options):
    """A connected session. On leaving, what must hold of every conversation is checked."""
    tasks_before = asyncio.all_tasks()
    async with listening(port) as peer:
        peer.setups += setups
        endpoint = Endpoint(peer.url, platform=platform, proxy=None)
        async with connect(agent, endpoint, on_event=peer.events.append, **options) as session:
            peer.session = session
            await pause()
            yield peer
    check_events(peer.events)
    await pause()
    assert asyncio.all_tasks() == tasks_before
    for wire in peer.wires if DATA.is_dir() else ():
        for message in [{"setup": wire.setup}, *wire.messages]:
            check_client_message(message, {"gemini": "gemini_api"}.get(platform, platform), DATA)


def check_phases_and_turns(events):
    changes = [event for event in events if event.type == "phase_changed"]
    assert changes[0].previous == changes[-1].phase == "Disconnected"
    assert all(change.previous.can_transition_to(change.phase) for change in changes)
    assert all(a.phase is b.previous for a, b in pairwise(changes))
    completed = [event.turn.id for event in events if event.type == "turn_completed"]
    assert completed == sorted(set(completed))


def check_events(events):
    check_phases_and_turns(events)
    assert [event.type for event in events].index("closed") == len(events) - 1
    assert not [e for e in events if e.type == "problem" and e.code == "handler_failed"]
    error = events[-1].error
    assert error is None or type(error).__module__.startswith("antiphon"), repr(error)
