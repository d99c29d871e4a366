"""The continuous microphone of server detection, kept until what was said has been answered."""

import math
from collections.abc import Callable

from ..providers.gemini import encode as client
from ..providers.gemini.encode import INPUT_BYTES_PER_SECOND
from ..runtime.link import Link
from .draft import Draft
from .kept_audio import MAX_SECONDS, Tape
from .outbox import LOSS
from .substance import peak_of

LOOK_BACK = 10 * INPUT_BYTES_PER_SECOND
"""Kept even with no sign of speech, since not every model gives one."""
AUDIBLE = 330  # of 32,768: 40 dB below full scale
CROSSING = 5.0
"""Seconds before the server's last sign of life whose audio it may not have looked at."""


class Stream:
    def __init__(self, link: Link, problem: Callable[[str, str], None]) -> None:
        self._link = link
        self._problem = problem
        self._tape = Tape()
        self._unanswered: dict[Draft, int | None] = {}
        """Where each utterance that the server has noticed ends, once it has."""
        self._connection_start = 0
        self._keep_all_until = 0
        self._held = self._lost = self._paused = False

    @property
    def unanswered(self) -> list[Draft]:
        return list(self._unanswered)

    @property
    def holds_sound(self) -> bool:
        return peak_of(bytes(self._tape)) > AUDIBLE

    @property
    def position(self) -> int:
        return self._tape.end

    @property
    def waiting(self) -> bool:
        return self._tape.waiting

    def push(self, pcm: bytes) -> None:
        tape = self._tape
        tape.append(pcm)
        self._paused = False
        self.flush()
        if self._unanswered or tape.end < self._keep_all_until or tape.waiting:
            if tape.keep_within(MAX_SECONDS) and not self._lost:
                self._lost = True
                self._problem("input_lost", LOSS)
        else:
            # On a link that has gone silent, nothing shows what the server has had.
            doubted = min(self._link.silent_for + CROSSING, MAX_SECONDS)
            tape.keep_within(max(LOOK_BACK / INPUT_BYTES_PER_SECOND, doubted))

    def pause(self, silence: float) -> None:
        """The server finds the end of speech in the audio, and may ignore `audioStreamEnd`."""
        if self._tape.end and not self._paused:
            self.push(bytes(2 * int(silence * INPUT_BYTES_PER_SECOND / 2)))
            self._paused = True
            self._link.send(client.AUDIO_STREAM_END)

    def hold(self, held: bool) -> None:
        if held != self._held:
            self._held = held
            self.flush()

    def flush(self, until: float = math.inf) -> None:
        while self._tape.waiting and self._tape.taken < until and self._link.up and not self._held:
            self._link.send(client.audio(self._tape.take()))

    def speech_noticed(self, turn: Draft) -> None:
        self._unanswered[turn] = None

    def speech_ended(self, turn: Draft, offset: float | None) -> None:
        sent = int((offset or 0) * INPUT_BYTES_PER_SECOND)
        self._unanswered[turn] = self._connection_start + sent if sent else self._tape.end

    def answered(self, turn: Draft) -> None:
        if turn in self._unanswered or turn.maybe_spoken:
            self._tape.forget_before(self._unanswered.get(turn) or self._tape.end)
            self._unanswered = {t: end for t, end in self._unanswered.items() if t.id > turn.id}
            self._lost = False

    def forget(self, turn: Draft) -> None:
        if turn in self._unanswered:
            self.answered(turn)

    def forget_all_but(self, seconds: float) -> None:
        self._tape.keep_within(seconds)

    def take_latest(self, seconds: float) -> bytes:
        """Forget everything, and return the end of it."""
        tape = self._tape
        self.clear()
        tape.keep_within(seconds)
        return bytes(tape)

    def clear(self) -> None:
        self._tape, self._unanswered, self._keep_all_until = Tape(), {}, 0

    def disconnected(self) -> None:
        self._tape.rewind()

    def connected(self, typed_at: float, send_typed: Callable[[], None]) -> None:
        """A typed turn that waits is sent where it came in the stream."""
        self._connection_start = self._tape.start
        # The server needs a moment to find the speech in what is now sent in a burst.
        self._keep_all_until = self._tape.end + LOOK_BACK
        self.flush(until=typed_at)
        send_typed()
        self.flush()
        if self._paused:
            self._link.send(client.AUDIO_STREAM_END)
