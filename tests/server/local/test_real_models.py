import asyncio
import re
from contextlib import aclosing

import numpy as np
import pytest
import pytest_asyncio

from antiphon.server.local import LocalModel, synthesize
from antiphon.server.model import Call, Declaration, Prompt, Result, Said
from support.local import answer, spoken, to_16khz

pytestmark = [pytest.mark.real, pytest.mark.timeout(900), pytest.mark.asyncio(loop_scope="module")]


def tool(name, description, **kinds):
    properties = {key: {"type": kind} for key, kind in kinds.items()}
    return Declaration(name, description, {"properties": properties, "required": list(kinds)})


WEATHER = (tool("weather", "The current weather in a city.", city="string"),)
ASKED = (Said("user", "What's the weather in Paris?"), Call("weather", {"city": "Paris"}))
TRANSCRIPT = """\
User: Hi, my name is Priya and my locker code is 4471.
Assistant: Nice to meet you, Priya. I will remember that. How can I help you today?
User: Tell me a story about a dragon.
Assistant: Once upon a time, in a land far away, there lived a magnificent dragon named Pyrope. \
He would often fly through the skies, his scales glistening in the sunlight. He was a protector \
of the land, and many creatures lived in harmony with him.
User: Tell me more about its castle.
Assistant: The castle stood on a cliff above the sea, with tall towers of black stone. Pyrope \
kept his treasure in the deepest cellar, and nobody ever dared to go down there."""


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def model():
    async with LocalModel() as model:
        yield model


def words(text):
    return re.findall(r"[a-z]+", text.lower())


async def test_speech_becomes_a_call_and_its_result_becomes_speech(model):
    (pcm,) = await spoken("What is the weather in Paris?")
    said = Said("user", await model.transcribe(pcm))
    (call,) = (await answer(model, Prompt("", WEATHER, (said,)))).calls
    assert call == Call("weather", {"city": "Paris"})

    history = (said, call, Result("weather", {"result": {"celsius": 18, "sky": "cloudy"}}))
    reply = await answer(model, Prompt("", WEATHER, history))
    assert "18" in reply.text
    assert "cloud" in await model.transcribe(to_16khz(b"".join(s.pcm for s in reply.speech)))


async def test_a_tools_error_is_reported(model):
    history = (*ASKED, Result("weather", {"error": "The weather service is offline."}))
    assert "offline" in (await answer(model, Prompt("", WEATHER, history))).text


async def test_a_story_comes_in_clauses_while_another_connection_is_answered(model):
    story = Prompt("", WEATHER, (Said("user", "Tell me a story about a dragon."),))
    recall = (Said("user", "[Summary: the user's dog is Biscuit.]"), Said("user", "Who's my dog?"))
    told, recalled = await asyncio.gather(
        answer(model, story), answer(model, Prompt("", WEATHER, recall))
    )
    assert "dragon" in told.text
    assert len(words(told.speech[0].text)) <= 8
    assert sum(len(piece.pcm) for piece in told.speech) / 48_000 > 10
    assert "Biscuit" in recalled.text
    assert told.calls == recalled.calls == []


async def test_closed_replies_leave_room_for_the_next(model):
    for _ in range(3):
        story = Prompt("", WEATHER, (Said("user", "Tell me a story about a dragon."),))
        async with aclosing(model.reply(story)) as reply:
            await anext(reply)
    assert (await answer(model, Prompt("", WEATHER, ASKED[:1]))).calls == [ASKED[1]]


@pytest.mark.xfail(raises=AssertionError, strict=True, reason="this model drops the user's facts")
async def test_a_function_ordered_by_name_gets_a_real_summary(model):
    save = tool("keep", "Save the summary.", title="string", overview="string", history="string")
    instructions = "Summarise the conversation briefly. Keep every name and number."
    history = (Said("user", f"{TRANSCRIPT}\n\nCall keep now."),)
    (call,) = (await answer(model, Prompt(instructions, (save,), history))).calls
    summary = " ".join(call.args.values())
    assert all(fact in summary for fact in ("Priya", "4471", "Pyrope"))
    assert len(summary) < 0.75 * len(TRANSCRIPT)


async def test_silence_and_noise_hold_no_words(model):
    noise = np.random.default_rng(0).normal(0, 600, 48_000).astype("<i2").tobytes()
    for pcm in b"", b"\1", bytes(64_000), noise:
        assert await model.transcribe(pcm) == ""


async def test_speech_past_whispers_thirty_seconds_is_heard_to_its_end(model):
    first, last = await spoken("The train leaves in the morning.", "Please remember the umbrella.")
    heard = words(await model.transcribe(first + bytes(31 * 32_000) + last))
    assert {"train", "umbrella"} <= set(heard)


async def test_a_text_always_sounds_the_same():
    first, second = await synthesize(["Good morning."] * 2)
    assert first == second


async def test_text_with_nothing_to_say_is_not_an_error():
    empty, marks, hello = await synthesize(["", "** 🙂", "Hello."], voice="model")
    assert empty == marks == b""
    assert len(hello) > 10_000
