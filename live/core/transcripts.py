"""The server's word on the user's speech: transcripts, and with server detection, its bounds.

Words that name their turn simply go there. Some servers name none, and signal neither the start
nor the end of speech. Then both are worked out from what only the core knows: which turns still
lack their words, what the user talked over, and what our own listener hears.
"""

import math
from dataclasses import dataclass

from .draft import Draft
from .floor import Floor
from .inputs import SpeechBegan, SpeechOver, UserText
from .plan import Plans
from .replies import Replies
from .reporter import Reporter
from .turns import Turns

PIECE_WAIT = 1.5
"""On a model that signals no end of speech, this long without a new word is taken for it."""
LONGEST_ACTIVITY = 600.0
END_WAIT = 20.0
"""Seconds that the server gets to end an utterance once the voice or the microphone has stopped."""
NOTICE_WAIT = 5.0
"""Seconds that the server gets to show that it has heard what our own listener has."""


@dataclass(eq=False, repr=False)
class Transcripts:
    _report: Reporter
    _plans: Plans
    _turns: Turns
    _replies: Replies
    _floor: Floor

    def __post_init__(self) -> None:
        self._server_signals = False
        self._doubted_start = False
        self._speech_ends_by = 0.0
        self._notice_by: float | None = None

    @property
    def awaits_server(self) -> bool:
        """Our own listener has heard speech, of which the server has yet to give a sign."""
        return self._notice_by is not None

    def signalled(self, signal: SpeechBegan | SpeechOver) -> None:
        if not self._plans.current.server_detects:
            return  # an echo of what we have said ourselves
        self._server_signals, self._notice_by = True, None
        self._doubted_start = isinstance(signal, SpeechBegan) and self._floor.hears_noise
        if isinstance(signal, SpeechOver):
            self._floor.end_speech(offset=signal.offset)
        elif not self._doubted_start:
            self._start(LONGEST_ACTIVITY)

    def voice_confirmed(self) -> None:
        """With server detection: our own listener is sure that someone is speaking."""
        self._floor.sound_is_speech()
        if self._floor.speaking:
            self._floor.speaking.note_voice(None)
        self._notice_by = None if self._floor.speaking or self._doubted_start else math.inf
        if self._doubted_start:
            self._start(LONGEST_ACTIVITY)
        elif any(turn.spared for turn in self._turns.open):
            self._floor.cut("speech")
        if self._server_signals:
            self._speech_ends_by = self._report.now() + LONGEST_ACTIVITY

    def voice_stopped(self, at: float) -> None:
        """The server tells of an end only after a silence of its own: before we do, or after."""
        if turn := self._floor.speaking:
            turn.note_voice(at)
        elif (turn := self._turns.newest) and turn.voice_stopped is None:
            told_at = turn.timing.speech_ended
            if not turn.end_is_exact and told_at is not None and at <= told_at:
                turn.note_voice(at)

    def voice_ended(self) -> None:
        self._speech_ends_by = min(self._speech_ends_by, self._report.now() + END_WAIT)
        if self._notice_by:
            self._notice_by = self._report.now() + NOTICE_WAIT

    def add(self, words: UserText) -> Draft | None:
        """Return the turn that they are of, unless that is long gone."""
        self._notice_by = None
        if words.turn is None:
            turn = self._owner() or self._unannounced()
            if turn is self._turns.newest:
                self._replies.transcribed(turn)
        elif (turn := self._turns.spoken_turn(words.turn)) is None:
            return None
        if turn is self._floor.speaking and not self._server_signals:
            self._speech_ends_by = self._report.now() + PIECE_WAIT
        turn.describe_words(has_gap=words.has_gap, final=words.whole and not words.provisional)
        self._turns.add_transcript(turn, words.text, whole=words.whole)
        return turn

    def add_last(self, words: UserText) -> Draft | None:
        """From a closing connection. The provider has let go of the sound that these stand for."""
        is_whole = words.turn is not None and words.whole and not words.provisional
        return self.add(words) if is_whole else None

    def tick(self, now: float) -> None:
        if self._plans.current.server_detects and now > self._speech_ends_by:
            self._floor.end_speech()
        if self._notice_by and now > self._notice_by:
            self._notice_by = None
            message = 'The server did not notice some speech. turn_detection="client" would have.'
            self._report.problem("speech_overlooked", message)

    def _start(self, longest: float) -> Draft:
        self._doubted_start = False
        self._speech_ends_by = self._report.now() + longest
        return self._floor.start_speech()

    def _unannounced(self) -> Draft:
        if self._plans.current.server_detects:
            return self._start(PIECE_WAIT)
        return self._turns.newest or self._turns.begin(self._plans.current)

    def _owner(self) -> Draft | None:
        plan, speaking, last = self._plans.current, self._floor.speaking, self._turns.last_spoken
        lacking = [turn for turn in self._turns.open if turn.transcribed < turn.utterances]
        if lacking and lacking[0] is not speaking:
            return lacking[0]
        if speaking:
            too_soon = plan.transcribes_late and not plan.server_detects
            is_late = too_soon and speaking.utterances == 1 and last and last.awaits_transcript
            return last if is_late else speaking
        spoken = [turn for turn in self._turns.open if turn.utterances or turn.maybe_spoken]
        newest = spoken[-1] if spoken else None
        if not plan.server_detects:
            return newest or last
        if newest and not (newest.interrupted or newest.spared or self._doubted_start):
            in_progress = newest.awaits_transcript or self._replies.live_for(newest)
            return newest if in_progress or self._server_signals else None
        return last if self._server_signals and last and last.awaits_transcript else None
