"""Servers that are not like our own: their schemas, results, lists and errors."""

import asyncio
import json
import logging
import socket
import sys
import traceback
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from antiphon.live import Agent, connect
from antiphon.tools import McpServer, ToolError
from support.command import python
from support.http_server import http_server

SUPPORT = Path(__file__).parents[1] / "support"
KEY = "sk-marked-7f3a9c"
LETTERS = {"type": "string", "pattern": r"^[\p{L}\p{N} ]+$"}


def entry(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def page(*tools, **more):
    return {"tools": [entry(tool) if isinstance(tool, str) else tool for tool in tools], **more}


def text(words):
    return {"type": "text", "text": words}


def names(tools):
    return [tool.name for tool in tools]


async def until(condition):
    """Nothing announces a change of the list, so it is looked at."""
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def serving(tmp_path):
    def server(first, *, later=(), args=(), **options):
        (file := tmp_path / "pages.json").write_text(json.dumps({"first": first, **dict(later)}))
        return McpServer([sys.executable, SUPPORT / "mcp_listed.py", file, *args], **options)

    return server


@pytest.fixture
def call_of(scripted_server):
    async def call(server, name, /, **arguments):
        scripted_server.call(name, **arguments)
        async with connect(Agent(tools=[server]), scripted_server.endpoint) as session:
            (made,) = (await session.send_and_wait("Go")).tool_calls
        return made

    return call


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        (LETTERS, "Zoë 2"),
        ({"type": "string", "not": {"pattern": r"\p{Lu}"}}, "zoë"),
        ({"type": "string", "not": {"$ref": "rules.json#/rude"}}, "hello"),
        ({"type": "object", "patternProperties": {r"^\p{L}+$": {"type": "integer"}}}, {"é": 1}),
        ({"$ref": "types.json#/name"}, "Ada"),
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, 1),
        ({"type": "string", "required": True, "maxLength": "ten"}, "Ada"),
        ({"type": "object", "properties": {"old": False}}, {}),
    ],
)
async def test_a_constraint_that_cannot_be_checked_is_left_to_the_server(
    serving, call_of, schema, value
):
    call = await call_of(serving(page(entry("find", query=schema))), "find", query=value)
    assert (call.error, call.result) == (None, "done")


async def test_the_other_constraints_are_still_checked(serving, call_of):
    server = serving(page(entry("find", query=LETTERS, count={"type": "integer", "maximum": 5})))
    assert "count: 9 is greater" in (await call_of(server, "find", query="a", count=9)).error


@pytest.mark.parametrize("schema", [LETTERS, {"type": "integer"}])
async def test_an_output_schema_does_not_fail_a_call_that_ran(serving, schema):
    listed = entry("find") | {"outputSchema": {"type": "object", "properties": {"name": schema}}}
    async with serving(page(listed)).open() as (find,):
        result = {"content": [], "structuredContent": {"name": "Zoë"}}
        assert await find(answer={"result": result}) == {"name": "Zoë"}


@pytest.mark.parametrize(
    ("texts", "structured", "kept"),
    [
        (["Only 2 of 90 are shown."], {"ids": [1, 2]}, ["Only 2 of 90 are shown."]),
        (['{"ids": [1]}', "More follow."], {"ids": [1]}, ["More follow."]),
        (['{"ids": [3]}'], {"ids": [1]}, ['{"ids": [3]}']),
        (['{\n "b": 2, "a": 1}'], {"a": 1, "b": 2}, []),
        (["deleted"], {"result": "deleted"}, []),
        (["a", '{"b": 1}'], {"result": ["a", {"b": 1}]}, []),
    ],
)
async def test_text_is_kept_beside_structured_content_unless_it_is_a_copy(
    serving, texts, structured, kept
):
    async with serving(page("find")).open() as (find,):
        result = {"content": [*map(text, texts)], "structuredContent": structured}
        value = await find(answer={"result": result})
    assert value == ([structured, *kept] if kept else structured)


async def test_only_a_missing_cursor_ends_the_list(serving):
    later = {"": page(nextCursor="last"), "last": page("b")}
    async with serving(page("a", nextCursor=""), later=later).open() as tools:
        assert names(tools) == ["a", "b"]


async def test_a_server_that_starts_again_at_an_empty_cursor_is_listed_once(serving):
    whole = page("a", "b", nextCursor="")
    async with serving(whole, later={"": whole}).open() as tools:
        assert names(tools) == ["a", "b"]


async def test_a_name_may_have_128_characters(serving):
    async with serving(page("a" * 77, "b" * 128, "c" * 129)).open() as tools:
        assert (names(tools), [*tools.skipped]) == (["a" * 77, "b" * 128], ["c" * 129])


async def test_the_list_follows_the_server_and_unchanged_tools_stay_the_same(serving):
    server = serving(page("same", "changed", "gone", "bad name"), confirm=True, dedupe=["changed"])
    async with server.open() as tools:
        same = tools[0]
        changed = entry("changed", day={"type": "string"})
        await same(relist={"first": page("same", changed, "new", "worse name")})
        await until(lambda: "new" in names(tools))
        assert (names(tools), [*tools.skipped]) == (["same", "changed", "new"], ["worse name"])
        assert tools[0] is same and "day" in tools[1].parameters["properties"]
        assert [(t.confirm, t.dedupe) for t in tools[1:]] == [(True, True), (True, False)]


