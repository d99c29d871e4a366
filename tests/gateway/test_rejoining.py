"""A caller whose stream ends goes on to the next in the TwiML, and may or may not be wanted."""

import asyncio

import pytest

from antiphon.gateway import Answer, Limits
from antiphon.live import Agent, Store
from antiphon.server.clock import on_virtual_time
from antiphon.tools import ToolContext
from support.either import knowledge
from support.phone import exchange, start
from support.speech import speech

REJOIN = start(customParameters={"antiphon_rejoin": "true"})


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "calls.db")


def hang_up(context: ToolContext[None]) -> str:
    """End the call."""
    context.end_conversation()
    return "Say goodbye."


def endings(log):
    return [line.rpartition("ended=")[2].strip('"') for line in log()]


@on_virtual_time
async def test_a_goodbye_is_final(carrier, store, log):
    async with exchange(Agent(tools=[hang_up]), store=store) as line:
        line.server.call("hang_up")
        async with line.call(carrier) as call:
            await call.say(speech("yes"))
            await call.wait_ended()
    assert endings(log) == ["tool", "already_ended", "already_ended"]
    assert len(line.server.connections) == 1


@on_virtual_time
async def test_rejoining_does_not_get_around_the_longest_call(store, log):
    async with exchange(store=store, limits=Limits(longest_call=5)) as line, line.call() as call:
        await call.wait_ended()
    assert endings(log) == ["too_long", "already_ended", "already_ended"]


@on_virtual_time
async def test_a_broken_line_goes_on_with_no_second_greeting(store):
    async with exchange(Agent(greeting="Greet them."), store=store) as line:
        line.server.say("Welcome to the clinic.")
        async with line.call(call_id="CA1") as call:
            await call.wait_reply()
        async with line.socket() as socket:
            await socket.send(REJOIN)
            await socket.recv()
            socket.transport.abort()
    known = knowledge(line.server.prompts[-1])
    assert "Welcome to the clinic." in known and "the caller is back" in known
    assert len(line.server.prompts) == 2


@on_virtual_time
async def test_a_line_that_broke_while_the_model_connected_is_greeted_afresh(store):
    async with exchange(Agent(greeting="Greet them."), store=store) as line:
        line.server.delay_setup(60)
        async with line.call(call_id="CA1"):
            await line.server.wait_for("setup")
        async with line.socket() as socket:
            await socket.send(REJOIN)
            await socket.recv()
            socket.transport.abort()
    assert [knowledge(prompt) for prompt in line.server.prompts] == ["Greet them."]


@pytest.mark.parametrize(("held_for", "outcome"), [(8, (2, None)), (30, (1, "in_use"))])
@on_virtual_time
async def test_a_caller_who_rejoins_waits_for_the_old_claim(store, held_for, outcome, monkeypatch):
    # Each try would wait so long on the wall's clock.
    monkeypatch.setattr("antiphon.live.store.sqlite.claim.PATIENCE_SECONDS", 0)
    async with exchange(store=store) as line, line.socket() as socket:
        async with line.call(call_id="CA1"):
            await line.until("handle_updated")
            await socket.send(REJOIN)
            await asyncio.sleep(held_for)
            assert len(line.server.connections) == 1
        await asyncio.sleep(2)
        assert (len(line.server.connections), socket.close_reason) == outcome
        assert [event.reason for event in line.of("closed")] == ["hung_up"]
        socket.transport.abort()


@on_virtual_time
async def test_a_second_call_cannot_join_a_session_that_has_one(store):
    answer = Answer(Agent(), session_id="ann")
    async with exchange(lambda _: answer, store=store) as line, line.call() as first:
        await line.until("handle_updated")
        async with line.socket() as socket:
            await socket.send(start())
            async with asyncio.timeout(1):
                await socket.wait_closed()
        assert socket.close_reason == "in_use" and not first.ended


@on_virtual_time
async def test_without_a_store_there_is_nothing_to_rejoin():
    async with exchange() as line, line.socket() as socket:
        await socket.send(REJOIN)
        await socket.wait_closed()
        assert socket.close_reason == "already_ended" and not line.server.connections
