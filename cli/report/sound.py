"""A recording's sound, moved onto the events' clock and cut into clips for the page.

The WAV files count samples, and the events count seconds since `connect`. The two part whenever
sound starts late or is lost, so each stretch is shifted by the recording's clock marks. A raw
session played nothing, and its replies are rebuilt from the wire. All of it streams, a clip at a
time.
"""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import numpy as np
import orjson
import soundfile
import soxr

from ...audio import AudioFileError, Samples
from ...audio.file_reader import SIZE_UNSET
from ...live.core.inputs import CutOff, ReplyAudio
from ...live.providers.gemini import decode as gemini
from ...live.providers.openai import decode as openai
from ...live.recording.files import RATE
from .log import json_lines

MAX_HOURS = 3
"""How much sound a page holds. More would be too heavy for a browser."""
CLIP_SECONDS = 10
PEAKS_PER_SECOND = 100

_CLIP = CLIP_SECONDS * RATE
_END = MAX_HOURS * 3600 * RATE
_MODEL_RATE = 24_000
_HEADER_BYTES = 44
_STEP = 32
"""Rounding to 11 bits halves the page, and adds noise at only -71 dBFS."""

Piece: TypeAlias = tuple[int, Samples]
"""Samples, and the position of the first on the events' clock."""


def recorded(path: Path, marks: Sequence[tuple[float, float]]) -> Iterator[Piece]:
    """Raises `SoundFileError`, `AudioFileError`, or `ValueError` for sound that is not ours."""
    with path.open("rb") as raw, soundfile.SoundFile(raw) as file:
        if (file.samplerate, file.channels) != (RATE, 1):
            raise ValueError("it is not 16 kHz mono")
        if not file.frames and path.stat().st_size > _HEADER_BYTES:
            raise AudioFileError(f"{path.name} is left out: {SIZE_UNSET}.")
        position = 0
        for until, shift in _stretches(marks):
            while position < until:
                samples = file.read(min(until - position, _CLIP), dtype="float32")
                if not len(samples) or position + shift >= _END:
                    return
                yield position + shift, np.nan_to_num(samples).clip(-1, 1).astype(np.float32)
                position += len(samples)


def _stretches(marks: Sequence[tuple[float, float]]) -> Iterator[tuple[int, int]]:
    """The sample at which each stretch of a file ends, and how far to shift it.

    A block that arrives late was either held up, and then later ones catch up, or it follows a
    gap, and they never do. So its true offset is the smallest from there on.
    """
    marks = sorted(marks) or [(0.0, 0.0)]
    offsets = list(itertools.accumulate((offset for _, offset in reversed(marks)), min))
    ends = [round(second * RATE) for second, _ in marks[1:]]
    for end, offset in zip([*ends, _END], reversed(offsets), strict=True):
        yield end, round(max(offset, 0) * RATE)


def received(path: Path) -> Iterator[Piece]:
    """The replies on the wire, as a player that started each on arrival would have played them."""
    start, queued = 0.0, bytearray()
    for at, pcm in _reply_audio(path):
        end = start + len(queued) / 2 / _MODEL_RATE
        if pcm is None or at > end or end - start > 60:
            if pcm is None:
                del queued[2 * max(0, round((at - start) * _MODEL_RATE)) :]
            if queued:
                samples = np.frombuffer(queued, "<i2", len(queued) // 2).astype(np.float32) / 32768
                yield round(start * RATE), soxr.resample(samples, _MODEL_RATE, RATE)  # pyright: ignore
            start, queued = max(at, start + len(queued) / 2 / _MODEL_RATE), bytearray()
        queued += pcm or b""


def _reply_audio(path: Path) -> Iterator[tuple[float, bytes | None]]:
    """Each piece with its time of arrival. None where a reply is cut, and at the end."""
    connected_at = 0.0
    for line in json_lines(path):
        match line:
            case {"session_at": int(at) | float(at)}:
                connected_at = at
            case {"at": int(at) | float(at), "message": {"type": "conversation.item.truncate"}}:
                yield connected_at + at, None  # on OpenAI Realtime it is the client that cuts
            case {"from": "server", "at": int(at) | float(at), "message": message}:
                with suppress(gemini.UnreadableFrame, orjson.JSONEncodeError):
                    for pcm in _sound_in(orjson.dumps(message)):
                        yield connected_at + at, pcm
            case _:
                pass
    yield _END / RATE, None


def _sound_in(frame: bytes) -> list[bytes | None]:
    """Of either protocol."""
    if isinstance(event := openai.decode(frame), openai.Audio):
        return [event.pcm]
    parts = (part for part in gemini.decode(frame) if isinstance(part, ReplyAudio | CutOff))
    return [part.pcm if isinstance(part, ReplyAudio) else None for part in parts]


def clips(pieces: Iterable[Piece]) -> Iterator[tuple[int, Samples]]:
    """Number and samples of each `CLIP_SECONDS` that is not silent. The last may be shorter."""
    number, filled, clip = 0, 0, np.zeros(_CLIP, np.float32)
    for position, samples in pieces:
        while len(samples) and position < _END:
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
