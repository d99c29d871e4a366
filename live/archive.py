"""What a session needs of a store beyond what its events tell."""

from typing import Protocol

from .context.memory import Note, SavedHandle


class Archive(Protocol):
    def keep_handle(self, handle: SavedHandle | None) -> None: ...
    def keep_note(self, note: Note) -> None: ...
    async def on_record(self) -> None:
        """Return once all that has happened is durable, or raise a `ToolError`."""
