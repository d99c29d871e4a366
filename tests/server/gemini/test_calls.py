import asyncio

import pytest

from antiphon.server import Call, Result, Said
from support.wire import MANUAL, marks, session, tools, typed, values, words

TOOLS = tools(look="BLOCKING", work="NON_BLOCKING")


@pytest.fixture
async def client(scripted_server):
    async with session(scripted_server, tools=TOOLS, **MANUAL) as client:
        yield client


async def test_a_blocking_round_is_one_turn_that_counts_its_prompt_twice(scripted_server, client):
    scripted_server.call("look", name="Paris")
    call = await client.call()
    assert call["args"] == {"name": "Paris"}
    await client.answer(call, "sunny")
    messages = await client.until("turnComplete")
    assert (words(messages), marks(messages)) == ("Done.", ["generationComplete", "turnComplete"])
    assert scripted_server.prompts[1].history[-1] == Result("look", {"output": "sunny"})
    later = (await client.ask("Hi."))[-1]["usageMetadata"]
    assert later["promptTokenCount"] < messages[-1]["usageMetadata"]["promptTokenCount"]


async def test_parallel_calls_share_a_message_and_are_answered_together(scripted_server, client):
    same = Call("look", {})
    scripted_server.say(same, same)
    await client.send(typed("Go."))
    first, second = (await client.until("toolCall"))[-1]["toolCall"]["functionCalls"]
    await client.answer(second, 2)
    await client.answer(first, 1)
    await client.until("turnComplete")
    _, prompt = scripted_server.prompts
    assert [entry.response["output"] for entry in prompt.history[3:]] == [2, 1]


async def test_new_input_cancels_a_pending_call_and_its_result_is_ignored(scripted_server, client):
    scripted_server.call("look")
    call = await client.call()
    await client.speak(bytes(640))
    messages = await client.until("turnComplete")
    assert marks(messages) == ["toolCallCancellation", "interrupted", "turnComplete"]
    assert values(messages, "toolCallCancellation") == [{"ids": [call["id"]]}]
    await client.until("turnComplete")
    await client.answer(call)
    await client.ask("And?")
    assert all(isinstance(entry, Said) for entry in scripted_server.prompts[-1].history)


async def test_a_background_call_ends_its_turn_and_outlives_the_next(scripted_server, client):
    scripted_server.call("work")
    call = await client.call()
    assert marks(await client.until("turnComplete")) == ["generationComplete", "turnComplete"]
    await client.ask("Meanwhile.")
    await client.answer(call)
    assert words(await client.until("turnComplete")) == "Done."


@pytest.mark.parametrize(
    ("scheduling", "ending", "next_words"),
    [
        ("WHEN_IDLE", "generationComplete", "Done."),
        ("INTERRUPT", "interrupted", "Done."),
        ("SILENT", "generationComplete", "You said: Next."),
    ],
)
async def test_scheduling(scripted_server, client, scheduling, ending, next_words):
    go_on = asyncio.Event()
    scripted_server.say(Call("work", {}), "Working.", go_on.wait)
    await client.answer(await client.call(), scheduling=scheduling)
    await scripted_server.wait_for("toolResponse")
    go_on.set()
    assert marks(await client.until("turnComplete")) == [ending, "turnComplete"]
    if scheduling == "SILENT":
        await client.send(typed("Next."))
    assert words(await client.until("turnComplete")) == next_words
    assert Result("work", {"output": "ok"}) in scripted_server.prompts[1].history


async def test_will_continue_keeps_a_call_open(scripted_server, client):
    scripted_server.call("work")
    call = await client.call()
    await client.until("turnComplete")
    await client.answer(call, "half", willContinue=True, scheduling="SILENT")
    await client.answer(call, "all", scheduling="SILENT")
    await client.answer(call, "too late")
    await client.ask("Well?")
    history = scripted_server.prompts[-1].history
    assert [e.response["output"] for e in history if isinstance(e, Result)] == ["half", "all"]


@pytest.mark.parametrize(("model", "blocks"), [("3.8-live", False), ("3.1-flash-live", True)])
async def test_the_default_behaviour_follows_the_model(scripted_server, model, blocks):
    scripted_server.call("f")
    declared = [{"functionDeclarations": [{"name": "f"}]}]
    async with session(scripted_server, model=f"models/gemini-{model}", tools=declared) as client:
        await client.call()
        assert ("toolCallCancellation" in marks(await client.ask("Never mind."))) == blocks


async def test_a_call_to_an_undeclared_tool_is_never_passed_on(scripted_server, client):
    scripted_server.call("format_disk")
    messages = await client.ask("Go.")
    assert "toolCall" not in marks(messages)
    assert values(messages, "turnCompleteReason") == ["MALFORMED_FUNCTION_CALL"]


async def test_cancel_withdraws_calls_of_both_kinds(scripted_server, client):
    scripted_server.say(Call("look", {}), Call("work", {}), scripted_server.cancel)
    messages = await client.ask("Go.")
    called = {call["id"] for call in values(messages, "toolCall")[0]["functionCalls"]}
    assert {id for each in values(messages, "toolCallCancellation") for id in each["ids"]} == called
    assert marks(messages)[-2:] == ["interrupted", "turnComplete"]
