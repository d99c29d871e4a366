"""Checks a frame of OpenAI Realtime against the official package's types and the list of fields.

Each catches what the other lets through: the types accept any extra field, and the list does not
say which fields go together. Without `test_data`, only the types are checked.
"""

import json
from functools import cache
from typing import get_args

# Objects whose insides the list leaves open.
_UNLISTED = {"prompt", "tracing", "logprobs", "allowed_tools", "require_approval"}
# The list has these because the server sends them.
_SERVERS_ALONE = {("session", "id"), ("session", "object"), ("session", "expires_at")}


def check_client_frame(frame, test_data=None):
    """Fail unless a client may send this. Returns it as the official class."""
    return _check(frame, "client", test_data)


def check_server_frame(frame, test_data=None):
    """Fail unless the service could have sent this. Returns it as the official class."""
    return _check(frame, "server", test_data)


def _check(frame, side, test_data):
    kind = frame.get("type")
    assert kind in _classes(side), f"a {side} has no event {kind!r}"
    event = _classes(side)[kind].model_validate(frame, strict=True)
    if test_data:
        _check_fields(frame, kind, "", side, _fields(test_data, side))
    return event


@cache
def _classes(side):
    # Slow to import, which every worker would pay to collect a file.
    from openai.types.realtime import RealtimeClientEvent, RealtimeServerEvent

    union = get_args(RealtimeClientEvent if side == "client" else RealtimeServerEvent)[0]
    return {get_args(cls.model_fields["type"].annotation)[0]: cls for cls in get_args(union)}


@cache
def _fields(test_data, side):
    listed = json.loads((test_data / "protocol" / "openai" / "fields.json").read_text())
    return {
        (row.get("event") or row["of"], row["path"].replace("[]", "")): row
        for row in listed[side] + listed["shapes"]
    }


def _check_fields(value, owner, prefix, side, fields):
    for name, item in value.items():
        key = owner, prefix + name
        assert key in fields, f"unknown field {key[1]} in {owner}"
        assert side == "server" or key not in _SERVERS_ALONE, f"a client cannot set {key[1]}"
        field = fields[key]
        if field["type"] == "json" or name in _UNLISTED:
            continue
        inside = (field["shape"], "") if "shape" in field else (owner, f"{key[1]}.")
        for each in item if isinstance(item, list) else [item]:
            if isinstance(each, dict):
                _check_fields(each, *inside, side, fields)
