"""Listing, reading and deleting saved conversations."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from ...tools import ToolCall
from ..errors import StoreError
from ..values import Note, Turn, Usage, Window
from .claim import Claim, is_claimed
from .database import empty_log, explained, open_for_writing, reading, transaction
from .records import checked, load
from .rows import Rows, abandoned

_LISTING = """
    SELECT id, started_at, coalesce(spoken_at, started_at) AS updated_at,
        (SELECT count(*) FROM turns WHERE session = sessions.id),
        (SELECT record FROM turns WHERE session = sessions.id ORDER BY turns.id LIMIT 1)
    FROM sessions
    WHERE spoken_at NOT NULL OR id IN (SELECT session FROM pins UNION SELECT session FROM notes)
    ORDER BY spoken_at IS NULL, updated_at DESC
"""


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionInfo:
    id: str
    started_at: float
    """Unix time, as is `updated_at`."""
    updated_at: float
    turn_count: int
    title: str
    """The first thing that was said."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredSession:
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
    """A file of conversations, made when first written. Its methods wait for the disk."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()

    @classmethod
    def default(cls) -> Self:
        """The store in the user's data folder, which `antiphon talk` uses."""
        from platformdirs import user_data_path

        return cls(user_data_path("antiphon", appauthor=False) / "sessions.db")

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def sessions(self) -> list[SessionInfo]:
        """The sessions that hold anything, the last spoken in first."""
        with reading(self.path) as database:
            return [
                SessionInfo(
                    id=checked(str, id),
                    started_at=checked(float, started),
                    updated_at=checked(float, updated),
                    turn_count=count,
                    title=_title(first),
                )
                for id, started, updated, count, first in database.execute(_LISTING)
            ]

    def latest(self) -> str | None:
        """The id of the session in which something was last said."""
        query = "SELECT id FROM sessions WHERE spoken_at NOT NULL ORDER BY spoken_at DESC LIMIT 1"
        with reading(self.path) as database:
            row = database.execute(query).fetchone()
        return row[0] if row else None

    def read(self, session_id: str) -> StoredSession:
        with reading(self.path) as database:
            rows = Rows(database, session_id)
            rows.require()
            started_at, updated_at = rows.times()
            turns, loose_calls = rows.conversation()
            if not is_claimed(self.path, session_id):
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
        """Erase a session from the file and its log, or raise. One that is in use is refused."""
        with reading(self.path) as database:
            Rows(database, session_id).require()
        with explained(self.path), closing(open_for_writing(self.path)) as database:
            rows = Rows(database, session_id)
            with transaction(database):
                Claim(self.path, session_id).remove()
                rows.delete()
            if not empty_log(database):
                with transaction(database):
                    rows.create()  # empty and unlisted, for the next try to find
                raise StoreError(
                    f"The words of session {session_id!r} are still on the disk, because another "
                    f"program is reading {self.path}. Delete it again when that has finished."
                )


def _title(record: str | None) -> str:
    turn = load(Turn, record) if record else Turn()
    return turn.user_text or turn.played_text
