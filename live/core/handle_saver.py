"""Keeps a resume handle in the store only while it lacks nothing.

What a handle lacks is known only to this process. One that continues the session has the records
alone, so it is given either a whole handle, or none, and then seeds.
"""

from typing import TYPE_CHECKING

from ..memory import Archive, SavedHandle

if TYPE_CHECKING:
    from .conversation import Conversation


class HandleSaver:
    def __init__(
        self, parts: "Conversation", archive: Archive | None, saved: SavedHandle | None
    ) -> None:
        self._parts = parts
        self._archive = archive
        self._saved = saved
        self._spoiled = False

    def save(self) -> None:
        if self._archive is None:
            return
        parts, handle = self._parts, self._parts.checkpoints.handle
        whole = parts.checkpoints.holds_all(parts.book.next_id) and self._nothing_is_owed()
        saved = SavedHandle(handle, parts.plan.origin) if handle and whole else None
        if saved != self._saved:
            self._saved = saved
            self._archive.keep_handle(saved)

    def closing(self) -> None:
        """What is open now will be ended here, without the server's knowing."""
        self._spoiled = not self._nothing_is_owed()
        self.save()

    def _nothing_is_owed(self) -> bool:
        parts = self._parts
        open_turns = any(not turn.closed for turn in parts.book.open)
        owed = open_turns or parts.calls.open or parts.results.outstanding or parts.notes
        return not (owed or self._spoiled)
