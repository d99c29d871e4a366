"""Ctrl-C ends a command quietly. `talk`, `serve`, `doctor` and `devices` have tests elsewhere."""

import asyncio
import os
import signal

from support.command import ANTIPHON, python


async def test_the_demo_ends_quietly(tmp_path):
    async with python(*ANTIPHON, "demo", "--quick", cwd=tmp_path) as child:
        await child.expect("UserSpeaking")
        result = await child.finish(signal.SIGINT)
    assert result.status == 0 and "Traceback" not in result.err


async def test_a_command_that_is_reading_ends_quietly(tmp_path):
    os.mkfifo(pipe := tmp_path / "a.wav")
    async with python(*ANTIPHON, "listen", pipe) as child:
        with await asyncio.to_thread(pipe.open, "wb"):
            child.process.send_signal(signal.SIGINT)
        result = await child.finish()
    assert (result.status, result.err.strip()) == (130, "")
