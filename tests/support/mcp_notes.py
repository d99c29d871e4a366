"""A real MCP server: over stdio, or with `http` on a loopback port that it prints."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel, Field

server = MCPServer("notes", log_level="CRITICAL")
notes = {}
waiting, stopped = asyncio.Event(), asyncio.Event()


class Folder(BaseModel):
    folders: list["Folder"]


@server.tool()
def add_note(
    title: str = Field(json_schema_extra={"readOnly": False, "x-widget": "line"}),
    stars: int = Field(1, ge=1, le=5),
) -> dict[str, int]:
    """Save a note."""
    notes[title] = stars
    return {"notes": len(notes), "stars": stars}


@server.tool()
def delete_note(title: str) -> str:
    """Delete a note."""
    if title not in notes:
        raise ToolError(f"No note is called {title}.")
    del notes[title]
    return "deleted"


@server.tool()
def file_away(folder: Folder) -> str:
    return "filed"


@server.tool()
async def snapshot(context: Context, size: int = 12):
    # Over HTTP, a notice makes the answer an event stream, which older servers always send.
    await context.session.send_progress_notification(
        "snapshot", 1, related_request_id=context.request_id
    )
    return ["The desk", Image(data=b"\x89PNG\r\n\x1a\n".ljust(size, b"."), format="png")]


@server.tool()
def identity(context: Context) -> dict[str, str | int | None]:
    request = context.request_context.request
    token = request.headers.get("x-token") if request else os.environ.get("TOKEN")
    return {"pid": os.getpid(), "token": token}


@server.tool()
async def wait_for_ever() -> None:
    waiting.set()
    try:
        await asyncio.Event().wait()
    finally:
        stopped.set()


@server.tool()
async def until(event: str) -> None:
    await {"waiting": waiting, "stopped": stopped}[event].wait()


@server.tool()
async def learn(name: str, context: Context) -> None:
    server.add_tool(lambda: "new", name=name)
    await context.notify_tools_changed()


@server.tool()
def crash() -> None:
    os._exit(1)


if __name__ == "__main__":
    if "http" in sys.argv:
        listener = socket.create_server(("127.0.0.1", 0))
        print(listener.getsockname()[1], flush=True)
        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([listener])
    else:
        server.run()
