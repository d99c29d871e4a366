"""A raw session. With `vad`, a `StreamAudio`, which with `echo` also cancels echo.

With `no_retries` it moves to a fallback at the first drop. With `no_resampling` the microphone is
padded to its length at 24 kHz, where it would be resampled.
"""

import asyncio
from time import monotonic

from antiphon.live import Agent, Endpoint, Recovery, connect


async def run(app):
    async def async_tool(seconds: float, busy: bool) -> dict:
        """Do some work."""
        return app.work(seconds, busy)

    def sync_tool(seconds: float, busy: bool) -> dict:
        """Do some work."""
        return app.work(seconds, busy)

    if "no_resampling" in app.options:
        pad_for_resampling()
    agent = Agent(
        app.instructions,
        model=app.model,
        tools=[async_tool, sync_tool],
        turn_detection="server",
        recovery=Recovery(attempts=0) if "no_retries" in app.options else Recovery(),
    )
    endpoints = [
        Endpoint(f"wss://{address}", app.api_key, protocol=protocol)
        for protocol, address in app.endpoints
    ]
    await (with_audio if "vad" in app.options else raw)(app, agent, *endpoints)


def pad_for_resampling():
    from unittest.mock import patch

    # `patch` raises if the method has moved, where an assignment would do nothing.
    method = "antiphon.live.providers.openai.upsample.Upsampler.__call__"
    patch(method, lambda self, pcm: pcm + pcm[: len(pcm) // 2]).start()


async def raw(app, agent, endpoint, *fallbacks):
    app.moments["dialled"] = monotonic()
    async with connect(agent, endpoint, fallbacks=fallbacks) as session:
        app.moments["active"] = monotonic()

        async def send():
            async for pcm in app.microphone():
                await session.send_audio(pcm)

        async def receive():
            async for event in session:
                if event.type == "model_audio":
                    app.play(event.pcm)
                elif event.type == "interrupted":
                    app.clear()
                elif event.type == "reconnected":
                    app.moments["active"] = monotonic()

        await asyncio.gather(send(), receive())


async def with_audio(app, agent, endpoint):
    from antiphon.audio import ClearBuffer, StreamAudio

    audio = StreamAudio(16_000, echo_cancellation="echo" in app.options)
    async with connect(agent, endpoint, audio=audio) as session:
        app.underruns = lambda: session.underruns

        async def send():
            async for pcm in app.microphone():
                audio.feed(pcm)

        async def receive():
            async for piece in audio:
                if isinstance(piece, ClearBuffer):
                    app.clear()
                else:
                    app.play(piece, 16_000)

        await asyncio.gather(send(), receive(), session.wait_closed())
