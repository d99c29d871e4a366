"""What the server remembers of a conversation, and the handles that lead back to it. No I/O.

A memory outlives its connections. A client cannot count on which state a handle restores, so each
handle keeps both: the memory as it has gone on, and the history as it was at the time, for rolling
back. Either way, a call that was open is lost.
"""

import uuid
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from ..dialect import Json
from ..errors import Refusal
from ..model import Call, Entry, Result, Said
from .refusals import invalid_argument

MAX_HANDLES = 4096
MAX_HANDLES_EACH = 16


@dataclass(eq=False)
class Memory:
    history: list[Entry] = field(default_factory=list[Entry])
    waiting: list[Entry] = field(default_factory=list[Entry])
    """Input that came during a reply. It joins the history after that reply."""
    calls: dict[str, Call] = field(default_factory=dict[str, Call])
    """Calls that await a response, by id."""
    stale: set[str] = field(default_factory=set[str])
    """The ids of calls that were open when an earlier connection ended."""
    handles: deque[str] = field(default_factory=deque[str])

    def add_speech(self, text: str) -> None:
        last = self.history[-1] if self.history else None
        if isinstance(last, Said) and last.role == "model":
            self.history[-1] = Said("model", last.text + text)
        elif text:
            self.history.append(Said("model", text))

    def admit_waiting(self) -> None:
        self.history += self.waiting
        self.waiting.clear()

    def forget_calls(self, ids: Iterable[str]) -> None:
        """Leave no call in the history that will never have a result."""
        gone = {id(self.calls.pop(call_id)) for call_id in ids}
        self.history = [entry for entry in self.history if id(entry) not in gone]


class Handles:
    def __init__(self) -> None:
        self._saved: dict[str, tuple[Memory, tuple[Entry, ...]]] = {}

    def issue(self, memory: Memory) -> str:
        handle = str(uuid.uuid4())
        self._saved[handle] = memory, tuple(memory.history)
        memory.handles.append(handle)
        if len(memory.handles) > MAX_HANDLES_EACH:
            self._saved.pop(memory.handles.popleft(), None)
        if len(self._saved) > MAX_HANDLES:
            del self._saved[next(iter(self._saved))]
        return handle

    def find(self, handle: str) -> Memory:
        if handle not in self._saved:
            raise Refusal(1008, "BidiGenerateContent session not found")
        return self._saved[handle][0]

    def resume(self, handle: str, *, roll_back: bool) -> None:
        """Ready a handle's memory for a new connection."""
        memory, saved = self._saved[handle]
        memory.admit_waiting()
        memory.stale.update(memory.calls)
        memory.forget_calls(list(memory.calls))
        if roll_back:
            memory.history = list(saved)
            memory.stale.clear()

    def clear(self) -> None:
        self._saved.clear()


def entries(turn: Json) -> list[Entry]:
    """A turn of `clientContent` as history. The models here neither see nor hear inline data."""
    role = turn.get("role")
    if role not in ("user", "model"):
        raise invalid_argument()
    parts: list[Json] = [part for part in turn.get("parts", ()) if not part.get("thought")]
    found: list[Entry] = []
    for is_text, run in groupby(parts, key=lambda part: bool(part.get("text"))):
        if is_text:
            found.append(Said(role, "\n".join(part["text"] for part in run)))
            continue
        for part in run:
            if call := part.get("functionCall"):
                found.append(Call(call.get("name", ""), call.get("args", {})))
            elif response := part.get("functionResponse"):
                found.append(Result(response.get("name", ""), response.get("response", {})))
    return found
