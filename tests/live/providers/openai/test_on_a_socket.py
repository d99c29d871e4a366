"""A whole session on OpenAI Realtime: what it dials, loads, masks and records."""

import contextlib
import json
import subprocess
import sys

import pytest
from websockets.asyncio.server import serve

from antiphon.live import Agent, Endpoint, LinkError, connect
from antiphon.live.providers.openai.provider import OpenAI
from antiphon.live.runtime.redaction import Redactor

KEY = "sk-test-0123456789"


@contextlib.asynccontextmanager
async def answering(requests, refusal=None):
    """Repeats each session, as the service does, and answers in text."""

    async def converse(socket):
        async def send(type, **fields):
            await socket.send(json.dumps({"type": type, **fields}))

        requests.append(socket.request)
        async for text in socket:
            event = json.loads(text)
            if refusal:
                await send("error", error=refusal)
            elif event["type"] == "session.update":
                secret = {"client_secret": {"value": "ek_issued_by_the_server"}}
                await send("session.updated", session=event["session"] | secret)
            elif event["type"] == "response.create":
                await send("response.created", response={"id": "r", **event["response"]})
                await send("response.output_text.delta", response_id="r", delta="Hello.")
                await send("response.done", response={"id": "r", "status": "completed"})

    async with serve(converse, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/realtime"
        yield Endpoint(url, KEY, protocol="openai", proxy=None)


async def test_a_recorded_session_holds_no_secret_and_one_start(tmp_path):
    def fetch(headers: str):
        """Fetch."""

    hosted = {
        "type": "mcp",
        "server_label": "notes",
        "server_url": "https://notes.example/secret-in-path",
        "authorization": "secret-token",
        "headers": {"X-Tenant": "secret-header"},
    }
    agent = Agent(tools=[fetch], setup={"output_modalities": ["text"], "tools": [hosted]})
    requests = []
    async with (
        answering(requests) as endpoint,
        connect(agent, endpoint, record=tmp_path) as session,
    ):
        await session.update(instructions="New.")
        assert (await session.send_and_wait("Hi")).text == "Hello."
    (request,) = requests
    assert request.path == "/v1/realtime?model=gpt-realtime-2.1"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    log = (tmp_path / "wire.jsonl").read_text()
    written = log + (tmp_path / "events.jsonl").read_text()
    assert not [each for each in ("secret-", "ek_issued", KEY) if each in written]
    assert (log.count('"session.update"'), log.count('"session_at"')) == (2, 1)
    assert '"headers":{"type":"string"}' in log


async def test_a_refused_key_is_not_quoted_back():
    refusal = {"code": "invalid_api_key", "message": f"Incorrect API key provided: {KEY}."}
    async with answering([], refusal) as endpoint:
        with pytest.raises(LinkError, match="OPENAI_API_KEY") as raised:
            async with connect(Agent(), endpoint):
                pass
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("type", "is_audio"),
    [("output_audio", True), ("audio", True), ("output_audio_transcript", False)],
)
def test_only_audio_is_spared_the_search_for_a_credential(type, is_audio):
    event = {"type": f"response.{type}.delta", "item_id": "a", "output_index": 0, "delta": KEY}
    frame = json.dumps(event).encode()
    assert (Redactor([KEY], OpenAI.audio_begins).frame(frame) == frame) == is_audio


LOADING = """
import sys
from antiphon.live import Agent, Endpoint
from antiphon.live.core.ports import Opening
from antiphon.live.runtime.provider import provider_for
from types import SimpleNamespace

provider_for(Endpoint("ws://host")).plan(Agent(), {})
assert not [name for name in sys.modules if "openai" in name]
provider = provider_for(Endpoint("ws://host", protocol="openai"))
wire = provider.wire(Opening(provider.plan(Agent(), {})), SimpleNamespace(now=lambda: 0.0))
wire.prompt(1, "Hi", None)
print(len(wire.take_frames()), "numpy" in sys.modules)
"""


def test_the_provider_loads_only_when_used_and_typing_needs_no_numpy():
    result = subprocess.run([sys.executable, "-c", LOADING], capture_output=True, text=True)
    assert result.stdout.split() == ["3", "False"], result.stderr
