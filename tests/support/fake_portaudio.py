"""A `sounddevice` whose devices can be made to fail, and whose clock is the event loop's."""

import asyncio
import sys
import threading
from dataclasses import dataclass, field
from types import SimpleNamespace

import numpy as np


@dataclass
class Hardware:
    """A device that accepts only its own rate and count of channels."""

    name: str
    inputs: int = 0
    outputs: int = 0
    rate: int = 48_000
    pace: float = 1.0  # its real rate over the rate that it was opened at; 0 if it has stalled
    busy: bool = False
    hears: object = None  # a function from sample times to samples, on the last channel
    echo: tuple = ()  # the speaker that it hears, how late and how loud
    played: list = field(default_factory=list)

    @property
    def sound(self):
        return np.concatenate(self.played)


class PortAudioError(Exception):
    pass


class FakePortAudio:
    PortAudioError = PortAudioError

    def __init__(self, monkeypatch, *hardware):
        self.plugged = list(hardware)
        self.streams = []
        self.stillborn = 0  # how many of the next streams halt before their first block
        self._initialize()
        monkeypatch.setitem(sys.modules, "sounddevice", self)
        # Streams are opened on the driver's thread, and must be driven from the loop's.
        get_running_loop = asyncio.get_running_loop

        def note_loop():
            self.loop = get_running_loop()
            return self.loop

        monkeypatch.setattr(asyncio, "get_running_loop", note_loop)

    def _initialize(self):
        self._listed = [(hardware, hardware.rate) for hardware in self.plugged]
        first_input = next((n for n, h in enumerate(self.plugged) if h.inputs), -1)
        first_output = next((n for n, h in enumerate(self.plugged) if h.outputs), -1)
        self.default = SimpleNamespace(device=(first_input, first_output))

    def _terminate(self):
        assert not self.streams, "a restart would close the streams under their owners"

    def query_hostapis(self, number):
        return {"name": "Fake"}

    def query_devices(self):
        return [
            {
                "name": hardware.name,
                "hostapi": 0,
                "default_samplerate": float(rate),
                "default_low_input_latency": 0.01,
                "default_low_output_latency": 0.01,
                "max_input_channels": hardware.inputs,
                "max_output_channels": hardware.outputs,
            }
            for hardware, rate in self._listed
        ]

    def check_input_settings(self, device, channels, samplerate):
        return self._check(device, channels, samplerate, "inputs")

    def check_output_settings(self, device, channels, samplerate):
        return self._check(device, channels, samplerate, "outputs")

    def _check(self, device, channels, samplerate, side):
        hardware, _ = self._listed[device]
        if hardware.busy or hardware not in self.plugged:
            raise PortAudioError("Device unavailable")
        if (channels, samplerate) != (getattr(hardware, side), hardware.rate):
            raise PortAudioError("Invalid format")
        return hardware

    def RawInputStream(self, device, channels, samplerate, **options):
        return Stream(self, self._check(device, channels, samplerate, "inputs"), None, **options)

    def RawOutputStream(self, device, channels, samplerate, **options):
        return Stream(self, None, self._check(device, channels, samplerate, "outputs"), **options)

    def RawStream(self, device, channels, samplerate, **options):
        microphone = self._check(device[0], channels[0], samplerate, "inputs")
        speaker = self._check(device[1], channels[1], samplerate, "outputs")
        return Stream(self, microphone, speaker, **options)


class Stream:
    def __init__(
        self, driver, microphone, speaker, blocksize, dtype, latency, callback, finished_callback
    ):
        self.driver, self.microphone, self.speaker = driver, microphone, speaker
        self.hardware = [hardware for hardware in (microphone, speaker) if hardware]
        self.rate, self.frames, self.callback = self.hardware[0].rate, blocksize, callback
        self.latency = (0.02, 0.03) if microphone and speaker else 0.03
        self.status = SimpleNamespace(input_overflow=False)
        self.position = 0
        self.halted, self.on_halt = False, finished_callback
        self.may_close = threading.Event()
        self.may_close.set()

    def start(self):
        self.driver.streams.append(self)
        if self.driver.stillborn:
            self.driver.stillborn -= 1
            self.halt()
        self.driver.loop.call_soon_threadsafe(self._run)

    def halt(self):
        """As PortAudio does by itself after some underruns."""
        self.halted = True
        self.on_halt()

    def close(self, ignore_errors):
        self.may_close.wait()
        self.driver.streams.remove(self)
        self.on_halt()

    def _run(self):
        if self not in self.driver.streams:
            return
        paces = [h.pace * h.rate / self.rate * (h in self.driver.plugged) for h in self.hardware]
        if min(paces) and not self.halted:
            self.call_back()
        self.driver.loop.call_later(self.frames / self.rate / (min(paces) or 1), self._run)

    def call_back(self):
        buffers = [self._capture().tobytes()] if self.microphone else []
        if self.speaker:
            buffers.append(memoryview(bytearray(4 * self.frames * self.speaker.outputs)))
        self.callback(*buffers, self.frames, None, self.status)
        if self.speaker:
            frames = np.frombuffer(buffers[-1], np.float32).reshape(self.frames, -1)
            self.speaker.played.append(frames[:, -1])
        self.position += self.frames

    def _capture(self):
        frames = np.zeros((self.frames, self.microphone.inputs), np.float32)
        times = (self.position + np.arange(self.frames)) / self.rate
        if self.microphone.hears:
            frames[:, -1] = self.microphone.hears(times)
        if self.microphone.echo and self.microphone.echo[0].played:
            speaker, delay, gain = self.microphone.echo
            sound, places = speaker.sound, np.rint((times - delay) * speaker.rate).astype(int)
            frames[:, -1] += gain * sound.take(places, mode="clip")
        return frames.clip(-1, 1)
