"""DeviceAudio through real PortAudio. Each scene runs in a child, which sees the devices."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soundfile

from antiphon.audio import DeviceAudio, FileAudio
from antiphon.audio.card import Card
from support.host import hosting, lag, noise, sounding, tone
from support.pulse import virtual_devices
from support.speech import speech, speech_path

pytestmark = pytest.mark.real


@contextmanager
def start(scene, devices):
    env = devices.env | {"PYTHONPATH": str(Path(__file__).parents[1])}
    command = [sys.executable, __file__, scene.__name__]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


def result(child):
    output, _ = child.communicate(timeout=60)
    assert child.returncode == 0
    return json.loads(output)


async def until(condition):
    async with asyncio.timeout(40):
        while not condition():
            await asyncio.sleep(0.005)


async def hear(host, seconds):
    blocks = len(host.blocks) + 100 * seconds
    await until(lambda: len(host.blocks) >= blocks)


async def cut_a_reply():
    reply = noise(10)
    async with hosting(DeviceAudio()) as host:
        await hear(host, 2)
        host.reply(reply)
        await hear(host, 1.5)
        cut_at = len(host.mic) / 16_000
        host.playback.cut()
        await hear(host, 1)
    first, last = sounding(host.played, 16_000)
    return {
        "played": last - first,
        "echo_delay": lag(host.played, host.mic),
        "played_after_cut": last - cut_at,
        "echoed_after_cut": sounding(host.mic, 16_000)[1] - cut_at,
        "heard": host.playback.heard / 24_000,
    }


async def halt_thrice():
    import sounddevice

    def halting(card, *args):
        both(card, *args)
        if card.blocks_captured in (50, 100, 150):
            raise sounddevice.CallbackAbort

    both, Card._both = Card._both, halting
    async with hosting(DeviceAudio()) as host:
        await hear(host, 3)
    return {"losses": host.losses, "lost": "device_lost" in host.problems}


def test_a_stream_that_portaudio_gives_up_is_replaced():
    with virtual_devices() as devices, start(halt_thrice, devices) as child:
        assert result(child) == {"losses": 0, "lost": False}


async def start_five_times():
    for _ in range(5):
        async with hosting(DeviceAudio()) as host:
            await hear(host, 0.3)


def test_a_starting_stream_plays_no_leftover_memory(tmp_path):
    with virtual_devices() as devices, devices.record(tmp_path / "speaker.wav"):
        devices.env["MALLOC_PERTURB_"] = "193"  # glibc then fills new memory with samples of 0.19
        with start(start_five_times, devices) as child:
            result(child)
    played, rate = soundfile.read(tmp_path / "speaker.wav")
    assert len(played) > rate and not played.any()


def test_the_echo_follows_its_reference_and_a_cut_silences_both():
    with virtual_devices(echo=True) as devices, start(cut_a_reply, devices) as child:
        seen = result(child)
    assert 0 < seen["echo_delay"] < 0.3
    assert seen["played_after_cut"] < 0.1 and seen["echoed_after_cut"] < 0.5
    assert 1 < seen["heard"] < seen["played"] < seen["heard"] + 0.2


def timbre(samples):
    """The power in bands of 25 Hz: a wrong rate changes it, but a block skipped under load not."""
    return (np.abs(np.fft.rfft(samples, 320_000))[1:] ** 2).reshape(320, -1).sum(axis=1)


async def outlast_the_sound_server():
    async with hosting(DeviceAudio()) as host:
        print(flush=True)
        await until(lambda: host.losses)
        print(flush=True)
        await until(lambda: "device_reopened" in host.problems)
        await hear(host, 2)
        host.blocks.clear()
        print(flush=True)
        await until(lambda: host.blocks and host.blocks[-1][0].std() > 0.01)
        await hear(host, 1)
    return np.corrcoef(timbre(speech("yes")), timbre(host.mic))[0, 1]


def test_speech_is_heard_after_the_devices_vanish_and_return():
    with virtual_devices() as devices, start(outlast_the_sound_server, devices) as child:
        for step in (devices.unplug, devices.plug_in, lambda: devices.say(speech_path("yes"))):
            child.stdout.readline()
            step()
        assert result(child) > 0.9


async def play_aloud():
    async with hosting(FileAudio(aloud=True)) as host:
        await hear(host, 2)
        host.reply(tone(1))
        await hear(host, 2)


def test_a_conversation_between_files_can_be_heard_on_the_speaker(tmp_path):
    with (
        virtual_devices() as devices,
        devices.record(tmp_path / "speaker.wav"),
        start(play_aloud, devices) as child,
    ):
        result(child)
    first, last = sounding(*soundfile.read(tmp_path / "speaker.wav"))
    assert last - first == pytest.approx(1, abs=0.3)


if __name__ == "__main__":
    print(json.dumps(asyncio.run(globals()[sys.argv[1]]())))
