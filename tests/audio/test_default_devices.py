"""Earbuds become the default in mid-call, on real PortAudio and PulseAudio. Scenes are children."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile

from antiphon.audio import AudioError, DeviceAudio
from support.command import python
from support.host import hosting, pitch, tone
from support.pulse import virtual_devices
from support.speech import speech_path

pytestmark = pytest.mark.real


def scene(function, devices):
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    return python(__file__, function.__name__, env=devices.env | {"PYTHONPATH": path})


async def follow():
    async with hosting(DeviceAudio()) as host:
        host.reply(tone(100))
        print("Playing")
        while not (host.blocks and host.blocks[-1][0].std() > 0.01):
            await asyncio.sleep(0.005)
        print("Heard", *host.problems)
        await host.running


async def follow_as_on_a_mac():
    """There a stream stays on the device that was the default when PortAudio started.

    PulseAudio moves every stream that is on its default, so here each default has a twin that
    stands for its hardware.
    """
    import soundcard  # noqa: F401  (while it still takes its PulseAudio backend)
    import sounddevice

    def pin():
        for kind in ("sink", "source"):
            default = subprocess.check_output(["pactl", f"get-default-{kind}"], text=True)
            os.environ[f"PULSE_{kind.upper()}"] = f"real_{default.strip()}"

    initialize = sounddevice._initialize
    sounddevice._initialize = lambda: (pin(), initialize())
    pin()
    sys.platform = "darwin"
    await follow()


@pytest.mark.parametrize(("program", "twin"), [(follow, ""), (follow_as_on_a_mac, "real_")])
async def test_a_call_follows_the_defaults(tmp_path, program, twin):
    def plug_in(*names):
        for name in names:
            devices.pactl("load-module", "module-null-sink", f"sink_name={name}", "norewinds=1")

    def say(sink):
        command = ["paplay", f"--device={sink}", "--latency-msec=30", speech_path("question")]
        return asyncio.to_thread(subprocess.run, command, env=devices.env, check=True)

    with virtual_devices() as devices:
        plug_in("real_spk", "real_mic")
        async with scene(program, devices) as child:
            await child.expect("Playing")
            plug_in("buds", "budmic", "real_buds", "real_budmic")
            devices.pactl("set-default-sink", "buds")
            devices.pactl("set-default-source", "budmic.monitor")
            heard = asyncio.create_task(child.expect("Heard"))
            async with asyncio.timeout(30):
                while not heard.done():
                    await say(f"{twin}budmic")
            assert ("device_changed" in heard.result()) == bool(twin)
            with (
                devices.record(tmp_path / "old.wav", f"{twin}spk"),
                devices.record(tmp_path / "new.wav", f"{twin}buds"),
            ):
                await say("mic")  # which takes as long as is to be recorded
    old, new = (soundfile.read(tmp_path / name)[0] for name in ("old.wav", "new.wav"))
    assert len(old) and not old.any()
    assert new.std() > 0.1 and pitch(new, 16_000) == pytest.approx(440, abs=5)


async def rescan_beside_a_stream():
    import sounddevice

    async def rescan():
        with suppress(AudioError):
            await DeviceAudio("no such microphone").open()

    with sounddevice.OutputStream(channels=1) as stream:
        await rescan()
        stream.write(np.zeros(100, np.float32))
    print("Survived")
    restarts, initialize = [], sounddevice._initialize
    sounddevice._initialize = lambda: restarts.append(initialize())
    sounddevice.play(np.zeros(100))
    while sounddevice.get_stream().active:
        await asyncio.sleep(0.005)
    try:
        sounddevice.OutputStream(channels=10_000)
    except sounddevice.PortAudioError:  # whose traceback holds a stream that never opened
        await rescan()
    print("Restarts:", len(restarts))


async def test_a_rescan_spares_the_applications_own_stream_while_it_is_in_use():
    with virtual_devices() as devices:
        async with scene(rescan_beside_a_stream, devices) as child:
            result = await child.finish()
    assert (result.status, result.out) == (0, "Survived\nRestarts: 1\n"), result.err


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]]())
