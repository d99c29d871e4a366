"""What a session has given up waiting for does not keep its program from ending."""

import asyncio
import threading

import pytest

from antiphon.audio import file_reader
from antiphon.live import Agent, Compaction, Endpoint, connect
from antiphon.server import ScriptedServer
from support.speech import speech_path


async def fetching_a_token(server, stuck, monkeypatch):
    async with connect(Agent(), Endpoint(server.url, token=stuck)):
        pass


async def summarising(server, stuck, monkeypatch):
    agent = Agent(compaction=Compaction(summarizer=stuck))
    async with connect(agent, server.endpoint, text_only=True) as session:
        await session.send_and_wait("Hello.")
        await session.summarize()


async def reading_a_recording(server, stuck, monkeypatch):
    monkeypatch.setattr(file_reader, "read_whole", stuck)
    async with connect(Agent(), server.endpoint) as session:
        await session.say("Hello.", speech_path())


@pytest.mark.parametrize("work", [fetching_a_token, summarising, reading_a_recording])
def test_a_function_that_hangs_is_left_behind(work, monkeypatch):
    released, returned = threading.Event(), threading.Event()

    async def main():
        loop = asyncio.get_running_loop()

        def stuck(*_):
            loop.call_soon_threadsafe(task.cancel)
            released.wait(30)
            returned.set()

        async with ScriptedServer(real_time=False) as server:
            await asyncio.wait([task := asyncio.create_task(work(server, stuck, monkeypatch))])
        assert task.cancelled()

    asyncio.run(main())
    assert not returned.is_set()
    released.set()
