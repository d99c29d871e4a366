"""What was said, in the shapes that the conventions give it.

These run on the outlet's thread, and only if the application has asked for words. Every text comes
from a `Reading`, which has redacted it.
"""

from typing import Any, Protocol

from ...tools.call import CallStatus, ToolCall
from ...tools.definition import AnyTool
from ..values import Turn
from . import names
from .generation import Generation
from .signals import Attributes

Part = dict[str, Any]


class Reading(Protocol):
    """One turn's words, as they may be exported."""

    @property
    def turn(self) -> Turn: ...
    def piece(self, start: int, end: int | None) -> str:
        """Of the turn's text, by the real one's characters apart from spaces."""
        ...

    def data(self, value: object) -> Any:
        """Any other text or JSON value."""


def of_turn(reading: Reading) -> Attributes:
    """As the user lived it: of the reply, only what they heard."""
    turn = reading.turn
    reason = names.INTERRUPTED if turn.interrupted else names.STOP
    return {
        names.INPUT_MESSAGES: _asked(turn) or None,
        names.OUTPUT_MESSAGES: _said(_text(turn.played_text), reason),
    }


def of_generation(generation: Generation, reading: Reading) -> Attributes:
    """Its input is what was new to it. The rest of the history is on earlier spans."""
    plan, data = generation.plan, reading.data
    results: list[Part] = [
        {"type": "tool_call_response", "id": id_of(call), "response": _result(call, reading)}
        for call in generation.results
    ]
    calls: list[Part] = [
        {"type": "tool_call", "id": call.id, "name": data(call.name), "arguments": data(call.args)}
        for call in generation.calls
    ]
    tools: list[Part] = [
        {
            "type": names.FUNCTION,
            "name": tool.name,
            "description": data(tool.description),
            "parameters": data(tool.parameters),
        }
        for tool in plan.tools.values()
    ]
    said = _text(_share_of(generation, reading))
    return {
        names.INSTRUCTIONS: _text(data(plan.settings.instructions)) or None,
        names.TOOL_DEFINITIONS: tools or None,
        names.INPUT_MESSAGES: [*_asked(reading.turn), *_message("tool", results)] or None,
        names.OUTPUT_MESSAGES: _said([*said, *calls], generation.reason),
    }


def of_call(call: ToolCall, tool: AnyTool | None, reading: Reading) -> Attributes:
    return {
        names.TOOL_DESCRIPTION: reading.data(tool.description) if tool else None,
        names.CALL_ARGUMENTS: reading.data(call.args),
        names.CALL_RESULT: _result(call, reading),
    }


def id_of(call: ToolCall) -> str:
    """The server's. Ours may end in a digest of the arguments, from which they can be guessed."""
    return call.id.partition("#")[0]


def _result(call: ToolCall, reading: Reading) -> Any:
    if call.error is not None:
        return {"error": reading.data(call.error)}
    return reading.data(call.result) if call.status is CallStatus.COMPLETED else None


def _share_of(generation: Generation, reading: Reading) -> str:
    """Cut from the turn's text, which has only what passed a guard, and is redacted as a whole."""
    own, shares = generation.share, [each for each in generation.shares if not each.withdrawn]
    if own not in shares:
        return ""
    start = sum(each.characters for each in shares[: shares.index(own)])
    return reading.piece(start, None if own is shares[-1] else start + own.characters).strip()


def _asked(turn: Turn) -> list[Part]:
    return [*_message("system", _text(turn.prompt)), *_message("user", _text(turn.user_text))]


def _said(parts: list[Part], reason: str) -> list[Part] | None:
    return [each | {"finish_reason": reason} for each in _message("assistant", parts)] or None


def _message(role: str, parts: list[Part]) -> list[Part]:
    return [{"role": role, "parts": parts}] if parts else []


def _text(text: str) -> list[Part]:
    return [{"type": "text", "content": text}] if text else []
