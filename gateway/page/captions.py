"""What a visitor is told of the conversation.

The page may face the public, so nothing is passed on whole: each message is built here, field by
field, and an event that is not named here is not sent. Reasons and errors are other programs'
words, and a tool's result may hold what a guard keeps from the caller, so those stay behind. What
goes is a code, which the page puts into words of its own.
"""

import json
from typing import TypeAlias

from ...live import (
    Event,
    HandedOff,
    ModelTranscript,
    Phase,
    Problem,
    Reconnected,
    Reconnecting,
    Session,
    Stalled,
    Suspended,
    TextSent,
    ToolAmended,
    ToolFinished,
    ToolRequested,
    ToolStarted,
    TranscriptWithdrawn,
    Turn,
    TurnAmended,
    TurnCompleted,
    UserTranscript,
)
from ...live.core.draft import SESSION_ENDED
from ...tools import CallStatus, ToolCall

Message: TypeAlias = dict[str, object]

LONGEST_ARGUMENT = 500

_NOTICES = {"call_ending": "not_sent", "input_lost": "input_lost", "link_lost": "link_lost"}
"""The problems that a visitor would otherwise be misled by."""
_WHY = {
    SESSION_ENDED: "call_ended",
    "the server never replied": "timed_out",
    "the link was down for too long": "link_down",
    "suspended: the link is down": "link_down",
}
"""Those reasons for a turn's outcome that are the session's own. A test provokes each."""
_STATES = {
    Phase.USER_SPEAKING: "hearing",
    Phase.MODEL_SPEAKING: "speaking",
    Phase.TOOL_CALL_PENDING: "working",
    Phase.TOOL_CALL_EXECUTING: "working",
}
_TOOL_STATES = {
    CallStatus.PENDING: "waiting",
    CallStatus.EXECUTING: "running",
    CallStatus.COMPLETED: "done",
    CallStatus.FAILED: "failed",
    CallStatus.REFUSED: "refused",
    CallStatus.TIMED_OUT: "timed_out",
    CallStatus.CANCELLED: "cancelled",
    CallStatus.UNKNOWN: "unknown",
}


class Captions:
    def __init__(self) -> None:
        self._outage: str | None = None
        self._has_had_a_guard = False

    def of(self, event: Event, session: Session | None) -> Message | None:
        turn = event.turn_id
        match event:
            case UserTranscript():
                return {"type": "words", "turn": turn, "role": "user", "text": event.text}
            case ModelTranscript():
                return {"type": "words", "turn": turn, "role": "model", "text": event.text}
            case TextSent():
                return {"type": "typed", "turn": turn, "text": event.text}
            case TranscriptWithdrawn():
                return {"type": "withdrawn", "turn": turn, "role": event.role}
            case TurnCompleted() | TurnAmended():
                return _turn(event.turn)
            case ToolRequested() | ToolStarted() | ToolFinished() | ToolAmended():
                return _tool(event.call, turn, with_arguments=self._may_show_arguments(session))
            case HandedOff():
                return {"type": "handed_off", "agent": event.agent}
            case Stalled():
                return notice("overdue")
            case Problem() if event.code in _NOTICES:
                return notice(_NOTICES[event.code])
            case Reconnecting():
                self._outage = "reconnecting"
            case Suspended():
                self._outage = "standby"
            case Reconnected():
                self._outage = None
            case _:
                pass
        return None

    def state_of(self, session: Session) -> str | None:
        """None in a phase that is only passed through."""
        if self._outage or session.phase is not Phase.ACTIVE:
            return self._outage or _STATES.get(session.phase)
        if (turn := session.current_turn) is None:
            return "listening"
        # After a "One moment", the phase no longer shows the call that is running.
        if not all(call.background or call.status.finished for call in turn.tool_calls):
            return "working"
        return "thinking" if turn.timing.first_audio_played is None else "listening"

    def _may_show_arguments(self, session: Session | None) -> bool:
        """They are the model's words too, and no guard has checked them."""
        if session and any(guard.on == "reply" for guard in session.agent.guards):
            self._has_had_a_guard = True
        return session is not None and not self._has_had_a_guard


def notice(code: str) -> Message:
    return {"type": "notice", "code": code}


def _turn(turn: Turn) -> Message:
    is_cut = turn.interrupted or turn.outcome in ("incomplete", "blocked")
    heard = turn.played_text if is_cut else turn.text
    return {
        "type": "turn",
        "turn": turn.id,
        "agent": turn.agent,
        "user": turn.user_text,
        "heard": heard,
        "unheard": turn.text.removeprefix(heard),
        "interrupted": turn.interrupted,
        "outcome": turn.outcome,
        "why": _why(turn),
    }


def _why(turn: Turn) -> str | None:
    is_blank = not (turn.user_text or turn.prompt or turn.text or turn.tool_calls)
    wordless = is_blank and turn.outcome in ("empty", "unanswered")
    return _WHY.get(turn.reason or "", "no_words" if wordless else None)


def _tool(call: ToolCall, turn: int | None, *, with_arguments: bool) -> Message:
    arguments = {name: _as_text(value) for name, value in call.args.items() if with_arguments}
    return {
        "type": "tool",
        "turn": turn,
        "id": call.id,
        "name": call.name,
        "arguments": arguments,
        "state": "finished_anyway" if call.finished_anyway else _TOOL_STATES[call.status],
        "seconds": None if call.duration is None else round(call.duration, 3),
    }


def _as_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= LONGEST_ARGUMENT else text[: LONGEST_ARGUMENT - 1] + "…"
