"""Events, turns, calls and usage as plain JSON values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any, cast

from .errors import quotable
from .events import Event, ModelAudio
from .values import Timing, Tokens, Usage

MODEL_BYTES_PER_SECOND = 48_000
MAX_DEPTH = 100
"""A model chooses how deep a call's arguments nest, and JSON libraries recurse."""


def to_json(value: object) -> Any:
    """`value` as dicts, lists, text and numbers, with no audio, handle or exception object."""
    return _plain(value, MAX_DEPTH)


def _plain(value: object, depth: int) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if not depth:
        return "…"
    if isinstance(value, Mapping):
        items = cast("Mapping[object, object]", value).items()
        return {str(key): _plain(item, depth - 1) for key, item in items}
    if isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in cast("Iterable[object]", value)]
    if is_dataclass(value):
        return _plain(_attributes(value), depth)
    if isinstance(value, BaseException):
        return quotable(value)
    return str(value) or type(value).__name__


def _attributes(value: Any) -> dict[str, Any]:
    # What is too secret or too bulky for a repr is so here too.
    shown = {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    if isinstance(value, Event):
        shown = {"type": value.type, **shown, "at": round(value.at, 4)}
    if isinstance(value, ModelAudio):
        shown["seconds"] = len(value.pcm) / MODEL_BYTES_PER_SECOND
    if isinstance(value, Tokens):
        shown["total_tokens"] = value.total_tokens
    if isinstance(value, Usage):
        shown["context_share"] = value.context_share
    if isinstance(value, Timing):
        shown["delay"] = value.delay
    return shown
