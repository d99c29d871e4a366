"""OpenAI Agents: a `RealtimeRunner` session. Tracing is off, since it would call OpenAI."""

import asyncio

from agents import function_tool
from agents.realtime import RealtimeAgent, RealtimeRunner


async def run(app):
    @function_tool
    async def async_tool(seconds: float, busy: bool) -> dict:
        """Do some work."""
        return app.work(seconds, busy)

    @function_tool
    def sync_tool(seconds: float, busy: bool) -> dict:
        """Do some work."""
        return app.work(seconds, busy)

    agent = RealtimeAgent("Agent", instructions=app.instructions, tools=[async_tool, sync_tool])
    settings = {
        "model_name": app.model,
        "turn_detection": {"type": "server_vad", "interrupt_response": True},
    }
    runner = RealtimeRunner(agent, config={"model_settings": settings, "tracing_disabled": True})
    endpoint = {"url": f"wss://{app.address}", "api_key": app.api_key}
    async with await runner.run(model_config=endpoint) as session:

        async def send():
            async for pcm in app.microphone(24_000):
                await session.send_audio(pcm)

        async def receive():
            async for event in session:
                if event.type == "audio":
                    app.play(event.audio.data)
                elif event.type == "audio_interrupted":
                    app.clear()
                elif event.type == "error":
                    raise RuntimeError(event.error)

        await asyncio.gather(send(), receive())
