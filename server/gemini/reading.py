"""Reads client messages as strictly as the service: either spelling, and no unknown field.

The service reads JSON as protobuf does, so names come in camelCase or snake_case, numbers may be
strings, and null means absent. One walk checks a message against the shapes of `fields.py` and
gives it a single form, which the rest of the server can trust.
"""

import re
from typing import Any

import orjson
import pybase64

from ..dialect import Json
from ..errors import Refusal
from .fields import GEMINI_ONLY, MESSAGE, VERTEX_ONLY, Shape
from .refusals import invalid_argument

MAX_DEPTH = 64


def camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name) if "_" in name else name


def read(message: Json, *, vertex: bool | None) -> tuple[str, Json]:
    """A message's kind and body, in camelCase, with base64 decoded and enums in upper case.

    With `vertex=None`, the fields of both platforms pass.
    """
    absent = set[str]() if vertex is None else GEMINI_ONLY if vertex else VERTEX_ONLY
    checked: Json = _check(message, MESSAGE, (), absent)
    if len(checked) != 1:
        raise invalid_argument()
    return checked.popitem()


def unknown_name(name: str, where: str) -> Refusal:
    return invalid_payload(f"Unknown name \"{name}\" at '{where}': Cannot find field.")


def invalid_payload(detail: str) -> Refusal:
    return Refusal(1007, f"Invalid JSON payload received. {detail}")


def _check(value: Any, shape: Shape, path: tuple[str, ...], absent: set[str]) -> Any:
    if len(path) > MAX_DEPTH:
        raise invalid_payload("Message too deep.")
    try:
        if isinstance(shape, dict):
            return _check_fields(_of_type(value, dict), shape, path, absent)
        if isinstance(shape, list):
            return [_check(item, shape[0], path, absent) for item in _of_type(value, list)]
        return _scalar(value, shape)
    except (TypeError, ValueError):
        raise invalid_payload(f"Invalid value at '{'.'.join(path)}'") from None


def _check_fields(
    value: Json, shape: dict[str, Shape], path: tuple[str, ...], absent: set[str]
) -> Json:
    if "*" in shape:
        return {key: _check(item, shape["*"], (*path, key), absent) for key, item in value.items()}
    fields: Json = {}
    for key, item in value.items():
        name = camel(key)
        if name not in shape or (path and f"{path[-1]}.{name}" in absent):
            raise unknown_name(key, ".".join(path))
        if item is not None:  # Protobuf's JSON reads null as absent.
            fields[name] = _check(item, shape[name], (*path, name), absent)
    return fields


def _scalar(value: Any, shape: type | set[str]) -> Any:
    if isinstance(shape, set):
        if (name := _of_type(value, str).upper()) not in shape:
            raise ValueError(name)
        return name
    if shape is bytes:
        text = _of_type(value, str).replace("-", "+").replace("_", "/")
        return pybase64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    if shape in (int, float):
        number = float(_of_type(value, int, float, str))
        if shape is int and not number.is_integer():
            raise ValueError(number)
        return shape(number)
    if shape in (dict, object):
        orjson.dumps(value)  # Raises TypeError on nesting too deep to pass on safely.
    return value if shape is object else _of_type(value, shape)


def _of_type(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(value)
    return value
