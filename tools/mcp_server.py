"""The tools of an MCP server, as ordinary tools.

`McpServer` is only a description, which agents and sessions can share: each `open()` makes a
connection of its own. This module does not import the SDK until then, since that is an extra and
slow to load. `mcp_listing.py` keeps the list of tools, `mcp_tool.py` makes each one, and
`mcp_link.py` carries their calls.
"""

import asyncio
import contextlib
import importlib
import re
from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .errors import ToolError
from .image import MAX_IMAGE_BYTES
from .mcp_secrets import Secrets
from .outcome import MAX_IMAGES

if TYPE_CHECKING:
    from mcp import Client

    from .mcp_link import Link
    from .mcp_listing import Listing, McpTools

OPEN_TIMEOUT = 60.0  # `npx` and `uvx` may download the server first
LARGEST_EVENT = 2 * MAX_IMAGES * MAX_IMAGE_BYTES
"""Bytes: any result that a tool may return, in base64. The SDK's own limit is 1 MiB."""

_HEADER_VALUE = re.compile(r"([!-~]+([ \t]+[!-~]+)*)?")


@dataclass(frozen=True)
class McpServer:
    """An MCP server, to list among an agent's tools or to `open()`. Needs the `mcp` extra."""

    source: str | Sequence[str] = field(repr=False)
    """A streamable HTTP URL, or a command as a list, to start and speak to over stdio."""
    _: KW_ONLY
    only: Collection[str] | None = None
    """The names of the tools to offer. All by default."""
    confirm: Collection[str] | bool = False
    """The names of the tools that need approval, or True for all."""
    dedupe: Collection[str] | bool = False
    timeout: float | None = None
    env: Mapping[str, str] | None = field(default=None, repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        is_url = isinstance(self.source, str) and self.source.startswith(("http://", "https://"))
        if not is_url and (isinstance(self.source, str) or not self.source):
            raise ToolError('An MCP server is a URL, or a command like ["python", "server.py"].')
        if any(isinstance(names, str) for names in (self.only, self.confirm, self.dedupe)):
            raise ToolError("only, confirm and dedupe take a list of names, not one string.")

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncGenerator["McpTools", None]:
        """Connect, and give the tools. They work, and follow the server's, until the block ends."""
        self._check_credentials()
        try:  # in a thread, since it takes long enough to stall another session's audio
            await asyncio.to_thread(importlib.import_module, ".mcp_listing", __package__)
        except ImportError as error:
            raise ToolError(
                "MCP needs an extra. Run: pip install '.[mcp]' (or 'antiphon[mcp] @ git+URL')"
            ) from error
        from .mcp_link import Link

        # The SDK cancels the task that entered it when its transport fails, so it gets its own.
        ready: asyncio.Future[McpTools] = asyncio.get_running_loop().create_future()
        link = Link()
        holder = asyncio.create_task(self._hold(ready, link), name="MCP server")
        try:
            await asyncio.wait([ready, holder], return_when="FIRST_COMPLETED")
            if not ready.done():
                raise ToolError(f"Cannot use the MCP server {self._label}: {holder.result()}")
            yield ready.result()
        finally:
            link.close()
            if not link.client:
                holder.cancel()
            await asyncio.wait([holder])  # the SDK bounds each step of its shutdown

    def _check_credentials(self) -> None:
        """The libraries would refuse these too, but by quoting them."""
        values: Mapping[str, object] = {**(self.env or {}), **(self.headers or {})}
        for name, value in values.items():
            if not isinstance(value, str):
                raise ToolError(f"The value of {name!r} for an MCP server is not a string.")
        if not isinstance(self.source, str):
            return
        for name, value in (self.headers or {}).items():
            if not _HEADER_VALUE.fullmatch(value):
                raise ToolError(
                    f"The MCP header {name!r} has a line break, a space at one end or a character"
                    " that is not ASCII. If it was read from a file, strip() it."
                )
        if not _is_valid_url(self.source):
            raise ToolError("The MCP server's URL is not valid. Percent-encode any password in it.")

    @property
    def _label(self) -> str:
        """Without the arguments, the path or the query, which can hold a key."""
        if isinstance(self.source, str):
            return urlsplit(self.source).netloc.rpartition("@")[2]
        return str(self.source[0]).partition(" -")[0]

    def _secrets(self) -> Secrets:
        if isinstance(self.source, str):
            given = [self.source]
        else:
            command, *args = map(str, self.source)
            given = [command.partition(" -")[2], *args]  # a whole command line, by mistake
        return Secrets([*given, *(self.env or {}).values(), *(self.headers or {}).values()])

    async def _hold(self, ready: asyncio.Future["McpTools"], link: "Link") -> str:
        """Keep the connection until told to close. Returns what ended it sooner.

        Only in words: the exception, or one in its chain, may quote a key.
        """
        from .mcp_listing import Listing

        secrets = self._secrets()
        listing = Listing(
            link,
            secrets,
            only=True if self.only is None else self.only,
            confirm=self.confirm,
            dedupe=self.dedupe,
            timeout=self.timeout,
        )
        with secrets.hidden_from_logs():
            while not link.closed:
                opening = asyncio.timeout(OPEN_TIMEOUT)
                try:
                    async with opening, self._connect(listing) as client:
                        await listing.load(client)
                        opening.reschedule(None)
                        link.settle(client)
                        if not ready.done():
                            ready.set_result(listing.tools)
                        await listing.follow(client, until=link.must_leave)
                except Exception as error:
                    if link.client or not ready.done():  # a server that has died stays so
                        late = f"no answer in {OPEN_TIMEOUT:g} s"
                        return late if opening.expired() else secrets.hide(_in_words(error))
                    link.settle(None)
                    await link.must_leave.wait()
        return "it was closed"

    @contextlib.asynccontextmanager
    async def _connect(self, listing: "Listing") -> AsyncGenerator["Client", None]:
        import httpx2
        from mcp import Client, StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client

        async with contextlib.AsyncExitStack() as stack:
            if isinstance(self.source, str):
                # Each call has its own deadline, which may be longer than any fixed read timeout.
                timeout = httpx2.Timeout(30, read=None)
                http = httpx2.AsyncClient(headers=self.headers, timeout=timeout)
                await stack.enter_async_context(http)
                server = streamable_http_client(
                    self.source,
                    http_client=http,
                    max_sse_event_size=LARGEST_EVENT,
                    keep_open_on_network_error=True,
                )
            else:
                command, *args = map(str, self.source)
                server = StdioServerParameters(command=command, args=args, env=dict(self.env or {}))
            # A result that misses its output schema is still the result of a tool that ran.
            client = Client(
                server, message_handler=listing.hear, cache=None, validate_tool_results=False
            )
            yield await stack.enter_async_context(client)


def _in_words(error: Any) -> str:
    while hasattr(error, "exceptions"):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _is_valid_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
