"""When to duck a reply, and when an utterance starts and ends. Durations are in frames.

Speech is confirmed well after it began, so frames are kept while waiting, and the start carries
them. A duck always ends: in that start, when the sound stops, or when it has gone on for too long
to be the beginning of speech.
"""

from collections import deque

from .cues import Cue, Duck, Notice, Restore, Speech, SpeechEnd, SpeechStart
from .settings import ClientDetection

FRAMES_PER_SECOND = 62.5
LEAD_IN = 25  # Sent from before the first sign of a voice, for a soft onset.
LONGEST_PRE_ROLL = 190
PAUSE = 20  # A sound that stops for this long is over, and the reply is restored.
LONGEST_DUCK = 94


class Utterance:
    """Follows one utterance, from the quiet before it to its end."""

    def __init__(self, settings: ClientDetection) -> None:
        self._settings = settings
        self._pre_roll: deque[bytes] = deque(maxlen=LONGEST_PRE_ROLL)
        self._sounding = 0  # Since the first sign of a voice.
        self._quiet = 0  # Since the latest.
        self._ducked = 0  # Since the duck. It goes on counting after a duck that lasted too long.
        self._length = 0

    @property
    def open(self) -> bool:
        return self._length > 0

    def wait(self, pcm: bytes, *, noticed: bool, model_speaking: bool) -> list[Cue]:
        """Take a frame that may turn out to be part of the utterance."""
        self._pre_roll.append(pcm)
        self._quiet = 0 if noticed else self._quiet + 1
        was_ducking = self._ducking
        if self._quiet >= PAUSE:
            self._sounding = self._ducked = 0
        elif noticed or self._sounding:
            self._sounding += 1
            if self._ducked or (noticed and model_speaking):
                self._ducked += 1
        if self._ducking == was_ducking:
            return []
        return [Duck() if self._ducking else Restore()]

    def start(self, *, model_speaking: bool) -> list[Cue]:
        longest = int(self._settings.max_utterance * FRAMES_PER_SECOND) - 1
        frames = list(self._pre_roll)[-min(max(self._sounding, PAUSE) + LEAD_IN, longest) :]
        self._length, self._quiet = len(frames), 0
        start = SpeechStart(b"".join(frames))
        return [Duck(), start] if model_speaking and not self._ducking else [start]

    def extend(self, pcm: bytes, *, voice: bool) -> list[Cue]:
        """Take a frame of the open utterance. The last cue is `SpeechEnd` if that ended it."""
        self._length += 1
        self._quiet = 0 if voice else self._quiet + 1
        silence, limit = self._quiet / FRAMES_PER_SECOND, self._settings.max_utterance
        if silence >= self._settings.silence:
            return [Speech(pcm), SpeechEnd(silence)]
        if self._length + 1 > limit * FRAMES_PER_SECOND:
            message = f"The utterance was ended at its greatest length, {limit:g} s."
            return [Speech(pcm), Notice("utterance_too_long", message), SpeechEnd(silence)]
        return [Speech(pcm)]

    @property
    def _ducking(self) -> bool:
        return 0 < self._ducked <= LONGEST_DUCK