async def test_a_new_tool_is_not_offered_past_only(serving):
    async with serving(page("a", "b"), only=["a", "b"]).open() as tools:
        await tools[0](relist={"first": page("a", "new")})
        await until(lambda: names(tools) == ["a"])


async def test_a_guarded_tool_that_is_renamed_stays_guarded(serving):
    async with serving(page("read", "delete"), confirm=["delete"], dedupe=["delete"]).open() as t:
        await t[0](relist={"first": page("read", "remove")})
        await until(lambda: "remove" in names(t))
        assert [(tool.confirm, tool.dedupe) for tool in t] == [(False, False), (True, True)]


async def test_a_list_that_cannot_be_read_again_stays_as_it_was_until_it_can(serving, caplog):
    async with serving(page("a"), env={"KEY": KEY}).open() as tools:
        await tools[0](relist={"first": {"error": {"code": -32603, "message": f"Busy, {KEY}"}}})
        await until(lambda: "Busy" in caplog.text)
        assert names(tools) == ["a"] and KEY not in caplog.text
        await tools[0](relist={"first": page("a", "b")})
        await until(lambda: names(tools) == ["a", "b"])


@pytest.mark.long
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_list_follows_a_server_of_the_newer_protocol(transport):
    command = [sys.executable, SUPPORT / "mcp_notes.py"]
    async with AsyncExitStack() as stack:
        source = command
        if transport == "http":
            child = await stack.enter_async_context(python(*command[1:], "http"))
            source = f"http://127.0.0.1:{int(await child.process.stdout.readline())}/mcp"
        async with McpServer(source).open() as tools:
            learn = tools[names(tools).index("learn")]
            for name in "first", "second":
                await learn(name=name)
                await until(lambda name=name: name in names(tools))


def all_about(error):
    """Its whole chain, even the links that a traceback leaves out."""
    if error is None:
        return ""
    shown = "".join(traceback.format_exception_only(error))
    return shown + all_about(error.__cause__) + all_about(error.__context__)


async def refusal_of(server):
    with pytest.raises(ToolError) as caught:
        async with server.open():
            pass
    return all_about(caught.value)


@pytest.fixture
def quoting_url():
    """A server that refuses every request, and quotes it."""

    def refuse(request):
        asked = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        error = {"code": -32600, "message": f"No entry at {request.path} with {token}"}
        body = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "error": error}).encode()
        request.send_response(400)
        request.send_header("Content-Type", "application/json")
        request.send_header("Content-Length", str(len(body)))
        request.end_headers()
        request.wfile.write(body)

    with http_server(refuse) as url:
        yield url


@pytest.mark.parametrize("value", [f"{KEY}\n", f"{KEY}\r\n", f" {KEY}", f"{KEY}é", f"a\n{KEY}"])
async def test_a_header_that_cannot_be_sent_is_named_without_its_value(quoting_url, caplog, value):
    caplog.set_level(logging.DEBUG)
    said = await refusal_of(McpServer(quoting_url, headers={"X-Key": value}))
    assert "'X-Key'" in said and KEY not in said + caplog.text


@pytest.mark.parametrize(
    ("rest", "headers"),
    [
        (f"/mcp?key={KEY}", {}),
        (f"/s/{KEY}/mcp", {}),
        ("/mcp", {"Authorization": f"Bearer {KEY}"}),
    ],
)
async def test_a_key_that_the_server_quotes_is_in_no_error_or_log(
    quoting_url, caplog, rest, headers
):
    caplog.set_level(logging.DEBUG)
    said = await refusal_of(McpServer(quoting_url + rest, headers=headers))
    assert "No entry" in said and KEY not in said + caplog.text


@pytest.mark.parametrize("url", ["http://me:{key}@{host}/mcp", "http://{host}#{key}"])
async def test_a_password_in_the_url_is_in_no_error_or_log(caplog, url):
    caplog.set_level(logging.DEBUG)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        said = await refusal_of(McpServer(url.format(key=KEY, host=host)))
    assert host in said and KEY not in said + caplog.text


@pytest.mark.parametrize(
    "server",
    [
        McpServer(f"http://localhost:{KEY}/rest@127.0.0.1/mcp"),
        McpServer([f"no-such-server --key {KEY}"]),
        McpServer([sys.executable], env={"KEY": [KEY]}),
    ],
    ids=["a slash in the password", "a whole command line", "a variable that is no string"],
)
async def test_a_mistake_in_the_settings_does_not_show_the_key(server):
    assert KEY not in await refusal_of(server)


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        ({"error": {"code": -32602, "message": f"{KEY} has expired."}}, "has expired."),
        ({"result": {"isError": True, "content": [text(f"{KEY} has expired.")]}}, "has expired."),
        ({"result": {"content": KEY}}, "may or may not have taken effect"),
    ],
    ids=["protocol error", "tool error", "malformed"],
)
@pytest.mark.parametrize(
    "given",
    [{"env": {"KEY": KEY}}, {"args": [f"--key={KEY}"]}, {"args": [f"db://me:{KEY}@here/notes"]}],
    ids=["variable", "option", "address"],
)
async def test_a_failed_call_is_a_tool_error_without_the_key(serving, answer, told, given):
    async with serving(page("find"), **given).open() as (find,):
        with pytest.raises(ToolError, match=told) as caught:
            await find(answer=answer)
    assert KEY not in all_about(caught.value)
