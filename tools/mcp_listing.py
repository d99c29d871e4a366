"""An MCP server's list of tools, kept current while it is open. Imports the `mcp` extra.

The list changes in place, in one step of the event loop, and a tool that is listed as before
stays the same object. So a session can tell by comparing whether it has anything to take up.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Collection

import mcp_types
from mcp import Client
from mcp.client.subscriptions import ListenNotSupportedError

from .definition import AnyTool, Options
from .errors import ToolError
from .mcp_link import Link
from .mcp_secrets import Secrets
from .mcp_tool import mcp_tool

logger = logging.getLogger("antiphon.tools")

MAX_PAGES = 100
LIST_TIMEOUT = 60.0
FIRST_PAUSE = 1.0
LONGEST_PAUSE = 60.0

Choice = Collection[str] | bool


class McpTools(list[AnyTool]):
    """A server's usable tools."""

    def __init__(self) -> None:
        super().__init__()
        self.skipped: dict[str, str] = {}
        """Why each of the others cannot be used, by name."""


class Listing:
    def __init__(
        self,
        link: Link,
        secrets: Secrets,
        *,
        only: Choice,
        confirm: Choice,
        dedupe: Choice,
        timeout: float | None,
    ) -> None:
        self.tools = McpTools()
        self._link = link
        self._secrets = secrets
        self._only = only
        self._confirm = confirm
        self._dedupe = dedupe
        self._timeout = timeout
        self._first_names: set[str] | None = None
        self._made: dict[str, tuple[object, AnyTool]] = {}
        """Each tool by name, after what it was made from."""
        self._stale = asyncio.Event()

    async def hear(self, message: object) -> None:
        """The client's handler, to which servers of the older protocol announce changes."""
        if isinstance(message, mcp_types.ToolListChangedNotification):
            self._stale.set()

    async def load(self, client: Client) -> None:
        listed = await _fetch(client)
        if self._first_names is None:
            for choice in self._only, self._confirm, self._dedupe:
                # A misspelt name in `confirm` would leave the real tool unguarded.
                if missing := _missing(choice, listed):
                    raise ToolError(f"it has no tool {min(missing)!r}, only {sorted(listed)}")
            self._first_names = set(listed)
        self._take(listed)

    async def follow(self, client: Client, until: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(job(client)) for job in (self._subscribe, self._refresh)]
            await until.wait()
            for task in tasks:
                task.cancel()

    async def _subscribe(self, client: Client) -> None:
        """Servers of the newer protocol announce changes only on request, and repeat none."""
        offered = client.server_capabilities.tools
        pause = FIRST_PAUSE
        while offered and offered.list_changed:
            with contextlib.suppress(Exception):  # a lost stream is opened again
                try:
                    async with client.listen(tools_list_changed=True) as changes:
                        self._stale.set()  # it may have changed while nobody listened
                        async for _ in changes:
                            self._stale.set()
                            pause = FIRST_PAUSE
                except ListenNotSupportedError:
                    return
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _refresh(self, client: Client) -> None:
        pause = FIRST_PAUSE
        while await self._stale.wait():
            self._stale.clear()
            try:
                async with asyncio.timeout(LIST_TIMEOUT):
                    self._take(await _fetch(client))
                pause = FIRST_PAUSE
            except Exception as error:
                if pause == FIRST_PAUSE:
                    why = self._secrets.hide(str(error)) or type(error).__name__
                    logger.warning("An MCP server's tools stay as they were for now: %s", why)
                self._stale.set()
                await asyncio.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE)

    def _take(self, listed: dict[str, mcp_types.Tool]) -> None:
        confirms, dedupes = (self._guard(c, listed) for c in (self._confirm, self._dedupe))
        made: dict[str, tuple[object, AnyTool]] = {}
        skipped: dict[str, str] = {}
        for name, entry in listed.items():
            if not _has(self._only, name):
                continue
            options = Options(timeout=self._timeout, confirm=confirms(name), dedupe=dedupes(name))
            origin = (entry.description, entry.input_schema, options)
            if (known := self._made.get(name)) and known[0] == origin:
                made[name] = known
                continue
            try:
                made[name] = origin, mcp_tool(self._link, entry, self._secrets, **options)
            except ToolError as error:
                skipped[name] = self._secrets.hide(str(error))
                if name not in self.tools.skipped:
                    logger.warning("Skipped an MCP tool. %s", skipped[name])
        self._made = made
        self.tools[:] = [tool for _, tool in made.values()]
        self.tools.skipped.clear()
        self.tools.skipped.update(skipped)

    def _guard(self, choice: Choice, listed: Collection[str]) -> Callable[[str], bool]:
        """While a guarded tool is gone, any newcomer may be that tool under another name."""
        gone, first = bool(_missing(choice, listed)), self._first_names or ()
        return lambda name: _has(choice, name) or (gone and name not in first)


async def _fetch(client: Client) -> dict[str, mcp_types.Tool]:
    listed: dict[str, mcp_types.Tool] = {}
    cursors: list[str | None] = [None]
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursors[-1])
        count = len(listed)
        listed |= {entry.name: entry for entry in page.tools}
        # An empty cursor is a cursor. A server that means "the end" by it goes round in a circle.
        if page.next_cursor is None or (page.next_cursor in cursors and len(listed) == count):
            return listed
        cursors.append(page.next_cursor)
    raise ToolError(f"its list of tools goes on past {MAX_PAGES} pages")


def _has(choice: Choice, name: str) -> bool:
    return choice if isinstance(choice, bool) else name in choice


def _missing(choice: Choice, names: Collection[str]) -> set[str]:
    return set() if isinstance(choice, bool) else set(choice) - set(names)
