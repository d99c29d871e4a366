"""Removing the speaker's sound from the microphone's.

WebRTC's canceller subtracts echo well once it has settled. Until then it lets bursts of echo
through, and it silences the user: for seconds on headphones, where it has nothing to learn from.
So a coarse model of the echo's power judges whether a frame holds anything besides echo, and
stands in for the canceller wherever that is plainly wrong.
"""

from collections import deque
from typing import NamedTuple

import numpy as np
from pywebrtc_audio import EchoCanceller as WebRtcCanceller

from .echo_delay import (
    BACKGROUND,
    HISTORY,
    LIKELY,
    POSSIBLE,
    WINDOW,
    Comparison,
    EchoSearch,
    Match,
    best_match,
)
from .echo_model import VOICE_BAND, EchoModel
from .samples import Samples, silence

FRAME = 256
"""Samples in a frame, 16 ms. The output is one frame late."""

TAPER = np.sin(np.pi * (np.arange(2 * FRAME, dtype=np.float32) + 0.5) / (2 * FRAME))
FADE_IN = TAPER[:FRAME] ** 2

# In digital silence WebRTC's filters decay to denormal floats, which are over ten times slower.
_DITHER = (1e-9 * np.sin(np.arange(FRAME) ** 2)).astype(np.float32)

SILENT = 1e-7 * FRAME  # The energy of a frame at -70 dBFS,
AUDIBLE = 3e-5 * FRAME  # and at -45 dBFS.

# A frame is not just echo if this share of its power is beyond the model's ceiling,
NEAR = 0.15
NEAR_DISPUTED = 0.25  # or this share, when WebRTC's canceller removed nearly all of it.
CLEAR = 4.0  # A resonance may lift an echo over the ceiling, but not over this many times it.
SIBILANCE = slice(112, None)  # From 3.5 kHz up.

LOUDER = 6.5  # The strength of match at which what was let through is the known echo,
UNMASKED = 0.8  # if it is also this share of the strength in the whole microphone.
USUAL = 6_400  # The latest echo, in samples, that WebRTC's canceller is left to find by itself.
LEFT = 0.03  # What the mask leaves of an echo's amplitude.

# In frames:
LINGER = 180  # How long after the last sound its echo may still arrive.
TAIL = 25  # How long a room is taken to ring, in half-duplex.
FIRST_ECHO = 26  # How long to wait for an echo of the first sound before trusting the microphone.
ENOUGH = 5  # How much of a sound shows whether it is an echo.
PROBATION = 140  # How much has to be played before even the latest echo would have been found.
WORD = 12  # How long a sound in the room is taken to go on for, under the echo.
UNSTABLE = 2_500  # Four new echoes in this time mean that it cannot be followed.


class Cleaned(NamedTuple):
    sound: Samples
    """The frame without its echo."""
    near: bool = True
    """Whether it seems to hold more than echo."""
    clear: bool = True
    """Whether that is beyond doubt."""
    hiss: float = 0.0
    """The power beyond the echo's that is too high to count as `near`, as an "s" is."""


