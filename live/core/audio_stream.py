"""The continuous microphone of server detection, kept until what was said has been answered.

Only the server knows where the speech in it is, and says so late or not at all. So the newest
seconds are always kept, and all of it from the first sign of speech until the answer begins.
"""

import math

from .draft import Draft
from .kept_audio import LOSS, MAX_SECONDS, KeptAudio
from .link import Link
from .loudness import peak_of
from .ports import INPUT_BYTES_PER_SECOND
from .reporter import Reporter

LOOK_BACK = 10
"""Seconds that are kept even with no sign of speech, since not every model gives one."""
AUDIBLE = 330  # of 32,768: 40 dB below full scale
UNEXAMINED = 5.0
"""Seconds before the server's last sign of life whose audio it may not have looked at."""
CATCHING_UP = 1.0
"""Seconds that the server gets to find any speech in a burst."""


class AudioStream:
    def __init__(self, report: Reporter, link: Link) -> None:
        self._report = report
        self._link = link
        self._audio = KeptAudio()
        self._unanswered: dict[Draft, int | None] = {}
        """Where each utterance that the server has noticed ends, once it has."""
        self._connection_start = self._keep_all_until = 0
        self._caught_up_by, self._stop = 0.0, math.inf
        self.held = self._lost = self._paused = False

    @property
    def unanswered(self) -> list[Draft]:
        return list(self._unanswered)

    @property
    def holds_sound(self) -> bool:
        return peak_of(bytes(self._audio)) > AUDIBLE

    @property
    def position(self) -> int:
        return self._audio.end

    @property
    def waiting(self) -> bool:
        return self._audio.waiting

    @property
    def is_behind(self) -> bool:
        """There is sound that the server has yet to get, or has only just got in a burst."""
        return self._report.now() < self._caught_up_by or (self.waiting and self.holds_sound)

    def end_of(self, turn: Draft) -> int:
        """0 until the server has found it."""
        return self._unanswered.get(turn) or 0

    def push(self, pcm: bytes) -> None:
        audio = self._audio
        audio.append(pcm)
        self._paused = False
        self.flush()
        if self._unanswered or audio.end < self._keep_all_until or audio.waiting:
            if audio.keep_within(MAX_SECONDS) and not self._lost:
                self._lost = True
                self._report.problem("input_lost", LOSS)
        else:
            # On a link that has gone silent, nothing shows what the server has had.
            doubted = self._report.now() - self._link.alive_at + UNEXAMINED
            audio.keep_within(max(LOOK_BACK, min(doubted, MAX_SECONDS)))

    def pause(self, silence: float) -> None:
        """The server finds the end of speech in the audio, and may need some silence for that."""
        if self._audio.end and not self._paused:
            self.push(bytes(2 * int(silence * INPUT_BYTES_PER_SECOND / 2)))
            self._paused = True
            self.tell_if_paused()

    def tell_if_paused(self) -> None:
        if self._paused and (wire := self._link.wire):
            wire.pause_audio()

    def hold(self, held: bool) -> None:
        if held != self.held:
            self.held = held
            self._note_burst()
            self.flush()

    def stop_at(self, position: float) -> None:
        """What comes after this waits for something that was typed here."""
        if position != self._stop:
            self._stop = position
            self._note_burst()
            self.flush()

    def flush(self, until: float = math.inf) -> None:
        if (wire := self._link.wire) and not self.held:
            while self._audio.waiting and self._audio.taken < min(until, self._stop):
                wire.audio(self._audio.take())

    def speech_noticed(self, turn: Draft) -> None:
        self._unanswered[turn] = None

    def speech_ended(self, turn: Draft, offset: float | None) -> None:
        sent = int((offset or 0) * INPUT_BYTES_PER_SECOND)
        self._unanswered[turn] = self._connection_start + sent if sent else self._audio.end

    def answered(self, turn: Draft) -> None:
        if turn in self._unanswered or turn.maybe_spoken:
            self._audio.forget_before(self._unanswered.get(turn) or self._audio.end)
            self._unanswered = {t: end for t, end in self._unanswered.items() if t.id > turn.id}
            self._lost = False

    def forget(self, turn: Draft) -> None:
        if turn in self._unanswered:
            self.answered(turn)

    def forget_all_but(self, seconds: float) -> None:
        self._audio.keep_within(seconds)

    def take_latest(self, seconds: float) -> bytes:
        """Forget everything, and return the end of it."""
        audio = self._audio
        self.clear()
        audio.keep_within(seconds)
        return bytes(audio)

    def clear(self) -> None:
        self._audio, self._unanswered, self._keep_all_until = KeptAudio(), {}, 0

    def disconnected(self) -> None:
        self._audio.rewind()

    def connected(self) -> None:
        self._connection_start = self._audio.start
        # The server needs a moment to find the speech in what is now sent in a burst.
        self._keep_all_until = self._audio.end + LOOK_BACK * INPUT_BYTES_PER_SECOND
        self._note_burst()

    def _note_burst(self) -> None:
        if self.waiting and self.holds_sound:
            self._caught_up_by = self._report.now() + CATCHING_UP
