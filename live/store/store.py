"""Listing, reading and deleting saved conversations."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ...tools import ToolCall
from ..errors import StoreError
from ..values import Note, Turn, Usage, Window
from .location import Shared, locate, shared_at
from .records import checked, load
from .rows import Rows, abandoned

_LISTING = """
    SELECT id, started_at, coalesce(spoken_at, started_at) AS updated_at,
        (SELECT count(*) FROM turns WHERE session = {sessions.id}),
        (SELECT record FROM turns WHERE session = {sessions.id} ORDER BY turns.id LIMIT 1)
    FROM sessions
    WHERE spoken_at IS NOT NULL
        OR EXISTS (SELECT 1 FROM pins WHERE session = {sessions.id})
        OR EXISTS (SELECT 1 FROM notes WHERE session = {sessions.id})
    ORDER BY spoken_at IS NULL, updated_at DESC
"""
_LATEST = "SELECT id FROM sessions WHERE spoken_at IS NOT NULL ORDER BY spoken_at DESC LIMIT 1"


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionInfo:
    """A stored conversation, as a line of a list."""

    id: str
    started_at: float
    """Unix time, as is `updated_at`."""
    updated_at: float
    turn_count: int
    title: str
    """The first thing that was said."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredSession:
    """All that is stored of one conversation."""

    id: str
    started_at: float
    updated_at: float
    turns: tuple[Turn, ...]
    loose_calls: tuple[ToolCall, ...]
    """Calls of a turn that never completed."""
    windows: tuple[Window, ...]
    notes: tuple[Note, ...] = ()
    pinned: Mapping[str, str]
    usage: Usage


class Store:
    """Conversations in a file or a database, made when first written. Its methods wait for it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        """`path` is a file's, or a `postgresql://` URL."""
        self._place = locate(path)
        self.path = self._place if isinstance(self._place, Path) else None
        """The file, or None for a database."""
        self._kept = None if self.path else shared_at(self._place)  # which checks a URL

    @classmethod
    def default(cls) -> Self:
        """The store in the user's data folder, which `antiphon talk` uses."""
        from platformdirs import user_data_path

        return cls(user_data_path("antiphon", appauthor=False) / "sessions.db")

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    def __getstate__(self) -> dict[str, object]:
        """Threads and connections stay in their own process."""
        return {**vars(self), "_kept": None}

    @property
    def location(self) -> str:
        """The file's path, or the database's URL without its password and parameters."""
        return self.shared.engine.name

    @property
    def shared(self) -> Shared:
        """For this package. It lasts as long as any `Store` or session that uses it."""
        self._kept = shared = shared_at(self.path or self._place)
        return shared

    def sessions(self) -> list[SessionInfo]:
        """The sessions that hold anything, the last spoken in first."""
        with self.shared.engine.reading(patient=True) as database:
            return [
                SessionInfo(
                    id=checked(str, id),
                    started_at=checked(float, started),
                    updated_at=checked(float, updated),
                    turn_count=count,
                    title=_title(first),
                )
                for id, started, updated, count, first in database.run(_LISTING)
            ]

    def latest(self) -> str | None:
        """The id of the session in which something was last said."""
        with self.shared.engine.reading() as database:
            rows = database.run(_LATEST)
        return rows[0][0] if rows else None

    def ending(self, session_id: str) -> str | None:
        """Why its last call ended. None if it is unknown or running, or its holder died."""
        with self.shared.engine.reading() as database:
            return Rows(database, session_id).ending()

    def read(self, session_id: str) -> StoredSession:
        """All that is stored of a conversation, even while a session holds it."""
        engine = self.shared.engine
        with engine.reading(patient=True) as database:
            rows = Rows(database, session_id)
            rows.require()
            started_at, updated_at = rows.times()
            turns, loose_calls = rows.conversation()
            if not engine.is_claimed(database, session_id):
                turns = tuple(replace(t, tool_calls=abandoned(t.tool_calls)) for t in turns)
                loose_calls = abandoned(loose_calls)
            return StoredSession(
                id=session_id,
                started_at=started_at,
                updated_at=updated_at,
                turns=turns,
                loose_calls=loose_calls,
                windows=rows.windows(),
                notes=rows.notes(),
                pinned=rows.pinned(),
                usage=rows.usage(),
            )

    def delete(self, session_id: str) -> None:
        """Erase a session, from a file's log too, or raise. One that is in use is refused."""
        engine = self.shared.engine
        with engine.reading() as database:
            Rows(database, session_id).require()
        with engine.vacant(session_id) as database:
            Rows(database, session_id).delete()
        if not engine.purge():
            with engine.vacant(session_id) as database:
                Rows(database, session_id).create()  # empty and unlisted, for the next try to find
            raise StoreError(
                f"The words of session {session_id!r} are still on the disk, because another "
                f"program is reading {engine.name}. Delete it again when that has finished."
            )


def _title(record: str | None) -> str:
    turn = load(Turn, record) if record else Turn()
    return turn.user_text or turn.played_text
