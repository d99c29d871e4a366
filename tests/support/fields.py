"""Checks a client message against the list of the service's fields."""

import base64
import json
import re
from functools import cache

_TYPES = {
    "object": lambda value: isinstance(value, dict),
    "json": lambda value: True,
    "string": lambda value: isinstance(value, str),
    "boolean": lambda value: isinstance(value, bool),
    "integer": lambda value: type(value) is int,
    "number": lambda value: type(value) in (int, float),
    "int64": lambda value: type(value) in (int, str) and str(value).isdigit(),
    "duration": lambda value: isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?s", value),
    "base64": lambda value: base64.b64decode(value, validate=True) is not None,
}


@cache
def client_fields(test_data):
    listed = json.loads((test_data / "protocol" / "fields.json").read_text())["client"]
    return {field["path"].replace("[]", ""): field for field in listed}


@cache
def _has_fields(prefix, test_data):
    return any(path.startswith(prefix) for path in client_fields(test_data))


def check_client_message(message, platform, test_data):
    """Fail unless every field is well typed and known on "gemini_api" or "vertex"."""
    assert platform in ("gemini_api", "vertex"), platform
    assert len(message) == 1, f"a message has one key, not {list(message)}"
    assert len(message.get("realtimeInput", "1")) == 1, "a realtimeInput has one field"
    _check_object(message, "", platform, test_data)


def _check_object(value, prefix, platform, test_data):
    fields = client_fields(test_data)
    for name, item in value.items():
        path = prefix + name
        assert path in fields, f"unknown field {path}"
        field = fields[path]
        assert field["platform"] in ("both", platform), f"{path} does not exist on {platform}"
        assert not field.get("deprecated"), f"{path} is deprecated"
        assert not field.get("repeated") or isinstance(item, list), f"{path} must be a list"
        inner = "setup.tools." if path == "contextUpdate.tools.tools" else f"{path}."
        for each in item if field.get("repeated") else [item]:
            if field["type"] == "enum":
                assert each in field["values"], f"{path} cannot be {each!r}"
            else:
                assert _TYPES[field["type"]](each), f"{path} must be {field['type']}: {each!r}"
            if _has_fields(inner, test_data):
                _check_object(each, inner, platform, test_data)
