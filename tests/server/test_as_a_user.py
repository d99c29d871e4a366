"""The kit and replays with Antiphon's own client."""

import subprocess
import sys

from antiphon.live import Agent, connect
from antiphon.server import ReplayServer, ScriptedServer
from antiphon.tools import Image
from antiphon.tools.image import MAX_IMAGE_BYTES
from antiphon.tools.outcome import MAX_IMAGES, MAX_RESULT_BYTES
from support.manual import programs


def test_the_documented_test_passes_in_a_project_with_no_conftest(tmp_path):
    (tmp_path / "test_agent.py").write_text(programs("docs/recipes/testing.md")["test_payment.py"])
    command = [sys.executable, "-m", "pytest", "--asyncio-mode=auto"]
    assert "1 passed" in subprocess.check_output(command, cwd=tmp_path, text=True)


async def test_the_endpoint_carries_the_key_and_ignores_a_proxy(scripted_server, monkeypatch):
    for name in ("ws_proxy", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, scripted_server.url.replace("ws:", "http:"))
    monkeypatch.setenv("no_proxy", "")
    async with (
        ScriptedServer("Hello.", api_key="key", real_time=False) as server,
        connect(Agent(), server.endpoint) as session,
    ):
        assert (await session.send_and_wait("Hi.")).text == "Hello."


async def test_the_largest_messages_that_the_client_sends_are_taken(scripted_server):
    image = Image(bytes(MAX_IMAGE_BYTES), "image/png")

    def look() -> list[object]:
        return ["a" * (MAX_RESULT_BYTES - 100), *[image] * MAX_IMAGES]

    scripted_server.call("look")
    async with connect(Agent(tools=[look]), scripted_server.endpoint) as session:
        await session.send_image(image, "What is this?")
        message = await scripted_server.wait_for("toolResponse")
        await session.wait_quiet()
    assert len(message["toolResponse"]["functionResponses"][0]["parts"]) == MAX_IMAGES
    assert [turn.text for turn in session.turns] == ["Done."]
    assert len(scripted_server.connections) == 1


async def test_a_real_recording_replays_into_a_session(test_data):
    path = test_data / "protocol" / "recordings" / "gemini-3.8_blocking-tool-two-turns.jsonl"
    async with (
        ReplayServer(path, real_time=False) as server,
        connect(Agent(), server.endpoint) as session,
    ):
        turn = await session.send_and_wait("The code, please.")
    assert [call.name for call in turn.tool_calls] == ["get_vault_code"]
    assert turn.text == "I am unable to retrieve the vault code at this time."
