"""A tool as this protocol declares it.

Tools are defined by Gemini's rules, which allow more in a name, and say `nullable` where JSON
Schema has a type. So a name that would be refused goes under an alias, which is undone in calls.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from ..fields import stated
from .decode import Object, object_at, objects_at

LONGEST_NAME = 64

_NOT_ALLOWED = re.compile(r"[^A-Za-z0-9_-]")


def declaration(name: str, description: str, parameters: Mapping[str, Any] | None) -> Object:
    schema = _json_schema(dict(parameters or {"type": "object", "properties": {}}))
    named = {"type": "function", "name": alias_of(name), "description": description or None}
    return stated(named) | {"parameters": schema}


def alias_of(name: str) -> str:
    if 0 < len(name) <= LONGEST_NAME and not _NOT_ALLOWED.search(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{_NOT_ALLOWED.sub('_', name)[: LONGEST_NAME - 7]}_{digest}"


def _json_schema(node: Object) -> Object:
    schema = {keyword: value for keyword, value in node.items() if keyword != "nullable"}
    if properties := object_at(node, "properties"):
        schema["properties"] = {n: _json_schema(object_at(properties, n)) for n in properties}
    if items := object_at(node, "items"):
        schema["items"] = _json_schema(items)
    if options := objects_at(node, "anyOf"):
        schema["anyOf"] = [*map(_json_schema, options)]
    if node.get("nullable") and "type" in node:
        schema["type"] = [node["type"], "null"]
        if "enum" in node:
            schema["enum"] = [*node["enum"], None]
    return schema
