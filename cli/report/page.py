"""Putting the page together. Sound goes straight to the file, so memory does not grow with it."""

import hashlib
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import IO

from ...audio import AudioFileError
from ...live.private_file import private_draft
from ...live.recording.files import RATE, TRACKS, WIRE
from ...live.recording.log import Log, read_log
from ...live.recording.sound import Piece, read_track
from ..characters import readable
from ..errors import UsageError
from . import measures, sections, sound
from .delays import delays_in
from .markup import Html, join, script_json, tag
from .received import Received
from .spans import Span
from .story import Story
from .transcript import transcript

_SCRIPTS = ("player.js", "pen.js", "timeline.js", "tip.js", "controls.js", "pointer.js", "keys.js")
_ONE_FLUSH = 0.25
"""Seconds by which a crash may leave one track behind another."""


def write_report(
    directory: Path,
    *,
    title: str | None = None,
    back: tuple[str, str] | None = None,
    findings: Sequence[str] = (),
) -> Path:
    """Write the page and return its path. Raises `ConfigurationError` if there is no recording.

    `title` replaces the folder's name. `back` is the label and relative address of a link above
    it. `findings` say why the run failed, in plain text.
    """
    heading = {
        "name": join(title or directory.resolve().name),
        "back": sections.back(*back) if back else Html(),
        "findings": sections.findings(findings),
    }
    path = directory / "report.html"
    try:
        log = read_log(directory)
        with (
            private_draft(path) as draft,
            draft.open("w", encoding="utf-8", errors="replace", newline="\n") as file,
        ):
            _write(file, directory, log, heading)
    except OSError as error:
        raise UsageError(f"Cannot make {path}: {error.strerror}.") from error
    return path


def _write(file: IO[str], directory: Path, log: Log, heading: Mapping[str, Html]) -> None:
    script = "\n".join(map(_asset, _SCRIPTS))
    head, body = map(Template, _asset("page.html").split("$clips"))
    style = _asset("theme.css") + _asset("page.css")
    digest = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    file.write(head.substitute(heading, style=style, digest=digest))

    ends = {wav: _write_wav(file, directory / wav, log) for wav in TRACKS}
    lengths = {wav: sound.lengths(directory / wav) for wav in TRACKS if ends[wav] is not None}
    log.notes += _shortfalls(lengths)
    recorded = max((held for held, _ in lengths.values()), default=0)
    story = Story(log, sound.end_of(recorded, log.marks))
    spans, duration = story.spans, max(story.end, *(end or 0 for end in ends.values()))
    if is_raw := not ends["played.wav"] and (directory / WIRE).is_file():
        received = Received(directory / WIRE, story)
        duration = max(duration, _write_clips(file, "received", received.pieces()))
        spans = [*spans, *received.discarded(duration)]
    if duration >= sound.MAX_HOURS * 3600:
        log.notes.append(f"The page holds the sound of the first {sound.MAX_HOURS} hours only.")

    data = {
        "duration": duration,
        "rate": RATE,
        "clipSeconds": sound.CLIP_SECONDS,
        "peaksPerSecond": sound.PEAKS_PER_SECOND,
        "spans": [_drawn(span) for span in sorted(spans, key=lambda span: span.start)],
    }
    delays = delays_in(story, log, is_raw=is_raw)
    file.write(
        body.substitute(
            heading,
            subtitle=sections.subtitle(log, story),
            notes=join(*(tag("p.note", note) for note in log.notes)),
            figures=sections.figures(story, delays),
            stage_key=measures.stage_key(),
            transcript=transcript(story, delays),
            tokens=sections.tokens(story),
            data=script_json(data),
            script=script,
        )
    )


def _drawn(span: Span) -> Mapping[str, object]:
    texts = {name: readable(getattr(span, name)) for name in ("label", "detail", "unheard")}
    return asdict(span) | texts


def _write_wav(file: IO[str], path: Path, log: Log) -> float | None:
    """As `_write_clips`, or None if the file cannot be read."""
    try:
        return _write_clips(file, path.stem, read_track(path, log.marks, sound.END))
    except AudioFileError as error:
        log.notes.append(str(error))
        return None


def _shortfalls(lengths: Mapping[str, tuple[float, float]]) -> Iterator[str]:
    """The tracks are written in step, so each should be as long as any header says."""
    whole = max((max(each) for each in lengths.values()), default=0)
    for name, (held, _) in lengths.items():
        if held < whole - _ONE_FLUSH:
            yield f"{name} was cut short: it holds {held:.1f} s of {whole:.1f} s."


def _write_clips(file: IO[str], track: str, pieces: Iterable[Piece]) -> float:
    """Returns the second at which the track's sound ends."""
    end = 0.0
    for number, clip in sound.clips(pieces):
        element = tag(
            "script",
            Html(b64encode(sound.flac(clip)).decode()),
            type="audio/flac",
            data_track=track,
            data_number=number,
            data_peaks=b64encode(sound.peaks(clip)).decode(),
        )
        file.write(f"{element}\n")
        end = number * sound.CLIP_SECONDS + len(clip) / RATE
    return end


def _asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