class EchoCanceller:
    """Takes a frame of the microphone and of what was played meanwhile, at 16 kHz.

    It may give a microphone frame back as it is, so the caller must not write to one again.
    """

    def __init__(self) -> None:
        self._webrtc = _Reframed()
        self._search = EchoSearch()
        self._model: EchoModel | None = None  # None until an echo is found.
        self._delay = self._head_start = 0
        self._mic = _History(BACKGROUND)
        self._unexplained = _History(WINDOW)
        self._played = _History(HISTORY)
        self._last_mic = self._overlap = silence(FRAME)
        self._chose_webrtc = False
        self._clock = self._frames_played = 0
        self._near_run: int = 0
        self._someone_else = False  # Whether a sound was heard that had not been played.
        self._first_sound: int | None = None
        self._last_sound = self._last_near = self._last_surprise = -LINGER
        self._last_change = self._last_source = self._last_doubt = -LINGER
        self._change_is_new = False
        self._changes: deque[int] = deque(maxlen=4)

    @property
    def unstable(self) -> bool:
        """Whether the echo has lately changed faster than it can be learned."""
        changes = self._changes
        return len(changes) == changes.maxlen and self._clock - changes[0] < UNSTABLE

    @property
    def echoing(self) -> bool:
        """Whether something that was played may be reaching the microphone now."""
        return self._clock - self._last_sound < self._delay // FRAME + TAIL

    def process(self, mic: Samples, played: Samples, *, hushed: bool = False) -> Cleaned:
        """If `hushed`, the microphone has had only the room's noise of late, and so no echo."""
        self._remember(mic, played)
        untouched, self._last_mic = self._last_mic, mic
        if self._clock - self._last_sound >= LINGER:
            return Cleaned(untouched)

        if self._model is None and (
            self._frames_played >= PROBATION or (hushed and self._first_echo_is_past)
        ):
            # There is no echo, as on headphones and most phone lines, until the search finds one.
            if self._search_is_due(hushed):
                self._locate_echo()
            return Cleaned(untouched)

        webrtc = self._webrtc.process(mic, self._played.last(FRAME, before=self._head_start))
        hiss = 0.0
        if self._model is None:
            near = clear = not self._awaiting_echo
            # Its comfort noise can be louder than a quiet microphone.
            quieter = float(webrtc.dot(webrtc)) <= float(untouched.dot(untouched))
            sound = self._choose(webrtc, untouched, use_webrtc=quieter and not near)
        else:
            energy = float(webrtc.dot(webrtc))
            removed = energy < 0.1 * float(untouched.dot(untouched))
            masked, near, clear, hiss = self._mask(self._model, webrtc_hears_echo=removed)
            # Where they differ, one of the two has lost the user or let echo through.
            want_louder = self._clock - self._last_near < WORD
            louder = energy > float(masked.dot(masked))
            sound = self._choose(webrtc, masked, use_webrtc=louder == want_louder)
        if self._search_is_due(hushed):
            self._locate_echo()
        return Cleaned(sound, near, clear, hiss)

    def found_new_echo(self) -> bool:
        """Whether what was just let through is an echo after all. If so, it is learned.

        While an echo is still to be expected, so is a sound that only may be one.
        """
        if self._clock - self._last_sound >= LINGER:
            return False
        self._locate_echo()
        if self._model is None:
            return self._frames_played < PROBATION and self._clock - self._last_doubt <= WORD
        # A louder echo is where it always was, but shows in what the mask lets through.
        played = self._played.last(HISTORY, FRAME)
        match = best_match(self._unexplained.last(WINDOW), played)
        if match.strength > LOUDER and abs(match.delay - self._delay) < FRAME:
            # So does the trace of echo around a voice, but less well than before the mask.
            unmasked = best_match(self._mic.last(WINDOW, FRAME), played)
            if match.strength > UNMASKED * unmasked.strength:
                self._learn_afresh()
        return self._clock - self._last_change <= WORD

    @property
    def _awaiting_echo(self) -> bool:
        return not (self._first_sound is None or self._someone_else or self._first_echo_is_past)

    @property
    def _first_echo_is_past(self) -> bool:
        return self._clock - (self._first_sound or self._clock) > FIRST_ECHO

    def _remember(self, mic: Samples, played: Samples) -> None:
        self._clock += 1
        self._mic.add(mic)
        self._played.add(played)
        energy = float(played.dot(played))
        if energy > SILENT:
            self._last_sound = self._clock
        if energy > AUDIBLE:
            self._frames_played += 1
            self._first_sound = self._first_sound or self._clock

    def _mask(self, model: EchoModel, *, webrtc_hears_echo: bool) -> Cleaned:
        """Keep only the frequencies that are too loud to be echo, and learn from the rest."""
        # Half a frame early, so that the model is never behind an echo's onset.
        source = self._played.last(2 * FRAME, max(0, self._delay - FRAME // 2))
        spectra = np.fft.rfft(np.array((self._mic.last(2 * FRAME), source)) * TAPER)
        powers = np.square(np.abs(spectra))
        heard, played = powers[0], powers[1]
        ceiling = model.ceiling(played)
        if float(source.dot(source)) > AUDIBLE / 30:
            self._last_source = self._clock
        # Echo seldom reaches its ceiling. Once someone is heard, half of it will do.
        lowered = 0.5 * ceiling
        if self._clock - self._last_near >= WORD // 2:
            self._near_run = 0
        echo = heard
        # A reply may be too short to learn from, but its echo ends all the same.
        if model.ready or self._clock - self._last_source > TAIL:
            echo = np.minimum(heard, lowered if self._near_run >= 3 else ceiling)
        share = NEAR_DISPUTED if webrtc_hears_echo else NEAR
        near = _beyond(heard, echo) > share
        clear = near and _beyond(heard, np.minimum(heard, CLEAR * ceiling)) > NEAR
        hiss = float((heard - echo)[SIBILANCE].sum()) / FRAME**2

        if near:
            self._last_near = self._clock
            self._near_run += 1
        if self._last_source == self._clock:
            if near:
                self._last_surprise = self._clock  # Not just noise in one of the reply's pauses.
            elif self._clock - self._last_near > WORD:
                model.learn(echo, played)

        if self._clock - self._last_near < WORD:
            kept = np.sqrt(np.maximum(1 - lowered / (heard + 1e-12), LEFT**2))
            sound = np.fft.irfft(spectra[0] * kept) * TAPER
            masked, self._overlap = self._overlap + sound[:FRAME], sound[FRAME:]
        else:
            masked, self._overlap = self._mic.last(FRAME, FRAME) * LEFT, silence(FRAME)
        self._unexplained.add(masked if self._clock - self._last_near < 2 else silence(FRAME))
        return Cleaned(masked, near, clear, hiss)

    def _search_is_due(self, hushed: bool) -> bool:
        if self._first_sound is None:
            return False
        if self._model is None:
            if hushed or self._clock - self._last_sound > HISTORY // FRAME:
                return False  # There is nothing to look for, or nothing to find it in.
            if self._awaiting_echo:
                return self._clock % 2 == 0
            return self._clock % (8 if self._frames_played < PROBATION else 32) == 0
        settled = self._model.mature and self._clock - self._last_surprise > WORD
        return self._clock % (256 if settled else 16) == 0

    def _locate_echo(self) -> None:
        # The silence from before the microphone opened is not the room's.
        heard = min(max(self._clock * FRAME, WINDOW), BACKGROUND)
        comparison = Comparison(self._mic.last(heard), self._played.last(HISTORY))
        match = comparison.sharpest()
        if self._search.accepts(match, self._clock * FRAME):
            self._follow(match.delay)
        elif self._model is None:  # The delay of a tone is too rough to move a known echo by.
            notes = comparison.same_notes()
            if notes.strength > LIKELY:
                self._follow(notes.delay)
            elif max(match.strength, notes.strength) > POSSIBLE or (
                comparison.faint and comparison.sounding_frames and self._is_of_first_word(match)
            ):
                self._last_doubt = self._clock
            elif heard > WINDOW and comparison.sounding_frames >= ENOUGH:
                self._someone_else = True

    def _is_of_first_word(self, match: Match) -> bool:
        """An echo is first heard as the first thing played, which makes a weak match suspect."""
        return 0 <= self._clock - match.delay // FRAME - (self._first_sound or 0) <= FIRST_ECHO

    def _follow(self, delay: int) -> None:
        """Take up the echo's delay, which moves as the clocks drift or a device's buffer slips."""
        jumped = abs(delay - self._delay) > 2 * FRAME
        self._delay = delay
        # WebRTC's canceller looks only half a second back, so a later echo is brought closer.
        if not 0 <= delay - self._head_start <= USUAL:
            self._head_start = delay - USUAL // 4 if delay > USUAL else 0
        if self._model is None or (jumped and not self._model.mature):
            self._learn_afresh()
        elif jumped:
            if self._clock - self._last_surprise <= WORD:
                self._last_change, self._change_is_new = self._clock, True
        elif self._change_is_new and self._clock - self._last_change >= WINDOW // FRAME:
            # Two onsets can match by chance, but only an echo is there again in the next window.
            self._changes.append(self._clock)
            self._change_is_new = False

    def _learn_afresh(self) -> None:
        self._model = EchoModel()
        self._last_source = self._clock
        self._unexplained = _History(WINDOW)
        self._last_change, self._change_is_new = self._clock, True

    def _choose(self, webrtc: Samples, masked: Samples, *, use_webrtc: bool) -> Samples:
        sound, other = (webrtc, masked) if use_webrtc else (masked, webrtc)
        if use_webrtc != self._chose_webrtc:
            sound = np.add(other, FADE_IN * (sound - other))
        self._chose_webrtc = use_webrtc
        return sound


def _beyond(heard: Samples, echo: Samples) -> float:
    """The share of the power heard that the echo does not account for."""
    total = float(heard.dot(VOICE_BAND))
    return (total - float(echo.dot(VOICE_BAND))) / (total + 1e-20)


class _Reframed:
    """WebRTC's canceller, which works on 10 ms and lags by 8, on whole frames and one late."""

    BLOCK = 160

    def __init__(self) -> None:
        self._canceller = WebRtcCanceller()
        self._mic = self._played = np.zeros(0, np.float32)
        self._done = np.zeros(FRAME // 2, np.float32)

    def process(self, mic: Samples, played: Samples) -> Samples:
        mic, played = mic + _DITHER, played + _DITHER
        mic, played = np.concatenate((self._mic, mic)), np.concatenate((self._played, played))
        whole = len(mic) // self.BLOCK * self.BLOCK
        self._mic, self._played = mic[whole:], played[whole:]
        done = np.concatenate((self._done, self._canceller.process(mic[:whole], played[:whole])))
        self._done = done[FRAME:]
        return done[:FRAME]


class _History:
    """The latest samples, kept in a longer buffer so that they seldom have to be moved."""

    def __init__(self, length: int) -> None:
        self._kept = self._end = length + FRAME
        self._buffer = np.zeros(2 * self._kept, np.float32)

    def add(self, frame: Samples) -> None:
        if self._end == len(self._buffer):
            self._buffer[: self._kept] = self._buffer[self._kept :]
            self._end = self._kept
        self._buffer[self._end : self._end + FRAME] = frame
        self._end += FRAME

    def last(self, count: int, before: int = 0) -> Samples:
        return self._buffer[self._end - before - count : self._end - before]
