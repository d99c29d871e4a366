import asyncio

import pytest

from antiphon.server import Said
from antiphon.server.gemini.memory import MAX_HANDLES, MAX_HANDLES_EACH, Handles, Memory
from support.wire import MANUAL, VERTEX, audio, marks, refusal, session, tools, typed, values, words

NOT_FOUND = (1008, "BidiGenerateContent session not found")


def user_turns(server):
    return [e.text for e in server.prompts[-1].history if isinstance(e, Said) and e.role == "user"]


@pytest.mark.parametrize(("roll_back", "later"), [(False, ["Two."]), (True, [])])
async def test_later_turns_are_remembered_or_rolled_back(scripted_server, roll_back, later):
    scripted_server.roll_back = roll_back
    async with session(scripted_server) as client:
        await client.ask("One.")
        handle = await client.handle()
        during = await client.ask("Two.")
        assert await client.handle() != handle
    async with session(scripted_server, sessionResumption={"handle": handle}) as client:
        await client.ask("Three.")
    assert user_turns(scripted_server) == ["One.", *later, "Three."]
    assert ({} in values(during, "sessionResumptionUpdate")) == roll_back


async def test_a_fresh_connection_knows_nothing_of_another(scripted_server):
    async with session(scripted_server) as one, session(scripted_server) as other:
        await one.ask("A secret.")
        await other.ask("Hello.")
    assert user_turns(scripted_server) == ["Hello."]


async def test_a_stale_handle_is_refused(scripted_server):
    async with session(scripted_server) as client:
        handle = await client.handle()
    scripted_server.refuse_handles()
    assert await refusal(scripted_server, sessionResumption={"handle": handle}) == NOT_FOUND


async def test_a_second_socket_is_refused_while_the_first_is_open(scripted_server):
    async with session(scripted_server) as client:
        handle = await client.handle()
        assert (await refusal(scripted_server, sessionResumption={"handle": handle}))[0] == 1011
        assert words(await client.ask("Still here?"))


async def drop_during_a_call(server):
    server.call("look")
    async with session(server, tools=tools(look="BLOCKING")) as client:
        handle = await client.handle()
        call = await client.call()
        server.drop()
        await client.closed()
    return {"handle": handle}, call


async def test_a_stale_call_swallows_the_next_input(scripted_server):
    resumption, _ = await drop_during_a_call(scripted_server)
    async with session(scripted_server, sessionResumption=resumption) as client:
        await client.send(typed("Swallowed."))
        assert words(await client.ask("Heard.")) == "You said: Heard."
    assert user_turns(scripted_server) == ["Go.", "Heard."]


async def test_answering_a_stale_call_yields_an_empty_turn(scripted_server):
    resumption, call = await drop_during_a_call(scripted_server)
    async with session(scripted_server, sessionResumption=resumption) as client:
        await client.answer(call)
        assert marks(await client.until("turnComplete")) == ["turnComplete"]
        await client.ask("Heard.")
    assert scripted_server.prompts[-1].history == (Said("user", "Go."), Said("user", "Heard."))


async def test_a_rolled_back_call_is_unknown(scripted_server):
    scripted_server.roll_back = True
    resumption, call = await drop_during_a_call(scripted_server)
    async with session(scripted_server, sessionResumption=resumption) as client:
        await client.answer(call)
        assert words(await client.ask("Heard.")) == "You said: Heard."
    assert user_turns(scripted_server) == ["Heard."]


async def test_transparent_indexes_cover_exactly_what_a_handle_holds(scripted_server):
    async def next_index(client):
        await client.handle()
        update = values(scripted_server.connections[-1].sent, "sessionResumptionUpdate")[-1]
        return update["newHandle"], update["lastConsumedClientMessageIndex"]

    setup = {"model": VERTEX, **MANUAL}
    scripted_server.hear("One.")
    async with session(scripted_server, sessionResumption={"transparent": True}, **setup) as client:
        await client.speak(bytes(640))
        await client.until("turnComplete")
        handle, index = await next_index(client)
        assert index == "3"
        await client.ask("Not covered.")
        await client.send({"realtimeInput": {"activityStart": {}}}, audio(bytes(640)))
    resumption = {"transparent": True, "handle": handle}
    async with session(scripted_server, sessionResumption=resumption, **setup) as client:
        await client.ask("Two.")
        assert (await next_index(client))[1] == "1"
    assert user_turns(scripted_server) == ["One.", "Two."]


async def test_no_handle_covers_half_an_utterance(scripted_server):
    reply_ends, words_come = asyncio.Event(), asyncio.Future()
    scripted_server.say(reply_ends.wait)
    scripted_server.transcribe = lambda pcm: reply_ends.set() or words_come
    config = MANUAL["realtimeInputConfig"] | {"activityHandling": "NO_INTERRUPTION"}
    setup = {"realtimeInputConfig": config, "sessionResumption": {"transparent": True}}
    async with session(scripted_server, model=VERTEX, **setup) as client:
        await client.send(typed("One."))
        await client.speak(bytes(640))
        await client.until("turnComplete")
        words_come.set_result("Two.")
        assert values(await client.until("turnComplete"), "sessionResumptionUpdate") == [{}]


def test_the_table_is_bounded_and_a_busy_conversation_spares_a_quiet_one():
    handles, quiet, busy = Handles(), Memory(), Memory()
    kept = handles.issue(quiet)
    issued = [handles.issue(busy) for _ in range(MAX_HANDLES + 1)]
    assert handles.find(kept) is quiet
    assert handles.find(issued[-MAX_HANDLES_EACH]) is busy
    with pytest.raises(Exception, match="not found"):
        handles.find(issued[-MAX_HANDLES_EACH - 1])
    for _ in range(MAX_HANDLES):
        handles.issue(Memory())
    with pytest.raises(Exception, match="not found"):
        handles.find(kept)
