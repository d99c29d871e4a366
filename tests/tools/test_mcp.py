import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from antiphon.tools import McpServer, ToolError, Toolset, mcp_server
from antiphon.tools.image import MAX_IMAGE_BYTES
from support.dispatch import Desk

COMMAND = [sys.executable, Path(__file__).parents[1] / "support" / "mcp_notes.py"]


@pytest.fixture(params=["stdio", pytest.param("http", marks=pytest.mark.long)])
def source(request):
    if request.param == "stdio":
        yield COMMAND
        return
    with subprocess.Popen([*COMMAND, "http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()


async def test_a_servers_tools_keep_the_promises_until_it_dies_and_then_give_errors(source, caplog):
    server = McpServer(
        source,
        confirm=["delete_note"],
        dedupe=["add_note"],
        env={"TOKEN": "t"},
        headers={"x-token": "t"},
    )
    assert isinstance(server, Toolset)
    approve = lambda call: call.args["title"] != "milk"  # noqa: E731
    async with server.open() as tools, Desk(*tools, approve=approve) as desk:
        assert list(tools.skipped) == ["file_away"]
        assert "'file_away': parameter 'folder' is recursive" in caplog.text
        assert tools[0].description == "Save a note."
        assert tools[0].parameters["properties"] == {
            "title": {"type": "string"},
            "stars": {"type": "integer", "minimum": 1, "maximum": 5, "description": "Default: 1."},
        }

        assert (await desk.call("a", "add_note", title="milk")).result == {"notes": 1, "stars": 1}
        assert (await desk.call("b", "add_note", title="milk", stars=1)).reused_from == "a"
        assert "stars: 9 is greater" in (await desk.call("c", "add_note", title="x", stars=9)).error
        assert (await desk.call("d", "delete_note", title="milk")).status == "refused"
        assert "No note is called x." in (await desk.call("e", "delete_note", title="x")).error
        assert (await desk.call("f", "identity")).result["token"] == "t"
        assert (await desk.call("g", "snapshot")).result == ["The desk", "[image 1]"]
        assert desk.answers[-1].images[0].mime_type == "image/png"

        desk.submit("h", "wait_for_ever")
        await desk.call("i", "until", event="waiting")
        desk.dispatcher.cancel(["h"])
        assert (await desk.call("j", "until", event="stopped")).status == "completed"
        assert desk.responses("h") == []

        for id, name in [("k", "crash"), ("l", "identity")]:
            call = await desk.call(id, name)
            assert call.status == "failed"
            assert "server cannot be reached" in call.error


@pytest.mark.long
async def test_the_largest_image_that_a_tool_may_return_gets_through(source):
    async with McpServer(source, only=["snapshot"]).open() as (snapshot,):
        _, image = await snapshot(size=MAX_IMAGE_BYTES)
    assert len(image.data) == MAX_IMAGE_BYTES


@pytest.mark.long
async def test_only_the_named_tools_are_offered_and_the_child_ends_with_the_block():
    async with McpServer(COMMAND, only=["identity"]).open() as tools:
        assert [tool.name for tool in tools] == ["identity"]
        assert not tools.skipped
        pid = (await tools[0]())["pid"]
    assert not psutil.pid_exists(pid)


@pytest.mark.long
async def test_a_misspelt_name_cannot_leave_a_tool_unguarded():
    with pytest.raises(ToolError, match=r"no tool 'delete_notes', only .*'delete_note'"):
        async with McpServer(COMMAND, confirm=["delete_notes"]).open():
            pass


@pytest.mark.parametrize("command", [["no-such-mcp-server"], [sys.executable, "-c", "pass"]])
async def test_a_server_that_does_not_start_is_named(command):
    with pytest.raises(ToolError, match=f"Cannot use the MCP server {command[0]}: ."):
        async with McpServer(command).open():
            pass


async def test_an_unreachable_server_is_named_without_its_key():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ToolError, match=address) as caught:
            async with McpServer(f"http://{address}/mcp?key=secret").open():
                pass
    assert "secret" not in str(caught.value)


async def test_a_silent_server_is_given_up_and_stopped(monkeypatch):
    monkeypatch.setattr(mcp_server, "OPEN_TIMEOUT", 0.2)
    before = psutil.Process().children()
    with pytest.raises(ToolError, match="no answer in"):
        async with McpServer([sys.executable, "-c", "import sys; sys.stdin.read()"]).open():
            pass
    assert set(psutil.Process().children()) <= set(before)


def test_a_string_where_a_list_belongs_is_refused():
    with pytest.raises(ToolError, match="a URL, or a command like"):
        McpServer("python server.py")
    with pytest.raises(ToolError, match="list of names"):
        McpServer(COMMAND, confirm="delete_note")
