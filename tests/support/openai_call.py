"""The real core on the real OpenAI wire, with no socket: the test is the user and the server."""

import json
from base64 import b64encode
from dataclasses import replace
from itertools import count

from antiphon.live import (
    Agent,
    Endpoint,
)
from antiphon.live.providers.openai.lifetime import LEAVE_EARLY
from antiphon.live.providers.openai.provider import OpenAI
from antiphon.tools import Image, tool
from support.core import MANUAL, Bench
from support.openai_frames import check_client_frame
from support.peer import DATA

SERVER = Agent(turn_detection="server")
SPEECH = b"\x00\x10" * 16_000
PNG = Image(b"\x89PNG\r\n\x1a\n")
SESSION_SECONDS = LEAVE_EARLY + 400


def provider_at(url="ws://127.0.0.1:1", **options):
    return OpenAI(Endpoint(url, protocol="openai", **options))


def sound(seconds):
    return b64encode(b"\x00\x10" * round(24_000 * seconds)).decode()


@tool(background=True)
def background():
    """Take a long time."""


class Speaker:
    """Plays only when told to."""

    written = heard = underruns = 0
    holding = False

    @property
    def audible(self):
        return self.heard < self.written

    def write(self, pcm):
        self.written += len(pcm) // 2
        return True

    def cut(self):
        self.written = self.heard

    def end(self):
        pass

    duck = pause = restore = end


class Call(Bench):
    """A bench with the test on both sides of it: as the user, and as the server."""

    def __init__(self, agent=MANUAL, *, raw=False, connect=True, **facts):
        self.speaker = None if raw else Speaker()
        self._ids, self.provider = count(1), provider_at()
        plan = replace(self.provider.plan(agent, {}), **facts)
        super().__init__(make_wire=self._wire, speaker=self.speaker, connect=False, plan=plan)
        if connect:
            self.connect()

    def _wire(self, opening):
        self._sent = []
        return self.provider.wire(opening, self.clock)

    def sent(self, type=""):
        """On the newest connection. Each is checked against the official types."""
        for frame in map(json.loads, self.wire.take_frames()):
            check_client_frame(frame, DATA if DATA.is_dir() else None)
            self._sent.append(frame)
        return [event for event in self._sent if event["type"].endswith(type)]

    @property
    def items(self):
        """Each as its role or type, and its words."""
        return [
            (item["role"], item["content"][0].get("text"))
            if item["type"] == "message"
            else (item["type"], item.get("name") or json.loads(item["output"]))
            for item in (event["item"] for event in self.sent("item.create"))
        ]

    @property
    def truncated(self):
        return [(event["item_id"], event["audio_end_ms"]) for event in self.sent("truncate")]

    @property
    def requests(self):
        return len(self.sent("response.create"))

    @property
    def problems(self):
        return [event.code for event in self.of("problem")]

    # The user.

    def change(self, **changes):
        agent = replace(self.core.plans.newest.agent, **changes)
        self.core.change(self.provider.plan(agent, {}))

    def play(self, seconds=3600):
        speaker = self.speaker
        speaker.heard = min(speaker.written, speaker.heard + round(24_000 * seconds))
        self.core.settle()

    def speak(self):
        self.core.press()
        self.core.pass_on(SPEECH)
        self.core.release()

    # The server.

    def server(self, type, **fields):
        self.sent()
        self.core.take(self.wire.receive(json.dumps({"type": type, **fields}).encode()))
        self.sent()

    def connect(self, lasts=SESSION_SECONDS):
        self.dial()
        expires_at = lasts and self.clock.wall_time() + lasts
        self.server("session.created", session={"expires_at": expires_at})
        self.server("session.updated")

    def commits(self, item):
        self.server("input_audio_buffer.committed", item_id=item)

    def detects(self, item):
        self.server("input_audio_buffer.speech_started", item_id=item)
        self.server("input_audio_buffer.speech_stopped", item_id=item, audio_end_ms=1000)
        self.commits(item)

    def transcribes(self, item, text):
        kind = "conversation.item.input_audio_transcription.completed"
        self.server(kind, item_id=item, transcript=text)

    def begins(self, *, asked=True):
        self.response = f"resp_{next(self._ids)}"
        echo = self.sent("response.create")[-1]["response"] if asked else {}
        self.server("response.created", response={"id": self.response, **echo})

    def says(self, text, seconds=1.0, item="said"):
        where = {"response_id": self.response, "item_id": item}
        self.server("response.output_audio_transcript.delta", delta=text, **where)
        self.server("response.output_audio.delta", delta=sound(seconds), **where)

    def calls(self, id, name="book", arguments="{}", status="completed"):
        item = {"call_id": id, "name": name, "arguments": arguments, "status": status}
        item["type"] = "function_call"
        self.server("response.output_item.done", response_id=self.response, item=item)

    def ends(self, status="completed", **details):
        response = {"id": self.response, "status": status, "status_details": details}
        self.server("response.done", response=response)

    def answers(self, text, *, asked=True):
        self.begins(asked=asked)
        self.says(text)
        self.ends()
        self.play()

    def refuses(self, code, event=None, message="No.", **more):
        error = {"code": code, "message": message, "event_id": event and event["event_id"]}
        self.server("error", error=error | more)


def asked(text="Hi", agent=MANUAL, **options):
    """A call in which the response to a typed turn has begun."""
    call = Call(agent, **options)
    call.core.send_text(text)
    call.begins()
    return call


def exchanges(call):
    return [(turn.user_text, turn.text) for turn in call.turns]
