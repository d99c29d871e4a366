import contextlib
import copy
import random

import pytest

from antiphon.tools import ToolError
from antiphon.tools.schema import to_parameters

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}


def convert(value, **definitions):
    schema = {"$schema": "x", "properties": {"value": value}, "$defs": definitions}
    original = copy.deepcopy(schema)
    converted = to_parameters(schema | {"additionalProperties": False})
    assert schema == original
    assert list(converted) == ["type", "properties"]
    return converted["properties"]["value"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (TEXT | {"readOnly": True, "x-widget": "line", "title": "T"}, TEXT),
        ({"$ref": "#/$defs/a~1b", "description": "Mine."}, TEXT | {"description": "Mine."}),
        ({"anyOf": [TEXT, {"type": "null"}], "default": None}, TEXT | {"nullable": True}),
        ({"type": ["string", "null"], "minLength": 1}, TEXT | {"minLength": 1, "nullable": True}),
        ({"oneOf": [TEXT, WHOLE]}, {"anyOf": [TEXT, WHOLE]}),
        ({"const": "on"}, TEXT | {"enum": ["on"]}),
        ({"enum": ["on", None]}, TEXT | {"enum": ["on"], "nullable": True}),
        ({"enum": [1, 2]}, WHOLE | {"description": "One of: 1, 2."}),
        (WHOLE | {"exclusiveMinimum": 0}, WHOLE | {"description": "Greater than: 0."}),
        (WHOLE | {"default": 0}, WHOLE | {"description": "Default: 0."}),
        (
            {"type": "array", "prefixItems": [WHOLE, WHOLE], "maxItems": 2},
            {"type": "array", "items": WHOLE, "maxItems": 2},
        ),
        (
            {
                "allOf": [
                    {"properties": {"a": TEXT}, "required": ["a"]},
                    {"properties": {"b": TEXT}},
                ]
            },
            {"type": "object", "properties": {"a": TEXT, "b": TEXT}, "required": ["a"]},
        ),
        (
            {"properties": {"$ref": TEXT, "default": TEXT}, "required": ["gone"]},
            {"type": "object", "properties": {"$ref": TEXT, "default": TEXT}},
        ),
    ],
)
def test_a_schema_is_reduced_to_what_the_service_accepts(given, expected):
    assert convert(given, **{"a/b": TEXT | {"description": "Theirs."}}) == expected


def test_a_definition_used_twice_is_not_recursion():
    pair = {"properties": {"a": {"$ref": "#/$defs/t"}, "b": {"$ref": "#/$defs/t"}}}
    assert convert(pair, t=TEXT)["properties"] == {"a": TEXT, "b": TEXT}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"$ref": "#"}, "recursive"),
        ({"$ref": "#/$defs/gone"}, "missing"),
        ({"$ref": "other.json#/a"}, "outside the schema"),
        ({"type": "null"}, "unsupported type"),
        (False, "no usable schema"),
        (TEXT | {"minLength": "one"}, "malformed 'minLength'"),
        (TEXT | {"enum": [1]}, "can have no value"),
    ],
)
def test_a_schema_that_cannot_be_reduced_is_refused(given, message):
    with pytest.raises(ToolError, match=f"parameter 'value' .*{message}"):
        convert(given)


def test_references_that_multiply_are_refused_at_a_limit():
    levels = {
        f"n{n}": {"properties": {side: {"$ref": f"#/$defs/n{n + 1}"} for side in "lr"}}
        for n in range(30)
    }
    with pytest.raises(ToolError, match="2,000 parts"):
        convert({"$ref": "#/$defs/n0"}, n30=TEXT, **levels)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: {"allOf": [inner]},
        lambda inner: {"anyOf": [inner]},
        lambda inner: {"items": inner},
    ],
)
def test_endless_nesting_is_refused(wrap):
    schema = TEXT
    for _ in range(1500):
        schema = wrap(schema)
    with pytest.raises(ToolError, match="deep"):
        to_parameters({"properties": {"value": schema}})
    with pytest.raises(ToolError, match="deep"):
        listed({"properties": {"value": schema}})


def test_maps_of_maps_which_double_at_each_level_are_refused_at_a_limit():
    schema = TEXT
    for _ in range(20):
        schema = {"type": "object", "additionalProperties": schema}
    with pytest.raises(ToolError, match="50,000 characters"):
        convert(schema)


def test_an_infinite_bound_is_no_bound():
    assert convert({"type": "number", "maximum": float("inf")}) == {"type": "number"}


KINDS = ["string", "integer", "number", "boolean", "array", "object"]
REFERENCES = ["#", "#/$defs/a", "#/x-other", "#/properties/a", "#/allOf/0", "#/enum/0", "#/²"]
DIALECTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (3, 4, 7)]
JUNK = [None, True, False, 0, -1, 2.5, "", "a", "date", [], {}, ["a"], [None], [[]], {"a": 1}]


def any_schema(chance, depth=3):
    def inner():
        return any_schema(chance, depth - 1) if depth else {"type": chance.choice(KINDS)}

    makers = {
        "type": lambda: chance.choice([*KINDS, chance.sample([*KINDS, "null"], 2)]),
        "$ref": lambda: chance.choice(REFERENCES),
        "$schema": lambda: chance.choice(DIALECTS),
        **dict.fromkeys(["properties", "$defs"], lambda: {"a": inner(), "b": inner()}),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], lambda: [inner(), inner()]),
        **dict.fromkeys(["items", "additionalProperties", "x-other"], inner),
        **dict.fromkeys(["enum", "required"], lambda: ["a"]),
        **dict.fromkeys(["description", "format", "pattern", "const", "default"], lambda: "a"),
        **dict.fromkeys(["minimum", "maxLength", "minItems", "multipleOf"], lambda: 1),
    }
    return {
        keyword: chance.choice(JUNK) if chance.random() < 0.1 else makers[keyword]()
        for keyword in chance.sample(list(makers), chance.randrange(4))
    }


def listed(schema):
    # These take a second to import, which every worker would pay to collect this file.
    import mcp_types

    from antiphon.tools.mcp_tool import mcp_tool

    return mcp_tool(None, mcp_types.Tool(name="any", input_schema=schema), None).parameters


def check_sendable(schema):
    shapes = {
        **dict.fromkeys(["type", "description", "pattern"], str),
        **dict.fromkeys(["minimum", "maxLength", "minItems"], int | float),
        **dict.fromkeys(["enum", "required", "anyOf"], list),
        **dict.fromkeys(["properties", "items"], dict),
        "nullable": bool,
    }
    assert all(isinstance(value, shapes[key]) and value != [] for key, value in schema.items())
    assert schema.get("type") in KINDS or "anyOf" in schema
    items = [schema["items"]] if "items" in schema else []
    for inner in *schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items:
        check_sendable(inner)


@pytest.mark.parametrize(("read", "count"), [(to_parameters, 3000), (listed, 300)])
def test_any_schema_is_reduced_or_refused(read, count):
    reduced = 0
    for seed in range(count):
        chance = random.Random(seed)
        schema = any_schema(chance) | {"properties": {"a": any_schema(chance)}}
        with contextlib.suppress(ToolError):
            check_sendable(read(schema))
            reduced += 1
    assert count / 4 < reduced < count
