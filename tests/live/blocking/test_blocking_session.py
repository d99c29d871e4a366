"""`connect_sync`, from a program that has no event loop."""

import asyncio
import contextvars
import inspect
import queue
import signal
import subprocess
import sys
import threading

import pytest

from antiphon.audio import FileAudio
from antiphon.live import (
    Agent,
    Compaction,
    ConfigurationError,
    LinkError,
    Session,
    SessionClosed,
    Store,
    SyncSession,
    connect,
    connect_sync,
)
from antiphon.server import ScriptedServer
from antiphon.tools import ToolContext, tool
from support.command import python
from support.either import PROTOCOLS, summarize

FATAL = (1007, "API key not valid")
PATIENCE = 20


@pytest.fixture
def protocol():
    return "gemini"


@pytest.fixture
def server(protocol):
    """On a thread of its own. `server.do` runs a function there."""
    started = queue.SimpleQueue()

    def respond(prompt):
        return "Fine." if (gist := summarize(prompt)) is None else gist

    async def serve():
        async with ScriptedServer(protocol=protocol, real_time=False, respond=respond) as server:
            server.do, server.over = (
                asyncio.get_running_loop().call_soon_threadsafe,
                asyncio.Event(),
            )
            started.put(server)
            await server.over.wait()

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    yield (server := started.get(timeout=PATIENCE))
    server.do(server.over.set)
    thread.join()


def signal_at(kind):
    seen = threading.Event()
    return seen, lambda event: event.type == kind and seen.set()


