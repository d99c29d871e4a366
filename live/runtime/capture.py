"""Brings the microphone's sound to the core, by way of the listener.

The listener needs NumPy and a voice detector, which are slow to load and cost CPU on every block.
A raw session that leaves detection to others needs neither, so both wait until a block must be
listened to. So do the turn models.
"""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...vad.cues import Cue
from ...vad.questions import Question, Verdict
from ...vad.settings import ClientDetection
from ..core.conversation import Conversation
from ..core.plan import Detection
from ..core.ports import INPUT_BYTES_PER_SECOND
from .bus import Bus
from .driver import Driver
from .tap import Tap

if TYPE_CHECKING:
    from ...audio import Playback, Samples
    from ...vad.listener import Listener
    from .judging import Judging

LARGEST_BACKLOG = 0.6
"""Seconds of sound pushed at once, beyond which the listener would outrun every verdict."""


class LazyListener:
    """The core's `Detector`."""

    def __init__(
        self, detection: Detection, problem: Callable[[str, str], None], *, echo_cancellation: bool
    ) -> None:
        self._detection = detection
        self._problem = problem
        self._echo_cancellation = echo_cancellation
        self._listener: Listener | None = None
        self._looked_for_models = False
        self.judging: Judging | None = None

    def load_models(self) -> "Judging | None":
        """Begin to, if the session is to have the turn models."""
        if not self._looked_for_models and isinstance(self._detection, ClientDetection):
            from ...vad.shared_judge import judge_for
            from .judging import Judging

            shared = judge_for(self._detection)
            self.judging = shared and Judging(shared, self._problem)
        self._looked_for_models = True
        return self.judging

    def load(self) -> "Listener":
        if self._listener is None:
            from ...vad.listener import Listener

            own = self._detection if isinstance(self._detection, ClientDetection) else None
            settings = own or ClientDetection(barge_in=getattr(self._detection, "barge_in", True))
            self._listener = Listener(settings, echo_cancellation=self._echo_cancellation)
        return self._listener

    def close(self) -> None:
        """Its megabytes must not wait for the collector, which sees only a few small objects."""
        if self.judging:
            self.judging.stop()
        self._listener = None

    def abandon(self) -> None:
        if self._listener:
            self._listener.abandon()

    def conclude(self) -> Sequence[Cue]:
        return self._listener.conclude() if self._listener else ()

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
        self._backlog = self._pushed_at = 0.0

    @property
    def playback(self) -> "Playback":
        assert self._driver.playback, "only a session with `audio=` has a host"
        return self._driver.playback

    @property
    def awaits_user(self) -> bool:
        """Whether the agent has finished, or is reading digits, and nobody speaks."""
        return self._driver.core.awaits_user

    @property
    def words_heard(self) -> str:
        """Of the reply that is playing."""
        return self._driver.core.playout.words_playing

    @property
    def levels(self) -> tuple[float, float]:
        mic, played = self._latest or (None, None)
        return (0.0 if self._driver.core.microphone.is_off else _level(mic)), _level(played)

    def captured(self, mic: "Samples", played: "Samples | None") -> None:
        with self._driver as core:
            if core.ended:
                return
            listener, judged = self._listener.load(), core if self._can_judge(core) else None
            heard = listener.feed(mic, played, model_speaking=core.playout.audible, judged=judged)
            self._latest = mic, played
            taken = core.hear(heard.clean, heard.cues)
            if self._tap:
                quiet = mic * 0, bytes(len(heard.clean))
                self._tap.sound(*((mic, heard.clean) if taken else quiet), played)
            self._follow_question()

    def push(self, pcm: bytes) -> None:
        if self._odd_byte or len(pcm) & 1:
            pcm = self._odd_byte + pcm
            whole = len(pcm) & ~1
            pcm, self._odd_byte = pcm[:whole], pcm[whole:]
        with self._driver as core:
            if core.microphone.is_off or not pcm:
                return
            if core.microphone.needs_cues:
                self._note_pace(len(pcm) / INPUT_BYTES_PER_SECOND)
                core.pushed(len(pcm), hurried=self._backlog > LARGEST_BACKLOG)
                self.captured(_samples(pcm), None)
                return
            if self._tap:
                self._tap.sound(_samples(pcm), pcm, None)
            core.pass_on(pcm)

    def capture_lost(self) -> None:
        with self._driver as core:
            core.capture_lost()
        self._listener.reset()

    def key_pressed(self, key: str) -> None:
        with self._driver as core:
            if not core.ended:
                core.key_pressed(key)

    def problem(self, code: str, message: str) -> None:
        self._bus.report.problem(code, message)

    def close(self) -> None:
        self._listener.close()

    def _note_pace(self, seconds: float) -> None:
        """The backlog drains at twice real time, so that a burst after a stall is soon over."""
        now = self._bus.now()
        self._backlog = max(self._backlog - 2 * (now - self._pushed_at), 0) + seconds
        self._pushed_at = now

    def _can_judge(self, core: Conversation) -> bool:
        if self._backlog > LARGEST_BACKLOG or not core.microphone.is_open:
            return False
        judging = self._listener.load_models()
        return judging is not None and judging.is_available()

    def _follow_question(self) -> None:
        if judging := self._listener.judging:
            judging.follow(self._listener.load().question, self._judged)

    def _judged(self, question: Question, verdict: Verdict | None) -> None:
        def take(core: Conversation) -> None:
            if not core.ended:
                core.hear(b"", self._listener.load().answer(question, verdict))
                self._follow_question()

        self._driver.guarded(take)


def _samples(pcm: bytes) -> "Samples":
    from ...audio.samples import from_pcm16

    return from_pcm16(pcm)


def _level(samples: "Samples | None") -> float:
    if samples is None or not len(samples):
        return 0.0
    return math.sqrt(float(samples @ samples) / len(samples))
