"""The way from a tool to its server's present session. Imports the `mcp` extra.

A server of the older protocol may forget a session at any time, as when it is restarted or has
heard nothing for a while. It then runs none of that session's calls. So a call asks the task that
holds the connection for a new session, and is made once more.
"""

import asyncio
from typing import Any

import mcp_types
from mcp import Client
from mcp.shared.exceptions import SessionNotFoundError

from .errors import ToolError


class Link:
    def __init__(self) -> None:
        self.client: Client | None = None
        self.closed = False
        self.must_leave = asyncio.Event()
        """For the holder: to open a new session, unless `closed`."""
        self._settled = asyncio.Event()
        self._under_way = 0

    def settle(self, client: Client | None) -> None:
        """The holder has opened a session, or has failed to."""
        self.client = client
        self._settled.set()
        if not self.closed:
            self.must_leave.clear()

    def close(self) -> None:
        self.closed = True
        self.must_leave.set()
        self._settled.set()

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> mcp_types.CallToolResult:
        for _ in range(2):
            if not (self.client or self.closed):
                self._settled.clear()
                self._leave_if_forgotten()
                await self._settled.wait()
            if not self.client:
                break
            self._under_way += 1
            try:
                return await self.client.call_tool(name, arguments)
            except SessionNotFoundError:
                self.client = None
            finally:
                self._under_way -= 1
                self._leave_if_forgotten()
        raise ToolError("The tool's server cannot be reached, so the call was not run.")

    def _leave_if_forgotten(self) -> None:
        """Not under another call, of which nobody would then know whether it ran."""
        if not (self.client or self._under_way):
            self.must_leave.set()
