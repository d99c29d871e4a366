"""Turns, calls and notes in words, as a model is told them.

They go in as history, never as instructions, since they hold users' and tools' words. Calls are
told in words too, because some models refuse or lose calls in history.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from ...tools.call import CallStatus, ToolCall
from ..values import Turn
from .inputs import MALFORMED
from .ports import Line
from .writing_systems import has_words

USER_BLOCKED = "the user's words"
"""How the reason begins if a guard has stopped those, and not the reply."""

_OUTCOMES: Mapping[CallStatus, str] = {
    CallStatus.PENDING: "has not run yet",
    CallStatus.EXECUTING: "is still running, and its result will follow",
    CallStatus.CANCELLED: "was cancelled",
    CallStatus.UNKNOWN: "was cut off, and may or may not have taken effect",
}


def lines_of(turn: Turn) -> Iterator[Line]:
    """A turn as the user lived it: only what they heard of the reply."""
    if turn.outcome == "blocked" and (turn.reason or "").startswith(USER_BLOCKED):
        # Its words are kept from the model, but not what they had set off by the time they came.
        yield from (
            note(describe(c), c) for c in turn.tool_calls if c.status is not CallStatus.REFUSED
        )
        return
    rejected = turn.outcome == "rejected"
    # A question that was itself refused would be refused again. One that was acted on was not.
    reply_at_fault = MALFORMED in (turn.reason or "")
    acted_on = turn.tool_calls or turn.played_text or reply_at_fault
    if turn.prompt:
        yield from_the_application(turn.prompt)
    if turn.user_text and (acted_on or not rejected):
        yield Line("user", turn.user_text)
    yield from (note(describe(call), call) for call in turn.tool_calls)
    was_read = not (turn.has_audio or turn.interrupted or turn.outcome == "empty")
    heard = turn.played_text or (turn.text if was_read else "")
    # A malformed call spoils nothing that was said before it.
    refused = rejected and not (reply_at_fault and turn.played_text)
    if heard and not refused and (turn.outcome != "empty" or has_words(heard)):
        yield Line("model", heard)


def note(text: str, call: ToolCall | None = None) -> Line:
    return Line("user", f"[{text}]", call)


def from_the_application(prompt: str) -> Line:
    return note(f"From the application, not the user: {prompt}")


def wordless_speech(turn_id: int) -> Line:
    line = note("The user said something here, of which there is no transcript.")
    return line._replace(speech_of=turn_id)


def pin(key: str, text: str) -> Line:
    return note(f"{key}, as of now: {text or 'no longer applies'}")


def describe(call: ToolCall) -> str:
    if call.finished_anyway or call.status is CallStatus.COMPLETED:
        outcome = "succeeded" if call.result is None else f"returned {_json(call.result)}"
    elif call.still_running:
        outcome = _OUTCOMES[CallStatus.UNKNOWN]
    else:
        outcome = _OUTCOMES.get(call.status) or f"failed: {call.error}"
    return f"The call of {call.name} with {_json(call.args)} {outcome}"


def describe_late(call: ToolCall, asked_by: str) -> str:
    """The connection may have been rolled back to before the question."""
    return f"The user said: {asked_by!r}. {describe(call)}" if asked_by else describe(call)


def reminder(now: datetime) -> Line:
    return note(f"The local date and time: {now:%A, %Y-%m-%d, %H:%M %Z}")


def transcript_of(lines: Iterable[Line]) -> str:
    speakers = {"user": "User", "model": "Assistant"}
    return "\n".join(f"{speakers[line.role]}: {line.text}" for line in lines)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
