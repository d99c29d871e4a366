"""Every program ends quietly on Ctrl-C, and prints to an output of any encoding."""

import asyncio
import signal
from subprocess import PIPE

import pytest

from support.command import EXAMPLES, python
from support.manual import save
from support.speech import speech_path

# Runs the program in argv[1] with a file in place of the microphone.
WITHOUT_DEVICES = f"""
import runpy, sys
import antiphon.audio

antiphon.audio.DeviceAudio = lambda: antiphon.audio.FileAudio({str(speech_path("question"))!r})
runpy.run_path(sys.argv[1], run_name="__main__")
"""
CP1252 = {"PYTHONIOENCODING": "cp1252"}


async def assert_quiet_end(child):
    result = await child.finish(signal.SIGINT)
    assert (result.status, result.err) == (0, "")


@pytest.mark.parametrize("name", ["assistant", "barge_in", "timers_and_notes"])
async def test_ctrl_c_hangs_up(scripted_server, name):
    env = {"ANTIPHON_URL": scripted_server.url}
    async with python("-c", WITHOUT_DEVICES, EXAMPLES / f"{name}.py", env=env) as child:
        await scripted_server.wait_until(lambda: scripted_server.prompts, timeout=60)
        await assert_quiet_end(child)
    await scripted_server.wait_until(lambda: scripted_server.connections[0].close_code == 1000)


@pytest.mark.parametrize("name", ["assistant", "barge_in", "timers_and_notes"])
async def test_chinese_is_printed_to_cp1252(scripted_server, name):
    # The storyteller prints only what is interrupted, so its first reply is long.
    scripted_server.say("你好 " * (100 if name == "barge_in" else 1))
    env = CP1252 | {"ANTIPHON_URL": scripted_server.url}
    async with python("-c", WITHOUT_DEVICES, EXAMPLES / f"{name}.py", env=env) as child:
        assert r"\u4f60\u597d" in await child.expect(r"\u4f60")


async def test_ctrl_c_stops_the_pages_server(scripted_server):
    env = {"ANTIPHON_URL": scripted_server.url}
    async with python(EXAMPLES / "browser.py", 0, env=env) as child:
        await child.expect("Open ")
        result = await child.finish(signal.SIGINT)
    assert (result.status, result.err, result.out.splitlines()[1:]) == (0, "", ["Stopped."])


async def test_the_pages_server_has_one_line_for_a_busy_port(scripted_server):
    port, env = scripted_server.url.rpartition(":")[2], {"ANTIPHON_URL": scripted_server.url}
    async with python(EXAMPLES / "browser.py", port, env=env) as child:
        result = await child.finish()
    [line] = result.err.splitlines()
    assert result.status == 1 and line.startswith(f"Cannot listen on 127.0.0.1, port {port}")


@pytest.mark.parametrize(
    ("argument", "status", "words"),
    [("--help", 0, "usage: "), ("eighty", 2, "invalid int"), ("0", 1, "GEMINI_API_KEY")],
)
async def test_the_pages_server_explains_how_to_run_it(argument, status, words):
    async with python(EXAMPLES / "browser.py", argument) as child:
        result = await child.finish()
    assert result.status == status and words in result.out + result.err
    assert "Traceback" not in result.err


@pytest.mark.long
async def test_ctrl_c_stops_the_mcp_server():
    async with python(EXAMPLES / "mcp_server.py", stdin=PIPE) as child:
        child.type('{"jsonrpc": "2.0", "id": 1, "method": "ping"}')
        await child.expect('"id":1')
        child.process.send_signal(signal.SIGINT)
        child.process.stdin.close()  # The SDK's thread reads on until then.
        result = await child.finish()
    assert (result.status, result.err) == (0, "")


async def test_ctrl_c_ends_the_manuals_first_program(tmp_path):
    save("docs/tutorial.md", tmp_path)
    callers = asyncio.Queue()
    server = await asyncio.start_server(lambda _, writer: callers.put_nowait(writer), "127.0.0.1")
    env = {"ANTIPHON_URL": f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", "no_proxy": "*"}
    async with server, python("-c", WITHOUT_DEVICES, "main.py", env=env, cwd=tmp_path) as child:
        unanswered = await callers.get()
        await assert_quiet_end(child)
        unanswered.close()
