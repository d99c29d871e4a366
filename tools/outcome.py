"""What a tool returned or raised, in the form that the model is given.

A model that takes an answer for a failure calls again, and the effect happens twice. So a function
that ran to its end is always said to have run, even if its result is empty or cannot be sent. An
exception's message may hold a secret, so only a `ToolError`'s is passed on.
"""

import contextlib
import dataclasses
from dataclasses import dataclass
from typing import Any

import orjson

from .errors import ToolError
from .image import Image

MAX_RESULT_BYTES = 64_000
MAX_IMAGES = 3
MAX_ERROR_CHARACTERS = 400
UNSENDABLE = "The tool ran, but its result cannot be sent."

_JSON_OPTIONS = (
    orjson.OPT_NON_STR_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_PASSTHROUGH_DATACLASS
)


class Successor:
    """What a tool returns to pass the call on: an `Agent`, which this package does not know."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Outcome:
    result: Any = None
    images: tuple[Image, ...] = ()
    error: str | None = None
    exception: BaseException | None = None
    returned: bool = False
    """The function ran to its end, even if its result cannot be sent."""
    successor: Successor | None = None
    duration: float | None = None

    @property
    def response(self) -> dict[str, Any]:
        if self.error is not None:
            return {"error": self.error}
        # A model takes an empty result for a failure, and calls again.
        if self.result is None:
            return {"output": "Done. The tool succeeded, and has nothing to add."}
        if self.result in ("", [], {}):
            return {"output": self.result, "status": "The tool succeeded."}
        return {"output": self.result}


def returned(value: Any) -> Outcome:
    if isinstance(value, Successor):
        to = getattr(value, "name", None) or "another agent"
        return Outcome(f"The call is being handed to {to}.", returned=True, successor=value)
    try:
        result, images = to_json(value)
    except ToolError as error:
        # The model must not take this for a failure to act, and try again.
        text = _shorten(f"{UNSENDABLE} {error}")
        return Outcome(error=text, exception=error, returned=True)
    return Outcome(result, images, returned=True)


def raised(error: BaseException) -> Outcome:
    """Only a `ToolError`'s words were written to be passed on."""
    text = type(error).__name__
    if isinstance(error, ToolError):
        with contextlib.suppress(Exception):
            text = str(error) or text
    return Outcome(error=_shorten(text), exception=error)


def to_json(value: Any) -> tuple[Any, tuple[Image, ...]]:
    """A value as plain JSON data, and the images in it, each replaced by a label."""
    images: list[Image] = []

    def convert(item: Any) -> Any:
        if isinstance(item, Image):
            images.append(item)
            return f"[image {len(images)}]"
        if dataclasses.is_dataclass(item):
            return {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        from pydantic_core import to_jsonable_python

        return to_jsonable_python(item)

    try:
        encoded = orjson.dumps(value, convert, _JSON_OPTIONS)
    except TypeError as error:
        raise ToolError(f"It is not JSON: {error}.") from error
    if len(encoded) > MAX_RESULT_BYTES:
        raise ToolError(f"It has {len(encoded):,} bytes; the limit is {MAX_RESULT_BYTES:,}.")
    if len(images) > MAX_IMAGES:
        raise ToolError(f"It has {len(images)} images; the limit is {MAX_IMAGES}.")
    return orjson.loads(encoded), tuple(images)


def _shorten(text: str) -> str:
    text = text.partition("Traceback (most recent call last)")[0] or "The tool failed."
    # A file name in a message can hold lone surrogates, which no JSON encoder takes.
    line = " ".join(text.encode(errors="replace").decode().split())
    return line if len(line) <= MAX_ERROR_CHARACTERS else line[: MAX_ERROR_CHARACTERS - 1] + "…"