def test_it_has_every_member_and_argument_of_the_async_form():
    def members(cls):
        return {name: value for name, value in vars(cls).items() if not name.startswith("_")}

    def arguments(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    assert members(SyncSession).keys() == members(Session).keys()
    for name, original in members(Session).items():
        own = members(SyncSession)[name]
        assert inspect.isfunction(own) == inspect.isfunction(original), name
        if inspect.isfunction(own):
            assert not inspect.iscoroutinefunction(own) and arguments(own) == arguments(original)
    assert arguments(connect_sync) == arguments(connect)


def test_it_loads_only_when_it_is_used():
    script = "import sys, antiphon.live; sys.exit('antiphon.live.blocking' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_conversation_from_its_first_event_to_a_summary_afterwards(server, tmp_path):
    store, events, before = Store(tmp_path / "store.db"), [], set(threading.enumerate())
    options = {"store": store, "on_event": events.append, "record": tmp_path / "call"}
    with connect_sync(Agent(), server.endpoint, **options) as session:
        assert session.send_and_wait("One").text == "Fine."
        session.update(instructions="Be brief.")
        session.send_text("Two")
        turns = (event.turn for event in session if event.type == "turn_completed")
        assert [next(turns).user_text, next(turns).user_text] == ["One", "Two"]
        assert (session.agent.instructions, session.muted) == ("Be brief.", False)
        with pytest.raises(ConfigurationError, match="empty"):
            session.send_text("")
        with pytest.raises(AttributeError):
            session.muted = True
    assert (events[0].phase, events[-1].type) == ("Connecting", "closed")
    assert len(session.turns) == len(store.read(session.id).turns) == 2
    assert session.summarize().history == "THE GIST"
    assert [*session][-1].type == "closed"
    for late in (session.mute, session.wait_quiet, lambda: session.wait_for("Active")):
        with pytest.raises(SessionClosed):
            late()
    session.close()
    for thread in set(threading.enumerate()) - before:
        thread.join(PATIENCE)
        assert not thread.is_alive(), thread.name


def test_the_session_plays_and_reconnects_while_the_program_is_busy(server):
    (played, on_played), (back, on_back) = signal_at("turn_completed"), signal_at("reconnected")
    server.say("Hi.")
    agent, audio = Agent(greeting="Greet."), FileAudio(echo_cancellation=False)
    with connect_sync(agent, server.endpoint, audio=audio, on_event=on_played) as session:
        session.on(on_back)
        assert played.wait(PATIENCE)
        server.do(server.drop)
        assert back.wait(PATIENCE)
    assert session.turns[0].played_text == "Hi."


@pytest.mark.parametrize("caller", ["handler", "tool", "approver"])
def test_a_handler_a_tool_and_an_approver_may_call_it(server, caller):
    got, problems = queue.SimpleQueue(), []

    def use(name):
        if name == caller:
            session.add_context("A note.")
            session.mute()
            got.put((session.muted, session.summarize().history))
            session.close()
            got.put("closed")
        return True

    @tool(confirm=True)
    def act() -> None:
        """Act."""
        use("tool")

    server.call("act")
    agent = Agent(tools=[act])
    with connect_sync(agent, server.endpoint, approve=lambda _: use("approver")) as session:
        session.on(lambda event: event.type == "turn_completed" and use("handler"))
        session.on(lambda event: event.type == "problem" and problems.append(event))
        session.send_text("Go")
        assert [got.get(timeout=PATIENCE) for _ in "12"] == [(True, "THE GIST"), "closed"]
    assert problems == []


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_plain_tool_directs_the_call_and_an_async_one_has_the_async_session(server):
    given, billing = [], Agent(name="billing")

    async def look(context: ToolContext) -> None:
        """Look."""
        given.append(context.session)
        await context.session.add_context("A note.")

    def transfer(context: ToolContext) -> None:
        """Transfer."""
        given.append(context.session)
        assert context.session.say("One moment.").played_text == "One moment."
        context.session.prompt("Mention the offer.")
        context.session.hand_off(billing)

    server.call("look")
    server.call("transfer")
    agent = Agent(name="desk", tools=[look, transfer])
    with connect_sync(agent, server.endpoint, text_only=True) as session:
        calls = session.send_and_wait("My bill").tool_calls
        assert [(call.status, call.exception) for call in calls] == [("completed", None)] * 2
        last = session.prompt("Say goodbye.")
    assert type(given[0]) is Session and given[1] is session
    assert (last.agent, last.prompt, last.text) == ("billing", "Say goodbye.", "Fine.")
    assert "Mention the offer." in [turn.prompt for turn in session.turns]


def test_a_handler_may_wait_for_a_turn_and_gets_nothing_once_unsubscribed(server):
    replies, later = queue.SimpleQueue(), []

    def follow_up(event):
        if later:
            later.append(event)
        elif event.type == "turn_completed":
            later.append(turn := session.send_and_wait("And then?"))
            unsubscribe()
            replies.put(turn)

    with connect_sync(Agent(), server.endpoint) as session:
        unsubscribe = session.on(follow_up)
        session.send_text("One")
        turn = replies.get(timeout=PATIENCE)
    assert (turn.id, turn.text) == (2, "Fine.") and later == [turn]


def test_a_call_that_would_stop_the_loop_and_an_exit_are_failures_of_their_handlers(server):
    async def blocks(event):
        if event.type == "text_sent":
            session.mute()

    with connect_sync(Agent(), server.endpoint) as session:
        session.on(blocks)
        session.on(lambda event: event.type == "turn_completed" and sys.exit())
        session.send_text("One")
        problems = (event for event in session if event.type == "problem")
        errors = {str(next(problems).exception)[:20] for _ in "12"}
        assert errors == {"A blocking call from", "It raised SystemExit"}
        assert session.phase == "Active"


def test_a_call_and_the_tools_have_the_callers_context(server):
    caller = contextvars.ContextVar("caller")

    def whose() -> str:
        """Say whose call it is."""
        return caller.get()

    agent = Agent(tools=[whose], compaction=Compaction(summarizer=lambda _: caller.get()))
    server.call("whose")
    caller.set("at connecting")
    with connect_sync(agent, server.endpoint) as session:
        caller.set("at calling")
        assert session.send_and_wait("Whose?").tool_calls[0].result == "at connecting"
        assert session.summarize().overview == "at calling"


def test_a_failed_start_raises_from_the_with(server):
    server.refuse_setup(*FATAL)
    with pytest.raises(LinkError, match="API key"), connect_sync(Agent(), server.endpoint):
        pytest.fail("It was entered.")
    with pytest.raises(ConfigurationError), connect_sync(Agent(), server.endpoint, create=True):
        pytest.fail("It was entered.")


@pytest.mark.parametrize("given_to", ["nobody", "a handler"])
def test_an_error_that_the_block_was_not_given_is_raised_on_leaving_it(server, given_to):
    closed = threading.Event()

    def on_event(event):
        if event.type == "closed":
            closed.set()
            if given_to == "a handler":
                session.mute()

    with (
        pytest.raises(LinkError, match="API key"),
        connect_sync(Agent(), server.endpoint, on_event=on_event) as session,
    ):
        server.do(server.drop, *FATAL)
        assert closed.wait(PATIENCE)


@pytest.mark.parametrize("use", [SyncSession.wait_closed, list])
def test_an_error_that_the_block_has_handled_is_not_raised_again(server, use):
    with connect_sync(Agent(), server.endpoint) as session:
        server.do(server.drop, *FATAL)
        with pytest.raises(LinkError, match="API key"):
            use(session)


def test_the_blocks_own_exception_closes_the_session_and_is_the_one_raised(server):
    with pytest.raises(ZeroDivisionError), connect_sync(Agent(), server.endpoint) as session:
        raise ZeroDivisionError
    assert session.phase == "Disconnected"


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("doing", ["connecting", "session.wait_closed()", "[*session]", "spin()"])
async def test_ctrl_c_closes_the_session_and_then_reaches_the_program(scripted_server, doing):
    program = f"""
from antiphon.live import Agent, connect_sync

def spin():
    while True:
        pass

try:
    with connect_sync(Agent(), on_event=lambda event: print(event.type)) as session:
        session.send_and_wait("Hello")
        print("ready")
        {doing}
except KeyboardInterrupt:
    print("stopped")
"""
    if doing == "connecting":
        scripted_server.delay_setup(8)
    environment = {"ANTIPHON_URL": scripted_server.url, "no_proxy": "*"}
    async with python("-c", program, env=environment) as child:
        await child.expect("phase_changed" if doing == "connecting" else "ready")
        result = await child.finish(signal.SIGINT)
    assert (result.out.split()[-2:], result.err) == (["closed", "stopped"], "")
