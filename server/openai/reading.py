"""Reads client events as strictly as the service: no unknown field, and none of the wrong type.

One walk checks an event against the shapes of `fields.py`, so the rest of the server can trust it.
"""

from typing import Any

import orjson
import pybase64

from ..dialect import Json
from .events import Rejection, invalid_value
from .fields import EVENT, Number, OneOf, Shape, Text

_MAX_BASE64_CHARACTERS = 15 * 2**20
_MAX_QUOTED_CHARACTERS = 80
_ENVELOPE_DEPTH = 8


def read(message: Json) -> Json:
    """A copy of the event, with base64 decoded. Raises `Rejection`."""
    return _check(message, EVENT, "")


def _check(value: Any, shape: Shape, path: str) -> Any:
    options = shape if isinstance(shape, tuple) else (shape,)
    for option in options:
        if type(value) in _types(option):
            return _check_typed(value, option, path)
    raise Rejection("invalid_type", f"Invalid type for '{path}'.", path)


def _types(shape: Shape) -> tuple[type, ...]:
    if isinstance(shape, Number):
        return (int,) if shape.whole else (int, float)
    if shape is bytes or isinstance(shape, set | Text):
        return (str,)
    if isinstance(shape, OneOf):
        return (dict,)
    return (shape if isinstance(shape, type) else type(shape),)


def _check_typed(value: Any, shape: Shape, path: str) -> Any:
    match shape:
        case OneOf():
            return _check_variant(value, shape, path)
        case dict():
            return _check_fields(value, shape, path)
        case list():
            return [_check(each, shape[0], f"{path}[{i}]") for i, each in enumerate(value)]
        case set() if value not in shape:
            supported = ", ".join(map(repr, sorted(shape)))
            quoted = repr(value[:_MAX_QUOTED_CHARACTERS])
            raise invalid_value(path, f"{quoted}. Supported values are: {supported}.")
        case Number(least, most) if not least <= value <= most:
            raise invalid_value(path, f"{value} is outside {least:g} to {most:g}.")
        case Text(longest):
            _check_length(value, longest, path)
        case _ if shape is bytes:
            return _decode(value, path)
        case _ if shape is dict:
            _check_depth(value, path)
        case _:
            pass
    return value


def _check_variant(value: Json, shape: OneOf, path: str) -> Json:
    where = _join(path, shape.by)
    if shape.by not in value and not shape.default:
        raise _missing(where)
    kind = _check(value.get(shape.by, shape.default), set(shape.shapes), where)
    rest = {name: each for name, each in value.items() if name != shape.by}
    return {shape.by: kind} | _check(rest, shape.shapes[kind], path)


def _check_fields(value: Json, shape: dict[str, Shape], path: str) -> Json:
    known = {name.removesuffix("!"): each for name, each in shape.items()}
    for name in value:
        if name not in known:
            where = _join(path, name[:_MAX_QUOTED_CHARACTERS])
            raise Rejection("unknown_parameter", f"Unknown parameter: '{where}'.", where)
    for name in known:
        if name not in shape and name not in value:
            raise _missing(_join(path, name))
    return {name: _check(each, known[name], _join(path, name)) for name, each in value.items()}


def _check_length(text: str, longest: int, path: str) -> None:
    if len(text) > longest:
        message = f"Invalid '{path}': {len(text)} characters is more than the limit of {longest}."
        raise Rejection("string_above_max_length", message, path)


def _check_depth(value: Json, path: str) -> None:
    """A free-form object is sent back inside an event, and orjson writes less than it reads."""
    wrapped: object = value
    for _ in range(_ENVELOPE_DEPTH):
        wrapped = [wrapped]
    try:
        orjson.dumps(wrapped)
    except TypeError:
        raise invalid_value(path, "it is nested too deeply.") from None


def _decode(text: str, path: str) -> bytes:
    _check_length(text, _MAX_BASE64_CHARACTERS, path)
    try:
        return pybase64.b64decode(text, validate=True)
    except ValueError:
        raise invalid_value(path, "it is not base64.") from None


def _missing(path: str) -> Rejection:
    return Rejection("missing_required_parameter", f"Missing required parameter: '{path}'.", path)


def _join(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
