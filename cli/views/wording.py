"""What the views say about calls, turns and the link."""

import json
import unicodedata

from ...live import (
    CompactionCompleted,
    Event,
    FailedOver,
    GuardTripped,
    HandedOff,
    Interrupted,
    PlaybackRestored,
    Problem,
    Reconnected,
    Reconnecting,
    Stalled,
    Suspended,
    Turn,
)
from ...tools import CallStatus, ToolCall
from ..characters import shortened

_RESULT_WIDTH = 200
_NAME_WIDTH = 14
_JOINERS = "\N{ZERO WIDTH JOINER}\N{ZERO WIDTH NON-JOINER}"
_CAUSES = {
    "speech": "by speech",
    "text": "by a typed turn",
    "application": "on request",
    "tool": "by a tool's result",
    "guard": "by a guard",
    "server": "by the server",
    "closing": "by closing",
}


def signature(call: ToolCall) -> str:
    """Never shortened, since it is what a person approves."""
    arguments = ", ".join(f"{name}={_json(value)}" for name, value in call.args.items())
    return "".join(map(_visible, f"{call.name}({arguments})"))


def _visible(character: str) -> str:
    """Characters of no width can spell out a whole text unseen. Scripts need the two joiners."""
    hidden = unicodedata.category(character) in ("Cf", "Zl", "Zp") and character not in _JOINERS
    return ascii(character)[1:-1] if hidden else character


def outcome(call: ToolCall) -> str:
    if call.status is CallStatus.COMPLETED:
        text = "done" if call.result is None else _json(call.result)
        if call.reused_from:
            text = f"not run again; the earlier result: {text}"
    else:
        text = call.status.replace("_", " ") + (f": {call.error}" if call.error else "")
    return shortened(text, _RESULT_WIDTH)


def unheard(turn: Turn) -> str:
    return turn.text.removeprefix(turn.played_text) if turn.interrupted else ""


def cause(cut: Interrupted | None) -> str:
    """To go after "interrupted". An older recording has none."""
    return f" {_CAUSES[cut.cause]}" if cut and cut.cause else ""


def verdict(end: PlaybackRestored) -> str:
    """To go after "paused" or "ducked"."""
    return f" for a {end.reason}" if end.reason else ""


def pause(start: float, end: PlaybackRestored) -> str:
    return f"{end.at - start:.1f} s{verdict(end)}"


def speaker(agent: str | None, otherwise: str) -> str:
    """A label for an agent's words."""
    return shortened(agent or otherwise, _NAME_WIDTH)


def hand_off(event: HandedOff) -> str:
    source = f" from {event.previous}" if event.previous else ""
    return f"Handed{source} to {event.agent or 'another agent'}"


def stopped(trip: GuardTripped) -> str:
    what = "the user's words" if trip.on == "user" else "the reply"
    words = f": “{trip.text.strip()}”" if trip.text.strip() else "."
    return f"Stopped {what} ({trip.guard} {trip.reason}){words}"


def shortfall(turn: Turn) -> str | None:
    """Why a turn has no whole reply, unless the user cut it short themselves."""
    if turn.outcome == "blocked":
        return f"Blocked by a guard ({turn.reason})." if turn.reason else "Blocked by a guard."
    if turn.outcome == "answered" or turn.interrupted:
        return None
    words = "The reply was cut short" if turn.outcome == "incomplete" else "No reply"
    return f"{words} ({turn.reason or turn.outcome})."


def notice(event: Event) -> str | None:
    """A line about an event that the person should know of, outside the conversation itself."""
    match event:
        case Problem():
            return event.message
        case Reconnecting():
            return f"Reconnecting: {event.reason}"
        case Reconnected():
            return "Reconnected."
        case FailedOver():
            return f"Moved to {event.model} at {event.endpoint}."
        case GuardTripped():
            return stopped(event)
        case Stalled():
            return "The reply is overdue."
        case Suspended():
            return f"Suspended: {event.reason}"
        case CompactionCompleted(success=True):
            return "The earlier turns were summarised, to make room."
        case _:
            return None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=repr)
