"""Sound that the application carries itself, as to a phone line or a browser.

The speaker is far away, and tells nothing of what it has played. So a tick of 20 ms stands in for
its clock, and the reply is sent only a few blocks ahead of that: enough to ride out jitter, and
little enough to know roughly what was heard. What has been sent cannot be taken back, so a cut asks
the far side to drop it. A pause lets it play out, with a fade after it, and then sends nothing.

A far side that returns marks does tell. The tick still sets the pace, but the marks say what was
heard, so the reply can be sent further ahead.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import AudioError
from .marks import Mark, Marks
from .metronome import TICK, ticking
from .protocol import KEYS, AudioHost
from .reference import Reference
from .resample import Resampler
from .samples import (
    MIC_RATE,
    SPEAKER_RATE,
    Samples,
    as_mulaw,
    as_pcm16,
    from_mulaw,
    from_pcm16,
    silence,
    to_mulaw,
    to_pcm16,
)

_MIC_BLOCK = round(TICK * MIC_RATE)
_SPEAKER_BLOCK = round(TICK * SPEAKER_RATE)
_LEAD_BLOCKS = 4  # sent early, so that jitter on the way does not starve the far side
_MARKED_LEAD_BLOCKS = 8
_STALL_SECONDS = 0.3  # how overdue the far side's sound may be before it counts as silence
_LONGEST_PACE_SECONDS = 2.0  # a larger piece is a recording, not a live stream
_BUFFER_SECONDS = 5  # each way: before the session is active, and for a slow reader
_MOST_EARLY_KEYS = 64

_CODECS = {
    "pcm16": (2, as_pcm16, from_pcm16, to_pcm16),
    "mulaw": (1, as_mulaw, from_mulaw, to_mulaw),
}


@dataclass(frozen=True)
class ClearBuffer:
    """The reply was cut: tell the far side to drop the sound that it has not yet played."""


Piece: TypeAlias = bytes | ClearBuffer | Mark


class StreamAudio:
    """Mono sound in and out as bytes, at one `rate` and `encoding`. Use it on the event loop.

    Pass what the far side says to `feed`. `async for` gives what to send back: bytes in 20 ms
    pieces, paced in real time while there is something to say, and `ClearBuffer` on a barge-in.
    It ends when the session does. With `marks`, it also gives a `Mark` now and then, whose name the
    far side is to return to `played`.
    """

    def __init__(
        self,
        rate: int = MIC_RATE,
        encoding: Literal["pcm16", "mulaw"] = "pcm16",
        *,
        echo_cancellation: bool = True,
        marks: bool = False,
    ) -> None:
        if encoding not in _CODECS:
            raise AudioError(f"Unknown encoding {encoding!r}: use 'pcm16' or 'mulaw'.")
        if not 4_000 <= rate <= 192_000:
            raise AudioError(f"The rate must be from 4000 to 192000 Hz, not {rate}.")
        self.echo_cancellation = echo_cancellation
        self._rate = rate
        self._width, self._as_bytes, self._decode, self._encode = _CODECS[encoding]
        self._host: AudioHost | None = None
        self._used, self._sessions = False, 0
        self._hung_up = asyncio.Event()
        self._failure: Exception | None = None

        self._fed = bytearray()
        self._fed_too_early = False
        self._early_keys: deque[str] = deque(maxlen=_MOST_EARLY_KEYS)
        self._resample_mic = Resampler(rate, MIC_RATE)
        self._mic = silence(0)
        self._patience = 0.0  # seconds until the far side counts as silent
        # At the microphone's rate, what is sent needs no second resampling to be the reference.
        self._sends_reference = rate == MIC_RATE
        self._reference = Reference(_MIC_BLOCK, rate if self._sends_reference else SPEAKER_RATE)
        self._silence = silence(_MIC_BLOCK if self._sends_reference else _SPEAKER_BLOCK)

        self._resample_speaker = Resampler(SPEAKER_RATE, rate)
        self._ahead: deque[Samples] = deque()  # sent, and not yet due to be played
        self._marks = Marks() if marks else None
        self._lead = _MARKED_LEAD_BLOCKS if marks else _LEAD_BLOCKS
        self._outgoing: deque[Piece] = deque()
        self._readable = asyncio.Event()

    # The application's side

    def feed(self, data: bytes | bytearray | memoryview | NDArray[Any]) -> None:
        """Take the far side's sound, in a piece of any size: bytes, or an array of samples."""
        try:
            data = data if type(data) is bytes else self._as_bytes(data)
        except (TypeError, ValueError) as error:
            raise AudioError(str(error)) from None
        if self._hung_up.is_set():
            return
        self._fed += data
        second = self._rate * self._width
        if self._host:
            self._patience = _STALL_SECONDS + min(len(data) / second, _LONGEST_PACE_SECONDS)
            self._capture(self._host)
        elif (excess := len(self._fed) - _BUFFER_SECONDS * second) > 0:
            del self._fed[: excess - excess % self._width]
            self._fed_too_early = True

    def press(self, key: str) -> None:
        """The far side has pressed a telephone's key."""
        if key not in KEYS:
            raise AudioError("A key is one of 0 to 9, *, # and A to D.")
        if self._host:
            self._host.key_pressed(key)
        else:
            self._early_keys.append(key)

    def played(self, name: str) -> None:
        """The far side has returned a mark."""
        if self._marks:
            self._marks.returned(name)

    async def __aiter__(self) -> AsyncIterator[Piece]:
        while self._outgoing or not self._hung_up.is_set():
            if self._outgoing:
                yield self._outgoing.popleft()
            else:
                self._readable.clear()
                await self._readable.wait()

    def hang_up(self) -> None:
        """The far side has gone: end the session."""
        self._host = None
        self._hung_up.set()
        self._readable.set()

    # The session's side

    async def open(self) -> None:
        self._sessions += 1
        if self._used:
            raise AudioError("This StreamAudio has been used: make one for each session.")
        self._used = True

    async def run(self, host: AudioHost) -> None:
        if self._hung_up.is_set():
            return
        loop = asyncio.get_running_loop()
        self._host = host
        host.playback.on_cut = lambda: self._clear(host)
        host.playback.on_stale = lambda: loop.call_soon(self._send_ahead, host)
        if self._fed_too_early:
            message = f"Only the last {_BUFFER_SECONDS} s of sound fed while connecting were kept."
            host.problem("audio_dropped", message)
        try:
            self.feed(b"")
            while self._early_keys:
                host.key_pressed(self._early_keys.popleft())
            self._tick()
            with ticking(self._tick, self._fail):
                await self._hung_up.wait()
        finally:
            self.hang_up()
        if self._failure:
            raise self._failure

    async def close(self) -> None:
        self._sessions -= 1
        if self._sessions <= 0:  # a session that `open` refused must not end another's call
            self.hang_up()

    def _fail(self, error: Exception) -> None:
        self._failure = error
        self.hang_up()

    def _capture(self, host: AudioHost) -> None:
        most = self._rate // 25 * self._width  # so that the resampler's plans stay small
        while size := min(most, len(self._fed) - len(self._fed) % self._width):
            sound = self._resample_mic(self._decode(self._fed[:size]))
            del self._fed[:size]
            self._mic = np.concatenate((self._mic, sound)) if len(self._mic) else sound
            while len(self._mic) >= _MIC_BLOCK:
                block, self._mic = self._mic[:_MIC_BLOCK], self._mic[_MIC_BLOCK:]
                host.captured(block, self._reference.take())

    def _tick(self) -> None:
        if not (host := self._host):
            return
        if self._ahead or not host.playback.at_rest:
            if not self._ahead:
                self._send_block(host)
            self._send_ahead(host)
        self._reference.add(self._ahead.popleft() if self._ahead else self._silence)
        # Many lines send nothing in a pause, but it takes silence to end an utterance.
        self._patience -= TICK
        while self._patience < 0 and self._reference:
            host.captured(silence(_MIC_BLOCK), self._reference.take())

    def _send_ahead(self, host: AudioHost) -> None:
        while len(self._ahead) < self._lead and host.playback.has(_SPEAKER_BLOCK):
            self._send_block(host)

    def _send_block(self, host: AudioHost) -> None:
        playback, marks = host.playback, self._marks
        unheard = max(len(self._ahead), marks.unconfirmed if marks else 0)
        block = playback.pull(_SPEAKER_BLOCK, ahead=unheard * _SPEAKER_BLOCK)
        if playback.paused:
            sounds = bool(block.any())
        elif marks:  # silence would need marks of its own, and the reply a last one
            sounds = block is not silence(_SPEAKER_BLOCK)
        else:
            sounds = playback.audible or playback.written > playback.heard
        sent = self._resample_speaker(block) if sounds else self._silence
        self._ahead.append(sent if self._sends_reference else block)
        if sounds:
            self._put(host, self._encode(sent))
        if marks:
            was_overdue = marks.overdue
            if mark := marks.after_block(sent=sounds):
                self._put(host, mark)
            if marks.overdue and not was_overdue:
                message = "The line returns no marks, so what was heard is judged by the clock."
                host.problem("marks_overdue", message)

    def _put(self, host: AudioHost, piece: Piece) -> None:
        if len(self._outgoing) * TICK >= _BUFFER_SECONDS:
            self._outgoing.clear()
            message = f"{_BUFFER_SECONDS} s of the reply were dropped: nothing is reading them."
            host.problem("audio_dropped", message)
        self._outgoing.append(piece)
        self._readable.set()

    def _clear(self, host: AudioHost) -> None:
        host.playback.pull(_SPEAKER_BLOCK)  # the fade, which would be a blip after the clearing
        self._resample_speaker = Resampler(SPEAKER_RATE, self._rate)
        self._ahead.clear()
        if self._marks:
            self._marks.cleared()
        self._outgoing.clear()
        self._outgoing.append(ClearBuffer())
        self._readable.set()
