"""Redacting values and events, while leaving what gives them their shape.

Every text is redacted unless its field is listed as one of ours, so a new field is safe from the
start.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from enum import Enum
from typing import Any, TypeVar, cast

from ...tools.call import ToolCall
from ...tools.outcome import UNSENDABLE
from ..core.retelling import USER_BLOCKED
from ..errors import LiveError, quotable
from ..events import Closed, ModelAudio, PlaybackRestored, Problem
from ..serial import to_json
from ..values import Turn
from . import failures
from .texts import WITHHELD, Texts

T = TypeVar("T")

_OURS = {
    *("agent", "previous", "guard", "name", "tools", "model", "voice", "thinking"),
    *("cause", "role", "on", "code", "outcome"),
}
"""Fields that hold a name from the program, or one of a few fixed words."""
_READ_LATER = (USER_BLOCKED, UNSENDABLE)
"""A session that goes on from the store knows a reason or an error by these beginnings."""
_DIGEST_IN_ID = re.compile(r"#[0-9a-f]{12}$")


class Redaction(Texts):
    def __init__(self, redact: Callable[[str], object], failed: Callable[[str], None]) -> None:
        super().__init__(redact, failed)
        self._key = os.urandom(16)

    def data(self, value: object) -> Any:
        """As JSON values, with keys and numbers redacted too. A changed number becomes text."""
        return self._json(to_json(value))

    def json_text(self, text: str, *, cut: bool = False) -> str:
        """JSON is redacted as what it stands for, so that it still parses."""
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return self.text(text, cut=cut)
        safe = self.data(value)
        return text if safe == value else json.dumps(safe, ensure_ascii=False)

    def of(self, value: T) -> T:
        """An event, or any of the values in one."""
        return self._any(value)

    def call(self, call: ToolCall) -> ToolCall:
        return replace(
            call,
            id=self._id(call.id),
            reused_from=call.reused_from and self._id(call.reused_from),
            args=self.data(call.args),
            result=self.data(call.result),
            error=self._reason(call.error),
            exception=None,
        )

    def turn(self, turn: Turn, *, before: str = "", after: str = "", stopped: str = "") -> Turn:
        """The user said `before` and `after` in other turns. `stopped` is a guard's part."""
        unanswered = turn.outcome in ("unanswered", "blocked")
        user_text = self.text(turn.user_text, before=before, after=after, cut=unanswered)
        calls = tuple(map(self.call, turn.tool_calls))  # first, to learn what the reply may quote
        text = self.text(turn.text, after=stopped, cut=was_cut(turn))
        return replace(
            self._fields(turn, "user_text", "text", "played_text", "tool_calls", "reason"),
            user_text=user_text,
            text=text,
            played_text=self.beginning(turn.played_text, turn.text, text),
            tool_calls=calls,
            reason=self._reason(turn.reason),
        )

    def _any(self, value: Any) -> Any:
        match value:
            case Enum() | PlaybackRestored() | Problem(code=failures.CODE):
                return value
            case str():
                return self.text(value)
            case Turn():
                return self.turn(value)
            case ToolCall():
                return self.call(value)
            case ModelAudio():
                return replace(value, pcm=bytes(len(value.pcm)))
            case Closed(error=error):
                return replace(value, error=error and LiveError(self.text(quotable(error))))
            case BaseException():
                return None
            case tuple() | list():
                return tuple(map(self._any, cast("list[Any]", value)))
            case Mapping():
                items = cast("Mapping[Any, Any]", value).items()
                return {key: self._any(item) for key, item in items}
            case _:
                return self._fields(value) if is_dataclass(value) else value

    def _fields(self, value: Any, *besides: str) -> Any:
        names = (f.name for f in fields(value) if f.name not in _OURS and f.name not in besides)
        return replace(value, **{name: self._any(getattr(value, name)) for name in names})

    def _json(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self._json(item) for item in cast("list[Any]", value)]
        if isinstance(value, dict):
            safe: dict[str, Any] = {}
            for key, item in cast("Mapping[str, Any]", value).items():
                name = self.text(key)
                safe[f"{name} ({len(safe) + 1})" if name in safe else name] = self._json(item)
            return safe
        if value is None or isinstance(value, bool):
            return value
        try:
            # Gemini's numbers are all floats, so a card's may come as 4.111111111111111e15.
            digits = str(int(value) if value == int(value) else value)
        except ValueError:  # more digits than Python will print
            return WITHHELD
        return value if (text := self.text(digits)) == digits else text

    def _reason(self, text: str | None) -> str | None:
        start = next((start for start in _READ_LATER if (text or "").startswith(start)), "")
        return text and start + self.text(text.removeprefix(start))

    def _id(self, id: str) -> str:
        """An id that a server uses twice is given a quick digest of the call's real arguments."""

        def keyed(digest: re.Match[str]) -> str:
            return f"#{hashlib.blake2s(digest[0].encode(), key=self._key).hexdigest()[:10]}"

        return _DIGEST_IN_ID.sub(keyed, id)


def was_cut(turn: Turn) -> bool:
    return turn.interrupted or turn.outcome != "answered"
