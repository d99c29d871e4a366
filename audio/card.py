"""PortAudio's streams. Their callbacks do nothing but move ready-made blocks between queues.

A callback runs on PortAudio's thread, and one that is late is heard as a click. So it takes no lock
and converts nothing. Blocks played and blocks captured go into one queue in the order in which they
happened, so the event loop can pair them for the echo canceller however late it comes.
"""

import gc
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from threading import Thread
from typing import Any, NamedTuple

import numpy as np

from .alsa_duplex import AlsaDuplex
from .devices import BLOCKS_PER_SECOND, Device, portaudio
from .errors import AudioError
from .resample import Resampler
from .samples import SPEAKER_RATE, Samples, silence

SPEAKER_BLOCK = SPEAKER_RATE // BLOCKS_PER_SECOND
BACKLOG_SECONDS = 5

# With less, a busy computer underruns, and each underrun moves the echo further off.
_LATENCY_SECONDS = 0.04
_BLOCK_SECONDS = 1 / BLOCKS_PER_SECOND
_CLOSE_SECONDS = 2.0
# On a busy computer, a new stream too can be given up, before its first block.
_SILENT_RESTARTS = 5
_open_streams: set[Any] = set()  # of every Card


class Block(NamedTuple):
    """10 ms for the speaker: at 24 kHz, in the device's format, and the filter's state before."""

    sound: Samples
    data: bytes
    resampler: Resampler


class Card:
    """An open speaker, and usually a microphone, each in its own format.

    Opening and closing block, and belong on the driver's thread. `on_block` is called on
    PortAudio's thread after each microphone block, and when a stream halts.
    """

    def __init__(self, on_block: Callable[[], object] = lambda: None) -> None:
        self.to_play: deque[Block] = deque()
        # What happened, in order: the samples of a block played, or the bytes of one captured.
        self.done: deque[Samples | bytes] = deque(maxlen=2 * BACKLOG_SECONDS * BLOCKS_PER_SECOND)
        self.blocks_played = self.blocks_captured = 0
        self.overflowed = False
        self.latency = 0.0
        self.microphone: Device
        self.speaker: Device
        self._on_block = on_block
        self._streams: list[Any] = []
        self._halted = False
        self._restarts: deque[int] = deque(maxlen=_SILENT_RESTARTS)  # `blocks_captured` at each

    def open(self, speaker: Device, microphone: Device | None = None) -> None:
        sd = portaudio()
        try:
            self.speaker = _usable(speaker, sd.check_output_settings)
            if microphone is None:
                self._start(sd.RawOutputStream, self._play, self.speaker)
                return
            self.microphone = _usable(microphone, sd.check_input_settings)
            if (microphone.rate, microphone.system) == (speaker.rate, speaker.system):
                # One stream has one clock, which keeps the echo where the canceller left it.
                self.latency = self._start_both(sd.RawStream)
            else:
                self.latency = self._start(sd.RawOutputStream, self._play, self.speaker).latency
                self._start(sd.RawInputStream, self._capture, self.microphone)
        except sd.PortAudioError as error:
            self.close()
            names = " and ".join(f"the {d.kind} {d.name!r}" for d in (microphone, speaker) if d)
            raise AudioError(
                f"Cannot open {names}: {error}. Close other programs that use sound, or choose "
                "another from `antiphon devices`."
            ) from error

    @property
    def alone(self) -> bool:
        """Whether closing this card would let PortAudio `rescan`."""
        return _open_streams <= set(self._streams) and not _application_has_streams()

    @property
    def needs_restart(self) -> bool:
        """On ALSA, PortAudio gives up a healthy stream if an underrun comes at a bad instant."""
        return self._halted and self._restarts.count(self.blocks_captured) < _SILENT_RESTARTS

    def restart(self) -> None:
        """With new streams: starting one again after its device has gone can abort the process.

        If no sound comes of several in a row, the watchdog takes over.
        """
        self._restarts.append(self.blocks_captured)
        self.close()
        self._halted = False
        self.open(self.speaker, self.microphone)

    def close(self) -> None:
        while self._streams:
            # A stream whose sound server died can hang for ever. It is then left behind.
            closing = Thread(None, _close, "antiphon-close", [self._streams.pop()], daemon=True)
            closing.start()
            closing.join(_CLOSE_SECONDS)

    def encode(self, sound: Samples) -> bytes:
        """Mono at the speaker's rate, as the speaker takes it."""
        return np.repeat(sound.clip(-1, 1), self.speaker.channels).tobytes()

    def _start_both(self, stream_class: Any) -> float:
        """Returns the speaker's latency."""
        pair = self.microphone, self.speaker
        if self.speaker.system != "ALSA":
            return self._start(stream_class, self._both, *pair).latency[1]
        # Given a block size, PortAudio would have added one block to its buffer.
        options = {"blocksize": 0, "latency": _latency(*pair) + _BLOCK_SECONDS}
        stream = self._start(stream_class, AlsaDuplex(self._both, *pair), *pair, **options)
        return stream.latency[1] + _BLOCK_SECONDS

    def _start(
        self, stream_class: Any, callback: Callable[..., None], *devices: Device, **options: float
    ) -> Any:
        numbers, channels = [d.number for d in devices], [d.channels for d in devices]
        usual = {"blocksize": devices[0].block_frames, "latency": _latency(*devices)}
        stream = stream_class(
            device=numbers if len(devices) == 2 else numbers[0],
            channels=channels if len(devices) == 2 else channels[0],
            samplerate=devices[0].rate,
            dtype="float32",
            callback=callback,
            finished_callback=self._halt,
            **usual | options,
        )
        self._streams.append(stream)
        _open_streams.add(stream)
        stream.start()
        return stream

    def _halt(self) -> None:
        self._halted = True
        self._on_block()

    def _both(self, captured: Any, to_play: Any, frames: int, time: Any, status: Any) -> None:
        self._play(to_play, frames, time, status)
        self._capture(captured, frames, time, status)

    def _play(self, buffer: Any, frames: int, time: Any, status: Any) -> None:
        try:
            sound, buffer[:], _ = self.to_play.popleft()
        except IndexError:
            sound, buffer[:] = silence(SPEAKER_BLOCK), bytes(len(buffer))
        self.done.append(sound)
        self.blocks_played += 1

    def _capture(self, buffer: Any, frames: int, time: Any, status: Any) -> None:
        self.done.append(bytes(buffer))
        self.blocks_captured += 1
        self.overflowed |= status.input_overflow
        self._on_block()


