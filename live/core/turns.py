"""The turn records: the open ones, and the newest of those that have completed.

An application builds its picture of the conversation from events, so they must add up to the
record. An id is never used twice, text that is replaced is first withdrawn, turns complete in
order and once, and whatever is learnt later comes as an amendment.
"""

from collections import deque
from collections.abc import Iterable

from ..events import (
    InterruptCause,
    Interrupted,
    TranscriptWithdrawn,
    TurnAmended,
    TurnCompleted,
    UserTranscript,
)
from ..memory import MAX_TURNS
from ..values import Turn
from .draft import Draft
from .plan import Plan
from .playout import Playout
from .reporter import Reporter

LATE_TRANSCRIPTS = 8
"""How many spoken turns back a transcript can still find its turn."""


class Turns:
    def __init__(
        self, report: Reporter, playout: Playout, earlier: Iterable[Turn], next_id: int
    ) -> None:
        self.completed = deque(earlier)
        self.open: list[Draft] = []
        self.next_id = next_id
        self._report = report
        self._playout = playout
        self._spoken: deque[Draft] = deque(maxlen=LATE_TRANSCRIPTS)
        self._wordless: deque[Draft] = deque(maxlen=LATE_TRANSCRIPTS)
        """Older than those, and still without their words. A seed has to make up for that."""

    @property
    def newest(self) -> Draft | None:
        return self.open[-1] if self.open else None

    @property
    def last_spoken(self) -> Draft | None:
        """The newest completed turn that a late transcript could be about."""
        return self._spoken[-1] if self._spoken else None

    @property
    def first_unfinished_id(self) -> int:
        return self.open[0].id if self.open else self.next_id

    @property
    def untranscribed(self) -> list[Draft]:
        """The latest turns whose speech has no words yet, unless it was itself refused."""
        latest = (*self._wordless, *self._spoken, *self.open)
        kept = (turn for turn in latest if turn.answered or turn.outcome[0] != "rejected")
        return [turn for turn in kept if turn.lacks_words and not turn.words_are_blocked]

    def spoken_turn(self, id: int) -> Draft | None:
        latest = (*self.open, *self._spoken, *self._wordless)
        return next((turn for turn in latest if turn.id == id), None)

    def record(self, turn: Draft, *, once_played: bool = False) -> Turn:
        """The turn as it stands, or as it will once what is queued has been heard."""
        heard = turn.played_text or self._playout.heard_text(turn.id, once_played=once_played)
        return turn.record(heard)

    def is_held_back(self, turn: Draft) -> bool:
        return self._playout.withholds(turn.id)

    def begin(self, plan: Plan, *, maybe_spoken: bool = False) -> Draft:
        self.open.append(Draft(self.next_id, self._report.wall_time(), plan, maybe_spoken))
        self.next_id += 1
        return self.open[-1]

    def withdraw(self, turn: Draft) -> None:
        """Nothing was said after all."""
        self.open.remove(turn)
        self._playout.release(turn.id)

    def add_transcript(self, turn: Draft, text: str, *, whole: bool) -> None:
        """Speech that was sent again is transcribed again, in the same words or in others."""
        turn.add_transcript(text, whole=whole)
        text, shown, report = turn.user_text, turn.shown, self._report
        if not shown.startswith(text) or (whole and text != shown):
            if not text.startswith(shown):
                shown = ""
                report.emit(TranscriptWithdrawn("user", at=report.now(), turn_id=turn.id))
            turn.show_transcript()
            report.emit(UserTranscript(text.removeprefix(shown), at=report.now(), turn_id=turn.id))
        self.amend(turn)

    def withdraw_reply(self, turn: Draft) -> None:
        if turn.text if turn.passed_text is None else turn.passed_text:
            self._report.emit(TranscriptWithdrawn("model", at=self._report.now(), turn_id=turn.id))
        turn.forget_reply()
        self._playout.release(turn.id)

    def mark_interrupted(self, turn: Draft, cause: InterruptCause) -> None:
        if not turn.interrupted and turn.completed_at is None:
            self.interrupt(turn, cause)

    def interrupt(self, turn: Draft, cause: InterruptCause) -> None:
        turn.interrupt()
        self._report.emit(Interrupted(cause, at=self._report.now(), turn_id=turn.id))

    def note_first_sound(self) -> None:
        for turn in self.open if self._playout.audible else ():
            if turn.timing.first_audio_played is None and self._playout.has_begun(turn.id):
                turn.time(first_audio_played=self._report.now())

    def complete_oldest(self) -> Draft:
        turn = self.open.pop(0)
        turn.complete(self._report.wall_time(), self._playout.release(turn.id))
        if turn.utterances or turn.maybe_spoken:
            if len(self._spoken) == LATE_TRANSCRIPTS and self._spoken[0].lacks_words:
                self._wordless.append(self._spoken[0])
            self._spoken.append(turn)
        self.completed.append(record := self.record(turn))
        self._report.emit(TurnCompleted(record, at=self._report.now(), turn_id=turn.id))
        return turn

    def amend(self, turn: Draft) -> None:
        """Announce what has changed, if the turn has completed."""
        if turn.completed_at is None or not self.completed:
            return
        record = self.record(turn)
        for index in range(len(self.completed) - 1, -1, -1):
            if self.completed[index].id == turn.id:
                self.completed[index] = record
                break
        self._report.emit(TurnAmended(record, at=self._report.now(), turn_id=turn.id))

    def release_oldest(self) -> list[Turn]:
        return [self.completed.popleft() for _ in range(len(self.completed) - MAX_TURNS)]

    def take_no_late_transcripts(self) -> None:
        self._spoken.clear()
        self._wordless.clear()
