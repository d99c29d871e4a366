"""Google's own client as an outside check. It insists on TLS."""

import ssl
from contextlib import asynccontextmanager

import pytest
import trustme

from antiphon.server import Call, LiveServer, ScriptedServer
from antiphon.server.local import LocalModel
from support.speech import speech_pcm


def config(types):
    weather = types.FunctionDeclaration(
        name="get_weather",
        description="The current weather in a city.",
        behavior="BLOCKING",
        parameters={
            "type": "OBJECT",
            "properties": {"city": {"type": "STRING"}},
            "required": ["city"],
        },
    )
    return types.LiveConnectConfig(
        response_modalities=["AUDIO"],
        system_instruction="Answer in one short sentence.",
        tools=[types.Tool(function_declarations=[weather])],
        input_audio_transcription={},
        output_audio_transcription={},
    )


@asynccontextmanager
async def sdk_session(make_server):
    # Slow to import, which every worker would pay to collect this file.
    from google import genai
    from google.genai import types

    authority = trustme.CA()
    ours, theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("127.0.0.1").configure_cert(ours)
    authority.configure_trust(theirs)
    async with make_server(ssl=ours, api_key="key", real_time=False) as server:
        options = types.HttpOptions(
            base_url=server.url.replace("wss", "https"), async_client_args={"ssl": theirs}
        )
        client = genai.Client(api_key="key", http_options=options)
        async with client.aio.live.connect(model="antiphon-local", config=config(types)) as session:
            yield session


async def hold_a_spoken_tool_round(session):
    from google.genai import types

    pcm = speech_pcm("question", then_silence=1.5)
    for start in range(0, len(pcm), 3200):
        blob = types.Blob(data=pcm[start : start + 3200], mime_type="audio/pcm;rate=16000")
        await session.send_realtime_input(audio=blob)
    heard, said, sound, calls = "", "", b"", []
    async for message in session.receive():
        for call in message.tool_call.function_calls if message.tool_call else ():
            calls.append((call.name, call.args))
            response = {"id": call.id, "name": call.name, "response": {"output": "It is snowing."}}
            await session.send_tool_response(function_responses=response)
        if content := message.server_content:
            heard += content.input_transcription.text if content.input_transcription else ""
            said += content.output_transcription.text if content.output_transcription else ""
            sound += message.data or b""
    assert "weather" in heard.lower()
    assert calls == [("get_weather", {"city": "Paris"})]
    assert "snow" in said.lower()
    assert len(sound) > 24_000
    assert message.usage_metadata.response_token_count > 0


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


async def test_with_a_script():
    def make_server(**options):
        server = ScriptedServer(
            Call("get_weather", {"city": "Paris"}),
            respond=lambda prompt: prompt.history[-1].response["output"],
            **options,
        )
        server.hear("What is the weather like in Paris today?")
        return server

    async with sdk_session(make_server) as session:
        await hold_a_spoken_tool_round(session)


@pytest.mark.real
@pytest.mark.timeout(1200)
async def test_with_the_real_models():
    async with (
        LocalModel() as model,
        sdk_session(lambda **options: LiveServer(model, **options)) as session,
    ):
        await hold_a_spoken_tool_round(session)