def rescan() -> None:
    """PortAudio lists devices only when it starts, and a restart would close every stream."""
    if not _open_streams and not _application_has_streams():
        sd = portaudio()
        with suppress(sd.PortAudioError):  # the last restart failed, so it is not running
            sd._terminate()
        try:
            sd._initialize()
        except sd.PortAudioError as error:
            raise AudioError(f"PortAudio cannot start: {error}.") from error


def _application_has_streams() -> bool:
    """`sounddevice` keeps no list of them, but each refers to its class."""
    sd = portaudio()
    with suppress(RuntimeError, AttributeError, sd.PortAudioError):
        if not sd.get_stream().active:
            sd.stop()  # `sounddevice.play` leaves its stream open once it has finished
    classes: list[type] = [sd._StreamBase] if hasattr(sd, "_StreamBase") else []
    for parent in classes:  # which grows to hold every descendant
        classes += parent.__subclasses__()
    return any(
        # One that failed to open has no latency, and lives on in its error's traceback.
        hasattr(stream, "latency") and not stream.closed and stream not in _open_streams
        for stream in gc.get_referrers(*classes)
        if type(stream) in classes
    )


def _close(stream: Any) -> None:
    stream.close(ignore_errors=True)
    _open_streams.remove(stream)


def _latency(*devices: Device) -> float:
    return max(_LATENCY_SECONDS, *(d.least_latency for d in devices))


def _usable(device: Device, check: Callable[..., None]) -> Device:
    """Stereo will do, as sound servers claim dozens of channels. Some hardware insists on all."""
    with suppress(portaudio().PortAudioError):
        check(device.number, channels=min(device.channels, 2), samplerate=device.rate)
        return replace(device, channels=min(device.channels, 2))
    return device
