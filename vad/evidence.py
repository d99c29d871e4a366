"""Weighs the evidence, frame by frame, that someone is speaking.

No one sign is enough: a detector scores some noises as speech, a hum has a pitch, and an echo is a
real voice. So the last few hundred milliseconds of each sign are kept, and each question that the
listener asks is a different demand on them.

Most of a call is the room's noise, so the cheap signs come first, and a costly one is worked out
only when they leave the answer open.

Levels are in dB and count only against the room's noise or the sound's own peak, so nothing here
suits one microphone more than another. Durations are in frames of 16 ms.
"""

from collections import deque
from itertools import islice
from statistics import fmean
from typing import NamedTuple

import numpy as np

from ..audio.echo import FRAME, Cleaned
from ..audio.echo_delay import WINDOW
from ..audio.samples import Samples, silence
from . import pitch
from .detectors import WebRtc
from .levels import NoiseFloor, decibels, level_of, power_of
from .settings import VoiceDetector
from .timbre import Timbre

MEMORY = 40
ABOVE_NOISE = 6.0
HISS_ABOVE_NOISE = 12.0  # The noise is measured below 3 kHz, and may be stronger above.
ONSET = 6  # What a syllable may have before its vowel, such as the "n" of "no".
HISS_TO_VOWEL = 18  # Time enough for the "t" of "stop", and for its vowel to be judged.
# A syllable counts this much later, unless a hiss led it. The canceller needs that much of a sound
# to know it for an echo that it had not yet found.
RIPENING = 4


class _Vowel(NamedTuple):
    """The least that passes for a vowel when there is no clear pitch to follow."""

    frames: int
    fall: float
    """How far below the sound's peak any of them may be. A knock dies away faster."""
    score: float = 0.55
    periodicity: float = pitch.PERIODIC
    formants: float = 0.22
    """Their share of the power. A thud's power lies lower, and a cough's is spread."""
    fundamental: float = 0.02
    """Its share of the power. Voices with no clear pitch are low ones, unlike a bark or a clap."""


# The last falls as a knock does in a room that rings, so it has to be more plainly periodic.
CURT = (_Vowel(3, fall=3), _Vowel(4, fall=6), _Vowel(5, fall=9, periodicity=0.3))
# The vowel of "wait" is less open than those of "stop" and "no", but it lasts.
DRAWN = _Vowel(7, fall=9, score=0.8, periodicity=0.21, formants=0.08)
# Hardly anything but speech has a hiss and then a vowel, so less of each sign will do.
AFTER_HISS = _Vowel(3, fall=10, score=0.5, periodicity=0.21, fundamental=0)


