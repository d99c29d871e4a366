"""An MCP server of the older protocol, over stdio, that lists and answers just as a test says.

It shares no code with the SDK. Its argument is a JSON file of pages of tools, by cursor.
A call's `answer` is sent back as it is. Its `relist` replaces the pages, and is announced.
"""

import json
import sys
from pathlib import Path

pages = json.loads(Path(sys.argv[1]).read_text())


def send(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(method, params):
    global pages
    if method == "initialize":
        server = {"name": "listed", "version": "1"}
        about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": server}
        return {"result": {"protocolVersion": "2025-06-18", **about}}
    if method == "tools/list":
        page = pages[params.get("cursor", "first")]
        return page if "error" in page else {"result": page}
    if method == "tools/call":
        arguments = params.get("arguments", {})
        if "relist" in arguments:
            pages = arguments["relist"]
            send({"method": "notifications/tools/list_changed"})
        done = {"result": {"content": [{"type": "text", "text": "done"}]}}
        return arguments.get("answer", done)
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        send({"id": request["id"], **answer(request["method"], request.get("params") or {})})
