"""Reading a recording's sound onto the events' clock.

The WAV files count samples, and the events count seconds since `connect`. The two part whenever
sound starts late or is lost, so each stretch is shifted by the recording's clock marks.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import soundfile

from ...audio.errors import AudioFileError
from ...audio.file_reader import SIZE_UNSET
from ...audio.samples import Samples
from .files import RATE

HEADER_BYTES = 44
_LONGEST_PIECE = 10 * RATE

Marks: TypeAlias = Sequence[tuple[float, float]]
Piece: TypeAlias = tuple[int, Samples]
"""Samples, and the position of the first on the events' clock."""


def read_track(path: Path, marks: Marks, end: int) -> Iterator[Piece]:
    """The pieces that begin before the position `end`, in order. Raises `AudioFileError`."""
    if not path.is_file():
        raise AudioFileError(f"{path.name} is missing.")
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
            if (file.samplerate, file.channels) != (RATE, 1):
                raise ValueError("it is not ours")
            if not file.frames and path.stat().st_size > HEADER_BYTES:
                raise AudioFileError(f"{path.name} is left out: {SIZE_UNSET}.")
            position = 0
            for until, shift in stretches(marks, end):
                while position < until:
                    samples = file.read(min(until - position, _LONGEST_PIECE), dtype="float32")
                    if not len(samples) or position + shift >= end:
                        return
                    yield position + shift, np.nan_to_num(samples).clip(-1, 1).astype(np.float32)
                    position += len(samples)
    except OSError as error:
        raise AudioFileError(f"Cannot read {path.name}: {error.strerror}.") from error
    except (soundfile.SoundFileError, ValueError) as error:
        raise AudioFileError(f"{path.name} cannot be read as 16 kHz mono sound.") from error


def stretches(marks: Marks, end: int) -> Iterator[tuple[int, int]]:
    """The sample at which each stretch of a file ends, and how far to shift it.

    A block that arrives late was either held up, and then later ones catch up, or it follows a
    gap, and they never do. So its true offset is the smallest from there on.
    """
    marks = sorted(marks) or [(0.0, 0.0)]
    offsets = list(itertools.accumulate((offset for _, offset in reversed(marks)), min))
    ends = [round(second * RATE) for second, _ in marks[1:]]
    for until, offset in zip([*ends, end], reversed(offsets), strict=True):
        yield until, round(max(offset, 0) * RATE)
