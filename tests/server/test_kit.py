import asyncio
import math
import subprocess
import sys

import pytest
from websockets.asyncio.client import connect

from antiphon.server import ScriptedServer
from support.wire import MANUAL, dial, marks, refusal, session, typed, values, words


async def test_the_queue_comes_first_and_then_the_function():
    async def respond(prompt):
        return ["I know ", f"{len(prompt.history)} things."]

    async with (
        ScriptedServer("One.", [], respond=respond, real_time=False) as server,
        session(server) as client,
    ):
        replies = [words(await client.ask("Go.")) for _ in range(3)]
    assert replies == ["One.", "", "I know 4 things."]


async def test_a_transcript_can_be_a_function_of_the_audio(scripted_server):
    scripted_server.transcribe = bytes.decode
    async with session(scripted_server, **MANUAL) as client:
        await client.speak(b"number 7")
        assert words(await client.until("turnComplete")) == "You said: number 7"


async def test_an_error_in_the_script_fails_the_test():
    with pytest.raises(ZeroDivisionError):
        async with ScriptedServer(lambda: 1 / 0) as server, session(server) as client:
            await client.send(typed("Go."))
            assert await client.closed() == (1011, "Internal error encountered.")


async def test_interrupt_cuts_a_reply_or_comes_late(scripted_server):
    scripted_server.say("Half", scripted_server.interrupt, " and the rest.")
    async with session(scripted_server) as client:
        messages = await client.ask("Go.")
        assert (words(messages), marks(messages)) == ("Half", ["interrupted", "turnComplete"])
        scripted_server.interrupt()
        assert marks(await client.until("interrupted")) == ["interrupted"]


@pytest.mark.parametrize("close", [(), (1008, "The operation was aborted.")])
async def test_a_drop_in_mid_reply(scripted_server, close):
    scripted_server.say("Half", lambda: scripted_server.drop(*close), " and the rest.")
    async with session(scripted_server) as client:
        await client.send(typed("Go."))
        assert await client.closed() == (close or (1006, ""))
    assert words(scripted_server.connections[0].sent) == "Half"


async def test_go_away_closes_when_its_time_is_up(scripted_server):
    async with session(scripted_server) as client:
        scripted_server.go_away()
        assert values(await client.until("goAway"), "goAway") == [{"timeLeft": "50s"}]
        assert words(await client.ask("Still there?"))
        scripted_server.go_away(0.01)
        scripted_server.stall()
        code, reason = await client.closed()
    assert code == 1008 and "after receiving a GoAway" in reason


async def test_a_stalled_connection_answers_only_pings(scripted_server):
    async with session(scripted_server) as client:
        handle = await client.handle()
        scripted_server.stall()
        await client.send(typed("Hello?"))
        await scripted_server.wait_for("clientContent")
        await (await client.socket.ping())
    assert not scripted_server.prompts
    assert scripted_server.connections[0].close_code == 1000
    async with session(scripted_server, sessionResumption={"handle": handle}) as client:
        assert words(await client.ask("Hello?"))


async def test_a_half_open_connection_answers_nothing_and_can_be_resumed(scripted_server):
    async with session(scripted_server) as client:
        handle = await client.handle()
        scripted_server.stall(half_open=True)
        pong = await client.socket.ping()
        async with session(scripted_server) as other:
            await other.ask("Time passes.")
        assert not pong.done()
        client.socket.transport.abort()
    async with session(scripted_server, sessionResumption={"handle": handle}) as client:
        assert words(await client.ask("Hello?"))


async def test_setups_are_refused_and_delayed_in_order(scripted_server):
    scripted_server.refuse_setup(times=2)
    scripted_server.delay_setup(math.inf)
    scripted_server.delay_setup(0.01)
    for _ in range(2):
        assert await refusal(scripted_server) == (1011, "The service is currently unavailable.")
    async with dial(scripted_server) as ignored:
        await ignored.send({"setup": {"model": "ignored"}})
        assert await scripted_server.wait_for("setup", 3) == {"setup": {"model": "ignored"}}
        async with session(scripted_server):
            assert scripted_server.connections[2].sent == []


async def test_raw_frames_go_as_they_are_to_one_connection(scripted_server):
    async with session(scripted_server) as one, session(scripted_server) as other:
        await one.handle()
        scripted_server.connections[0].send("not JSON")
        scripted_server.connections[0].send(b"\xff")
        assert [await one.socket.recv() for _ in range(2)] == ["not JSON", b"\xff"]
        assert words(await other.ask("Unharmed?"))


async def test_a_wait_names_what_never_came(scripted_server):
    with pytest.raises(TimeoutError, match="No toolResponse"):
        await scripted_server.wait_for("toolResponse", timeout=0)


@pytest.mark.timeout(9)  # Less than the wait for a handshake that never comes.
async def test_stopping_closes_every_client_and_leaves_no_task():
    async with ScriptedServer(asyncio.Event().wait) as server:
        busy = await dial_in(server)
        await busy.send('{"realtimeInput": {"text": "Go."}}')
        await server.wait_until(lambda: server.prompts)
        _, silent = await asyncio.open_connection(*server.url[5:].split(":"))
        deaf = await dial_in(server)
        server.connections[1].stall(half_open=True)
    await busy.wait_closed()
    await deaf.wait_closed()
    silent.close()
    assert (busy.close_code, deaf.close_code) == (1001, 1006)
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def dial_in(server):
    socket = await connect(server.url, proxy=None, ping_interval=None)
    await socket.send('{"setup": {"model": "any"}}')
    await socket.recv()
    return socket


def test_the_plugin_imports_nothing_heavy():
    code = "import sys, antiphon.server.pytest_plugin; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "websockets", "pydantic", "antiphon.live"} & set(modules)


@pytest.mark.parametrize("scripted_protocol", ["gemini", "openai"])
async def test_both_protocols_share_a_port_and_a_script(
    scripted_server, scripted_protocol, open_openai
):
    scripted_server.say("First.")
    scripted_server.say("Second.")
    async with session(scripted_server) as gemini, open_openai(scripted_server) as openai:
        assert (await openai.ask("Go.")).words == "First."
        assert words(await gemini.ask("Go.")) == "Second."
    assert [each.protocol for each in scripted_server.connections] == ["gemini", "openai"]
    assert len({prompt.history for prompt in scripted_server.prompts}) == 1
    assert scripted_server.endpoint.protocol == scripted_protocol


@pytest.mark.parametrize(
    ("cause", "reason"), [("server_error", "Internal error"), ("rate_limit", "exhausted")]
)
async def test_on_gemini_a_failed_reply_is_a_close(scripted_server, cause, reason):
    scripted_server.fail_reply(cause)
    async with session(scripted_server) as client:
        await client.send(typed("Go."))
        code, said = await client.closed()
    assert code == 1011 and reason in said
    async with session(scripted_server) as client:
        assert words(await client.ask("Go."))


async def test_on_gemini_a_spent_quota_closes_and_keeps_out(scripted_server):
    async with session(scripted_server) as client:
        scripted_server.spend_quota()
        await client.send(typed("Go."))
        close = await client.closed()
    assert "exceeded your current quota" in close[1]
    assert await refusal(scripted_server) == close


def test_a_misspelt_fault_or_protocol_is_refused():
    with pytest.raises(ValueError, match="late_refusal"):
        ScriptedServer().misbehave("late")
    with pytest.raises(ValueError, match="rate_limit"):
        ScriptedServer().fail_reply("busy")
    with pytest.raises(ValueError, match="openai"):
        ScriptedServer(protocol="OpenAI")
