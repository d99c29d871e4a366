"""Writing a running session to its store."""

import asyncio
import math
import sqlite3
from collections.abc import AsyncGenerator, Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, cast

from ...tools import ToolError
from .. import events
from ..errors import StoreError
from ..events import Event, Problem, TurnStored
from ..memory import MAX_TURNS, Memory, SavedHandle
from ..values import Note, Turn, Window
from .claim import Claim
from .database import explained, open_for_writing, reading, transaction
from .rows import Rows, abandoned, check_id, is_open
from .store import Store

if TYPE_CHECKING:
    from ..redaction import RecentTurn, RecentTurns
    from .redacted import RedactedRows

MAX_PENDING = 10_000
"""How many turns, calls and pins may wait for a disk that is full."""
RETRY_SECONDS = 2.0
PATIENCE_SECONDS = 10.0
"""How long a call waits for its record, which is as long as a user will."""
LOOK_SECONDS = 5.0
"""With `redact`, how often a silent session looks whether a turn has settled."""

Change: TypeAlias = Callable[[Rows], None]
MakeRows: TypeAlias = Callable[[sqlite3.Connection, str], Rows]


class _Writer:
    """The file's side. It lives on one thread."""

    def __init__(self, path: Path, session_id: str, make_rows: MakeRows) -> None:
        self._make_rows = make_rows
        self._path = path
        self._id = session_id
        self._held = ExitStack()

    def open(self, must_exist: bool) -> Memory:
        if must_exist:
            with reading(self._path) as database:
                Rows(database, self._id).require()
        self._database = self._held.enter_context(closing(open_for_writing(self._path)))
        self._rows = self._make_rows(self._database, self._id)
        with explained(self._path), transaction(self._database):
            self._held.callback(self._release, Claim(self._path, self._id))
            self._rows.create()
            return _recall(Rows(self._database, self._id))

    def write(self, changes: Iterable[Change]) -> None:
        with explained(self._path), transaction(self._database):
            for change in changes:
                change(self._rows)

    def close(self) -> None:
        self._held.close()

    def _release(self, claim: Claim) -> None:
        with suppress(sqlite3.Error, OSError), transaction(self._database):
            claim.remove()
        claim.release()  # at worst an empty file stays behind


def _recall(rows: Rows) -> Memory:
    *_, window = windows = Window(), *rows.windows()
    turns, loose_calls = rows.conversation(max(MAX_TURNS, rows.turns_from(window.first_turn) + 1))
    calls = [*(call for turn in turns for call in turn.tool_calls), *loose_calls]
    for call in abandoned(filter(is_open, calls)):
        rows.save_call(call)
    last_id = max((*(turn.id for turn in turns), *(call.turn_id or 0 for call in calls)), default=0)
    return Memory(
        turns=tuple(replace(turn, tool_calls=abandoned(turn.tool_calls)) for turn in turns),
        window=window,
        pinned=rows.pinned(),
        usage=rows.usage(),
        notes=rows.notes(window.first_note),
        handle=rows.handle(),
        agent=rows.agent(),
        last_reset=max((each.first_turn for each in windows if each.reset), default=0),
        next_turn=max(last_id + 1, window.first_turn, rows.next_turn()),
        loose_calls=abandoned(c for c in loose_calls if (c.turn_id or 0) >= window.first_turn),
    )


def _change_for(event: Event) -> tuple[Hashable, Change] | None:
    """What to write, under a key that a newer state of the same thing shares."""
    match event:
        case events.TurnCompleted(turn) | events.TurnAmended(turn):
            return ("turn", turn.id), lambda rows: rows.save_turn(turn)
        case (
            events.ToolRequested(call)
            | events.ToolStarted(call)
            | events.ToolFinished(call)
            | events.ToolAmended(call)
        ):
            return ("call", call.turn_id, call.id), lambda rows: rows.save_call(call)
        case events.UsageUpdated(usage):
            return "usage", lambda rows: rows.save_usage(usage)
        case events.WindowOpened(window):
            return ("window", window.number), lambda rows: rows.save_window(window)
        case events.ContextPinned(key, text):
            return ("pin", key), lambda rows: rows.save_pin(key, text)
        case events.HandedOff(agent):
            return "agent", lambda rows: rows.save_agent(agent)
        case _:
            return None


def _change_among_others(recent: "RecentTurn", *, settled: bool) -> tuple[Hashable, Change]:
    def change(rows: Rows) -> None:
        cast("RedactedRows", rows).save_recent(recent, settled=settled)

    return ("turn", recent.turn.id), change


