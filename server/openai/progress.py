"""How far a client of a replay has got, in requests, utterances and results.

A client may seed, truncate or update as it likes, so none of that is waited for. Nor is anything
that the recorded client sent in mid-response, which a more patient one sends only after it.
Recorded audio may have been cut short, so speech is measured by the offsets that the server gave.
"""

import copy
from dataclasses import dataclass, replace
from typing import Any

from ..dialect import Json
from .echoes import Echoes
from .formats import FORMATS, PCM


@dataclass(slots=True)
class Tally:
    set_up: bool = False
    requests: int = 0
    results: int = 0
    cancels: int = 0
    utterances: int = 0
    audio_ms: float = 0
    unasked: int = 0
    """The responses that the recorded server began by itself."""


@dataclass(frozen=True, slots=True)
class Due:
    tally: Tally
    client_asks: bool
    """Whether the recorded client had to ask for the reply to an utterance."""
    answers: bool = False
    """Whether this frame begins or refuses a response that it asked for."""


class OpenAIProgress:
    def __init__(self) -> None:
        self.streaming = False
        self._tally = Tally()
        self._format = PCM
        self._detects = True
        self._asks = False
        self._calls = set[str]()
        self._echoes = Echoes()
        # Only for a recorded client:
        self._due = Tally()
        self._running = 0
        self._server_owes = False

    def client_sent(self, message: Json) -> None:
        self._echoes.client_sent(message)
        match message:
            case {"type": "session.update"}:
                self._configure(message)
            case {"type": "input_audio_buffer.append", "audio": str(audio)}:
                self._tally.audio_ms += len(audio) * 3 / 4 / self._format.bytes_per_ms
                self.streaming = self._detects
            case {"type": "input_audio_buffer.commit"}:
                self.end_speech()
            case {"type": "response.create"}:
                self._tally.requests += 1
            case {"type": "response.cancel"}:
                self._tally.cancels += 1
            case {"item": {"type": "function_call_output", "call_id": str(call_id)}}:
                self._tally.results += call_id in self._calls  # A seeded call is not the server's.
            case _:
                pass

    def end_speech(self) -> None:
        self.streaming = False
        self._tally.utterances += 1

    def recorded(self, message: Json) -> Due:
        due, answers = self._due, False
        self._note_call(message)
        if not self._running or message.get("type") == "error":
            due.set_up, due.requests = self._tally.set_up, self._tally.requests
            due.results = self._tally.results
            if not self._detects:
                due.utterances = self._tally.utterances
        match message:
            case {"type": "input_audio_buffer.speech_started", "audio_start_ms": int(at_ms)}:
                due.utterances += self.streaming  # One burst of audio can hold two utterances.
                due.audio_ms, self.streaming = at_ms + 1, False
            case {"type": "input_audio_buffer.speech_stopped", "audio_end_ms": int(at_ms)}:
                due.audio_ms, self.streaming, self._server_owes = at_ms, False, not self._asks
            case {"type": "response.created"}:
                answers, self._server_owes = not self._server_owes, False
                due.unasked += not answers
                self._running += 1
            case {"type": "response.done"}:
                self._running = max(self._running - 1, 0)
                due.cancels += _was_cancelled_by_client(message)
            case {"type": "error", "error": {"code": "conversation_already_has_active_response"}}:
                answers = True
            case _:
                pass
        return Due(replace(due), self._asks, answers)

    def reaches(self, due: Due) -> bool:
        mine, theirs = self._tally, due.tally
        # The two clients may differ in who asks for the reply to an utterance.
        needed = theirs.requests + (theirs.unasked if self._asks else 0)
        asked = mine.requests + (mine.utterances if due.client_asks and not self._asks else 0)
        streamed = self._detects and mine.audio_ms >= theirs.audio_ms > 0
        return (
            mine.set_up >= theirs.set_up
            and asked >= needed
            and mine.results >= theirs.results
            and (mine.utterances >= theirs.utterances or streamed)
            and (mine.cancels >= theirs.cancels or asked > needed)
        )

    def play(self, message: Json, due: Due) -> Json:
        self._note_call(message)
        return self._echoes.rewrite(copy.deepcopy(message), answers=due.answers or self._asks)

    def _configure(self, update: Json) -> None:
        self._tally.set_up = True
        match update:
            case {"session": {"audio": {"input": {"format": {"type": str(name)}}}}}:
                self._format = FORMATS.get(name, PCM)
            case _:
                pass
        detection: Any
        match update:
            case {"session": {"audio": {"input": {"turn_detection": detection}}}}:
                self._detects = isinstance(detection, dict)
                self._asks = not (self._detects and detection.get("create_response", True))
            case _:
                pass

    def _note_call(self, message: Json) -> None:
        match message:
            case {"type": "response.output_item.added", "item": {"call_id": str(call_id)}}:
                self._calls.add(call_id)
            case _:
                pass


def greeting_for(first: Json) -> Json | None:
    """A socket beside a WebRTC call gets no `session.created`, but a live client may await one."""
    return first | {"type": "session.created"} if first.get("type") == "session.updated" else None


def _was_cancelled_by_client(done: Json) -> bool:
    match done:
        case {"response": {"status_details": {"reason": "client_cancelled"}}}:
            return True
        case _:
            return False
