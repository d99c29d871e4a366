"""How the page words times, endings and tool calls, the same on the timeline and in the text."""

import json

from ...live import Closed
from ...tools import CallStatus, ToolCall
from ..characters import visible

_ENDINGS = {
    "closed": "Closed by the application",
    "hung_up": "The caller hung up",
    "tool": "Ended by a tool",
    "no_input": "Ended because the user stayed silent",
    "token_budget": "Ended because the token budget was spent",
    "error": "Ended by an error",
}


def clock(at: float) -> str:
    minutes, tenths = divmod(round(at * 10), 600)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{head}:{tenths / 10:04.1f}"


def seconds(length: float) -> str:
    return f"{length * 1000:.0f} ms" if length < 0.9995 else f"{length:.2f} s"


def unfinished(length: float) -> str:
    """A silent session may have written nothing since, so a short length says nothing."""
    so_far = f", {seconds(length)} later" if length >= 0.1 else ""
    return f"not over when the recording ends{so_far}"


def ending(event: Closed) -> str:
    return _ENDINGS.get("error" if event.error else event.reason, f"Ended: {event.reason}")


def value(given: object) -> str:
    return visible(json.dumps(given, ensure_ascii=False, default=repr))


def outcome(call: ToolCall) -> tuple[str, str]:
    """What became of the call in our words, and then its result or error in full."""
    status = call.status.replace("_", " ")
    result = "" if call.result is None else value(call.result)
    if call.status is CallStatus.COMPLETED:
        if call.reused_from:
            return "not run again; the earlier result", result or "done"
        return "" if result else "done", result
    if call.finished_anyway:
        return f"{status}, but it finished anyway", result
    if call.status in (CallStatus.CANCELLED, CallStatus.TIMED_OUT) and call.ended_at:
        return f"{status}, and its function then ended without a result", ""
    if call.still_running:
        return f"{status}, but its function was not seen to stop", ""
    return status, call.error or ""


def result_line(call: ToolCall) -> str:
    arguments = ", ".join(f"{visible(name)}={value(each)}" for name, each in call.args.items())
    return f"{visible(call.name)}({arguments}) → {': '.join(filter(None, outcome(call)))}"
