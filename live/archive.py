"""What a session needs of a store beyond what its events tell."""

from typing import Protocol


class Archive(Protocol):
    async def on_record(self) -> None:
        """Return once all that has happened is durable, or raise a `ToolError`."""
