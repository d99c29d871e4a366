"""Which turn the server's words about the user belong to.

The server knows items, one for each utterance, and transcribes them in no order: late, mixed, and
after their replies. A turn in which the user paused has several. So each item is tied to its turn
when it is made, and a turn's words are whole only once every one of its items is.
"""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from ...core import inputs
from ...core.inputs import Input
from .decode import Committed, SpeechEvent, SpeechStarted, SpeechStopped, Transcribed
from .speech import InputBuffer, Untranscribed

REMEMBERED = 64
"""Utterances whose words can still find their turn."""


@dataclass(eq=False, slots=True)
class _Utterance:
    turn: int | None = None
    since: float = 0.0
    until: float | None = None
    text: str = ""
    final: bool = False
    failed: bool = False


class Hearing:
    def __init__(self, buffer: InputBuffer, kept: Untranscribed, *, server_detects: bool) -> None:
        self._buffer, self._kept, self._server_detects = buffer, kept, server_detects
        self._items: dict[str, _Utterance] = {}
        self._commits: deque[int] = deque(maxlen=REMEMBERED)
        """The turn of each commit that the server has yet to name an item for."""
        self._newest: _Utterance | None = None
        """Of those that the server has found by itself."""
        self._speaking: int | None = None
        self._last_ended: int | None = None
        self._failing = False

    @property
    def has_unclaimed_speech(self) -> bool:
        """The server has found an utterance that the core took for noise."""
        return self._newest is not None and self._newest.turn is None

    def start(self, turn: int) -> None:
        self._speaking = turn
        if self._server_detects:
            self.claim(turn)
        else:
            self._buffer.clear()

    def claim(self, turn: int) -> None:
        if self._newest and self._newest.turn is None:
            self._newest.turn = turn

    def end(self, turn: int) -> bool:
        """Say whether it took a commit, which draws no reply by itself."""
        found = self._newest if self._server_detects else None
        sound = self._buffer.take(found.since, found.until) if found else self._buffer.take()
        self._kept.keep(turn, sound, goes_on=turn == self._last_ended)
        self._speaking, self._last_ended = None, turn
        if commits := not self._server_detects:
            self._buffer.commit(turn)
            self._commits.append(turn)
        return commits

    def retold(self, turns: Mapping[str, int]) -> None:
        """Sound from an earlier connection, by item. Its words are no part of a new turn."""
        for item, turn in turns.items():
            if words := self._kept.words_before(turn):
                self._items[f"before {item}"] = _Utterance(turn, text=words, final=True)
            self._items[item] = _Utterance(turn)

    def commit_refused(self) -> None:
        if self._commits:
            self._commits.popleft()

    def take(self, event: SpeechEvent) -> Iterator[Input]:
        utterance = self._items.setdefault(event.item, _Utterance())
        if len(self._items) > REMEMBERED:
            del self._items[next(iter(self._items))]
        match event:
            case SpeechStarted():
                # If the core is still in an utterance, this is more of that.
                self._newest, utterance.since = utterance, event.offset
                utterance.turn = self._speaking if self._server_detects else None
                yield inputs.SpeechBegan()
            case SpeechStopped():
                utterance.until = event.offset
                yield inputs.SpeechOver(event.offset or None)
            case Committed():
                if self._commits:
                    utterance.turn = self._commits.popleft()
            case Transcribed():
                if not utterance.final:
                    yield from self._transcribed(utterance, event)

    def _transcribed(self, utterance: _Utterance, event: Transcribed) -> Iterator[Input]:
        turn = utterance.turn
        parts = [utterance] if turn is None else [u for u in self._items.values() if u.turn == turn]
        before = _joined(parts)
        utterance.text = event.text if event.replaces else utterance.text + event.text
        utterance.final, utterance.failed = event.final, event.fault is not None
        if event.fault and not self._failing:
            message = f"The user's speech was not transcribed: {event.fault}"
            cure = " On Azure, name the transcriber's deployment in `transcriber`."
            undeployed = event.fault.code == "DeploymentNotFound"
            yield inputs.Trouble("transcription_failed", message + cure * undeployed)
        if event.final:
            self._failing = utterance.failed
        text = _joined(parts)
        goes_on = turn in self._commits or (turn == self._speaking and not self._server_detects)
        whole = all(part.final for part in parts) and not (turn and goes_on)
        if not text and (turn is None or utterance.failed):
            return  # with no words at all, the core seeds the turn with its sound
        if whole:
            has_gap = any(part.failed for part in parts)
            if turn is not None and not has_gap:
                self._kept.transcribed(turn, text)
            yield inputs.UserText(text, turn, whole=True, has_gap=has_gap)
        elif not text.startswith(before):
            yield inputs.UserText(text, turn, whole=True, provisional=True)
        elif text != before:
            yield inputs.UserText(text.removeprefix(before), turn, provisional=True)


def _joined(parts: list[_Utterance]) -> str:
    return " ".join(text for part in parts if (text := part.text.strip()))
