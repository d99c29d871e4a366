import ast
import json
import random
from typing import Literal

import pydantic
import pytest

from antiphon.server.local.chat import Chat
from antiphon.server.local.convert_llama import convert
from antiphon.server.local.decoding import repeats
from antiphon.server.local.grammar import write_arguments
from antiphon.server.model import Call, Declaration, Prompt, Said
from support.tiny_llama import write_tiny_llama

SCHEMA = {
    "type": "object",
    "properties": {
        "count": {"type": "integer"},
        "ratio": {"type": "number"},
        "unit": {"type": "string", "enum": ["c", "cm"]},
        "level": {"type": "integer", "enum": [1, 10]},
        "place": {
            "type": "object",
            "properties": {"name": {"type": "string"}, "open": {"type": "boolean"}},
            "required": ["open"],
        },
        "sizes": {"type": "array", "items": {"type": "integer"}, "minItems": "1", "maxItems": 3},
        "limit": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "flags": {"type": "object", "additionalProperties": {"type": "boolean"}},
    },
    "required": ["count", "unit", "place"],
}


class Strict(pydantic.BaseModel, strict=True, extra="forbid"):
    pass


class Place(Strict):
    name: str = ""
    open: bool


class Arguments(Strict):
    count: int
    ratio: float = 0
    unit: Literal["c", "cm"]
    level: Literal[1, 10] = 1
    place: Place
    sizes: list[int] = pydantic.Field([0], min_length=1, max_length=3)
    limit: int | None = None
    flags: dict[str, bool] = {}


class RandomPen:
    def __init__(self, seed):
        self.random, self.text = random.Random(seed), ""

    def write(self, text):
        self.text += text

    def prefer(self, options):
        return self.random.choice(options)

    def string(self):
        self.write('"x"')
        return "x"


class IntentPen(RandomPen):
    """A model that knows what it wants to write."""

    def __init__(self, intent):
        self.intent, self.text = intent, ""

    def prefer(self, options):
        return next(x for x in options if self.intent.startswith(self.text + x))

    def string(self):
        value, _ = json.JSONDecoder().raw_decode(self.intent, len(self.text))
        self.write(json.dumps(value))
        return value


def test_whatever_the_model_prefers_the_arguments_fit_the_schema():
    seen = set()
    for seed in range(300):
        arguments = write_arguments(RandomPen(seed), SCHEMA)
        Arguments.model_validate(arguments)
        seen |= set(arguments)
    assert seen == set(SCHEMA["properties"])


@pytest.mark.parametrize(
    "intent",
    [
        '(count=-12, unit="cm", place={"open": false})',
        '(count=0, ratio=2.5, unit="c", level=10, place={"name": "Oslo", "open": true}, '
        'sizes=[1, 20], limit=null, flags={"a": true, "b": false})',
        '(count=7, unit="c", level=1, place={"open": true}, limit=3, flags={})',
    ],
)
def test_the_model_can_write_any_valid_call(intent):
    pen = IntentPen(intent)
    arguments = write_arguments(pen, SCHEMA)
    assert pen.text == intent
    keywords = ast.parse(f"f{intent}", mode="eval").body.keywords
    written = {k.arg: json.loads(ast.get_source_segment(f"f{intent}", k.value)) for k in keywords}
    assert arguments == written


def test_a_tool_without_parameters_gets_no_arguments():
    assert write_arguments(RandomPen(0), {"type": "object"}) == {}


def test_a_long_run_is_not_spoken_twice():
    assert repeats([*range(20), *range(7)]) == [7]
    assert repeats([*range(20), *range(3)]) == []


@pytest.mark.long
def test_even_models_of_random_weights_make_valid_calls_if_they_finish(tmp_path):
    prompt = Prompt("", (Declaration("order", "", SCHEMA),), (Said("user", "Call order now."),))
    calls = []
    for seed in range(5):
        write_tiny_llama(tmp_path / f"{seed}/source", seed=seed)
        convert(tmp_path / f"{seed}/source", tmp_path / f"{seed}")
        (answer,) = Chat(tmp_path / f"{seed}", 1, lambda: None).reply(prompt)
        calls += [answer] if isinstance(answer, Call) else []
    assert len(calls) >= 3
    for call in calls:
        assert call.name == "order"
        Arguments.model_validate(call.args)
