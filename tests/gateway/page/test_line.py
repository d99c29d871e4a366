"""The page's socket on a real gateway, with a small client in the browser's place."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest
import soxr
from websockets import ConnectionClosed
from websockets.asyncio.client import connect

from antiphon.gateway import Gateway, Limits
from antiphon.gateway.page import PageLine
from antiphon.live import Agent, Guard, ModelTranscript, Recovery, Standby
from antiphon.server import Call, Result, ScriptedServer
from antiphon.server.clock import on_virtual_time
from antiphon.tools import ToolContext, tool
from support.speech import RATE, pcm, silence, speech

STORY = "Once upon a time. " * 20
QUESTION = pcm(soxr.resample(speech("question"), RATE, 24_000), silence(2))


class Visitor:
    """Plays in real time, and answers marks and beats."""

    def __init__(self, socket):
        self.socket, self.messages, self.answers_beats = socket, [], True
        self._now, self._played_until = asyncio.get_running_loop().time, 0
        self._marks, self._news, self._read = set(), asyncio.Event(), 0

    async def send(self, type, **fields):
        with suppress(ConnectionClosed):
            await self.socket.send(json.dumps({"type": type, **fields}))

    async def speak(self, sound=QUESTION):
        for start in range(0, len(sound), 960):
            await self.socket.send(sound[start : start + 960])
            await asyncio.sleep(0.02)

    def of(self, type):
        return [message for message in self.messages if message["type"] == type]

    async def next(self, type, **fields):
        async with asyncio.timeout(600):
            while True:
                for message in self.messages[self._read :]:
                    self._read += 1
                    if {"type": type, **fields}.items() <= message.items():
                        return message
                self._news.clear()
                await self._news.wait()

    async def ask(self, text):
        await self.send("text", text=text)
        return await self.next("turn", user=text)

    async def listen(self):
        with suppress(ConnectionClosed):
            async for frame in self.socket:
                if isinstance(frame, bytes):
                    self._played_until = max(self._played_until, self._now()) + len(frame) / 48_000
                    continue
                self.messages.append(message := json.loads(frame, parse_constant=pytest.fail))
                self._news.set()
                if message["type"] == "mark":
                    self._marks.add(task := asyncio.create_task(self._return(message["name"])))
                    task.add_done_callback(self._marks.discard)
                elif message["type"] == "beat" and self.answers_beats:
                    await self.send("beat")

    async def _return(self, name):
        await asyncio.sleep(self._played_until - self._now())
        await self.send("played", name=name)


@asynccontextmanager
async def visiting(gateway, start=True, **fields):
    url = gateway.url.replace("http", "ws") + "/talk"
    async with connect(url, origin=gateway.url, proxy=None) as socket:
        visitor = Visitor(socket)
        listening = asyncio.create_task(visitor.listen())
        if start:
            await visitor.send("start", **fields)
        yield visitor
    await listening


@asynccontextmanager
async def serving(agent=None, protocol="gemini", **options):
    async with (
        ScriptedServer(protocol=protocol) as server,
        Gateway(agent or Agent(), server.endpoint, credentials={}, **options) as gateway,
    ):
        yield server, gateway


@asynccontextmanager
async def calling(agent=None, protocol="gemini", **options):
    async with serving(agent, protocol, **options) as (server, gateway), visiting(gateway) as page:
        await page.next("connected")
        yield server, page


@pytest.mark.parametrize("protocol", ["gemini", "openai"])
@on_virtual_time
async def test_a_spoken_turn_is_told_as_it_happens(protocol):
    async with calling(Agent(name="desk"), protocol) as (server, page):
        server.hear("Weather?")
        server.say(lambda: asyncio.sleep(1), "It will be sunny all day.")
        await page.speak()
        turn = await page.next("turn")
        await page.next("beat")
    assert [message["type"] for message in page.messages[:2]] == ["welcome", "connected"]
    states = [message["state"] for message in page.of("state")]
    assert states == ["listening", "hearing", "thinking", "speaking", "listening"]
    pieces = [(message["role"], message["text"]) for message in page.of("words")]
    assert "".join(text for role, text in pieces if role == "user") == turn["user"] == "Weather?"
    assert [text for role, text in pieces if role == "model"] == ["It will be ", "sunny all day."]
    assert (turn["agent"], turn["heard"], turn["unheard"]) == (
        "desk",
        "It will be sunny all day.",
        "",
    )


@pytest.mark.parametrize("cut", ["text", "hang_up"])
@on_virtual_time
async def test_a_reply_that_is_cut_is_told_with_what_was_not_heard(cut):
    async with calling() as (server, page):
        server.say(STORY)
        await page.send("text", text="A story, please.")
        await page.next("mark")
        await asyncio.sleep(2)
        await page.send(cut, text="Stop.")
        turn = await page.next("turn")
        assert await (page.next("ended") if cut == "hang_up" else page.next("turn", user="Stop."))
    assert turn["heard"] + turn["unheard"] == STORY and turn["heard"].count("time") == 2
    assert cut == "hang_up" or page.of("clear")


@on_virtual_time
async def test_the_id_that_is_logged_lets_nobody_rejoin():
    calls = []
    async with serving(calls.append) as (_, gateway):

        async def ticket_for(**fields):
            async with visiting(gateway, **fields) as page:
                await page.next("ended", reason="declined")
            assert page.of("welcome")[0]["can_rejoin"] is False
            return page.of("welcome")[0]["ticket"]

        first = await ticket_for(parameters={"role": "admin"})
        assert await ticket_for() != first == await ticket_for(ticket=first)
        await ticket_for(ticket=calls[0].id * 2)
    assert [call.rejoins for call in calls] == [False, False, True, True]
    assert [call.id == calls[0].id for call in calls] == [True, False, True, False]
    assert calls[0].id not in first and first not in repr(calls)
    assert (calls[0].route, calls[0].parameters, calls[0].details) == ("page", {}, {})


@pytest.mark.parametrize("when", ["at the start", "while connecting", "in mid-call"])
@on_virtual_time
async def test_the_gateway_hears_nothing_from_a_muted_page_that_sends_all_the_same(when):
    async with serving() as (server, gateway):
        server.delay_setup(0 if when == "in mid-call" else 5)
        async with visiting(gateway, muted=when == "at the start") as page:
            await page.next("connected" if when == "in mid-call" else "welcome")
            if when != "at the start":
                await page.send("mute", muted=True)
            await page.speak()
            await page.send("mute", muted=False)
            await page.ask("Still there?")
            assert server.utterances == []
            await page.speak()
            await page.next("turn")
            assert len(server.utterances) == 1


@on_virtual_time
async def test_the_session_knows_that_the_page_is_muted():
    def is_muted(context: ToolContext) -> bool:
        """Look."""
        return context.session.muted

    agent = Agent(tools=[is_muted])
    async with serving(agent) as (server, gateway), visiting(gateway, muted=True) as page:
        for text in ("Now?", "And now?"):
            server.call("is_muted")
            server.say("So.")
            await page.ask(text)
            await page.send("mute", muted=False)
    results = [entry.response for entry in server.prompts[-1].history if isinstance(entry, Result)]
    assert [[*result.values()] for result in results] == [[True], [False]]


@on_virtual_time
async def test_what_is_typed_while_connecting_is_sent_in_order():
    async with serving() as (server, gateway):
        server.delay_setup(3)
        async with visiting(gateway) as page:
            for text in ("One.", "Two."):
                await page.send("text", text=text)
            await page.next("turn", user="Two.")
    assert [message["text"] for message in page.of("typed")] == ["One.", "Two."]


@on_virtual_time
async def test_a_visitor_is_told_nothing_that_is_not_theirs():
    def account(context: ToolContext) -> str:
        """Look it up."""
        return "SECRET result"

    def broken() -> str:
        """Fail."""
        raise ValueError("SECRET error")

    guard = Guard(lambda text: "SECRET" not in text, name="SECRET guard", instead="SECRET prompt")
    recovery = Recovery(attempts=1)
    agent = Agent("SECRET plan", tools=[account, broken], guards=[guard], recovery=recovery)
    async with calling(agent) as (server, page):
        server.say(Call("account", {}), Call("broken", {}))
        server.say("Here it is. ", "It is SECRET. ", lambda: asyncio.sleep(1), "More.")
        server.say("I cannot say.")
        assert (await page.ask("My account?"))["outcome"] == "blocked"
        await page.next("turn", heard="I cannot say.")
        server.refuse_setup(1011, "SECRET service", times=9)
        server.drop(1011, "SECRET service")
        await page.next("state", state="reconnecting")
        await page.next("ended", reason="error")
    told = json.dumps(page.messages)
    assert "SECRET" not in told and "127.0.0.1" not in told and "gemini" not in told
    assert {message["state"] for message in page.of("tool")} >= {"done", "failed"}


@on_virtual_time
async def test_the_page_cannot_undo_the_applications_mute():
    async def hush(context: ToolContext[None]) -> None:
        """Stop listening."""
        await context.session.mute()

    async with calling(Agent(tools=[hush])) as (server, page):
        server.call("hush")
        await page.ask("Hush.")
        for muted in (True, False):
            await page.send("mute", muted=muted)
            await page.ask(f"Muted: {muted}")
        await page.speak()
        assert not server.utterances


@on_virtual_time
async def test_under_a_guard_the_arguments_of_calls_are_not_shown():
    def note(text: str) -> None:
        """Write it down."""

    agent = Agent(tools=[note], guards=[Guard(lambda text: "SECRET" not in text)])
    async with calling(agent) as (server, page):
        server.call("note", text="SECRET")
        server.say("It is SECRET. ", lambda: asyncio.sleep(1), Call("note", {"text": "SECRET"}))
        await page.send("text", text="What is it?")
        await page.next("tool", name="note", state="refused")
    assert "SECRET" not in json.dumps(page.messages)


@on_virtual_time
async def test_each_way_for_a_tool_to_end_is_told():
    async def look(city: str, filters: dict[str, float]) -> str:
        """Take two seconds."""
        return await asyncio.sleep(2, "sunny")

    @tool(confirm=True)
    def pay() -> None:
        """Needs approval."""

    @tool(timeout=1)
    async def hang() -> None:
        """Never return."""
        await asyncio.Event().wait()

    @tool(dedupe=True)
    async def book() -> str:
        """Outlast a cancellation."""
        return await asyncio.sleep(3, "booked")

    agent = Agent(tools=[look, pay, hang, book])
    async with calling(agent, approve=lambda *_: False) as (server, page):
        arguments = {"city": "x" * 900, "filters": {"é": 1.5}}
        server.say(Call("look", arguments), Call("pay", {}), Call("hang", {}))
        await page.ask("Do it all.")
        server.call("book")
        await page.send("text", text="Book it.")
        await page.next("tool", name="book", state="running")
        server.cancel()
        await page.next("tool", state="finished_anyway", seconds=3)

    def states(name):
        return [message["state"] for message in page.of("tool") if message["name"] == name]

    assert states("look") == ["waiting", "running", "done"]
    assert (states("pay")[-1], states("hang")[-1]) == ("refused", "timed_out")
    assert states("book")[-2:] == ["cancelled", "finished_anyway"]
    done = next(message for message in page.of("tool") if message["state"] == "done")
    assert done["seconds"] == 2
    assert done["arguments"] == {"city": "x" * 499 + "…", "filters": '{"é": 1.5}'}


@on_virtual_time
async def test_a_tool_after_a_few_words_still_shows_as_work():
    async def look() -> None:
        """Take a while."""
        await asyncio.sleep(5)

    async with calling(Agent(tools=[look])) as (server, page):
        server.say("One moment.", Call("look", {}))
        await page.send("text", text="Look.")
        await page.next("state", state="speaking")
        assert (await page.next("state"))["state"] == "working"


@on_virtual_time
async def test_a_hand_off_names_the_next_agent():
    billing = Agent(name="billing")

    def to_billing() -> Agent:
        """Pass the caller on."""
        return billing

    async with calling(Agent(name="desk", tools=[to_billing])) as (server, page):
        server.call("to_billing")
        assert (await page.ask("My bill?"))["agent"] == "billing"
    assert page.of("handed_off") == [{"type": "handed_off", "agent": "billing"}]


@on_virtual_time
async def test_a_turn_with_no_reply_says_why():
    async with calling() as (server, page):
        server.hear("")
        await page.speak()
        assert (await page.next("turn"))["why"] == "no_words"
        server.respond = lambda _: asyncio.Event().wait
        assert (await page.ask("Hello?"))["why"] == "timed_out"
        assert {"type": "notice", "code": "overdue"} in page.messages
        await page.send("text", text="Anyone?")
        await page.next("typed")
        await page.send("hang_up")
        assert (await page.next("turn", user="Anyone?"))["why"] == "call_ended"


@on_virtual_time
async def test_a_model_that_stays_out_of_reach_is_told_as_that():
    async with calling(Agent(standby=Standby(), recovery=Recovery(attempts=2))) as (server, page):
        server.refuse_setup(times=99)
        server.drop()
        await page.next("state", state="reconnecting")
        assert (await page.ask("Hello?"))["why"] == "link_down"
        await page.next("beat")
    assert page.of("notice") == [{"type": "notice", "code": "link_lost"}]
    assert page.of("state")[-1]["state"] == "standby"


@pytest.mark.long
@on_virtual_time
async def test_so_is_one_that_comes_back_too_late_for_what_was_said():
    async with calling(Agent(standby=Standby())) as (server, page):
        server.refuse_setup(times=15)
        server.drop()
        await page.next("state", state="reconnecting")
        await page.speak()
        assert (await page.next("turn"))["why"] == "link_down"
        await page.next("state", state="listening")
    assert {"type": "notice", "code": "link_lost"} not in page.messages


@on_virtual_time
async def test_text_that_comes_during_a_forced_goodbye_is_told_as_not_sent():
    def hang_up(context: ToolContext) -> None:
        """End the call."""
        context.end_conversation(force=True)

    async with calling(Agent(tools=[hang_up])) as (server, page):
        server.call("hang_up")
        server.say("Goodbye, and thank you.")
        await page.send("text", text="Bye.")
        await page.next("state", state="speaking")
        await page.send("text", text="Wait!")
        await page.next("notice", code="not_sent")
        assert await page.next("ended") == {"type": "ended", "reason": "tool"}


def frame(type, **fields):
    return json.dumps({"type": type, **fields})


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        (["{"], "malformed"),
        ([b"odd"], "malformed"),
        ([frame("start")], "malformed"),
        ([frame("text", text="x" * 2001)], "too_large"),
        ([bytes(70_000)], "too_large"),
        ([frame("text", text="Hi.")] * 12, "too_fast"),
        ([frame("key", key="1")] * 120, "too_fast"),
        ([frame("beat")] * 2100, "too_fast"),
        ([bytes(48_000)] * 22, "too_fast"),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{len(value)} of {value[0][:16]}",
)
@on_virtual_time
async def test_a_page_that_misbehaves_ends_its_own_call_alone(frames, reason):
    async with serving() as (_, gateway), visiting(gateway) as good, visiting(gateway) as bad:
        await bad.next("connected")
        with suppress(ConnectionClosed):
            for each in frames:
                await bad.socket.send(each)
        await bad.socket.wait_closed()
        assert bad.socket.close_reason == reason or bad.socket.close_code == 1009
        assert (await good.ask("Hello."))["heard"] == "You said: Hello."


@pytest.mark.parametrize("first", [bytes(960), frame("text", text="Hi.")], ids=["sound", "text"])
@on_virtual_time
async def test_nothing_is_taken_before_the_start(first):
    async with serving() as (server, gateway), visiting(gateway, start=False) as page:
        await page.socket.send(first)
        await page.socket.wait_closed()
        assert (page.socket.close_reason, server.connections) == ("malformed", [])


@on_virtual_time
async def test_texts_cannot_pile_up_behind_a_slow_connection():
    async with serving() as (server, gateway):
        server.delay_setup(9)
        async with visiting(gateway) as page:
            for _ in range(17):
                await page.send("text", text="Hello?")
                await asyncio.sleep(0.45)
            assert (await page.next("ended"))["reason"] == "too_fast" and not page.of("connected")


@on_virtual_time
async def test_a_quiet_page_keeps_its_call_only_while_it_answers_beats():
    async with calling() as (_, page):
        await asyncio.sleep(60)
        assert not page.of("ended")
        page.answers_beats, answered = False, len(page.of("beat"))
        await page.next("ended", reason="stalled")
        assert len(page.of("beat")) - answered == 7


class Unread:
    """A socket whose far end has started a call, and reads nothing."""

    async def __aiter__(self):
        yield frame("start")
        await asyncio.Event().wait()

    async def send(self, _):
        await asyncio.Event().wait()


@pytest.mark.parametrize(("captions", "seconds"), [(1, 5), (3000, 0)])
@on_virtual_time
async def test_a_stalled_reader_is_given_neither_time_nor_memory_without_end(captions, seconds):
    now = asyncio.get_running_loop().time
    async with PageLine(Unread(), Limits(), can_rejoin=False, echo_cancellation=False) as line:
        for _ in range(captions):
            line.show(ModelTranscript("x" * 1000, at=0, turn_id=1))
        assert ((await line.ended).reason, now()) == ("stalled", seconds)
        await line.part("stalled")
        assert now() <= 5
