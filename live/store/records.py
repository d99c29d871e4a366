"""The stored form of each value.

The keys are spelled out, so that the format does not follow a change to the classes. A new key
needs a default for the records that lack it; any other change needs a new format version.
"""

import json
from collections.abc import Sequence
from functools import cache
from types import GenericAlias
from typing import Any, TypeVar

from ...tools import ToolCall
from ..memory import SavedHandle
from ..serial import to_json
from ..values import Note, Settings, Source, Timing, Tokens, Turn, Usage, Window

T = TypeVar("T")

_TOKENS = (
    "input_tokens output_tokens thought_tokens cached_tokens input_by_modality output_by_modality"
)
KEYS: dict[type, Sequence[str]] = {
    Tokens: _TOKENS.split(),
    Usage: f"{_TOKENS} last_response context_tokens context_window cost notice bills".split(),
    Source: ["title", "url"],
    Settings: ["model", "instructions", "voice", "thinking", "tools"],
    Timing: ["speech_ended", "sent", "first_audio_received", "first_audio_played"],
    Window: [
        "number",
        "previous",
        "summary",
        "starting_tokens",
        "first_turn",
        "first_note",
        "reset",
    ],
    Note: ["number", "before_turn", "text", "about_turn"],
    SavedHandle: ["handle", "origin"],
    ToolCall: [
        *("id", "name", "args", "status", "result", "error"),
        *(
            "background",
            "turn_id",
            "finished_anyway",
            "reused_from",
            "still_running",
            "ended_at",
            "duration",
            "taken_up",
            "seal",
        ),
    ],
    Turn: [  # its settings have a table of their own
        *("id", "user_text", "text", "played_text", "has_audio", "interrupted", "tool_calls"),
        *("usage", "started_at", "completed_at", "outcome", "reason", "sources", "timing"),
        *("agent", "prompt"),
    ],
}


def dump(value: object) -> str:
    return json.dumps(value, default=_record, separators=(",", ":"))


def _record(value: object) -> Any:
    if (keys := KEYS.get(type(value))) is None:
        return to_json(value)
    record = {key: getattr(value, key) for key in keys}
    if isinstance(value, ToolCall):
        record.update(args=to_json(value.args), result=to_json(value.result))
    return record


def load(kind: type[T], text: str) -> T:
    return checked(kind, json.loads(text))


def checked(kind: type[T], value: object) -> T:
    """`value` as a `kind`, or a ValueError: SQLite does not notice damage inside a value."""
    return _adapter(GenericAlias(list, kind)).validate_python([value])[0]


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # slow to import, and a new session reads no record

    # For a call's `exception`. A dataclass takes no config, but a list of them does.
    return TypeAdapter[Any](kind, config={"arbitrary_types_allowed": True})
