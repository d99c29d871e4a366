"""Brings the microphone's sound to the core, by way of the listener.

The listener needs NumPy and a voice detector, which are slow to load and cost CPU on every block.
A raw session that leaves detection to others needs neither, so both wait until a block must be
listened to.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ...vad.cues import Cue
from ...vad.settings import ClientDetection
from ..core.plan import Detection
from .bus import Bus
from .driver import Driver
from .tap import Tap

if TYPE_CHECKING:
    from ...audio import Playback, Samples
    from ...vad.listener import Listener


class LazyListener:
    """The core's `Detector`."""

    def __init__(self, detection: Detection, *, echo_cancellation: bool) -> None:
        self._detection = detection
        self._echo_cancellation = echo_cancellation
        self._listener: Listener | None = None

    def load(self) -> "Listener":
        if self._listener is None:
            from ...vad.listener import Listener

            own = self._detection if isinstance(self._detection, ClientDetection) else None
            settings = own or ClientDetection(barge_in=getattr(self._detection, "barge_in", True))
            self._listener = Listener(settings, echo_cancellation=self._echo_cancellation)
        return self._listener

    def abandon(self) -> None:
        if self._listener:
            self._listener.abandon()

    def conclude(self) -> Sequence[Cue]:
        return ()

    def reset(self) -> None:
        if self._listener:
            self._listener.reset()

    def hear_again(self, pcm: bytes) -> Sequence[Cue]:
        return self.load().hear_again(_samples(pcm))

    def level_of(self, pcm: bytes) -> float:
        return _level(_samples(pcm))


class Capture:
    """An `AudioHost`. In a raw session the sound comes through `push` instead."""

    def __init__(self, driver: Driver, listener: LazyListener, bus: Bus, tap: Tap | None) -> None:
        self._driver = driver
        self._listener = listener
        self._bus = bus
        self._tap = tap
        self._latest: tuple[Samples, Samples | None] | None = None
        self._odd_byte = b""

    @property
    def playback(self) -> "Playback":
        assert self._driver.playback, "only a session with `audio=` has a host"
        return self._driver.playback

    @property
    def levels(self) -> tuple[float, float]:
        mic, played = self._latest or (None, None)
        return (0.0 if self._driver.core.microphone.muted else _level(mic)), _level(played)

    def captured(self, mic: "Samples", played: "Samples | None") -> None:
        with self._driver as core:
            if core.ended:
                return
            heard = self._listener.load().feed(mic, played, model_speaking=core.playout.audible)
            self._latest = mic, played
            taken = core.hear(heard.clean, heard.cues)
            if self._tap:
                quiet = mic * 0, bytes(len(heard.clean))
                self._tap.sound(*((mic, heard.clean) if taken else quiet), played)

    def push(self, pcm: bytes) -> None:
        if self._odd_byte or len(pcm) & 1:
            pcm = self._odd_byte + pcm
            whole = len(pcm) & ~1
            pcm, self._odd_byte = pcm[:whole], pcm[whole:]
        with self._driver as core:
            if core.microphone.muted or not pcm:
                return
            if core.microphone.needs_cues:
                core.pushed(len(pcm))
                self.captured(_samples(pcm), None)
                return
            if self._tap:
                self._tap.sound(_samples(pcm), pcm, None)
            core.pass_on(pcm)

    def capture_lost(self) -> None:
        with self._driver as core:
            core.capture_lost()
        self._listener.reset()

    def problem(self, code: str, message: str) -> None:
        self._bus.report.problem(code, message)


def _samples(pcm: bytes) -> "Samples":
    from ...audio.samples import from_pcm16

    return from_pcm16(pcm)


def _level(samples: "Samples | None") -> float:
    if samples is None or not len(samples):
        return 0.0
    return math.sqrt(float(samples @ samples) / len(samples))
