"""A session for programs without asyncio: its loop has a thread, and its methods block."""

from .connect import connect_sync
from .session import SyncSession

__all__ = ["SyncSession", "connect_sync"]
