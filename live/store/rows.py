"""One session's rows."""

import difflib
import hashlib
import re
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ...tools import CallStatus, ToolCall
from ..errors import StoreError
from ..memory import SavedHandle
from ..values import Note, Settings, Turn, Usage, Window
from .records import checked, dump, load

MAX_ID_LENGTH = 10_000
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_SHOWN = 80


def check_id(session_id: object) -> None:
    """An id is only ever a value in the database, so no character has a meaning of its own."""
    if not isinstance(session_id, str):
        fault = f"of type {type(session_id).__name__}"
    elif not 0 < len(session_id) <= MAX_ID_LENGTH:
        fault = f"{len(session_id):,} characters long"
    elif found := _NOT_TEXT.search(session_id):
        fault = f"one with {found[0]!a} in it"
    else:
        return
    raise StoreError(
        f"A session id is a string of 1 to {MAX_ID_LENGTH:,} printable characters, not {fault}."
    )


class Rows:
    """The caller holds the transaction."""

    def __init__(self, database: sqlite3.Connection, session_id: str) -> None:
        check_id(session_id)
        self._database = database
        self._id = session_id

    def _run(self, statement: str, *values: object) -> list[Any]:
        """The first `?` of the statement is the session."""
        return self._database.execute(statement, (self._id, *values)).fetchall()

    def require(self) -> None:
        if self._run("SELECT 1 FROM sessions WHERE id = ?"):
            return
        known = [str(row[0]) for row in self._database.execute("SELECT id FROM sessions")]
        near = [_short(other) for other in known if self._id.lower() in other.lower()]
        near += difflib.get_close_matches(wanted := _short(self._id), [*map(_short, known)])
        near = list(dict.fromkeys(near))[:5]
        hint = f"Did you mean {', '.join(near)}?" if near else "See `antiphon sessions list`."
        raise StoreError(f"The store holds no session {wanted!r}. {hint}")

    def create(self) -> None:
        self._run("INSERT OR IGNORE INTO sessions (id, started_at) VALUES (?, ?)", time.time())

    def delete(self) -> None:
        self._run("DELETE FROM sessions WHERE id = ?")

    def times(self) -> tuple[float, float]:
        """When the session began, and when something was last said in it."""
        query = "SELECT started_at, coalesce(spoken_at, started_at) FROM sessions WHERE id = ?"
        return checked(tuple[float, float], self._run(query)[0])

    def conversation(self, newest: int = -1) -> tuple[tuple[Turn, ...], tuple[ToolCall, ...]]:
        """The turns, each call at its latest state, and the calls whose turn never completed."""
        settings = {
            digest: load(Settings, record)
            for digest, record in self._run("SELECT digest, record FROM settings WHERE session = ?")
        }
        calls = {
            _key(call): call
            for (record,) in self._run("SELECT record FROM calls WHERE session = ? ORDER BY rowid")
            for call in [load(ToolCall, record)]
        }
        rows = self._run(
            "SELECT settings, record FROM turns WHERE session = ? ORDER BY id DESC LIMIT ?", newest
        )
        turns = [replace(load(Turn, text), settings=settings[key]) for key, text in reversed(rows)]
        merged = tuple(
            replace(turn, tool_calls=tuple(calls.pop(_key(call), call) for call in turn.tool_calls))
            for turn in turns
        )
        oldest = turns[0].id if len(turns) == newest else 0
        return merged, tuple(call for call in calls.values() if (call.turn_id or 0) >= oldest)

    def windows(self) -> tuple[Window, ...]:
        rows = self._run("SELECT record FROM windows WHERE session = ? ORDER BY number")
        return tuple(load(Window, record) for (record,) in rows)

    def pinned(self) -> dict[str, str]:
        rows = self._run("SELECT key, record FROM pins WHERE session = ? ORDER BY rowid")
        return {load(str, key): load(str, record) for key, record in rows}

    def usage(self) -> Usage:
        [(record,)] = self._run("SELECT usage FROM sessions WHERE id = ?")
        return load(Usage, record) if record else Usage()

    def notes(self, first: int = 0) -> tuple[Note, ...]:
        query = "SELECT record FROM notes WHERE session = ? AND number >= ? ORDER BY number"
        return tuple(load(Note, record) for (record,) in self._run(query, first))

    def turns_from(self, first: int) -> int:
        return self._run("SELECT count(*) FROM turns WHERE session = ? AND id >= ?", first)[0][0]

    def next_turn(self) -> int:
        return checked(int, self._run("SELECT next_turn FROM sessions WHERE id = ?")[0][0])

    def agent(self) -> str | None:
        [(record,)] = self._run("SELECT agent FROM sessions WHERE id = ?")
        return load(str, record) if record else None

    def handle(self) -> SavedHandle | None:
        """Format 1 kept a list that does not say where its handle came from, so that is unused."""
        [(record,)] = self._run("SELECT handle FROM sessions WHERE id = ?")
        return load(SavedHandle, record) if record and not record.startswith("[") else None

    def save_turn(self, turn: Turn) -> None:
        settings = dump(turn.settings)
        digest = hashlib.sha256(settings.encode()).hexdigest()[:16]
        self._run("INSERT OR IGNORE INTO settings VALUES (?, ?, ?)", digest, settings)
        self._run("REPLACE INTO turns VALUES (?, ?, ?, ?)", turn.id, digest, dump(turn))
        for call in turn.tool_calls:
            if not is_open(call):
                self._run(
                    "DELETE FROM calls WHERE session = ? AND turn = ? AND id = ?", *_key(call)
                )
        self._set("spoken_at", time.time())

    def save_call(self, call: ToolCall) -> None:
        self._run(
            "INSERT INTO calls VALUES (?, ?, ?, ?)"
            " ON CONFLICT (session, turn, id) DO UPDATE SET record = excluded.record",
            *_key(call),
            dump(call),
        )
        self._set("spoken_at", time.time())

    def save_window(self, window: Window) -> None:
        self._run("REPLACE INTO windows VALUES (?, ?, ?)", window.number, dump(window))

    def save_pin(self, key: str, text: str) -> None:
        if text:
            self._run(
                "INSERT INTO pins VALUES (?, ?, ?)"
                " ON CONFLICT (session, key) DO UPDATE SET record = excluded.record",
                dump(key),
                dump(text),
            )
        else:
            self._run("DELETE FROM pins WHERE session = ? AND key = ?", dump(key))

    def save_usage(self, usage: Usage) -> None:
        self._set("usage", dump(usage))

    def save_note(self, note: Note) -> None:
        self._run("REPLACE INTO notes VALUES (?, ?, ?)", note.number, dump(note))

    def save_handle(self, handle: SavedHandle | None) -> None:
        self._set("handle", handle and dump(handle))

    def save_agent(self, name: str | None) -> None:
        self._set("agent", None if name is None else dump(name))

    def save_next_turn(self, turn_id: int) -> None:
        self._set("next_turn", turn_id)

    def _set(self, column: str, value: object) -> None:
        self._database.execute(f"UPDATE sessions SET {column} = ? WHERE id = ?", (value, self._id))


def abandoned(calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
    """The calls as they stand once the process that ran them is gone."""
    return tuple(
        replace(call, status=CallStatus.UNKNOWN, still_running=False) if is_open(call) else call
        for call in calls
    )


def is_open(call: ToolCall) -> bool:
    return call.still_running or not call.status.finished


def _short(session_id: str) -> str:
    return session_id[:_SHOWN] + "…" * (len(session_id) > _SHOWN)


def _key(call: ToolCall) -> tuple[int, str]:
    # A server may use an id again on a later connection.
    return call.turn_id or 0, dump(call.id)
