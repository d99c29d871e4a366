"""A device that hangs keeps neither a session nor its process from ending."""

import asyncio
import signal
import threading
from pathlib import Path

import pytest

from antiphon.audio import DeviceAudio, FileAudio
from antiphon.live import Agent, connect
from support.command import ANTIPHON, EXAMPLES, python
from support.fake_portaudio import FakePortAudio, Hardware, Stream
from support.pulse import virtual_devices

PROMPTLY = 8  # seconds: less than the driver is given to answer, with room for a busy machine

# The command, over a driver whose function argv[1] says so and never returns.
HANGING = f"""
import atexit, sys, threading
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
import pytest
from antiphon.cli.main import main
from support.fake_portaudio import FakePortAudio, Hardware, Stream

def hang(*_, **__):
    print("Hanging", flush=True)
    threading.Event().wait()

driver = FakePortAudio(pytest.MonkeyPatch(), Hardware("Laptop", 1, 1))
setattr(Stream if hasattr(Stream, sys.argv[1]) else driver, sys.argv[1], hang)
driver._exit_handler = lambda: driver.streams and hang()
atexit.register(driver._exit_handler)
main(sys.argv[2:])
"""


@pytest.mark.parametrize(
    ("function", "command", "status"),
    [
        ("start", ["talk"], 0),
        ("start", ["talk", "--say", "Hello"], 0),
        ("start", ["doctor"], 130),
        ("query_devices", ["devices"], 130),
    ],
)
async def test_ctrl_c_ends_a_command_whose_device_hangs(scripted_server, function, command, status):
    env = {"ANTIPHON_URL": scripted_server.url}
    async with python("-c", HANGING, function, *command, env=env) as child:
        await child.expect("Hanging")
        result = await asyncio.wait_for(child.finish(signal.SIGINT), PROMPTLY)
    assert result.status == status and "Traceback" not in result.err


async def test_a_process_exits_though_a_stream_will_not_close(scripted_server):
    env = {"ANTIPHON_URL": scripted_server.url}
    async with python("-c", HANGING, "close", "talk", env=env) as child:
        await child.expect("Listening", "stderr")
        result = await asyncio.wait_for(child.finish(signal.SIGINT), PROMPTLY)
    assert result.status == 0 and "Hanging" in result.out


@pytest.mark.parametrize("make_audio", [DeviceAudio, lambda: FileAudio(aloud=True)])
async def test_a_device_that_opens_too_late_is_closed(scripted_server, monkeypatch, make_audio):
    FakePortAudio(monkeypatch, Hardware("Laptop", 1, 1))
    hanging, may_start, closed = threading.Event(), threading.Event(), threading.Event()
    start, close = Stream.start, Stream.close
    monkeypatch.setattr(Stream, "start", lambda s: (hanging.set(), may_start.wait(), start(s)))
    monkeypatch.setattr(Stream, "close", lambda s, **options: (close(s, **options), closed.set()))

    async def call():
        async with connect(Agent(), scripted_server.endpoint, audio=make_audio()):
            pass

    calling = asyncio.create_task(call())
    try:
        await asyncio.to_thread(hanging.wait)
        calling.cancel()
        await asyncio.wait([calling], timeout=PROMPTLY)
        assert calling.cancelled()
    finally:
        may_start.set()
    assert await asyncio.to_thread(closed.wait, PROMPTLY)


@pytest.mark.real
async def test_a_sound_server_that_hangs_from_the_start_is_explained():
    with virtual_devices() as devices, devices.frozen():
        async with python(*ANTIPHON, "devices", env=devices.env) as child:
            result = await asyncio.wait_for(child.finish(), 10 + PROMPTLY)
    assert result.status == 1 and "did not answer" in result.err


@pytest.mark.real
async def test_ctrl_c_ends_a_program_whose_sound_server_hangs_in_mid_call(scripted_server):
    with virtual_devices() as devices:
        env = devices.env | {"ANTIPHON_URL": scripted_server.url}
        async with python(EXAMPLES / "assistant.py", env=env) as child:
            await scripted_server.wait_for("setup", timeout=60)
            with devices.frozen():
                result = await asyncio.wait_for(child.finish(signal.SIGINT), PROMPTLY)
    assert result.status == 0 and "Traceback" not in result.err
