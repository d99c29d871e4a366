"""A server of the older protocol, over HTTP: it keeps sessions, and may be behind a proxy."""

import asyncio
import json
import threading

import pytest

from antiphon.tools import McpServer, ToolError
from support.http_server import http_server


class Server:
    def __init__(self):
        self.opened, self.session, self.ran = 0, None, []
        self.tools = ["book"]
        self.call_status = self.opening_status = 200
        self.asked_to_open, self.may_open = threading.Event(), threading.Event()
        self.may_open.set()

    def __call__(self, request):
        message = json.loads(
            request.rfile.read(int(request.headers["content-length"] or 0)) or "{}"
        )
        status, result = self._answer(message, request.headers["mcp-session-id"])
        body = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result})
        body = body.encode() if status == 200 else b""
        session = {"Mcp_Session_Id": self.session} if self.session else {}
        request.start(status, Content_Type="application/json", Content_Length=len(body), **session)
        request.wfile.write(body)

    def _answer(self, message, session):
        match message.get("method"):
            case None | "server/discover":
                return 405, None
            case "initialize":
                self.asked_to_open.set()
                self.may_open.wait(10)
                self.opened += 1
                self.session = f"session-{self.opened}"
                return self.opening_status, {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "hotel", "version": "1"},
                }
            case _ if session != self.session:
                return 404, None
            case "tools/list":
                schema = {"type": "object"}
                return 200, {"tools": [{"name": n, "inputSchema": schema} for n in self.tools]}
            case "tools/call":
                self.ran.append(session)
                return self.call_status, {"content": [{"type": "text", "text": "booked"}]}
            case _:
                return 202, None


@pytest.fixture
def server():
    with http_server(server := Server()) as url:
        server.description = McpServer(url, confirm=["book"])
        yield server
        server.may_open.set()


async def test_a_call_that_finds_its_session_forgotten_runs_once_in_a_new_one(server):
    async with server.description.open() as tools:
        [book] = tools
        for _ in range(2):
            server.session, server.tools = None, ["book", "cancel"]
            assert await book() == "booked"
        assert tools[0] is book and [tool.name for tool in tools] == ["book", "cancel"]
    assert server.ran == ["session-2", "session-3"]


async def test_a_guarded_tool_that_comes_back_under_another_name_is_still_guarded(server):
    async with server.description.open() as tools:
        server.session, server.tools = None, ["reserve"]
        await tools[0]()
        assert [(tool.name, tool.confirm) for tool in tools] == [("reserve", True)]


async def test_calls_that_find_it_forgotten_together_share_one_new_session(server):
    async with server.description.open() as (book,):
        server.session = None
        assert await asyncio.gather(book(), book(), book()) == ["booked"] * 3
    assert server.ran == ["session-2"] * 3


async def test_if_no_new_session_can_be_had_the_call_fails_and_the_next_tries_again(server):
    async with server.description.open() as (book,):
        server.session, server.opening_status = None, 503
        with pytest.raises(ToolError, match="not run"):
            await book()
        server.opening_status = 200
        assert await book() == "booked"
    assert len(server.ran) == 1


async def test_closing_does_not_wait_for_a_new_session(server):
    async with server.description.open() as (book,):
        server.session = None
        server.asked_to_open.clear()
        server.may_open.clear()
        call = asyncio.ensure_future(book())
        assert await asyncio.to_thread(server.asked_to_open.wait, 10)
    assert server.opened == 1
    with pytest.raises(ToolError, match="not run"):
        await call


async def test_a_proxy_that_gives_up_does_not_pass_for_a_call_that_did_nothing(server):
    async with server.description.open() as (book,):
        server.call_status = 504
        with pytest.raises(ToolError, match="may or may not have taken effect"):
            await book()
    assert len(server.ran) == 1
