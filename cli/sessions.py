"""`antiphon sessions`: the conversations in a store."""

import json
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .errors import UsageError
from .terminal import printable

if TYPE_CHECKING:
    from ..live import Store

sessions = typer.Typer(help="List, show, export and delete saved conversations.")

StoreFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The store. By default, the one `talk` uses.")
]
SessionId = Annotated[str, typer.Argument(metavar="ID", help="As `sessions list` gives it.")]


class Format(StrEnum):
    JSON = "json"
    MARKDOWN = "markdown"


@sessions.callback(invoke_without_command=True)
def _choose_store(context: typer.Context, store: StoreFile = None) -> None:
    context.obj = store
    if context.invoked_subcommand is None:
        list_sessions(context)


@sessions.command("list")
def list_sessions(
    context: typer.Context,
    store: StoreFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """List the sessions, the last spoken in first."""
    from ..live.serial import to_json
    from . import transcript

    opened = _open(context, store)
    found = opened.sessions()
    if as_json:
        print(json.dumps(to_json(found), indent=2))
    elif not found:
        print(f"No sessions in {printable(str(opened.path))}.")
    else:
        print(transcript.listing(found))


@sessions.command()
def show(context: typer.Context, session_id: SessionId, store: StoreFile = None) -> None:
    """Print a session's transcript."""
    from . import transcript

    print(transcript.as_text(_open(context, store).read(session_id)))


@sessions.command()
def export(
    context: typer.Context,
    session_id: SessionId,
    form: Annotated[
        Format | None,
        typer.Option("--format", help="By default JSON, or Markdown for an output named *.md."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a file.")
    ] = None,
    store: StoreFile = None,
) -> None:
    """Write a whole session as JSON or Markdown."""
    from ..live.serial import to_json
    from . import transcript

    opened = _open(context, store)
    session = opened.read(session_id)
    if form is Format.MARKDOWN or (form is None and output and output.suffix == ".md"):
        text = transcript.as_markdown(session)
    else:
        text = json.dumps(to_json(session), indent=2)
    data = f"{text}\n".encode(errors="backslashreplace")
    if output is None:
        sys.stdout.buffer.write(data)
        return
    if output.exists() and output.samefile(opened.path):
        raise UsageError(f"{output} is the store itself. Name another file.")
    try:
        with open(output, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    except OSError as error:
        raise UsageError(f"Cannot write {output}: {error.strerror}.") from error


@sessions.command()
def delete(context: typer.Context, session_id: SessionId, store: StoreFile = None) -> None:
    """Erase a session for good."""
    _open(context, store).delete(session_id)
    print(f"Deleted session {printable(session_id)}.")


def _open(context: typer.Context, path: Path | None) -> "Store":
    from ..live import Store

    if (path := path or context.obj) is None:
        return Store.default()
    store = Store(path)
    if not store.path.exists():
        raise UsageError(f"There is no store at {path}.")
    return store
