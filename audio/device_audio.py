"""A real microphone and speaker, kept going whatever happens to them.

The speaker must not run dry while the event loop is busy, yet a barge-in must silence it at once.
So 300 ms are kept ready, and when playback changes its mind they are taken back and made anew.

A device that stops or changes its rate, and a new default, all have one cure: take back what was
not played, close the card, rescan and open another. The reply is still in `Playback`, and goes on
from where it was.
"""

import asyncio
from contextlib import suppress
from copy import copy

import numpy as np

from .card import BACKLOG_SECONDS, SPEAKER_BLOCK, Block, Card, rescan
from .devices import (
    BLOCKS_PER_SECOND,
    SILENT_MICROPHONE,
    Device,
    Kind,
    find_again,
    find_device,
)
from .driver import DriverHung, call_driver, release
from .errors import AudioError
from .playback import Playback
from .protocol import AudioHost
from .reference import Reference
from .resample import Resampler
from .samples import MIC_RATE, SPEAKER_RATE, Downmix
from .system_defaults import system_defaults
from .watchdog import Watchdog

_MIC_BLOCK = MIC_RATE // BLOCKS_PER_SECOND
_LEAD_BLOCKS = 30  # the event loop may be busy for this long before the speaker runs dry
_START_SECONDS = 3.0  # a Bluetooth headset takes two to change its mode
_RETRY_SECONDS = 1.0
_FOLLOW_SECONDS = 0.5
_ZERO_BLOCKS = 3 * BLOCKS_PER_SECOND


class DeviceAudio:
    """A microphone and a speaker: the system's defaults, or each by number or (part of a) name.

    A device that disappears, stalls or changes its rate is reopened, and the reply waits for it.
    One that was not chosen follows the system's default.
    """

    def __init__(
        self,
        input: int | str | None = None,
        output: int | str | None = None,
        *,
        echo_cancellation: bool = True,
    ) -> None:
        self.echo_cancellation = echo_cancellation
        self._wanted: dict[Kind, int | str | None] = {"microphone": input, "speaker": output}
        self._chosen: dict[Kind, Device] = {}
        self._on_default: set[Kind] = {kind for kind, way in self._wanted.items() if way is None}
        self._defaults: dict[Kind, object] = {}  # the system's, when the card was opened
        self._card = Card()
        self._wake = asyncio.Event()

    async def open(self) -> None:
        """Returns once sound is flowing."""
        try:
            await self._start(first_try=True)
        except DriverHung:
            raise
        except AudioError:
            # The device may be newer than PortAudio's list, or have changed rate on being opened.
            await self._start()

    async def run(self, host: AudioHost) -> None:
        while True:
            following = asyncio.create_task(self._default_changed(host))
            try:
                fault = await self._move_sound(host, until=following)
            finally:
                following.cancel()
            host.capture_lost()
            if fault:
                host.problem("device_lost", f"{fault} Reopening the sound devices.")
            else:
                host.problem("device_changed", f"{following.result()} Moving to it.")
            await self._reopen()
            microphone, speaker = self._card.microphone.name, self._card.speaker.name
            host.problem("device_reopened", f"Listening on {microphone!r}, playing on {speaker!r}.")

    async def close(self) -> None:
        await release(self._card.close)

    async def _move_sound(self, host: AudioHost, until: asyncio.Task[str]) -> str | None:
        """Carry blocks both ways. If the devices fail first, say how they did."""
        loop = asyncio.get_running_loop()
        card = self._card
        card.done.clear()
        card.overflowed = False
        capture, render = _Capture(card, host), _Render(card, host.playback, self._wake)
        watchdog = Watchdog(loop.time(), card.blocks_captured, card.blocks_played)
        while not (fault := watchdog.check(loop.time(), card.blocks_captured, card.blocks_played)):
            self._wake.clear()
            render.fill()
            capture.drain()
            if until.done():
                break
            await self._wait()
        render.take_back(keep=0)
        return fault

    async def _default_changed(self, host: AudioHost) -> str:
        """Wait until there is a new default to move to, and say of what."""
        if not self._defaults.keys() & self._on_default:
            await asyncio.Future[None]()
        while True:
            await asyncio.sleep(_FOLLOW_SECONDS)
            with suppress(AudioError):
                now = await call_driver(lambda: system_defaults(self._on_default))
                if changed := sorted(kind for kind in now if now[kind] != self._defaults.get(kind)):
                    news = f"The system has a new default {' and '.join(changed)}."
                    if await call_driver(lambda: self._card.alone):
                        return news
                    self._defaults |= now
                    why = "The call cannot move while this program has another sound stream open."
                    host.problem("device_not_followed", f"{news} {why}")

    async def _wait(self) -> None:
        """Until the next block, or for long enough to notice that none comes."""
        if self._card.needs_restart:
            with suppress(AudioError):
                await call_driver(self._card.restart)
        timer = asyncio.get_running_loop().call_later(0.1, self._wake.set)
        try:
            await self._wake.wait()
        finally:
            timer.cancel()

    async def _reopen(self) -> None:
        while True:
            with suppress(AudioError):
                return await self._start(or_default=True)
            await asyncio.sleep(_RETRY_SECONDS)

    async def _start(self, *, first_try: bool = False, or_default: bool = False) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:
            with suppress(RuntimeError):  # a stream that was left behind has outlived the loop
                loop.call_soon_threadsafe(self._wake.set)

        await call_driver(self._card.close)
        card = self._card = Card(wake)
        # Asked before the scan, so that a change between the two is seen later.
        self._defaults = await call_driver(lambda: system_defaults(set(self._wanted)))
        if not first_try or self._defaults.keys() & self._on_default:
            await call_driver(rescan)
        await call_driver(
            lambda: card.open(
                microphone=self._find("microphone", or_default),
                speaker=self._find("speaker", or_default),
            )
        )
        deadline = loop.time() + _START_SECONDS
        while not (card.blocks_captured and card.blocks_played):
            if loop.time() > deadline:
                await self.close()
                raise AudioError(
                    "The sound devices open, but do not run. Reconnect them, or choose others "
                    "from `antiphon devices`."
                )
            self._wake.clear()
            await self._wait()

    def _find(self, kind: Kind, or_default: bool) -> Device:
        wanted, chosen = self._wanted[kind], self._chosen.get(kind)
        try:
            device = find_again(chosen, wanted) if chosen else find_device(kind, wanted)
        except AudioError:
            if or_default:
                self._on_default.add(kind)
                return find_device(kind)
            raise
        if wanted is not None:
            self._chosen[kind] = device
            self._on_default.discard(kind)
        return device


