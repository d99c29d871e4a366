"""A recording's sound, cut into clips for the page. All of it streams, a clip at a time."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from ...audio import Samples
from ...live.recording.files import RATE
from ...live.recording.sound import HEADER_BYTES, Marks, Piece, stretches

MAX_HOURS = 3
"""How much sound a page holds. More would be too heavy for a browser."""
CLIP_SECONDS = 10
PEAKS_PER_SECOND = 100

_CLIP = CLIP_SECONDS * RATE
END = MAX_HOURS * 3600 * RATE
_STREAMED = range(0x7FFF_0000, 1 << 32)
"""Sizes that a writer puts in the header when it does not know the real one."""
_STEP = 32
"""Rounding to 11 bits halves the page, and adds noise at only -71 dBFS."""


def lengths(path: Path) -> tuple[float, float]:
    """The seconds that a readable file holds, and those that its header says it holds."""
    with path.open("rb") as raw:
        header = raw.read(HEADER_BYTES)
        raw.seek(0)
        with soundfile.SoundFile(raw) as file:
            held = file.frames / RATE
    size = int.from_bytes(header[40:], "little")
    is_stated = header[36:40] == b"data" and size not in _STREAMED
    return held, size / 2 / RATE if is_stated else held


def end_of(seconds: float, marks: Marks) -> float:
    """When a track of this length ends on the events' clock, silent or not."""
    shifts = (shift for until, shift in stretches(marks, END) if until >= seconds * RATE)
    return min(seconds + next(shifts, 0) / RATE, END / RATE) if seconds else 0.0


def clips(pieces: Iterable[Piece]) -> Iterator[tuple[int, Samples]]:
    """Number and samples of each `CLIP_SECONDS` that is not silent. The last may be shorter."""
    number, filled, clip = 0, 0, np.zeros(_CLIP, np.float32)
    for position, samples in pieces:
        while len(samples) and position < END:
            if position // _CLIP > number:
                if clip.any():
                    yield number, clip
                number, clip = position // _CLIP, np.zeros(_CLIP, np.float32)
            start = position % _CLIP
            filled = min(start + len(samples), _CLIP)
            clip[start:filled] = samples[: filled - start]
            position, samples = position + filled - start, samples[filled - start :]
    if clip.any():
        yield number, clip[:filled]


def peaks(clip: Samples) -> bytes:
    """Square roots, so that a faint echo shows beside a loud voice."""
    loudest = np.maximum.reduceat(np.abs(clip), np.arange(0, len(clip), RATE // PEAKS_PER_SECOND))
    return (np.sqrt(loudest.clip(0, 1)) * 255).astype(np.uint8).tobytes()


def flac(clip: Samples) -> bytes:
    """Every browser decodes it, and it encodes twenty times as fast as MP3 or Vorbis."""
    steps = np.rint(clip * (32768 / _STEP)).clip(-32768 // _STEP, 32767 // _STEP)
    file = io.BytesIO()
    soundfile.write(file, (steps * _STEP).astype(np.int16), RATE, format="FLAC")  # pyright: ignore
    return file.getvalue()
