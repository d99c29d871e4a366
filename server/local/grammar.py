"""Write a call's arguments so that they cannot break its schema.

This code writes the names and punctuation. The model only makes choices and fills in strings.
Nothing that it wrote is shortened or added to: the pen stops a call that goes on for too long.
"""

from collections.abc import Mapping, Sequence
from string import digits
from typing import Any, Protocol

from .template import as_json

Schema = Mapping[str, Any]

# How a value of each type can begin.
OPENINGS = {
    "string": ['"'],
    "integer": [*digits, "-"],
    "number": [*digits, "-"],
    "boolean": ["true", "false"],
    "array": ["["],
    "object": ["{"],
    "null": ["null"],
}


class Pen(Protocol):
    def write(self, text: str) -> None: ...

    def prefer(self, options: Sequence[str]) -> str:
        """The option that the model would write next. Nothing is written."""
        ...

    def string(self) -> str:
        """Let the model write a quoted string, and return its content."""
        ...


def write_arguments(pen: Pen, schema: Schema) -> dict[str, Any]:
    """Write `(name=value, ...)`."""
    return _fields(pen, schema, "()", depth=0)


def _value(pen: Pen, schema: Schema, close: str, depth: int) -> Any:
    """Write one value, which a comma or `close` will follow."""
    if "const" in schema or schema.get("enum"):
        return _one_of(pen, schema.get("enum") or [schema["const"]], close)
    if len(variants := _variants(schema)) > 1 or "anyOf" in schema or "oneOf" in schema:
        by_opening = {opening: v for v in reversed(variants) for opening in _openings(v)}
        return _value(pen, by_opening[pen.prefer(list(by_opening))], close, depth)
    match variants[0].get("type"):
        case "integer" | "number" as kind:
            return _number(pen, close, whole=kind == "integer")
        case "boolean":
            return _one_of(pen, [True, False], close)
        case "null":
            return _one_of(pen, [None], close)
        case "array":
            return _items(pen, schema, depth + 1)
        case "object" if schema.get("properties"):
            return _fields(pen, schema, "{}", depth + 1)
        case "object":
            return _free_fields(pen, schema, depth + 1)
        case _:
            return pen.string()


def _variants(schema: Schema) -> list[Schema]:
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [variant for choice in choices for variant in _variants(choice)]
    kinds: str | list[str] = schema.get("type") or ["string", "number", "boolean"]
    return [{**schema, "type": kind} for kind in ([kinds] if isinstance(kinds, str) else kinds)]


def _openings(schema: Schema) -> list[str]:
    return OPENINGS.get(schema["type"], ['"'])


def _count(schema: Schema, key: str) -> int | None:
    return int(schema[key]) if key in schema else None  # the protocol may send it as a string


def _one_of(pen: Pen, values: Sequence[Any], close: str) -> Any:
    # What follows tells 1 from 10.
    options = {as_json(value) + after: value for value in values for after in (",", close)}
    value = options[pen.prefer(list(options))]
    pen.write(as_json(value))
    return value


def _number(pen: Pen, close: str, *, whole: bool) -> float:
    text = ""
    while True:
        options = [*digits]
        if not text:
            options.append("-")
        elif text[-1] in digits:
            if not whole and "." not in text:
                options.append(".")
            options += [",", close]
        if (choice := pen.prefer(options)) in (",", close):
            break
        pen.write(choice)
        text += choice
    # A number out of range is the user's wish. The tool refuses it; a clamp would hide that.
    return float(text) if "." in text else int(text)


def _items(pen: Pen, schema: Schema, depth: int) -> list[Any]:
    item: Schema = schema.get("items") or {}
    least = _count(schema, "minItems") or 0
    most = _count(schema, "maxItems")
    starts = [f"[{opening}" for variant in _variants(item) for opening in _openings(variant)]
    empty = not least and pen.prefer(["[]", *starts]) == "[]"
    pen.write("[")
    values: list[Any] = []
    while not empty and (most is None or len(values) < most):
        if values:
            if len(values) >= least and pen.prefer([",", "]"]) == "]":
                break
            pen.write(", ")
        values.append(_value(pen, item, "]", depth))
    pen.write("]")
    return values


def _fields(pen: Pen, schema: Schema, brackets: str, depth: int) -> dict[str, Any]:
    """Write the fields in the schema's order. The model may pass over optional ones."""
    properties: Mapping[str, Schema] = schema.get("properties") or {}
    required = schema.get("required") or ()
    opening, close = brackets
    values: dict[str, Any] = {}
    left = list(properties)
    while True:
        lead = ", " if values else opening
        end = close if values else brackets
        options: dict[str, str] = {}
        for name in left:
            options[lead + (f"{name}=" if depth == 0 else f"{as_json(name)}: ")] = name
            if name in required:
                break
        may_end = not any(name in required for name in left)
        choice = pen.prefer([*options, end] if may_end else [*options])
        pen.write(choice)
        if choice == end:
            return values
        name = options[choice]
        values[name] = _value(pen, properties[name], close, depth)
        left = left[left.index(name) + 1 :]


def _free_fields(pen: Pen, schema: Schema, depth: int) -> dict[str, Any]:
    """An object whose keys are the model's to choose."""
    extra: Schema | bool = schema.get("additionalProperties", True)
    values: dict[str, Any] = {}
    more = extra is not False and pen.prefer(["{}", '{"']) != "{}"
    pen.write("{")
    while more:
        if values:
            if pen.prefer([",", "}"]) == "}":
                break
            pen.write(", ")
        key = pen.string()
        pen.write(": ")
        values[key] = _value(pen, {} if isinstance(extra, bool) else extra, "}", depth)
    pen.write("}")
    return values
