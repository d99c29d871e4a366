"""Whatever the server sends, and in whatever order, the session goes on and stays bounded."""

import gc
import json
import random
from base64 import b64encode
from collections import Counter, deque
from dataclasses import replace
from itertools import count

import pytest

from antiphon.live import (
    Recovery,
)
from antiphon.live.core.ports import Opening
from support.core import MANUAL, FakeClock
from support.openai_call import (
    SERVER,
    SPEECH,
    Call,
    asked,
    provider_at,
)

JUNK = [None, 7, -1.5, 1e300, True, "", "?", [], [None, {}], {}, {"type": []}]


class Server:
    """Keeps the protocol's rules, but reads and speaks only when the test lets it."""

    def __init__(self, call):
        self.call, self.ids = call, count()
        self.reset()

    def reset(self):
        self.read, self.running, self.cancelled = 0, False, False
        self.untranscribed, self.calls, self.results = deque(), [], Counter()

    @property
    def unread(self):
        return self.call.sent()[self.read :]

    def reads(self):
        call = self.call
        for event in self.unread[:1]:
            self.read += 1
            match event["type"].rpartition(".")[2], event.get("item"):
                case "create", None if self.running:
                    call.refuses("conversation_already_has_active_response", event)
                case "create", None:
                    self.begins(**event["response"])
                case "create", {"type": "function_call_output", "call_id": id}:
                    self.results[id] += 1
                case "cancel", _:
                    self.cancelled |= self.running and event["response_id"] == call.response
                case "commit", _:
                    self.untranscribed.append(item := f"speech_{next(self.ids)}")
                    call.commits(item)

    def begins(self, **echo):
        self.running, self.cancelled, self.call.response = True, False, f"resp_{next(self.ids)}"
        self.call.server("response.created", response={"id": self.call.response, **echo})

    def detects(self):
        self.untranscribed.append(item := f"speech_{next(self.ids)}")
        self.call.server("input_audio_buffer.speech_started", item_id=item)
        self.cancelled = True
        self.ends()
        self.call.server("input_audio_buffer.speech_stopped", item_id=item)
        self.begins()

    def says(self):
        if self.running:
            self.call.says("Some words.", 0.02, f"said_{self.call.response}")

    def asks_for_a_tool(self):
        if self.running:
            self.calls.append(id := f"call_{next(self.ids)}")
            self.call.calls(id, arguments=json.dumps({"id": id}))

    def ends(self):
        if self.running:
            self.says()
            self.running = False
            self.call.ends("cancelled" if self.cancelled else "completed")

    def transcribes(self):
        if self.untranscribed:
            self.call.transcribes(self.untranscribed.pop(), "Hello.")


@pytest.mark.parametrize("seed", range(60))
def test_any_order_comes_to_rest_with_every_call_answered_once(seed):
    chance, detects = random.Random(seed), seed % 2
    patient = Recovery(attempts=1000, seconds=10_000)
    call = Call(replace(SERVER if detects else MANUAL, recovery=patient))
    server, core = Server(call), call.core

    def run_a_tool():
        for id in [*call.tools.open][:1]:
            call.tools.step(id)

    moves = [server.reads] * 8 + [server.says, server.ends, server.transcribes, run_a_tool] * 2
    moves += [server.asks_for_a_tool, server.detects if detects else call.speak, core.interrupt]
    moves += [lambda: core.send_text("Hi"), lambda: call.wait(0.5), lambda: call.play(0.01)]
    for step in range(120):
        chance.choice(moves)()
        if step == 60 and seed % 3 == 0 and not detects:
            call.drop()
        if not core.link.up:
            call.connect()
            server.reset()
    for _ in range(40):
        while server.unread:
            server.reads()
        for move in server.ends, server.transcribes, run_a_tool, run_a_tool, call.play:
            move()
        call.wait(0.25)
    assert core.quiet and not call.of("stalled") and not core.ended
    assert {id: server.results[id] for id in server.calls} == dict.fromkeys(server.calls, 1)
    assert set(call.tools.runs.values()) <= {1}


def spoiled(value, chance):
    if isinstance(value, dict):
        return {
            name: item
            if name == "type"
            else chance.choice(JUNK)
            if chance.random() < 0.2
            else spoiled(item, chance)
            for name, item in value.items()
        }
    return [spoiled(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(3))
def test_recorded_frames_with_wrong_shapes_end_nothing(seed, test_data):
    chance = random.Random(seed)
    for path in sorted((test_data / "protocol/openai/recordings").glob("*.jsonl")):
        call = Call(SERVER)
        call.core.send_text("Hi")
        for line in map(json.loads, path.read_text().splitlines()):
            if line["from"] == "server" and "message" in line and call.core.link.up:
                call.server(**spoiled(line["message"], chance))
        assert not call.core.ended, path.name


def test_broken_frames_are_reported_and_half_a_sample_is_dropped():
    call = asked()
    for frame in b"{", b"[]", b"\xff", b'{"type": 5}', b'{"type": "next.year"}':
        call.core.take(call.wire.receive(frame))
    for delta in "*", b64encode(b"\x00\x10\x00").decode():
        call.server("response.output_audio.delta", response_id=call.response, delta=delta)
    assert call.problems == ["unreadable_frame"] * 3 + ["damaged_audio"]
    assert call.speaker.written == 1


def weight_of(root):
    seen, todo = {}, [root]
    while todo:
        each = todo.pop()
        ours = type(each).__module__.startswith("antiphon.live.providers.openai")
        if id(each) not in seen and (ours or isinstance(each, dict | list | deque | set | bytes)):
            seen[id(each)] = len(each) // 100 if isinstance(each, bytes) else 1
            todo += gc.get_referents(each)
    return sum(seen.values())


def test_a_long_connection_stops_growing():
    provider, weights = provider_at(), []
    wire = provider.wire(Opening(provider.plan(MANUAL, {})), FakeClock())

    def serve(type, **fields):
        wire.take_frames()
        deque(wire.receive(json.dumps({"type": type, **fields}).encode()))

    serve("session.updated")
    for turn in range(1, 2401):
        wire.start_speech(turn)
        wire.audio(SPEECH[:640])
        wire.end_speech(turn)
        serve("input_audio_buffer.committed", item_id=f"speech_{turn}")
        serve("response.created", response={"id": f"resp_{turn}"})
        serve("response.done", response={"id": f"resp_{turn}"})
        if turn % 1200 == 0:
            weights.append(weight_of(wire))
    assert 1000 < weights[0] == weights[1]
