import asyncio
import json
import threading
from contextlib import aclosing

import pytest

from antiphon.server.errors import ServerError
from antiphon.server.local import LocalModel
from antiphon.server.local.remote_chat import APOLOGY, RemoteChat
from antiphon.server.model import Call, Declaration, Prompt, Result, Said
from support.http_server import http_server

WEATHER = Declaration("weather", "The weather.", {"type": "object"})
PROMPT = Prompt("Be kind.", (WEATHER,), (Said("user", "Hi."),))


class Endpoint:
    def __init__(self):
        self.models = ["qwen3:latest", "llama3.2:1b"]
        self.status, self.deltas, self.endless = 200, [], False
        self.ending = "data: [DONE]\n\n"
        self.hung_up = threading.Event()

    def __call__(self, request):
        self.key = request.headers["Authorization"]
        if request.path == "/v1/models":
            request.start()
            request.wfile.write(json.dumps({"data": [{"id": id} for id in self.models]}).encode())
            return
        self.body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        request.start(self.status)
        for delta in self.deltas:
            event = json.dumps({"choices": [{"delta": delta}]})
            request.wfile.write(f"data: {event}\n\n".encode())
        if self.endless:
            request.rfile.read()
            self.hung_up.set()
        else:
            request.wfile.write(self.ending.encode())


@pytest.fixture
def endpoint():
    endpoint = Endpoint()
    with http_server(endpoint) as endpoint.url:
        yield endpoint


async def reply(endpoint, prompt=PROMPT, model="qwen3"):
    async with RemoteChat(endpoint.url, model) as chat:
        return [piece async for piece in chat.reply(prompt)]


def call_part(**function):
    return {"tool_calls": [{"index": 0, "function": function}]}


async def test_words_stream_and_a_call_is_put_together(endpoint):
    endpoint.deltas = [
        {"content": "Let me"},
        {"content": " see."},
        call_part(name="weather", arguments='{"city'),
        call_part(arguments='": "Oslo"}'),
    ]
    assert await reply(endpoint) == ["Let me", " see.", Call("weather", {"city": "Oslo"})]
    assert endpoint.body["tools"][0]["function"]["name"] == "weather"
    assert "Be kind." in endpoint.body["messages"][0]["content"]
    assert "tool_choice" not in endpoint.body


async def test_a_client_can_insist_on_a_call(endpoint):
    await reply(endpoint, Prompt("", (WEATHER,), (), must_call=True))
    assert endpoint.body["tool_choice"] == "required"


@pytest.mark.parametrize(("name", "args"), [("goodbye", "{}"), ("weather", "{"), ("weather", "[]")])
async def test_an_undeclared_or_malformed_call_is_not_passed_on(endpoint, caplog, name, args):
    endpoint.deltas = [call_part(name=name, arguments=args)]
    assert await reply(endpoint) == [f" {APOLOGY}"]
    assert name in caplog.text


def finish(reason):
    return f"data: {json.dumps({'choices': [{'delta': {}, 'finish_reason': reason}]})}\n\n"


@pytest.mark.parametrize(
    ("ending", "made"),
    [
        ("data: [DONE]\n\n", True),
        (finish("tool_calls"), True),
        (finish("length") + "data: [DONE]\n\n", False),
        ("", False),
    ],
    ids=["done", "finished", "out of tokens", "hung up"],
)
async def test_a_call_that_was_cut_before_its_arguments_is_not_made(endpoint, ending, made):
    endpoint.deltas, endpoint.ending = [call_part(name="weather", arguments="")], ending
    assert await reply(endpoint) == [Call("weather", {}) if made else f" {APOLOGY}"]


async def test_a_late_result_is_sent_next_to_its_call(endpoint):
    history = (
        Call("weather", {"city": "Oslo"}),
        Said("user", "Well?"),
        Result("weather", {"c": 4}),
    )
    await reply(endpoint, Prompt("", (WEATHER,), history))
    *_, asked, answered = endpoint.body["messages"]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == {"city": "Oslo"}
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert json.loads(answered["content"]) == {"c": 4}


async def test_closing_a_reply_hangs_up(endpoint):
    endpoint.deltas, endpoint.endless = [{"content": "Once"}], True
    async with RemoteChat(endpoint.url, "qwen3") as chat:
        async with aclosing(chat.reply(PROMPT)) as pieces:
            assert await anext(pieces) == "Once"
        assert await asyncio.to_thread(endpoint.hung_up.wait, 30)


async def test_an_unknown_model_is_answered_with_the_known_ones(endpoint):
    with pytest.raises(ServerError, match=r"qwen3:latest, llama3\.2:1b"):
        await reply(endpoint, model="qwen")


async def test_the_only_model_needs_no_name(endpoint):
    endpoint.models = ["only"]
    await reply(endpoint, model=None)
    assert endpoint.body["model"] == "only"


async def test_a_refused_key_names_its_variable_and_not_its_value(endpoint, monkeypatch):
    monkeypatch.setenv("ANTIPHON_CHAT_API_KEY", "sesame")
    endpoint.status = 401
    with pytest.raises(ServerError, match="ANTIPHON_CHAT_API_KEY") as error:
        await reply(endpoint)
    assert endpoint.key == "Bearer sesame"
    assert "sesame" not in str(error.value)


@pytest.mark.parametrize("status", [200, 429])
async def test_a_key_that_the_endpoint_quotes_is_hidden(endpoint, monkeypatch, status):
    monkeypatch.setenv("ANTIPHON_CHAT_API_KEY", "sesame")
    endpoint.status, endpoint.ending = status, 'data: {"error": "sesame has no credit"}\n\n'
    with pytest.raises(ServerError, match="has no credit") as error:
        await reply(endpoint)
    assert "sesame" not in str(error.value)


async def test_a_key_that_cannot_be_sent_is_not_shown(endpoint, monkeypatch):
    monkeypatch.setenv("ANTIPHON_CHAT_API_KEY", "sesame\nseed")
    with pytest.raises(ServerError) as error:
        await reply(endpoint)
    assert "sesame" not in str(error.value) and "ANTIPHON_CHAT_API_KEY" in str(error.value)


async def test_an_endpoint_that_has_stopped_is_named():
    endpoint = Endpoint()
    with http_server(endpoint) as endpoint.url:
        pass
    with pytest.raises(ServerError, match="Is it running"):
        await reply(endpoint)


def test_an_address_without_a_scheme_is_refused():
    with pytest.raises(ServerError, match="must look like"):
        RemoteChat("localhost:11434", None)


@pytest.mark.real
@pytest.mark.timeout(600)
async def test_an_endpoints_words_are_spoken(endpoint):
    endpoint.deltas = [{"content": "Good morn"}, {"content": "ing. How are you?"}]
    async with LocalModel("qwen3", endpoint.url) as model:
        assert model.count_tokens(PROMPT) > model.count_tokens(Prompt("", (), ()))
        speech = [piece async for piece in model.reply(PROMPT)]
    assert [piece.text for piece in speech] == ["Good morning.", " How are you?"]
    assert all(len(piece.pcm) > 10_000 for piece in speech)
