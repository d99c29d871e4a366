"""What the model should know: for a fresh connection, one that is behind, or a summariser.

That is a summary, the pins, and the turns and notes since the summary, in the order in which they
happened. Nothing leaves it until a summary stands for it, short of a bound on memory.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from ...tools.call import CallStatus
from ..memory import Memory
from ..values import Note, Turn, Window
from .fitting import fit_both, tokens_in
from .ports import Line
from .retelling import describe, lines_of, note, pin, transcript_of
from .tokens import estimate_tokens


class Told(NamedTuple):
    lines: list[Line]
    trimmed: bool


class History:
    def __init__(self, memory: Memory, given: Iterable[Turn]) -> None:
        self.window = memory.window
        self.pinned = dict(memory.pinned)
        self._unpinned: set[str] = set()
        self._notes = deque(memory.notes)
        self._next_note = memory.notes[-1].number + 1 if memory.notes else self.window.first_note
        self._older = deque((0, line) for turn in given for line in lines_of(turn))
        """The words of turns that have no record in memory, each line with its turn's id."""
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
        return transcript_of(line for turn_id, line in self._older if not turn_id)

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
            lines = [*lines_of(turn)]
            self._older += ((turn.id, line) for line in lines)
            self._bulk += tokens_in(lines)

    def shed(self, most_tokens: int) -> bool:
        """Forget the oldest notes and turns if they have piled up, and say whether they had."""
        if self._bulk <= most_tokens:
            return False
        while self._bulk > most_tokens * 3 // 4 and (self._older or self._notes):
            oldest = self._older.popleft()[1] if self._older else self._notes.popleft()
            self._bulk -= estimate_tokens(oldest.text)
        return True

    def open_window(self, summary: str, first_turn: int) -> None:
        self._notes = deque(each for each in self._notes if each.before_turn >= first_turn)
        self._older = deque(each for each in self._older if each[0] >= first_turn)
        self._bulk = sum(estimate_tokens(each.text) for each in self._notes)
        self._bulk += tokens_in(line for _, line in self._older)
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
        if self.window.summary and (not first_turn or first_turn < self.window.first_turn):
            standing.insert(
                0, note(f"A summary of our conversation so far:\n{self.window.summary}")
            )
        rest = [*self._since(first_turn, turns, wordless)]
        kept = [*chain(*fit_both(standing, rest, budget))]
        return Told(kept, kept != standing + rest)

    def transcript(self, turns: Sequence[Turn], budget: int | None) -> tuple[str, bool]:
        """For a summariser, and whether it had to be trimmed."""
        earlier = [Line("user", self.window.summary)] if self.window.summary else []
        rest = [*self._since(0, turns)]
        trimmed = budget is not None and tokens_in(earlier + rest) > budget
        if budget is not None:
            earlier, rest = fit_both(earlier, rest, budget)
        heading = "".join(f"Earlier summary:\n{line.text}\n\n" for line in earlier)
        return heading + transcript_of(rest), trimmed

    def _since(
        self, first_turn: int, turns: Sequence[Turn], wordless: Collection[int] = ()
    ) -> Iterator[Line]:
        told = [turn for turn in turns if turn.id >= max(first_turn, self.window.first_turn)]
        told_ids = {turn.id for turn in told}
        loose = (each for each in self._loose if each[0] >= max(first_turn, self.window.first_turn))
        placed = [
            *(
                (each.before_turn, note(each.text))
                for each in self._notes
                if each.before_turn >= first_turn and each.about_turn not in told_ids
            ),
            *(each for each in self._older if each[0] >= first_turn),
            *((turn_id, note(text)) for turn_id, text in loose),
            *((id, Line("user", "", speech_of=id)) for id in wordless if id in told_ids),
            *((turn.id, line) for turn in told for line in lines_of(turn)),
        ]
        return (line for _, line in sorted(placed, key=lambda each: each[0]))
