"""A private PulseAudio with a virtual speaker and microphone, for real PortAudio to use.

Needs Debian's pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2. PortAudio
reads its settings once, so give `env` to a child process:

    with virtual_devices(echo=True) as devices:
        child = subprocess.Popen(["antiphon", "talk"], env=devices.env)
        devices.say("question.wav")
"""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


class VirtualDevices:
    def __init__(self, folder, echo, stereo):
        self._folder = folder
        self._server = None
        self.env = os.environ | {
            "ALSA_CONFIG_PATH": str(folder / "asound.conf"),
            "PULSE_SERVER": f"unix:{folder}/socket",
            "PULSE_COOKIE": str(folder / "cookie"),
        }
        (folder / "asound.conf").write_text(
            "pcm.default { type pulse }\nctl.default { type pulse }\n"
        )
        sink = "load-module module-null-sink rate=48000 channels=1 norewinds=1 sink_name="
        loop = "load-module module-loopback source=spk.monitor sink=mic latency_msec=30"
        sinks = [f"{sink}spk", f"{sink}mic"]
        if stereo:
            half = "load-module module-remap-sink master=both channels=1 channel_map=mono remix=no"
            sinks = [
                f"{sink}both".replace("channels=1", "channels=2"),
                f"{half} sink_name=spk master_channel_map=front-left",
                f"{half} sink_name=mic master_channel_map=front-right",
            ]
        script = [
            f"load-module module-native-protocol-unix socket={folder}/socket",
            *sinks,
            f"{loop} adjust_time=0" if echo else "",
            "set-default-sink spk",
            "set-default-source mic.monitor",
        ]
        (folder / "pulse.pa").write_text("\n".join(script) + "\n")

    def plug_in(self):
        """Start the sound server."""
        no_bus = f"unix:path={self._folder}/none"
        private = {
            "HOME": str(self._folder),
            "XDG_CONFIG_HOME": str(self._folder),
            "XDG_RUNTIME_DIR": str(self._folder),
            "DBUS_SESSION_BUS_ADDRESS": no_bus,
            "DBUS_SYSTEM_BUS_ADDRESS": no_bus,
        }
        options = ["--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no"]
        command = ["pulseaudio", "-n", "-F", self._folder / "pulse.pa", *options]
        log = self._folder / "log"
        with log.open("w") as stderr:
            self._server = subprocess.Popen(command, env=self.env | private, stderr=stderr)
        deadline = time.monotonic() + 20
        while subprocess.run(["pactl", "info"], env=self.env, capture_output=True).returncode:
            assert self._server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)

    def unplug(self):
        """Stop the sound server, so that both devices vanish."""
        if self._server:
            self._server.terminate()
            self._server.wait()

    @contextmanager
    def frozen(self):
        """The sound server hangs: it takes connections, and answers nothing."""
        self._server.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._server.send_signal(signal.SIGCONT)

    def pactl(self, *words):
        return subprocess.check_output(["pactl", *words], env=self.env, text=True).strip()

    def say(self, path):
        """Play an audio file into the microphone, and return when it is over."""
        command = ["paplay", "--device=mic", "--latency-msec=30", path]
        subprocess.run(command, env=self.env, check=True)

    @contextmanager
    def record(self, path, source="spk"):
        """Write what the speaker plays (or, with "mic", what is heard) to a 16 kHz WAV."""
        channels = f"--channels={2 if source == 'both' else 1}"
        options = ["--rate=16000", channels, "--latency-msec=10", "--file-format=wav"]
        command = ["parecord", f"--device={source}.monitor", *options, path]
        with subprocess.Popen(command, env=self.env) as recorder:
            try:
                yield
            finally:
                recorder.terminate()


@contextmanager
def virtual_devices(*, echo=False, stereo=False):
    """With `echo`, the speaker is looped into the microphone at full level, about 30 ms late.

    With `stereo`, `record(path, "both")` writes the speaker and the microphone on one clock.
    """
    # Not pytest's tmp_path, which can be too long for a socket's name.
    with tempfile.TemporaryDirectory(prefix="pulse") as folder:
        devices = VirtualDevices(Path(folder), echo, stereo)
        try:
            devices.plug_in()
            yield devices
        finally:
            devices.unplug()
