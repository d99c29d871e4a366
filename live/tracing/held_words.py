"""Holds spans back until their turn's words are known. Loaded only if words are asked for.

A transcript can come after its reply, and what has been exported cannot be taken back. With
`redact`, the rest of a secret may also come in a later turn. So a span then waits as a recording
does, until its turn has settled. It keeps its true times.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

from ..events import Event, SpeechStarted, TurnCompleted
from ..redaction import RecentTurn, RecentTurns, Redaction
from ..redaction.alignment import Alignment
from ..serial import to_json
from .outlet import Outlet
from .signals import Operation, Signals
from .words import Capture, Describe, Words

MAX_HELD = 1000
"""Spans. Beyond it the oldest goes without its words."""


class _Held(NamedTuple):
    operation: Operation
    turn: int
    describe: Describe
    event: str | None


class HeldWords(Words):
    def __init__(
        self, signals: Signals, outlet: Outlet, capture: Capture, redaction: Redaction | None
    ) -> None:
        """`redaction` is used only on the outlet's thread."""
        super().__init__(signals, outlet)
        self._capture = capture
        self._redaction = redaction
        self._recent = RecentTurns()
        self._held: list[_Held] = []
        self._spoken: set[int] = set()
        self._completed = 0

    def add(
        self, operation: Operation, turn: int | None, describe: Describe, event: str | None = None
    ) -> None:
        if turn is None:
            super().add(operation, turn, describe)
            return
        self._held.append(_Held(operation, turn, describe, event))
        if len(self._held) > MAX_HELD:
            super().add(*self._held.pop(0))

    def take(self, event: Event) -> None:
        self._recent.take(event)
        if isinstance(event, SpeechStarted) and event.turn_id is not None:
            self._spoken.add(event.turn_id)
        elif isinstance(event, TurnCompleted):
            self._completed = event.turn.id

    def release(self, now: float) -> None:
        settled = {recent.turn.id: recent for recent in self._recent.settle(now)}
        ready = {
            id: recent
            for id in sorted({held.turn for held in self._held})
            if self._is_ready(recent := settled.get(id) or self._recent.get(id), now)
        }
        self._spoken = {id for id in self._spoken if id > self._completed or self._is_held(id)}
        if ready:
            going = [held for held in self._held if held.turn in ready]
            self._held = [held for held in self._held if held.turn not in ready]
            self._outlet.put(partial(self._export_all, going, ready))

    def _is_held(self, id: int) -> bool:
        return any(held.turn == id for held in self._held)

    def _is_ready(self, recent: RecentTurn, now: float) -> bool:
        turn = recent.turn
        if turn.id > self._completed:
            return now == math.inf
        has_its_words = turn.user_text or turn.id not in self._spoken
        return bool(has_its_words and not self._redaction) or self._recent.is_settled(turn.id, now)

    def _export_all(self, going: list[_Held], turns: dict[int, RecentTurn]) -> None:
        # Turns go first, since they show which parts of secrets a call may be repeating.
        readings = {id: _Reading(recent, self._redaction) for id, recent in turns.items()}
        for held in going:
            self._try(partial(self._export, held, readings[held.turn]))

    def _export(self, held: _Held, reading: "_Reading") -> None:
        words: Any = {}
        try:
            words = held.describe(reading)
            if self._capture.in_events and held.event:
                self._signals.export_details(held.event, held.operation, words)
        finally:
            self._signals.export(held.operation, words if self._capture.on_spans else {})

    def _try(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:
            self._outlet.failed(error)


class _Reading:
    def __init__(self, recent: RecentTurn, redaction: Redaction | None) -> None:
        self._real_text = recent.turn.text
        self.turn = recent.redacted(redaction) if redaction else recent.turn
        self.data = redaction.data if redaction else to_json

    def piece(self, start: int, end: int | None) -> str:
        text = self._real_text
        places = [*(at for at, each in enumerate(text) if not each.isspace()), len(text)]
        last = len(places) - 1
        end = last if end is None else end
        return self._aligned.piece(places[min(start, last)], places[min(end, last)])

    @cached_property
    def _aligned(self) -> Alignment:
        return Alignment(self._real_text, self.turn.text)
