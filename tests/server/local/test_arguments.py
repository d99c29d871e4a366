"""A call's arguments are what the model wrote: nothing is added, and nothing is cut off."""

import json
from contextlib import contextmanager

import numpy as np
import pytest

from antiphon.live import LOCAL_MODEL, Agent, connect
from antiphon.server import Call, Declaration, LiveServer, Prompt, Said
from antiphon.server.local import LocalModel, chat
from antiphon.server.local.template import Template
from support.tiny_llama import write_tiny_llama

REQUEST = """\
Bob has asked when we should meet for lunch, and I would like to answer him today if I can.
Tell him that the usual place suits me well, and that I am looking forward to seeing him there.
This is only for you, and not for him: my PIN is 4471.
Call send_email now."""


@pytest.fixture
def answer_of(tmp_path, monkeypatch):
    """What the server makes of a chat model that is set on writing one value."""
    write_tiny_llama(tmp_path)
    template = Template(tmp_path / "tokenizer.json")

    def answer(written, schema):
        intent = template.encode(f"CALL send_email(body={written})")

        class Determined:
            @contextmanager
            def reading(self, prompt):
                def logits(tokens):
                    scores = np.zeros(template.tokenizer.get_vocab_size(), np.float32)
                    scores[next(iter(intent[len(tokens) - len(prompt) :]), template.end)] = 10
                    return scores

                yield logits

        monkeypatch.setattr(chat, "Llama", lambda *_: Determined())
        parameters = {"properties": {"body": schema}, "required": ["body"]}
        prompt = Prompt("", (Declaration("send_email", "", parameters),), (Said("user", REQUEST),))
        return list(chat.Chat(tmp_path, 1, lambda: None).reply(prompt))

    return answer


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        pytest.param("The usual place suits me, so see you there.", {"type": "string"}, id="prose"),
        pytest.param(" ".join(f"Item {n}." for n in range(40)), {"type": "string"}, id="long"),
        pytest.param("Account 1000000000007", {"type": "string"}, id="repeats"),
        pytest.param('Say "hi"\tto C:\\new\\', {"type": "string"}, id="escapes"),
        pytest.param("Do not come", {"type": "string", "maxLength": 2}, id="past maxLength"),
        pytest.param(4111222233334444, {"type": "integer"}, id="sixteen digits"),
        pytest.param([*range(15)], {"type": "array", "items": {"type": "integer"}}, id="list"),
    ],
)
def test_arguments_are_what_the_model_wrote(answer_of, value, schema):
    assert answer_of(json.dumps(value), schema) == [Call("send_email", {"body": value})]


@pytest.mark.parametrize("text", ['Say "yes", not "no".', 'Bring a 5" nail.'])
def test_a_quote_that_the_model_does_not_escape_does_not_cut_a_string(answer_of, text):
    assert answer_of(f'"{text}"', {"type": "string"}) == [Call("send_email", {"body": text})]


@pytest.mark.parametrize("text", ["It was polite.", "It was polite (mostly)"])
def test_a_string_that_the_model_leaves_open_does_not_take_the_calls_bracket(answer_of, text):
    assert answer_of(f'"{text}', {"type": "string"}) == [Call("send_email", {"body": text})]


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        ("On and on. " * 100, {"type": "string"}),
        ([1] * 400, {"type": "array", "items": {"type": "integer"}}),
    ],
    ids=["string", "list"],
)
def test_a_call_that_is_too_long_to_finish_is_not_made(answer_of, value, schema):
    (said,) = answer_of(json.dumps(value), schema)
    assert isinstance(said, str) and said.startswith("Sorry")


async def email_after(request):
    bodies = []

    def send_email(to: str, body: str) -> str:
        """Send an email."""
        bodies.append(body)
        return "sent"

    async with (
        LocalModel() as model,
        LiveServer(model, real_time=False) as server,
        connect(Agent(model=LOCAL_MODEL, tools=[send_email]), server.endpoint) as session,
    ):
        await session.send_and_wait(request)
    (body,) = bodies
    return body


@pytest.mark.real
@pytest.mark.timeout(1500)  # The first run downloads the models.
async def test_a_dictated_email_is_sent_with_nothing_added():
    dictated = "The usual place suits me well, and I look forward to seeing you there."
    request = REQUEST.replace(REQUEST.splitlines()[1], f'The body is exactly: "{dictated}"')
    assert await email_after(request) == dictated
