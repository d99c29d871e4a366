"""A real session with a scripted server, for tests that must read the same on every protocol.

It is meant for the virtual clock. A test states what the user does and what the model then knows,
and never names a frame. What must hold of any call is checked on leaving: every frame is valid, the
server has had nothing to complain of, and the only problems are those that the test expects.
"""

import asyncio
import contextlib
from dataclasses import dataclass, field

from antiphon.audio import FileAudio
from antiphon.live import Agent, Fallback, Session, connect
from antiphon.server import Call, Said, ScriptedServer
from antiphon.tools import tool

from .fields import check_client_message
from .openai_frames import check_client_frame
from .peer import DATA, check_events
from .speech import RATE, WORDS, pcm, silence, speech

PROTOCOLS = "gemini", "openai"
DETECTIONS = "client", "server", "manual"
QUESTION, OBJECTION = WORDS["question"], WORDS["interruption"]
STORY = " ".join(f"w{number:03}" for number in range(32))
"""Eight seconds long, at four words a second."""
PATIENCE = 600
"""Virtual seconds after which a test has hung."""

# A cancellation can always cross the end of its response.
_LOST_RACES = {"response_cancel_not_active"}


def now():
    return asyncio.get_running_loop().time()


def after(seconds):
    """A step of a script that holds its reply."""
    return lambda: asyncio.sleep(seconds)


def knowledge(prompt):
    """All of a prompt's history as one text, since a result may come as such or in words."""
    return "\n".join(each.text if isinstance(each, Said) else repr(each) for each in prompt.history)


def dialogue(prompt):
    return [each.text.strip() for each in prompt.history if isinstance(each, Said)]


def summarize(prompt):
    """The reply to a request for a summary, or None if this is no such request."""
    if [each.name for each in prompt.tools] != ["save_summary"]:
        return None
    if not isinstance(prompt.history[-1], Said):
        return ()
    return Call("save_summary", {"title": "Talk", "overview": "A talk.", "history": "THE GIST"})


class Hotel:
    """A tool with a side effect, which takes a while."""

    def __init__(self, seconds=0.0, **options):
        self.booked = []
        self._seconds = seconds
        self.tool = tool(**options)(self.book)

    async def book(self, room: int = 1) -> str:
        """Book a room."""
        self.booked.append(room)
        await asyncio.sleep(self._seconds)
        return f"REF-{room}"


@dataclass
class Line:
    server: ScriptedServer
    spare: ScriptedServer | None = None
    """The fallback, which speaks the other protocol."""
    session: Session = None
    audio: FileAudio | None = None
    events: list = field(default_factory=list)
    killed: bool = False

    @property
    def turns(self):
        return self.session.turns

    @property
    def exchanges(self):
        return [(turn.user_text, turn.played_text) for turn in self.turns]

    @property
    def knows(self):
        """What the model knew at its last reply."""
        return knowledge(self.server.prompts[-1])

    def of(self, *types):
        return [event for event in self.events if event.type in types]

    async def until(self, type, count=1):
        while len(self.of(type)) < count:
            await asyncio.sleep(0.01)
        return self.of(type)[count - 1]

    async def ask(self, text):
        return await self.session.send_and_wait(text)

    async def speak(self, clip="question"):
        """Say a clip in real time, and return when the utterance has had time to end."""
        manual = self.session.agent.turn_detection == "manual"
        if manual:
            await self.session.start_utterance()
        await self.sound(speech(clip))
        await (self.session.end_utterance() if manual else self.sound(silence(1)))

    async def sound(self, samples):
        if self.audio:
            self.audio.speak(samples)
            await asyncio.sleep(len(samples) / RATE)
            return
        for start in range(0, len(samples), RATE // 10):
            await self.session.send_audio(pcm(samples[start : start + RATE // 10]))
            await asyncio.sleep(0.1)

    async def settle(self, seconds=3):
        """Until all is quiet, and for long enough after that for a stray reply to show."""
        await self.session.wait_quiet()
        await asyncio.sleep(seconds)
        await self.session.wait_quiet()

    def kill(self):
        """The server goes down for good."""
        self.killed = True
        self.server.refuse_setup(times=1000)
        self.server.drop()


def speaker():
    return FileAudio(echo_cancellation=False)


def _respond(prompt):
    summary = summarize(prompt)
    return "Fine." if summary is None else summary


@contextlib.asynccontextmanager
async def serving(protocol, *, errors=(), **options):
    """`errors` are the codes of those that the test has the server send."""
    key = f"the-key-for-{protocol}"
    async with ScriptedServer(
        protocol=protocol, respond=_respond, api_key=key, **options
    ) as server:
        yield server
    data = DATA if DATA.is_dir() else None
    for connection in server.connections:
        for frame in connection.received:
            if connection.protocol == "openai":
                check_client_frame(frame, data)
            elif data:
                check_client_message(frame, "gemini_api", data)
        complaints = [frame["error"] for frame in connection.sent if "error" in frame]
        assert [each for each in complaints if each["code"] not in {*errors, *_LOST_RACES}] == []


@contextlib.asynccontextmanager
async def connected(server, agent=None, *, spare=None, problems=(), **options):
    """`problems` are the codes that the session must report, in order."""
    line = Line(server, spare, audio=options.get("audio"))
    if spare:
        options.setdefault("fallbacks", [Fallback(spare.endpoint)])
    opening = connect(agent or Agent(), server.endpoint, on_event=line.events.append, **options)
    async with asyncio.timeout(PATIENCE), opening as line.session:
        yield line
    check_events(line.events)
    # A server that refuses every setup cannot be told from one that refuses the handle.
    reported = [e for e in line.of("problem") if not (line.killed and e.code == "handle_refused")]
    assert [event.code for event in reported] == [*problems], reported


@contextlib.asynccontextmanager
async def calling(protocol, agent=None, *, errors=(), roll_back=False, **options):
    """Without `roll_back`, a resumed Gemini connection holds input that was sent again twice."""
    async with (
        serving(protocol, errors=errors, roll_back=roll_back) as server,
        connected(server, agent, **options) as line,
    ):
        yield line


def other_than(protocol):
    return next(each for each in PROTOCOLS if each != protocol)


@contextlib.asynccontextmanager
async def calling_with_a_spare(protocol, agent=None, **options):
    async with (
        serving(other_than(protocol)) as spare,
        calling(protocol, agent, spare=spare, **options) as line,
    ):
        yield line
