"""A tool with a side effect, and a way to see what a crash would leave of a store."""

import asyncio
import shutil

from antiphon.live import Agent, Store
from antiphon.tools import tool

from .peer import pause


class Bookings:
    def __init__(self, seconds=0.0, **options):
        self.made = []
        self.seconds = seconds
        self.agent = Agent(
            tools=[tool(**options)(self.book), self.weather], turn_detection="manual"
        )

    async def book(self, room: int = 1) -> str:
        """Book a room."""
        self.made.append(room)
        await asyncio.sleep(self.seconds)
        return f"booking {len(self.made)}"

    async def weather(self) -> str:
        """Look out of the window."""
        return "rain"


async def until(condition):
    """For what waits on the store's thread."""
    async with asyncio.timeout(60):
        while not condition():
            await pause()


async def crashed(peer, store):
    """The options with which to continue from the store's files, were the process killed now."""
    await pause(0.5)
    await peer.session.add_context("a marker", key="marker")
    await until(lambda: store.read(peer.session.id).pinned)
    folder = store.path.parent.with_name("after the crash")
    shutil.copytree(store.path.parent, folder, ignore=shutil.ignore_patterns("*-shm", "*.lock"))
    return {"store": Store(folder / store.path.name), "session_id": peer.session.id}