class VoiceEvidence:
    def __init__(self, detector: VoiceDetector) -> None:
        self._first_stage = WebRtc()
        self._scores = _Scores(detector)
        self._noise = NoiseFloor()
        self._previous = silence(FRAME)
        self._last_mic, self._last_mic_level = self._previous, level_of(self._previous)
        # The newest frame comes first.
        self._levels = deque([-100.0] * MEMORY, MEMORY)
        self._pitches = deque([pitch.Pitch()] * 3, 3)
        self._timbres = deque([Timbre()], DRAWN.frames)
        self._vowels = deque[bool](maxlen=MEMORY)
        self._spoken_vowels = deque[bool](maxlen=MEMORY)  # Those that are not shrill.
        self._syllables = deque[bool](maxlen=MEMORY)
        self._unripe = deque[bool]()
        self._hisses = deque[bool](maxlen=HISS_TO_VOWEL)
        self._nears = deque[bool](maxlen=MEMORY)
        self._clears = deque[bool](maxlen=MEMORY)
        # Frames in a row.
        self._audible = self._noticed = self._hissing = self._hushed = self._mic_hushed = 0
        self._signless = 0  # With no vowel, syllable or hiss.

    def hear(self, mic: Samples, cleaned: Cleaned) -> None:
        """Take a frame, and what the echo canceller made of it."""
        sound, near, clear, hiss = cleaned
        earlier, earlier_level = self._last_mic, self._last_mic_level
        self._last_mic, self._last_mic_level = mic, (level := level_of(mic))
        floor = self._noise.follow(mic, level)
        # Speech may begin with the very first sample, before the room has been heard without it.
        quiet = floor if self._noise.frames > 60 else min(floor, -50)
        self._mic_hushed = self._mic_hushed + 1 if level <= quiet + ABOVE_NOISE else 0
        hidden_hiss = not near and decibels(hiss) > floor + HISS_ABOVE_NOISE
        if not (near or any(self._nears)):
            self._hushed = self._signless = 0
            self._levels.appendleft(floor)
            self._follow_hiss(hidden_hiss)
            self._forget_voice()  # Nothing but echo, as in most of a reply: spare the detectors.
            return
        if sound is not mic:  # A canceller with nothing to do passes on the frame before.
            level = earlier_level if sound is earlier else level_of(sound)
        self._levels.appendleft(level)
        # Detectors are deaf to quiet speech, so bring it to -20 dBFS, short of blowing up noise.
        gain = 10 ** (min(-20 - max(self._levels), max(-45 - floor, 10)) / 20)
        self._scores.add(sound, gain)

        self._nears.appendleft(near and level > floor + ABOVE_NOISE)
        audible = level > quiet + ABOVE_NOISE and (near or any(islice(self._nears, 6)))
        self._clears.appendleft(clear and audible)
        self._audible = self._audible + 1 if audible else 0
        loud = near and level > floor + ABOVE_NOISE + 2
        self._noticed = self._noticed + 1 if loud and self._first_stage.score(sound * gain) else 0

        may_hiss = decibels(power_of(sound)) > floor + HISS_ABOVE_NOISE
        self._hushed = 0 if audible or may_hiss or hidden_hiss else self._hushed + 1
        if not self.dormant:
            self._analyse(sound, audible=audible, may_hiss=may_hiss)
            self._follow_hiss(hidden_hiss or (may_hiss and self._timbres[0].hissing))
            self._weigh_vowel()
            self._weigh_syllable()
            sign = self._vowels[0] or self._syllables[0] or self._hisses[0]
            self._signless = 0 if sign else self._signless + 1
        self._previous = sound

    def forget(self) -> None:
        """Let nothing heard so far count as speech."""
        self._forget_voice()
        self._hisses.clear()
        self._hissing = 0

    def _forget_voice(self) -> None:
        self._vowels.clear()
        self._spoken_vowels.clear()
        self._syllables.clear()
        self._unripe.clear()
        self._clears.clear()
        self._audible = self._noticed = 0

    @property
    def mic_is_hushed(self) -> bool:
        """Whether all that the canceller would search for an echo is the room's noise."""
        return self._mic_hushed > WINDOW // FRAME

    @property
    def dormant(self) -> bool:
        """No sign of speech is remembered or on its way, so a quiet frame changes nothing."""
        return self._hushed > DRAWN.frames and self._signless > MEMORY

    @property
    def noticed(self) -> bool:
        """The first sign of a voice."""
        return self._noticed >= 2

    @property
    def clear_of_echo(self) -> bool:
        """Whether some of the sound was far too loud to be a stray piece of the echo."""
        return any(self._clears)

    @property
    def certain(self) -> bool:
        """Enough to stop a reply for: a short or clear syllable, hidden ones, or a hoarse one."""
        vowels = self._spoken_vowels  # A shrill voice has to go on for longer.
        return (
            _count(self._syllables, 1) > 0
            or (_count(vowels, 14) >= 5 and self._scored(14, 0.55))
            or (sum(self._vowels) >= 6 and self._scored(MEMORY, 0.6))
            or (self._hoarse and sum(vowels) >= 2)
        )

    @property
    def likely(self) -> bool:
        """Enough to open a turn when nothing is playing."""
        # A clipped word may have only two frames of vowel. So has the start of a hum, which lasts.
        vowels = 3 if self._pitches[0].period else 2
        return (
            _count(self._syllables, 1) > 0
            or (_count(self._vowels, 12) >= vowels and self._scored(12, 0.45))
            or self._hoarse
        )

    @property
    def continuing(self) -> bool:
        """Enough to keep a turn open: the consonants around a vowel count too."""
        # Speech that has sunk into the noise counts only if the detector is sure of it.
        audible = self._audible >= 3 and self._levels[0] > max(self._levels) - 30
        voiced = _count(self._vowels, 25) > 0 or _count(self._syllables, 25) > 0 or self._hoarse
        return (voiced or self._creaky) and self._scores.mean(1) > (0.45 if audible else 0.7)

    @property
    def _creaky(self) -> bool:
        """A voice that has lost its pitch, as many do in a sentence. Not a knock, nor a fan."""
        if self._audible < 6 or not self._scored(6, 0.7):
            return False
        levels = list(islice(self._levels, 16))
        return min(levels[:6]) > max(levels[:8]) - 12 and max(levels) - min(levels) > 8

    @property
    def _periods(self) -> list[float | None]:
        return [each.period for each in self._pitches]

    def _analyse(self, sound: Samples, *, audible: bool, may_hiss: bool) -> None:
        tone, timbre = pitch.Pitch(), Timbre()
        if audible or may_hiss:
            spectrum = pitch.spectrum(np.concatenate((self._previous, sound)))
            timbre = Timbre.of(spectrum)
            if audible:
                tone = pitch.measure(spectrum)
        self._pitches.appendleft(tone)
        self._timbres.appendleft(timbre)

    def _follow_hiss(self, hissing: bool) -> None:
        self._hissing = self._hissing + 1 if hissing else 0
        self._hisses.appendleft(self._hissing >= 3)

    def _weigh_vowel(self) -> None:
        """A vowel holds its pitch and its level. What was struck may ring, but it dies away."""
        levels = list(self._levels)
        held = levels[0] > max(max(levels) - 15, max(levels[:7]) - 9, max(levels[:3]) - 6)
        vowel = held and pitch.is_voice(*self._periods)
        self._vowels.appendleft(vowel)
        self._spoken_vowels.appendleft(vowel and not self._pitches[0].shrill)

    def _weigh_syllable(self) -> None:
        """Look for a vowel too brief, low or creaky for its pitch to be followed."""
        ripe = len(self._unripe) == RIPENING and self._unripe.pop()
        possible = self._audible > 0 and self._stands_alone(DRAWN)  # The least demand, to be quick.
        self._unripe.appendleft(possible and any(map(self._is_like, (*CURT, DRAWN))))
        self._syllables.appendleft(ripe or (any(self._hisses) and self._is_like(AFTER_HISS)))

    def _is_like(self, vowel: _Vowel) -> bool:
        """Whether the latest frames rose from quiet, hold their level and sound like this vowel."""
        if self._audible < vowel.frames:
            return False
        levels = list(self._levels)
        if min(levels[: vowel.frames]) <= max(levels) - vowel.fall:
            return False
        if not (self._stands_alone(vowel) and self._scored(vowel.frames, vowel.score)):
            return False
        timbre = Timbre.across(islice(self._timbres, vowel.frames))
        return (
            levels[0] > min(levels[:20]) + 15
            and fmean(each.periodicity for each in self._pitches) > vowel.periodicity
            and not pitch.is_hum(*self._periods)
            and timbre.formants > vowel.formants * timbre.whole
            and timbre.sibilance < 0.05 * timbre.whole  # Even a voiced cough is breathy.
            and timbre.fundamental > vowel.fundamental * timbre.whole
        )

    def _stands_alone(self, vowel: _Vowel) -> bool:
        """As a command does. Coughs, knocks and laughs come in a series."""
        return max(islice(self._levels, vowel.frames + ONSET, None)) <= max(self._levels) - 10

    def _scored(self, frames: int, score: float) -> bool:
        return self._scores.mean(frames) >= score

    @property
    def _hoarse(self) -> bool:
        """Speech whose pitch is absent or lost in noise: neither steady nor dying away."""
        if self._audible < 24 or not self._scored(24, 0.6):
            return False
        levels = list(islice(self._levels, 20))
        return 6 < max(levels) - min(levels) < 15


class _Scores:
    """A detector's, of the latest frames. It hears them only once its opinion is wanted."""

    def __init__(self, detector: VoiceDetector) -> None:
        self._detector = detector
        self._scores = deque([0.0] * MEMORY, MEMORY)  # The newest comes first.
        self._unscored = deque[tuple[Samples, float]](maxlen=MEMORY)

    def add(self, frame: Samples, gain: float) -> None:
        self._unscored.append((frame, gain))

    def mean(self, frames: int) -> float:
        while self._unscored:
            frame, gain = self._unscored.popleft()
            self._scores.appendleft(self._detector.score(frame * gain))
        return sum(islice(self._scores, frames)) / frames


def _count(signs: deque[bool], frames: int) -> int:
    return sum(islice(signs, frames))
