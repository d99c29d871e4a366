"""Timers and notes that outlast the conversation. Deleting a note needs your approval.

Run it with Python, or as `antiphon talk examples/timers_and_notes.py`. Then try "Make a note to
buy milk", "Read my notes", "Delete the note about milk" and "Set a timer for ten seconds".
"""

import asyncio
import math
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from typing import Any

import numpy as np
from platformdirs import user_data_path

from antiphon.audio import DeviceAudio
from antiphon.live import Agent, ToolFinished, TurnCompleted, connect
from antiphon.tools import SpokenApproval, ToolError, tool

DATABASE = user_data_path("antiphon-examples", ensure_exists=True) / "timers-and-notes.db"
DATABASE.touch(0o600)  # Notes are private.


def sql(statement: str, *values: object) -> list[Any]:
    """The first column of each row. Sync tools run in threads, so each opens the file anew."""
    with closing(sqlite3.connect(DATABASE)) as database, database:
        return [row[0] for row in database.execute(statement, values)]


sql("CREATE TABLE IF NOT EXISTS notes (text TEXT)")
sql("CREATE TABLE IF NOT EXISTS timers (due REAL)")


@tool
def add_note(text: str) -> str:
    """Save a note."""
    sql("INSERT INTO notes SELECT ?1 WHERE ?1 NOT IN notes", text)
    return "The note is saved."


@tool
def read_notes() -> list[str] | str:
    """Read out the saved notes."""
    return sql("SELECT text FROM notes") or "There are no notes."


@tool(confirm=True)
def delete_note(about: str) -> str:
    """Delete a note.

    Args:
        about: A word from the note.
    """
    found = sql("SELECT text FROM notes WHERE instr(lower(text), lower(?))", about.strip(" ."))
    if len(found) != 1:
        raise ToolError(f"Nothing was deleted: {len(found)} notes mention {about!r}.")
    sql("DELETE FROM notes WHERE text = ?", found[0])
    return f"Deleted the note: {found[0]}"


@tool
def set_timer(seconds: int) -> str:
    """Set a timer for some seconds or minutes."""
    if not 0 < seconds <= 24 * 3600:
        raise ToolError("A timer can run for up to 24 hours.")
    sql("INSERT INTO timers VALUES (?)", due := time.time() + seconds)
    arm(due)
    return f"The timer is set for {in_words(seconds)}."


@tool
def check_timers() -> list[str] | str:
    """How much time is left on the timers."""
    left = [due - time.time() for due in sql("SELECT due FROM timers ORDER BY due")]
    return [f"{in_words(seconds)} left" for seconds in left if seconds > 0] or "No timer is set."


def in_words(seconds: float) -> str:
    parts = zip(divmod(math.ceil(seconds), 60), ("minute", "second"), strict=True)
    return " and ".join(f"{count} {unit}{'s' * (count > 1)}" for count, unit in parts if count)


def arm(due: float) -> None:
    timer = threading.Timer(due - time.time(), ring, [due])
    timer.daemon = True  # Hanging up does not wait for it. The next run arms it again.
    timer.start()


def ring(due: float) -> None:
    sql("DELETE FROM timers WHERE due = ?", due)
    print(f"Time is up! A timer was set for {time.strftime('%X', time.localtime(due))}.")
    with suppress(Exception):  # There may be no speaker.
        import sounddevice

        clock = np.arange(72_000) / 48_000
        sounddevice.play(
            0.3 * np.sin(math.tau * 1320 * clock) * np.exp(-12 * (clock % 0.5)), 48_000
        )


for saved in sql("SELECT due FROM timers"):
    arm(saved)

agent = Agent(
    instructions="You keep the user's timers and notes. Answer in one short sentence.",
    tools=[add_note, read_notes, delete_note, set_timer, check_timers],
)


async def main() -> None:
    # `antiphon talk` asks for approval in the terminal. Here the agent asks aloud.
    async with connect(agent, audio=DeviceAudio(), approve=SpokenApproval()) as session:
        async for event in session:
            match event:
                case ToolFinished(call=call):
                    print(f"  {call.name}: {call.error or call.result}")
                case TurnCompleted(turn=turn):
                    print(turn.user_text, "→", turn.played_text)


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # Not every output has every character.
    with suppress(KeyboardInterrupt):
        asyncio.run(main())