class _Capture:
    """Hands the session each microphone block with the block that was played meanwhile."""

    def __init__(self, card: Card, host: AudioHost) -> None:
        self._card, self._host = card, host
        self._downmix = Downmix(card.microphone.channels)
        self._resample = Resampler(card.microphone.block_frames, _MIC_BLOCK)
        self._reference = Reference(_MIC_BLOCK)
        self._zero_blocks: int | None = 0  # None once there has been sound
        self._overflow_reported = False

    def drain(self) -> None:
        card, host = self._card, self._host
        if len(card.done) == card.done.maxlen:
            card.done.clear()
            host.capture_lost()
            message = f"Sound was lost: the event loop was blocked for over {BACKLOG_SECONDS} s."
            host.problem("audio_dropped", message)
        if card.overflowed and not self._overflow_reported:
            self._overflow_reported = True
            host.problem("audio_dropped", "The microphone skipped: this computer is too busy.")
        for _ in range(len(card.done)):
            block = card.done.popleft()
            if isinstance(block, bytes):
                self._hear(block)
            else:
                self._reference.add(block)

    def _hear(self, data: bytes) -> None:
        frames = np.frombuffer(data, np.float32).reshape(-1, self._card.microphone.channels)
        if self._zero_blocks is not None:
            self._zero_blocks = None if frames.any() else self._zero_blocks + 1
            if self._zero_blocks == _ZERO_BLOCKS:
                self._host.problem("microphone_silent", SILENT_MICROPHONE)
        self._host.captured(self._resample(self._downmix(frames)), self._reference.take())


class _Render:
    """Keeps blocks ready for the speaker, and makes them anew when playback changes its mind."""

    def __init__(self, card: Card, playback: Playback, wake: asyncio.Event) -> None:
        self._card, self._playback, self._wake = card, playback, wake
        self._resample = Resampler(SPEAKER_BLOCK, card.speaker.block_frames)
        self._latency = round(card.latency * SPEAKER_RATE)
        self._stale = False
        playback.on_stale = self._mark_stale

    def fill(self) -> None:
        queue = self._card.to_play
        if self._stale:
            self._stale = False
            # The callback may come at any moment, and must not find a hole in the speech.
            self.take_back(keep=any(block.sound.any() for block in list(queue)[:1]))
        for _ in range(_LEAD_BLOCKS - len(queue)):
            ahead = len(queue) * SPEAKER_BLOCK + self._latency
            sound = self._playback.pull(SPEAKER_BLOCK, ahead=ahead)
            before = copy(self._resample)
            queue.append(Block(sound, self._card.encode(self._resample(sound)), before))

    def take_back(self, keep: int) -> None:
        with suppress(IndexError):  # the callback took the last one first
            while len(self._card.to_play) > keep:
                self._resample = self._card.to_play.pop().resampler
                self._playback.rewind(1)

    def _mark_stale(self) -> None:
        self._stale = True
        self._wake.set()
