"""The turn records: the open ones, and the newest of those that have completed."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from ..events import TurnAmended, TurnCompleted
from ..memory import MAX_TURNS
from ..runtime.bus import Bus
from ..values import Settings, Turn
from .draft import Draft
from .playout import Speaker

TRANSCRIPT_WAIT = 1.0
"""Seconds for which a turn that is otherwise complete waits for the user's transcript."""


class Book:
    def __init__(self, bus: Bus, speaker: Speaker, earlier: Iterable[Turn], next_id: int) -> None:
        self.turns = deque(earlier)
        self.open: list[Draft] = []
        self.last_spoken: Draft | None = None
        """The newest completed turn that a late transcript could be about."""
        self.next_id = next_id
        self._bus = bus
        self._speaker = speaker

    @property
    def newest(self) -> Draft | None:
        return self.open[-1] if self.open else None

    @property
    def first_unfinished_id(self) -> int:
        return self.open[0].id if self.open else self.next_id

    def begin(self, settings: Settings) -> Draft:
        self.open.append(draft := Draft(self.next_id, self._bus.wall_time(), settings))
        self.next_id += 1
        return draft

    def withdraw(self, draft: Draft) -> None:
        """Nothing was said after all."""
        self.open.remove(draft)

    def release_oldest(self) -> list[Turn]:
        return [self.turns.popleft() for _ in range(len(self.turns) - MAX_TURNS)]

    def record(self, draft: Draft) -> Turn:
        return draft.record(self._speaker.heard)

    def record_ahead(self, draft: Draft) -> Turn:
        """The turn as it will stand once what is queued has played."""
        return draft.record(self._speaker.written)

    def note_first_sound(self) -> None:
        for draft in self.open if self._speaker.audible else ():
            unnoted = draft.timing.first_audio_played is None
            if unnoted and draft.hearing.has_begun(self._speaker.heard):
                draft.timing = replace(draft.timing, first_audio_played=self._bus.now())

    def complete_ready(self, is_held: Callable[[Draft], bool]) -> list[Draft]:
        """Complete, oldest first, the turns that nothing is holding open."""
        now, completed = self._bus.now(), list[Draft]()
        while self.open:
            draft = self.open[0]
            if is_held(draft) or draft.awaits_calls(now) or self._is_playing(draft):
                draft.settled_at = None
                break
            if draft.settled_at is None:
                draft.settled_at = now
            if draft.awaits_transcript and now < draft.settled_at + TRANSCRIPT_WAIT:
                break
            completed.append(self._complete())
        return completed

    def complete_all(self, reason: str) -> list[Draft]:
        """Stop waiting. Call this before playback is cut, to keep what was heard."""
        for draft in self.open:
            unfinished = self._is_playing(draft) or not (draft.whole or draft.interrupted)
            if draft.answered and unfinished:
                draft.verdict = draft.verdict or ("incomplete", reason)
            elif not draft.answered:
                draft.verdict = draft.verdict or ("unanswered", reason)
        return [self._complete() for _ in range(len(self.open))]

    def amend(self, draft: Draft) -> None:
        """Announce what has changed, if the turn has completed."""
        if draft.completed_at is None or not self.turns:
            return
        turn = self.record(draft)
        for index in range(len(self.turns) - 1, -1, -1):
            if self.turns[index].id == draft.id:
                self.turns[index] = turn
                break
        self._bus.emit(TurnAmended(turn, at=self._bus.now(), turn_id=turn.id))

    def _is_playing(self, draft: Draft) -> bool:
        return draft.hearing.is_unfinished(self._speaker.heard)

    def _complete(self) -> Draft:
        draft = self.open.pop(0)
        draft.completed_at, draft.overtaken = self._bus.wall_time(), True
        draft.hearing.cut(self._speaker.heard, whole=draft.whole)
        if draft.utterances or draft.maybe_spoken:
            self.last_spoken = draft
        self.turns.append(turn := self.record(draft))
        self._bus.emit(TurnCompleted(turn, at=self._bus.now(), turn_id=turn.id))
        return draft
