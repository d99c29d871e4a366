"""A caller: the microphone and the speaker of a session, with a mouth, an ear and a keypad.

Its sound goes the way that a person's does, through the canceller, the detector and the wire. One
tick of 10 ms on the event loop's clock moves both sides, so on a virtual clock a call takes no
waiting. A person knows from the words when a reply is over. A caller asks the session instead, so
it does not talk into the pause while a tool runs.
"""

import asyncio
import math
from collections.abc import Callable, Iterable
from typing import Protocol, cast

import numpy as np

from ..audio.protocol import KEYS, AudioHost
from ..audio.reference import Reference
from ..audio.samples import MIC_RATE, SPEAKER_RATE, Samples, silence
from ..live.errors import ConfigurationError, SessionClosed, require
from .sounds import DEFAULT_VOICE, MURMUR, Speech, sound_of
from .surroundings import Surrounding, in_order
from .words import contains, words_in

TICK = 0.01
BEAT = 0.4
"""Seconds that a caller leaves after the agent's last word."""
PATIENCE = 5.0
"""Seconds for which it waits on an agent that shows no sign of having heard."""
KEY_SECONDS = 0.2

_MIC_BLOCK = round(TICK * MIC_RATE)
_SPEAKER_BLOCK = round(TICK * SPEAKER_RATE)


class MissedCue(AssertionError):
    """The reply that the caller was to break into never came, or ended too soon."""


class _Session(AudioHost, Protocol):
    """What a session's host tells beyond what a microphone needs."""

    @property
    def awaits_user(self) -> bool: ...
    @property
    def words_heard(self) -> str: ...


