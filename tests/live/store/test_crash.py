"""Real sessions in real processes, ended by `kill -9`. ANTIPHON_KILLS sets how many."""

import asyncio
import contextlib
import json
import os
import random
import sys
from pathlib import Path

import pytest

from antiphon.cli.report import write_report
from antiphon.live import Agent, Store, StoreError, connect
from antiphon.server import Call, Said, ScriptedServer
from antiphon.tools import tool

KILLS = int(os.environ.get("ANTIPHON_KILLS", "3"))
KILLS_TO_A_STORE = 5


def respond(prompt):
    last = prompt.history[-1]
    return Call("note", {"text": last.text}) if isinstance(last, Said) else "Done."


@contextlib.asynccontextmanager
async def talker(server, store, recording, prompt):
    script = Path(__file__).with_name("talker.py")
    arguments = (script, server.url, store.path, recording, prompt)
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=-1)
    try:
        assert await process.stdout.readline()
        yield process
    finally:
        process.kill()  # raises if it had died by itself
        await process.wait()


@pytest.mark.long
@pytest.mark.timeout(60 + 10 * KILLS)
async def test_no_kill_loses_an_announced_turn_or_spoils_a_file(tmp_path):
    chance, announced = random.Random(0), {}
    async with ScriptedServer(respond=respond, real_time=False, record=False) as server:
        for kill in range(KILLS):
            store = Store(tmp_path / f"{kill // KILLS_TO_A_STORE}.db")
            recording = tmp_path / f"call-{kill}"
            async with talker(server, store, recording, f"run {kill}") as process:
                # Some kills fall while the store is being made or opened, the rest among turns.
                output = await process.stdout.readline() if kill % 3 else b""
                await asyncio.sleep(chance.uniform(0, 0.25))
            output += await process.stdout.read()
            expected = announced.setdefault(store.path, [])
            expected += [tuple(json.loads(line).values()) for line in output.splitlines()]

            turns = store.read(store.latest()).turns if store.latest() else ()
            assert set(expected) <= {(turn.id, turn.user_text, turn.text) for turn in turns}
            async with connect(Agent(), server.endpoint, store=store, session_id=store.latest()):
                pass
            if output:
                assert "cut short" in write_report(recording).read_text()
    total = sum(map(len, announced.values()))
    print(f"{KILLS} kills, {total} announced turns, none lost")
    assert total >= KILLS // 2


async def test_a_killed_process_frees_its_session_and_its_call_is_not_run_again(tmp_path):
    @tool
    def note(text: str) -> None:
        """Write a note."""
        again.append(text)

    again, store = [], Store(tmp_path / "sessions.db")
    async with ScriptedServer(respond=respond, real_time=False) as server:
        async with talker(server, store, tmp_path / "call", "hang"):
            while not await asyncio.to_thread(store.latest):
                pass
            going_on = {"store": store, "session_id": store.latest()}
            with pytest.raises(StoreError, match="in use"):
                async with connect(Agent(), server.endpoint, **going_on):
                    pass
        server.say("Hello again.")
        async with connect(Agent(tools=[note]), server.endpoint, **going_on) as session:
            await session.send_and_wait("Are you there?")
    [call] = store.read(session.id).loose_calls
    assert (call.args, call.status, again) == ({"text": "hang 0"}, "unknown", [])
    assert "hang 0" in str(server.prompts[-1].history)