class Journal:
    """The loop's side, and an `Archive`. It writes all the changes that have gathered as one."""

    def __init__(
        self,
        memory: Memory,
        now: Callable[[], float],
        emit: Callable[[Event], None],
        recent: "RecentTurns | None" = None,
    ) -> None:
        """`recent` goes with `RedactedRows`."""
        self.memory = memory
        self._recent = recent
        self._look_again: asyncio.TimerHandle | None = None
        self._now = now
        self._emit = emit
        self._pending: dict[Hashable, Change] = {}
        self._unannounced: dict[Hashable, Turn] = {}
        self._reported: set[str] = set()
        self._work = asyncio.Event()
        self._next_write: asyncio.Future[bool] | None = None
        """Whether the write that will take in all that is pending now has succeeded."""
        self._hurry = asyncio.Event()
        self._closing = False
        self._next_turn = memory.next_turn

    @property
    def unwritten(self) -> list[Change]:
        return list(self._pending.values())

    def handle(self, event: Event) -> None:
        if event.turn_id is not None and event.turn_id >= self._next_turn:
            next_turn = self._next_turn = event.turn_id + 1
            self._queue("next turn", lambda rows: rows.save_next_turn(next_turn))
        keyed = _change_for(event)
        if self._recent:
            self._recent.take(event)
            if isinstance(event, events.TurnCompleted | events.TurnAmended):
                settled = self._recent.is_settled(event.turn.id, event.at)
                keyed = _change_among_others(self._recent.get(event.turn.id), settled=settled)
            self._settle(event.at)
        if keyed is None or not self._queue(*keyed):
            return
        if isinstance(event, events.TurnCompleted) or (
            isinstance(event, events.TurnAmended) and keyed[0] in self._unannounced
        ):
            self._unannounced[keyed[0]] = event.turn

    def keep_handle(self, handle: SavedHandle | None) -> None:
        self._queue("handle", lambda rows: rows.save_handle(handle))

    def keep_note(self, note: Note) -> None:
        self._queue(("note", note.number), lambda rows: rows.save_note(note))

    async def on_record(self) -> None:
        """A tool that started sooner could be hidden by a crash, and then be run again."""
        if not self._pending:
            return
        written = self._next_write = self._next_write or asyncio.get_running_loop().create_future()
        self._hurry.set()
        complete = "store_overflow" not in self._reported
        await asyncio.wait([written], timeout=PATIENCE_SECONDS)
        if not (complete and written.done() and written.result()):
            message = "A tool was not run, since its call could not be saved in the store."
            self._emit(Problem("tool_unrecorded", message, at=self._now()))
            raise ToolError("Not run: the call could not be saved. Nothing was done.")

    def finish(self) -> None:
        """Have `run` return after one more try."""
        self._settle(math.inf)
        self._closing = True
        self._hurry.set()
        self._work.set()

    async def run(self, write: Callable[[list[Change]], asyncio.Future[None]]) -> None:
        while self._pending or not self._closing:
            if not self._pending:
                self._work.clear()
                await self._work.wait()
                continue
            last_try, written, self._next_write = self._closing, self._next_write, None
            batch, turns = dict(self._pending), dict(self._unannounced)
            self._hurry.clear()
            try:
                await write(list(batch.values()))
            except StoreError as error:
                if written:
                    written.set_result(False)
                if last_try:
                    lost = len(self._unannounced)
                    self._report("store_incomplete", f"{error} Turns not saved: {lost}.")
                    return
                self._report("store_failed", f"{error} Turns are kept until it can be written.")
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._hurry.wait(), RETRY_SECONDS)
            else:
                self._written(batch, turns, written)

    def _settle(self, now: float) -> None:
        if self._recent is None:
            return
        for recent in self._recent.settle(now):
            self._queue(*_change_among_others(recent, settled=True))
        if self._look_again and not self._recent.any_unsettled:
            self._look_again.cancel()
            self._look_again = None
        elif self._recent.any_unsettled and not self._look_again:
            self._look_again = asyncio.get_running_loop().call_later(LOOK_SECONDS, self._look)

    def _look(self) -> None:
        self._look_again = None
        self._settle(self._now())

    def _queue(self, key: Hashable, change: Change) -> bool:
        # Taken out and put back, so that changes are written in the order in which they came.
        piles_up = self._pending.pop(key, None) is None and isinstance(key, tuple)
        if piles_up and len(self._pending) >= MAX_PENDING:
            self._report("store_overflow", "The store is too far behind. New turns are not saved.")
            return False
        self._pending[key] = change
        self._work.set()
        return True

    def _written(
        self,
        batch: dict[Hashable, Change],
        turns: dict[Hashable, Turn],
        written: asyncio.Future[bool] | None,
    ) -> None:
        self._reported.clear()
        for key, change in batch.items():
            if self._pending[key] is change:
                del self._pending[key]
        if written:
            written.set_result(True)
        if self._next_write and not self._pending:  # what it waits for was in this batch
            self._next_write.set_result(True)
            self._next_write = None
        for key, turn in turns.items():
            del self._unannounced[key]
            self._emit(TurnStored(turn, at=self._now(), turn_id=turn.id))

    def _report(self, code: str, message: str) -> None:
        if code not in self._reported:
            self._reported.add(code)
            self._emit(Problem(code, message, at=self._now()))


@asynccontextmanager
async def attach(
    store: Store,
    session_id: str,
    *,
    must_exist: bool,
    now: Callable[[], float],
    emit: Callable[[Event], None],
    redact: Callable[[str], str] | None = None,
) -> AsyncGenerator[Journal]:
    """Claim a session and load it. Leaving writes what is left, and gives up the claim."""
    check_id(session_id)
    loop = asyncio.get_running_loop()
    make_rows, recent = Rows, None
    if redact is not None:
        from ..redaction import RecentTurns, reporting
        from .redacted import RedactedRows

        failed = reporting("the store", now, emit)
        make_rows, recent = partial(RedactedRows, redact=redact, failed=failed), RecentTurns()
    writer = _Writer(store.path, session_id, make_rows)
    thread = ThreadPoolExecutor(1, "antiphon-store")
    try:
        memory = await loop.run_in_executor(thread, writer.open, must_exist)
        journal = Journal(memory, now, emit, recent)
        writing = asyncio.create_task(
            journal.run(lambda changes: loop.run_in_executor(thread, writer.write, changes))
        )
        try:
            yield journal
        finally:
            journal.finish()
            try:
                await writing
            except asyncio.CancelledError:
                # Closing cannot wait for a slow disk, but the thread can, until the process ends.
                thread.submit(writer.write, journal.unwritten)
                raise
    finally:
        closed = loop.run_in_executor(thread, writer.close)
        thread.shutdown(wait=False)
        await asyncio.shield(closed)
