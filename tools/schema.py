"""JSON Schema, reduced to the OpenAPI subset that the service accepts as `parameters`.

One keyword that it does not know closes the connection, so only known ones are copied. What the
subset cannot say but the model should know goes into the description. Nothing is lost for safety:
arguments are validated against the original.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NoReturn, cast
from urllib.parse import unquote

from .errors import ToolError

Schema = dict[str, Any]

MAX_NODES = 2_000  # inlined references can grow exponentially
MAX_DEPTH = 32
MAX_QUOTED = 50_000  # characters: a schema quoted in a quoted schema doubles its escapes

_KEYWORDS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "boolean": (),
    "array": ("minItems", "maxItems"),
    "object": (),
}
_SHAPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("$ref", "description", "format", "pattern"), str),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "enum", "required"), list),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), int),
    **dict.fromkeys(("minimum", "maximum"), (int, float)),
    "type": (str, list),
    "properties": dict,
}
_IN_WORDS = {
    "format": "Format",
    "exclusiveMinimum": "Greater than",
    "exclusiveMaximum": "Less than",
    "multipleOf": "A multiple of",
    "default": "Default",
}
_FORMATS = {"date": "YYYY-MM-DD", "time": "HH:MM", "duration": "ISO 8601 duration, like PT5M"}
_TYPE_NAMES: dict[type, str] = {str: "string", bool: "boolean", int: "integer", float: "number"}


def to_parameters(schema: Mapping[str, Any], *, lenient: bool = False) -> Schema | None:
    """The `parameters` for an object's schema, or None if it has no properties.

    If `lenient`, a keyword that is malformed or refers to nothing here is left out, not refused.
    """
    try:
        converted = _Converter(schema, lenient).convert({"type": "object", **schema}, (), ())
    except RecursionError:
        _refuse((), "is nested too deep")
    if converted.get("type") != "object":
        raise ToolError("its arguments are not one object with named properties")
    converted.pop("description", None)
    return converted if converted["properties"] else None


class _Converter:
    def __init__(self, root: Mapping[str, Any], lenient: bool) -> None:
        self._root = root
        self._lenient = lenient
        self._nodes = 0

    def convert(self, source: Any, path: tuple[str, ...], refs: tuple[str, ...]) -> Schema:
        """`path` names the parameter, and `refs` are the references being inlined around it."""
        if len(path) > MAX_DEPTH:
            _refuse(path, f"is nested more than {MAX_DEPTH} deep")
        node, refs = self._flatten(source, path, refs)
        notes = [
            f"{words}: {_show(key, node[key])}."
            for key, words in _IN_WORDS.items()
            if node.get(key) is not None and (key == "default" or type(node[key]) is not bool)
        ]
        description = node.pop("description", "")
        if (options := _options(node)) is not None:
            result = self._union(options, path, refs)
        else:
            result = self._single(node, notes, path, refs)
        # Vertex refuses any field beside `anyOf`, so each alternative carries what they share.
        for part in (parts := result.get("anyOf", [result])):
            own = part.pop("description", "")
            texts = [description, own] if len(parts) > 1 else [description or own]
            if text := " ".join(dict.fromkeys(filter(None, [*texts, *notes]))):
                part["description"] = text
            if node.get("nullable") is True:
                part["nullable"] = True
        return result

    def _flatten(
        self, source: Any, path: tuple[str, ...], refs: tuple[str, ...]
    ) -> tuple[Schema, tuple[str, ...]]:
        """A copy of the schema with its `$ref` and `allOf` merged in, and `const` as `enum`."""
        self._nodes += 1
        if self._nodes > MAX_NODES:
            _refuse(path, f"takes the schema past {MAX_NODES:,} parts")
        if source is True:
            return {}, refs
        if not isinstance(source, dict):
            _refuse(path, "has no usable schema")
        node = cast(Schema, source).copy()
        for keyword, shape in _SHAPES.items():
            if keyword in node and not isinstance(node[keyword], shape):
                if not self._lenient:
                    _refuse(path, f"has a malformed {keyword!r}")
                del node[keyword]
        if "const" in node:
            node["enum"] = [node.pop("const")]
        bases = [*node.pop("allOf", [])]
        if ref := node.pop("$ref", None):
            if ref in refs:
                _refuse(path, "is recursive, which the service cannot describe")
            refs = (*refs, ref)
            try:
                bases.append(self._resolve(ref, path))
            except ToolError:
                if not self._lenient:
                    raise
        inlined = refs
        for base in bases:
            flat, base_refs = self._flatten(base, path, refs)
            inlined += base_refs[len(refs) :]
            node = _merge(flat, node)
        return node, inlined

    def _resolve(self, ref: str, path: tuple[str, ...]) -> Any:
        document, *steps = ref.split("/")
        if document != "#":
            _refuse(path, f"refers to {ref}, outside the schema")
        target: Any = self._root
        try:
            for step in steps:
                key = unquote(step).replace("~1", "/").replace("~0", "~")
                target = target[int(key) if key.isdecimal() and key not in target else key]
        except (LookupError, TypeError, ValueError):
            _refuse(path, f"refers to {ref}, which is missing")
        return target

    def _union(self, options: list[Any], path: tuple[str, ...], refs: tuple[str, ...]) -> Schema:
        converted: list[Schema] = []
        nullable = False
        for option in options:
            if isinstance(option, dict) and cast(Schema, option).get("type") == "null":
                nullable = True
            elif option is not False:
                schema = self.convert(option, path, refs)
                converted += [s for s in schema.get("anyOf", [schema]) if s not in converted]
        if not converted:
            _refuse(path, "can have no value")
        if nullable:
            converted = [schema | {"nullable": True} for schema in converted]
        return converted[0] if len(converted) == 1 else {"anyOf": converted}

    def _single(
        self, node: Schema, notes: list[str], path: tuple[str, ...], refs: tuple[str, ...]
    ) -> Schema:
        kind = node["type"]
        if kind not in _KEYWORDS:
            _refuse(path, f"has the unsupported type {kind!r}")
        kept = (key for key in _KEYWORDS[kind] if node.get(key) not in (None, math.inf, -math.inf))
        result: Schema = {"type": kind} | {key: node[key] for key in kept}
        values = [value for value in node.get("enum", ()) if value is not None]
        if values and kind == "string":
            choices = [value for value in values if isinstance(value, str)]
            if not choices:
                _refuse(path, "can have no value")
            if named := [choice for choice in choices if choice]:  # the service refuses ""
                result["enum"] = named
            else:
                notes.insert(0, "The empty string.")
        elif values:  # the service has enums of strings only
            notes.insert(0, f"One of: {json.dumps(values)[1:-1]}.")
        if kind == "array":
            items = node.get("prefixItems") or node.get("items", True)
            options = cast(list[Any], items) if isinstance(items, list) else [items]
            result["items"] = self._union(options, (*path, "[]"), refs)
        elif kind == "object":
            properties: Schema = node.get("properties", {})
            if self._lenient:  # `false` forbids a property
                properties = {name: v for name, v in properties.items() if v is not False}
            result["properties"] = {
                name: self.convert(value, (*path, name), refs) for name, value in properties.items()
            }
            if required := [name for name in properties if name in node.get("required", ())]:
                result["required"] = required
            if not properties and isinstance(extra := node.get("additionalProperties"), dict):
                each = json.dumps(self.convert(extra, (*path, "*"), refs))
                if len(each) > MAX_QUOTED:
                    _refuse(path, f"takes over {MAX_QUOTED:,} characters to describe")
                notes.insert(0, f"Any keys, each with a value of this schema: {each}.")
        return result


def _options(node: Schema) -> list[Any] | None:
    """The alternatives that a schema allows, or None if it has exactly one type."""
    choices = ("anyOf", "oneOf")
    shared = {k: v for k, v in node.items() if k not in _IN_WORDS and k not in choices}
    # Beside `properties`, alternatives only say which of them go together.
    if "properties" not in node and (options := node.get("anyOf") or node.get("oneOf")):
        return [{"allOf": [shared], **o} if isinstance(o, dict) else o for o in options]
    kinds = node.get("type")
    if isinstance(kinds, str):
        return None
    return [shared | {"type": kind} for kind in kinds or _implied_types(node)]


def _implied_types(node: Schema) -> list[str]:
    if "enum" in node:
        values: list[object] = node["enum"]
        kinds = (_TYPE_NAMES.get(type(value), "null") for value in values)
        return list(dict.fromkeys(kinds))
    if "properties" in node:
        return ["object"]
    if "items" in node:
        return ["array"]
    return ["string", "number", "boolean", "object"]  # any value: the service wants a type


def _merge(base: Schema, node: Schema) -> Schema:
    merged = base | node
    if "properties" in base and "properties" in node:
        merged["properties"] = base["properties"] | node["properties"]
    if "required" in base and "required" in node:
        merged["required"] = [*base["required"], *node["required"]]
    return merged


def _show(keyword: str, value: Any) -> str:
    if keyword == "format":
        return _FORMATS.get(value) or value
    return json.dumps(value, ensure_ascii=False)


def _refuse(path: tuple[str, ...], why: str) -> NoReturn:
    raise ToolError(f"parameter {path[0]!r} {why}" if path else f"its schema {why}")
