"""OpenAI's own client as an outside check. It validates nothing, so each frame is checked here."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import pytest

from antiphon.server import Call, LiveServer, Said, ScriptedServer
from antiphon.server.local import LocalModel

SESSION = {
    "type": "realtime",
    "instructions": "Answer in one short sentence.",
    "audio": {"input": {"transcription": {"model": "gpt-live-transcribe"}}},
    "tools": [
        {
            "type": "function",
            "name": "get_weather",
            "description": "The current weather in a city.",
            "parameters": {
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": ["city"],
            },
        }
    ],
}


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def official(check_frame):
    @asynccontextmanager
    async def session(model):
        # Slow to import, which every worker would pay to collect this file.
        from openai import AsyncOpenAI

        async with model as server:
            url = f"{server.url}/v1"
            client = AsyncOpenAI(
                api_key="key", base_url=url.replace("ws", "http"), websocket_base_url=url
            )
            async with client, client.realtime.connect(model="antiphon-local") as connection:
                await connection.session.update(session=SESSION)
                yield connection
            for frame in server.connections[0].sent:
                check_frame(frame)

    return session


async def speak(connection, pcm):
    for start in range(0, len(pcm), 4800):
        audio = base64.b64encode(pcm[start : start + 4800]).decode()
        await connection.input_audio_buffer.append(audio=audio)


async def until(connection, kind):
    events = []
    async for event in connection:
        assert event.type != "error", event
        events.append(event)
        if event.type == kind:
            return events
    raise AssertionError(f"closed before {kind}")


async def hold_a_spoken_tool_round(connection, spoken):
    await speak(connection, spoken("question"))
    events = await until(connection, "response.done")
    (call,) = events[-1].response.output
    assert (call.name, json.loads(call.arguments)) == ("get_weather", {"city": "Paris"})
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "It is snowing."}
    await connection.conversation.item.create(item=result)
    await connection.response.create()
    events += await until(connection, "response.done")
    (heard,) = (each for each in events if each.type.endswith("transcription.completed"))
    deltas = [each.delta for each in events if each.type == "response.output_audio.delta"]
    assert "weather" in heard.transcript.lower()
    assert "snow" in events[-1].response.output[0].content[0].transcript.lower()
    assert len(b"".join(map(base64.b64decode, deltas))) > 24_000
    assert events[-1].response.usage.output_token_details.audio_tokens > 0


async def test_a_spoken_tool_round(official, spoken):
    server = ScriptedServer(
        Call("get_weather", {"city": "Paris"}),
        respond=lambda prompt: prompt.history[-1].response["output"],
        api_key="key",
    )
    server.hear("What is the weather like in Paris today?")
    async with official(server) as connection:
        await hold_a_spoken_tool_round(connection, spoken)


async def test_a_barge_in(official, spoken):
    server = ScriptedServer(["One two three four five six", asyncio.Event().wait], "Go on.")
    server.hear("Count.", "Wait.")
    async with official(server) as connection:
        await speak(connection, spoken("question"))
        playing = (await until(connection, "response.output_audio.delta"))[-1]
        await speak(connection, spoken("interruption", after=0))
        cut = (await until(connection, "response.done"))[-1].response
        await connection.conversation.item.truncate(
            item_id=playing.item_id, content_index=0, audio_end_ms=400
        )
        await speak(connection, bytes(48_000))
        answer = (await until(connection, "response.done"))[-1].response
    assert (cut.status, cut.status_details.reason) == ("cancelled", "turn_detected")
    assert answer.output[0].content[0].transcript == "Go on."
    heard = Said("user", "Count."), Said("model", "One two"), Said("user", "Wait.")
    assert server.prompts[-1].history == heard


@pytest.mark.real
@pytest.mark.timeout(1200)
async def test_with_the_real_models(official, spoken):
    async with (
        LocalModel() as model,
        official(LiveServer(model, api_key="key", record=True)) as connection,
    ):
        await hold_a_spoken_tool_round(connection, spoken)
        # No turn asks for this call, so only `tool_choice` can bring it about.
        await connection.response.create(
            response={"conversation": "none", "tool_choice": "required"}
        )
        (forced,) = (await until(connection, "response.done"))[-1].response.output
        assert forced.name == "get_weather"
