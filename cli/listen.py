"""`antiphon listen`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def listen(
    mic: Annotated[
        Path, typer.Argument(help="What the microphone heard, or a folder made by talk --record.")
    ],
    played: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What the speaker played meanwhile.")
    ] = None,
    language: Annotated[
        str | None, typer.Option(metavar="CODE", help="As an agent's language. English by default.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON event a line.")] = False,
) -> None:
    """Show what the client would decide on a recording."""
    from ..vad.review import review

    if mic.is_dir():
        mic, played = mic / "mic.wav", played or mic / "played.wav"
    nothing = True
    for event in review(mic, played, language=language):
        nothing = nothing and event["type"] == "problem"
        detail = event.get("message") or event.get("reason", "")
        line = f"{event['at']:8.2f} s  {event['type']}  {detail}".rstrip()
        print(json.dumps(event) if as_json else line, flush=True)
    if nothing:
        typer.echo("No speech was heard.", err=True)