class Caller:
    """Pass it to `connect` as `audio`, then await what it is to do, one thing at a time.

    Args:
        where: A `NoisyRoom`, `OpenSpeakers` or a `PhoneLine`, or several.
        voice: One of Piper's `en_US-*-medium` voices.
        seed: Chooses the noise and the lost packets. Any but 0 also varies a spoken text.
    """

    is_recorded = True
    """So the session waits for its turn models, as it does for a file."""

    def __init__(
        self,
        where: Surrounding | Iterable[Surrounding] = (),
        *,
        voice: str = DEFAULT_VOICE,
        seed: int = 0,
        echo_cancellation: bool = True,
    ) -> None:
        self.echo_cancellation = echo_cancellation
        self._voice, self._seed = voice, seed
        chance = np.random.default_rng(seed)
        self._effects = [each.effect(chance) for each in in_order(where)]
        self._mouth = silence(0)
        self._host: _Session | None = None
        self._waiting: dict[asyncio.Future[None], Callable[[], object]] = {}
        self._used = self._ended = False
        self._now = self._busy_at = 0.0
        """On the sound's own clock, as are the rest."""
        self._reply_began: float | None = None
        """Of the reply to what the caller last said, or of the greeting."""
        self._was_audible = self._expects_reply = False

    @property
    def ended(self) -> bool:
        """Whether either side has hung up."""
        return self._ended

    async def say(self, speech: Speech) -> None:
        """Speak at once, and return when it is said: a text, a `Path`, or 16 kHz mono samples."""
        await self._speak(await sound_of(speech, self._voice, self._seed))
        self._await_new_reply()

    async def wait_reply(self) -> None:
        """Return once the agent has finished and it is the caller's turn, or the call is over."""

        def is_my_turn() -> bool:
            unanswered = self._expects_reply and self._reply_began is None
            return self._now - self._busy_at >= (PATIENCE if unanswered else BEAT)

        await self._until(is_my_turn)
        self._await_new_reply()
        self._expects_reply = False

    async def wait_into_reply(self, after: float | str) -> None:
        """Return so many seconds after the reply's first sound, or once those words are heard."""
        check_cue(after)

        def has_come() -> bool:
            if self._reply_began is None or not (self._host and self._host.playback.audible):
                return False
            if isinstance(after, str):
                return contains(self._host.words_heard, after)
            return self._now - self._reply_began >= after

        def is_past() -> bool:
            return self._now - self._busy_at >= (PATIENCE if self._reply_began is None else BEAT)

        await self._until(lambda: has_come() or is_past())
        self._connected()
        if not has_come():
            cue = repr(after) if isinstance(after, str) else f"{after:g} s"
            if self._reply_began is None:
                raise MissedCue(f"The caller waited for {cue} of a reply, but none came.")
            raise MissedCue(f"The caller waited for {cue} of the reply, but it ended first.")

    async def interrupt(self, speech: Speech, after: float | str = 1.0) -> None:
        """Speak over the reply, `after` so many seconds of it, or after those words."""
        sound = await sound_of(speech, self._voice, self._seed)
        await self.wait_into_reply(after)
        await self._speak(sound)
        self._await_new_reply()

    async def murmur(self, after: float | str = 1.0, speech: Speech = MURMUR) -> None:
        """Say "uh-hmm" over the reply, and expect it to go on."""
        sound = await sound_of(speech, self._voice, self._seed)
        await self.wait_into_reply(after)
        await self._speak(sound)

    async def stay_silent(self, seconds: float) -> None:
        """Say nothing for so many seconds of the call."""
        until = self._now + seconds
        await self._until(lambda: self._now >= until)

    async def press(self, keys: str) -> None:
        """Press each of a telephone's keys in turn."""
        check_keys(keys)
        for key in keys:
            await self._until(lambda: True)
            self._connected().key_pressed(key)
            await self.stay_silent(KEY_SECONDS)
        self._await_new_reply()

    def hang_up(self) -> None:
        """End the call at once."""
        self._ended, self._host = True, None
        self._wake()

    # The session's side

    async def open(self) -> None:
        require(not self._used, "This Caller has been used: make one for each session.")
        self._used = True

    async def run(self, host: AudioHost) -> None:
        loop, reference = asyncio.get_running_loop(), Reference(_MIC_BLOCK)
        self._host = host = cast(_Session, host)
        due = loop.time()
        try:
            while not self._ended:
                reference.add(host.playback.pull(_SPEAKER_BLOCK))
                due += TICK
                await asyncio.sleep(due - loop.time())
                mic, played = self._next_block(), reference.take()
                for effect in self._effects:
                    mic = effect(mic, played)
                host.captured(mic.clip(-1, 1) if self._effects else mic, played)
                self._listen(host)
                self._wake()
        finally:
            self.hang_up()

    async def close(self) -> None:
        self.hang_up()

    def _next_block(self) -> Samples:
        if not len(self._mouth):
            return silence(_MIC_BLOCK)
        block, self._mouth = self._mouth[:_MIC_BLOCK], self._mouth[_MIC_BLOCK:]
        return np.concatenate((block, silence(_MIC_BLOCK - len(block))))

    def _listen(self, host: _Session) -> None:
        self._now += TICK
        audible = host.playback.audible
        if audible and not self._was_audible and self._reply_began is None:
            self._reply_began = self._now
        self._was_audible = audible
        if audible or len(self._mouth) or not host.awaits_user:
            self._busy_at = self._now

    def _await_new_reply(self) -> None:
        """A reply that is still sounding was not stopped, and is not the answer."""
        self._reply_began, self._expects_reply = None, True

    async def _speak(self, sound: Samples) -> None:
        self._mouth = np.concatenate((self._mouth, sound))
        await self._until(lambda: not len(self._mouth))
        if len(self._mouth):
            raise SessionClosed("The call ended before the caller had spoken.")

    def _connected(self) -> AudioHost:
        if self._host is None:
            raise SessionClosed("The call has ended.")
        return self._host

    async def _until(self, condition: Callable[[], object]) -> None:
        """Or until the call has ended. It is looked at in each tick, without waking any task."""
        require(self._used, "Pass the Caller to `connect` as `audio` first.")
        if not self._ended:
            self._waiting[woken := asyncio.get_running_loop().create_future()] = condition
            try:
                await woken
            finally:
                del self._waiting[woken]

    def _wake(self) -> None:
        for woken, condition in self._waiting.items():
            if not woken.done() and (self._ended or condition()):
                woken.set_result(None)


def check_cue(after: object) -> None:
    is_a_time = isinstance(after, int | float) and 0 <= after < math.inf
    if not (is_a_time or (isinstance(after, str) and words_in(after))):
        raise ConfigurationError(f"after takes seconds, or words of the reply, not {after!r}.")


def check_seconds(what: str, seconds: object) -> None:
    is_a_time = isinstance(seconds, int | float) and 0 < seconds < math.inf
    require(is_a_time, f"{what} takes a positive number of seconds, not {seconds!r}.")


def check_keys(keys: object) -> None:
    require(
        isinstance(keys, str) and keys and set(keys) <= KEYS,
        'Keys are a text of 0 to 9, *, # and A to D, such as "1234#".',
    )
