"""A session across the cells of a real kernel, which each run in a task of their own."""

import asyncio
import os
import sys
import tempfile

import pytest
from jupyter_client.manager import AsyncKernelManager

from antiphon.live import Store
from support.either import summarize

pytestmark = pytest.mark.long


@pytest.fixture
async def kernel(scripted_server, tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    with tempfile.TemporaryDirectory() as short:  # a socket's path has a limit
        ipc = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{short}/kernel"}
        manager = AsyncKernelManager(**ipc)
        environment = os.environ | {"ANTIPHON_URL": scripted_server.url, "no_proxy": "*"}
        await manager.start_kernel(cwd=str(tmp_path), env=environment)
        client = manager.client()
        try:
            client.start_channels()
            await client.wait_for_ready(60)
            yield manager, client
        finally:
            client.stop_channels()
            await manager.shutdown_kernel(now=True)


async def test_a_session_lives_on_between_cells(kernel, scripted_server, tmp_path):
    manager, client = kernel
    server = scripted_server
    server.respond = lambda prompt: "Fine." if (gist := summarize(prompt)) is None else gist

    async def cell(code):
        said = []
        reply = await client.execute_interactive(code, output_hook=said.append, timeout=60)
        printed = "".join(each["content"].get("text", "") for each in said).strip()
        return reply["content"].get("ename", printed)

    await cell("import gc; from antiphon.live import *")
    assert await cell("session = await connect(Agent(), store=Store('s.db'), record='call')") == ""
    assert await cell("gc.collect(); print((await session.send_and_wait('One')).text)") == "Fine."
    assert await cell("await session.send_text('')") == "ConfigurationError"

    server.drop()  # while no cell runs
    await server.wait_until(lambda: len(server.setups) == 2)

    waiting = asyncio.create_task(
        cell("await session.send_text('Two'); await session.wait_closed()")
    )
    await server.wait_until(lambda: len(server.prompts) == 2)
    await manager.interrupt_kernel()
    assert await waiting in ("CancelledError", "KeyboardInterrupt")

    assert await cell("print((await session.send_and_wait('Three')).text)") == "Fine."
    assert await cell("await session.close()") == ""
    assert await cell("print((await session.summarize()).history)") == "THE GIST"
    store = Store(tmp_path / "s.db")
    assert [turn.user_text for turn in store.read(store.latest()).turns] == ["One", "Two", "Three"]
    assert '"closed"' in (tmp_path / "call/events.jsonl").read_text().splitlines()[-1]

    blocking = "with connect_sync(Agent()) as s: print(s.send_and_wait('Four').text)"
    assert await cell(blocking) == "Fine."
