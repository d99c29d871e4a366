"""The `openai` package: one client for all sessions, and a receive loop that runs tools inline."""

import asyncio
import base64
import json
from functools import cache

from openai import AsyncOpenAI

PCM = {"type": "audio/pcm", "rate": 24_000}
PARAMETERS = {
    "type": "object",
    "properties": {"seconds": {"type": "number"}, "busy": {"type": "boolean"}},
    "required": ["seconds", "busy"],
}


@cache
def client(address, api_key):
    return AsyncOpenAI(
        api_key=api_key, base_url=f"https://{address}/v1", websocket_base_url=f"wss://{address}/v1"
    )


async def run(app):
    async def async_tool(seconds, busy):
        return app.work(seconds, busy)

    settings = {
        "type": "realtime",
        "instructions": app.instructions,
        "output_modalities": ["audio"],
        "audio": {
            "input": {
                "format": PCM,
                "turn_detection": {"type": "server_vad"},
                "transcription": {"model": "gpt-live-transcribe"},
            },
            "output": {"format": PCM},
        },
        "tools": [
            {
                "type": "function",
                "name": name,
                "description": "Do some work.",
                "parameters": PARAMETERS,
            }
            for name in ("async_tool", "sync_tool")
        ],
    }
    async with client(app.address, app.api_key).realtime.connect(model=app.model) as connection:
        await connection.session.update(session=settings)

        async def send():
            async for pcm in app.microphone(24_000):
                await connection.input_audio_buffer.append(audio=base64.b64encode(pcm).decode())

        async def answer(call):
            args = json.loads(call.arguments)
            result = app.work(**args) if call.name == "sync_tool" else await async_tool(**args)
            item = {"type": "function_call_output", "call_id": call.call_id}
            await connection.conversation.item.create(item={**item, "output": json.dumps(result)})
            await connection.response.create()

        async def receive():
            async for event in connection:
                if event.type == "response.output_audio.delta":
                    app.play(base64.b64decode(event.delta))
                elif event.type == "input_audio_buffer.speech_started":
                    app.clear()
                elif event.type == "response.done":
                    for item in event.response.output:
                        if item.type == "function_call":
                            await answer(item)

        await asyncio.gather(send(), receive())
