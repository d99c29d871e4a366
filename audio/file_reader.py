"""Reading a recording as if it were a microphone, or whole, to be played."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .errors import AudioFileError
from .samples import MIC_RATE, Downmix, Samples, to_pcm16

MIN_RATE, MAX_RATE = 1_000, 768_000  # beyond them a damaged header would cost gigabytes
# A program that writes a WAV to a pipe or a socket cannot go back to fill the size in.
SIZE_UNSET = "its header gives the size 0, as a streamed WAV's can. Save it again as a whole file"


def read_blocks(path: str | os.PathLike[str]) -> Iterator[Samples]:
    """Stream an audio file as 16 kHz mono, in blocks of about a tenth of a second.

    The content decides the format, not the name. Iterating raises `AudioFileError` if the file
    is missing, empty or not audio.
    """
    return _read(path, _as_microphone)


def read_whole(path: str | os.PathLike[str], rate: int, longest: float) -> bytes:
    """All of a file's channels as mono PCM16, if it lasts no more than `longest` seconds."""
    blocks: list[Samples] = []
    length = 0
    for block in _read(path, lambda sound: _resampled(sound, rate, sound.channels, _frames(sound))):
        blocks.append(block)
        if (length := length + len(block)) > longest * rate:
            raise AudioFileError(f"{os.fspath(path)!r} is longer than {longest:g} s. Shorten it.")
    frames = np.concatenate(blocks)
    if not frames.any():
        raise AudioFileError(f"{os.fspath(path)!r} holds only silence.")
    return to_pcm16(_mixed(frames))


def _mixed(frames: Samples) -> Samples:
    """An average would halve a voice on one channel, and cancel channels in opposite phase."""
    products = np.einsum("fa,fb->ab", frames, frames, dtype=np.float64)
    levels = np.sqrt(products.diagonal())
    signs = np.where(products[levels.argmax()] < -0.5 * levels.max() * levels, -1, 1)
    return frames @ (signs * levels.max() / levels.sum()).astype(np.float32)


def _read(
    path: str | os.PathLike[str], convert: Callable[[Any], Iterator[Samples]]
) -> Iterator[Samples]:
    import soundfile

    class ForwardOnly(soundfile.SoundFile):
        def seekable(self) -> bool:
            # Otherwise soundfile seeks after every read, which upsets the MP3 decoder.
            return False

    name = repr(os.fspath(path))
    empty = True
    try:
        with Path(path).open("rb") as file, ForwardOnly(os.dup(file.fileno())) as sound:
            if not MIN_RATE <= (rate := sound.samplerate) <= MAX_RATE:
                raise AudioFileError(f"{name} is damaged: it claims a rate of {rate:,} Hz.")
            for block in convert(sound):
                if len(block):
                    empty = False
                    yield block
    except OSError as error:
        raise AudioFileError(f"Cannot read {name}: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        cause = "is empty, damaged or not audio" if empty else "is damaged part of the way through"
        raise AudioFileError(f"{name} {cause}. Use a WAV, FLAC, Ogg or MP3 file.") from error
    if empty:
        raise AudioFileError(f"{name} holds no sound: it is empty, or {SIZE_UNSET}.")


def _as_microphone(sound: Any) -> Iterator[Samples]:
    downmix = Downmix(sound.channels)
    mono = (downmix(frames)[:, None] for frames in _frames(sound))
    return (block[:, 0] for block in _resampled(sound, MIC_RATE, 1, mono))


def _frames(sound: Any) -> Iterator[Samples]:
    while len(frames := sound.read(sound.samplerate // 10, "float32", always_2d=True)):
        yield np.nan_to_num(frames).clip(-1, 1)


def _resampled(
    sound: Any, rate: int, channels: int, blocks: Iterator[Samples]
) -> Iterator[Samples]:
    import soxr

    # soxr holds sound back but does not shift it, which is right where nobody is waiting.
    resampler: Any = soxr.ResampleStream(sound.samplerate, rate, channels)
    yield from map(resampler.resample_chunk, blocks)
    yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)
