"""What the model should know, in words: for a fresh connection, or for a summariser.

Everything here goes in as history, never as instructions, since it holds users' and tools' words.
Calls are told in words too, because some models refuse or lose function parts in history.
"""

import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from ...tools import CallStatus, ToolCall
from ..protocol.client import Line
from ..turns.turn import Turn
from .memory import MAX_TURNS, Memory, Window
from .usage import estimate_tokens

RECALLED_RESULT_CHARACTERS = 2000

_OUTCOMES: Mapping[CallStatus, str] = {
    CallStatus.PENDING: "has not run yet",
    CallStatus.EXECUTING: "is still running, and its result will follow",
    CallStatus.CANCELLED: "was cancelled",
    CallStatus.UNKNOWN: "was cut off, and may or may not have taken effect",
}


class History:
    def __init__(self, memory: Memory, given: Iterable[Turn]) -> None:
        self.window = memory.window
        self.pinned = dict(memory.pinned)
        self.prelude = [line for turn in given for line in lines_of(turn)]
        """What came before the session's own turns, until a summary stands for it."""
        self._notes: deque[tuple[int, str]] = deque(maxlen=MAX_TURNS)
        """Each with the id of the turn that it came before."""
        self._notes += ((memory.next_turn, describe(call)) for call in memory.loose_calls)

    @property
    def pinned_tokens(self) -> int:
        return tokens_in(note(text, key) for key, text in self.pinned.items())

    def add_note(self, before_turn: int, text: str) -> None:
        self._notes.append((before_turn, text))

    def open_window(self, summary: str, first_turn: int) -> None:
        number = self.window.number
        self.window = Window(
            number=number + 1, previous=number, summary=summary, first_turn=first_turn
        )
        self.prelude = []
        self._notes = deque((n for n in self._notes if n[0] >= first_turn), maxlen=MAX_TURNS)

    def clear(self) -> None:
        self.pinned.clear()
        self._notes.clear()

    def seed(self, turns: Sequence[Turn], budget: int) -> tuple[list[Line], bool]:
        """Everything that fits the budget, and whether old turns had to be left out."""
        kept = [*self._summary(), *self._pins()]
        rest = deque([*self.prelude, *self.since(0, turns)])
        count, excess = len(rest), tokens_in([*kept, *rest]) - budget
        while len(rest) > 2 and excess > 0:
            excess -= tokens_in([rest.popleft()])
        return [*kept, *rest], len(rest) < count

    def catch_up(self, first_turn: int, turns: Sequence[Turn]) -> list[Line]:
        """What a connection lacks whose handle ends before `first_turn`."""
        missed = [*self.since(first_turn, turns)]
        return [*self._pins(), *missed] if missed else []

    def transcript(self, turns: Sequence[Turn]) -> str:
        earlier = f"Earlier summary:\n{self.window.summary}\n\n" if self.window.summary else ""
        return earlier + transcript_of([*self.prelude, *self.since(0, turns)])

    def since(self, first_turn: int, turns: Sequence[Turn]) -> Iterator[Line]:
        first_turn = max(first_turn, self.window.first_turn)
        notes = deque(n for n in self._notes if n[0] >= first_turn)
        for turn in turns:
            if turn.id >= first_turn:
                while notes and notes[0][0] <= turn.id:
                    yield note(notes.popleft()[1])
                yield from lines_of(turn)
        yield from (note(text) for _, text in notes)

    def _summary(self) -> Iterator[Line]:
        if self.window.summary:
            yield Line("user", f"[A summary of our conversation so far:\n{self.window.summary}]")

    def _pins(self) -> Iterator[Line]:
        return (note(text, key) for key, text in self.pinned.items())


def lines_of(turn: Turn) -> Iterator[Line]:
    """A turn as the user lived it: only what they heard of the reply."""
    rejected = turn.outcome == "rejected"  # told again, its words would be rejected again
    if turn.user_text and not rejected:
        yield Line("user", turn.user_text)
    yield from (note(describe(call, RECALLED_RESULT_CHARACTERS)) for call in turn.tool_calls)
    was_read = not (turn.has_audio or turn.interrupted)
    if not rejected and (heard := turn.played_text or (turn.text if was_read else "")):
        yield Line("model", heard)


def note(text: str, key: str | None = None) -> Line:
    return Line("user", f"[{key}, as of now: {text}]" if key else f"[{text}]")


def describe(call: ToolCall, limit: int | None = None) -> str:
    if call.finished_anyway or call.status is CallStatus.COMPLETED:
        outcome = "succeeded" if call.result is None else f"returned {_json(call.result)}"
    elif call.still_running and call.status is not CallStatus.UNKNOWN:
        outcome = _OUTCOMES[CallStatus.UNKNOWN]
    else:
        outcome = _OUTCOMES.get(call.status) or f"failed: {call.error}"
    return f"The call of {call.name} with {_json(call.args)[:limit]} {outcome[:limit]}"


def describe_late(call: ToolCall, asked_by: str) -> str:
    """The connection may have been rolled back to before the question."""
    return f"The user said: {asked_by!r}. {describe(call)}" if asked_by else describe(call)


def reminder(now: datetime) -> Line:
    return note(f"The local date and time: {now:%A, %Y-%m-%d, %H:%M %Z}")


def transcript_of(lines: Iterable[Line]) -> str:
    speakers = {"user": "User", "model": "Assistant"}
    return "\n".join(f"{speakers[line.role]}: {line.text}" for line in lines)


def tokens_in(lines: Iterable[Line]) -> int:
    return sum(estimate_tokens(line.text) for line in lines)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
