"""What the model should know: for a fresh connection, one that is behind, or a summariser.

That is a summary, the pins, and the turns and notes since the summary, in the order in which they
happened. Nothing leaves it until a summary stands for it, short of a bound on memory.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date
from itertools import chain
from typing import NamedTuple

from ...tools.call import CallStatus
from ..memory import Memory
from ..values import Note, Turn, Window
from .dating import dated, day_of, fit_dated, in_words
from .fitting import tokens_in
from .ports import Line
from .retelling import describe, lines_of, note, pin, transcript_of, wordless_speech
from .tokens import estimate_tokens


class Told(NamedTuple):
    lines: list[Line]
    trimmed: bool


class _Placed(NamedTuple):
    turn_id: int
    line: Line
    day: date | None = None


class History:
    def __init__(
        self, memory: Memory, given: Iterable[Turn], wall_time: Callable[[], float]
    ) -> None:
        self._wall_time = wall_time
        self.window = memory.window
        self.pinned = dict(memory.pinned)
        self._unpinned: set[str] = set()
        self._notes = deque(memory.notes)
        self._next_note = memory.notes[-1].number + 1 if memory.notes else self.window.first_note
        self._older = deque(each._replace(turn_id=0) for turn in given for each in _placed(turn))
        """The words of turns that have no record in memory."""
        self._loose = [(call.turn_id or 0, describe(call)) for call in memory.loose_calls]
        # A summary cannot have known that a call which outlasted it would be cut off.
        summarised = range(memory.last_reset, self.window.first_turn)
        self._loose += (
            (self.window.first_turn, describe(call))
            for turn in memory.turns
            for call in turn.tool_calls
            if turn.id in summarised and call.status is CallStatus.UNKNOWN
        )
        self._bulk = 0
        """Tokens that notes and older turns have come to take up."""

    @property
    def given(self) -> str:
        """What came before the session's own turns, until a summary stands for it."""
        return transcript_of(self._dated(each for each in self._older if not each.turn_id))

    @property
    def pinned_tokens(self) -> int:
        return tokens_in(pin(key, text) for key, text in self.pinned.items())

    def pin(self, key: str, text: str) -> None:
        if text:
            self.pinned[key] = text
            self._unpinned.discard(key)
        else:
            del self.pinned[key]
            self._unpinned.add(key)

    def add_note(self, before_turn: int, text: str, about_turn: int | None = None) -> Note:
        number, self._next_note = self._next_note, self._next_note + 1
        added = Note(number=number, before_turn=before_turn, text=text, about_turn=about_turn)
        self._notes.append(added)
        self._bulk += estimate_tokens(text)
        return added

    def retire(self, turn: Turn) -> None:
        """A turn's record is leaving memory. Its words stay until a summary stands for them."""
        if turn.id >= self.window.first_turn:
            self._older += (placed := _placed(turn))
            self._bulk += tokens_in(each.line for each in placed)

    def shed(self, most_tokens: int) -> bool:
        """Forget the oldest notes and turns if they have piled up, and say whether they had."""
        if self._bulk <= most_tokens:
            return False
        while self._bulk > most_tokens * 3 // 4 and (self._older or self._notes):
            oldest = self._older.popleft().line if self._older else self._notes.popleft()
            self._bulk -= estimate_tokens(oldest.text)
        return True

    def open_window(self, summary: str, first_turn: int) -> None:
        self._notes = deque(each for each in self._notes if each.before_turn >= first_turn)
        self._older = deque(each for each in self._older if each.turn_id >= first_turn)
        self._bulk = sum(estimate_tokens(each.text) for each in self._notes)
        self._bulk += tokens_in(each.line for each in self._older)
        self._unpinned.clear()
        self.window = Window(
            number=self.window.number + 1,
            previous=self.window.number,
            summary=summary,
            first_turn=first_turn,
            first_note=self._notes[0].number if self._notes else self._next_note,
        )

    def describe_window(self, starting_tokens: int, *, reset: bool) -> None:
        self.window = replace(self.window, starting_tokens=starting_tokens, reset=reset)

    def clear(self) -> None:
        self.pinned.clear()
        self._notes.clear()

    def told_from(
        self, first_turn: int, turns: Sequence[Turn], budget: int, wordless: Collection[int] = ()
    ) -> Told:
        """What a connection lacks that has only the turns before this one, within a budget."""
        standing = [pin(key, text) for key, text in self.pinned.items()]
        if first_turn:
            standing += (pin(key, "") for key in self._unpinned)
        day = None
        if self.window.summary and (not first_turn or first_turn < self.window.first_turn):
            span = (
                f"up to {in_words(day)}"
                if (day := self._earlier_day_of_summary(turns))
                else "so far"
            )
            standing.insert(
                0, note(f"A summary of our conversation {span}:\n{self.window.summary}")
            )
        rest = self._dated(self._since(first_turn, turns, wordless), day)
        kept = [*chain(*fit_dated(standing, rest, budget))]
        return Told(kept, kept != standing + rest)

    def transcript(self, turns: Sequence[Turn], budget: int | None) -> tuple[str, bool]:
        """For a summariser, and whether it had to be trimmed."""
        earlier = [Line("user", self.window.summary)] if self.window.summary else []
        day = self._earlier_day_of_summary(turns) if earlier else None
        rest = self._dated(self._since(0, turns), day)
        trimmed = budget is not None and tokens_in(earlier + rest) > budget
        if budget is not None:
            earlier, rest = fit_dated(earlier, rest, budget)
        span = f", up to {in_words(day)}" if day else ""
        heading = "".join(f"Earlier summary{span}:\n{line.text}\n\n" for line in earlier)
        return heading + transcript_of(rest), trimmed

    def _earlier_day_of_summary(self, turns: Sequence[Turn]) -> date | None:
        """That of the last turn that it stands for, unless that is today."""
        last = next((turn for turn in reversed(turns) if turn.id < self.window.first_turn), None)
        day = day_of(last.started_at) if last else None
        return None if day == day_of(self._wall_time()) else day

    def _dated(self, placed: Iterable[_Placed], since: date | None = None) -> list[Line]:
        lines = ((each.day, each.line) for each in placed)
        return [*dated(lines, day_of(self._wall_time()), since)]

    def _since(
        self, first_turn: int, turns: Sequence[Turn], wordless: Collection[int] = ()
    ) -> list[_Placed]:
        told = [turn for turn in turns if turn.id >= max(first_turn, self.window.first_turn)]
        told_ids = {turn.id for turn in told}
        loose = (each for each in self._loose if each[0] >= max(first_turn, self.window.first_turn))
        placed = [
            *(
                _Placed(each.before_turn, note(each.text))
                for each in self._notes
                if each.before_turn >= first_turn and each.about_turn not in told_ids
            ),
            *(each for each in self._older if each.turn_id >= first_turn),
            *(_Placed(turn_id, note(text)) for turn_id, text in loose),
            *(
                _Placed(t.id, wordless_speech(t.id), day_of(t.started_at))
                for t in told
                if t.id in wordless
            ),
            *(each for turn in told for each in _placed(turn)),
        ]
        return sorted(placed, key=lambda each: each.turn_id)


def _placed(turn: Turn) -> list[_Placed]:
    day = day_of(turn.started_at)
    return [_Placed(turn.id, line, day) for line in lines_of(turn)]
