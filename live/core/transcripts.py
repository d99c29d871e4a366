"""The server's word on the user's speech: transcripts, and with server detection, its bounds."""

import math
from collections.abc import Callable

from ..events import TranscriptWithdrawn, UserTranscript
from ..providers.gemini.decode import VoiceActivity
from ..providers.gemini.router import Router
from ..runtime.bus import Bus
from .draft import Draft
from .floor import Floor
from .plan import Plan
from .turns import Book

PIECE_WAIT = 1.5
"""On a model that signals no end of speech, this long without a new word is taken for it."""
LONGEST_ACTIVITY = 600.0
END_WAIT = 20.0
"""Seconds that the server gets to end an utterance once the voice or the microphone has stopped."""
NOTICE_WAIT = 5.0
"""Seconds that the server gets to show that it has heard what our own listener has."""


class Transcripts:
    def __init__(
        self, plan: Callable[[], Plan], bus: Bus, book: Book, router: Router, floor: Floor
    ) -> None:
        self._plan = plan
        self._bus = bus
        self._book = book
        self._router = router
        self._floor = floor
        self._server_signals = False
        self._doubted_start = False
        self._speech_ends_by = 0.0
        self._notice_by: float | None = None

    def activity(self, signal: VoiceActivity) -> None:
        if not self._plan().server_detects:
            return  # an echo of our own marks
        self._server_signals, self._notice_by = True, None
        self._doubted_start = signal.started and self._floor.hears_noise
        if not signal.started:
            self._floor.end_speech(offset=signal.offset)
        elif not self._doubted_start:
            self._start(LONGEST_ACTIVITY)

    def voice_confirmed(self) -> None:
        """With server detection: our own listener is sure that someone is speaking."""
        self._notice_by = None if self._floor.speaking or self._doubted_start else math.inf
        if self._doubted_start:
            self._start(LONGEST_ACTIVITY)
        elif any(turn.spared for turn in self._book.open):
            self._floor.cut()
        if self._server_signals:
            self._speech_ends_by = self._bus.now() + LONGEST_ACTIVITY

    def voice_ended(self) -> None:
        self._speech_ends_by = min(self._speech_ends_by, self._bus.now() + END_WAIT)
        if self._notice_by:
            self._notice_by = self._bus.now() + NOTICE_WAIT

    def add(self, piece: str) -> Draft:
        self._notice_by = None
        turn = self._owner() or self._unannounced()
        if turn is self._floor.speaking and not self._server_signals:
            self._speech_ends_by = self._bus.now() + PIECE_WAIT
        turn.add_transcript(piece)
        self._show(turn)
        if turn is self._book.newest:
            self._router.moved_on(turn)
        self._book.amend(turn)
        return turn

    def tick(self, now: float) -> None:
        if self._plan().server_detects and now > self._speech_ends_by:
            self._floor.end_speech()
        if self._notice_by and now > self._notice_by:
            self._notice_by = None
            message = 'The server did not notice some speech. turn_detection="client" would have.'
            self._bus.problem("speech_overlooked", message)

    def _show(self, turn: Draft) -> None:
        """Speech that was sent again is transcribed again, in the same words or in others."""
        text, now = turn.user_text, self._bus.now()
        if turn.shown.startswith(text):
            return
        if not text.startswith(turn.shown):
            turn.shown = ""
            self._bus.emit(TranscriptWithdrawn("user", at=now, turn_id=turn.id))
        piece, turn.shown = text.removeprefix(turn.shown), text
        self._bus.emit(UserTranscript(piece, at=now, turn_id=turn.id))

    def _start(self, longest: float) -> Draft:
        self._doubted_start = False
        self._speech_ends_by = self._bus.now() + longest
        return self._floor.start_speech()

    def _unannounced(self) -> Draft:
        if self._plan().server_detects:
            return self._start(PIECE_WAIT)
        return self._book.newest or self._book.begin(self._plan().settings)

    def _owner(self) -> Draft | None:
        plan, speaking, last = self._plan(), self._floor.speaking, self._book.last_spoken
        lacking = [turn for turn in self._book.open if turn.transcribed < turn.utterances]
        if lacking and lacking[0] is not speaking:
            return lacking[0]
        if speaking:
            # Such a model transcribes nothing before the end mark, so this is an earlier turn's.
            too_soon = plan.profile.whole_transcripts and not plan.server_detects
            is_late = too_soon and speaking.utterances == 1 and last and last.awaits_transcript
            return last if is_late else speaking
        spoken = [turn for turn in self._book.open if turn.utterances or turn.maybe_spoken]
        newest = spoken[-1] if spoken else None
        if not plan.server_detects:
            return newest or last
        if newest and not (newest.interrupted or newest.spared or self._doubted_start):
            in_progress = newest.awaits_transcript or self._router.live_for(newest)
            return newest if in_progress or self._server_signals else None
        return last if self._server_signals and last and last.awaits_transcript else None
