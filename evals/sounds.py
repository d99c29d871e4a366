"""What a caller can say, as 16 kHz samples: a text in a local voice, a recording, or an array.

A voice says a text the same way every time, and repeats of such a run would be one run counted
many times. So each seed speaks a little faster or slower, higher or lower, louder or softer.
"""

import asyncio
import os
from collections import OrderedDict
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..audio.errors import AudioFileError
from ..audio.file_reader import read_whole
from ..audio.samples import MIC_RATE, SPEAKER_RATE, Samples, as_pcm16, from_pcm16
from ..live.errors import ConfigurationError, check_text, quotable, require
from ..live.runtime.local_voice import script_for, voice_is_installed, voice_named

Speech: TypeAlias = str | os.PathLike[str] | bytes | NDArray[Any]

MURMUR = Path(__file__).with_name("murmur.ogg")
DEFAULT_VOICE = "john"
LONGEST_SECONDS = 120
LONGEST_TEXT = 1500
SPEECH_LEVEL = -24.0
"""In dBFS."""

_KEPT_SAMPLES = 300 * SPEAKER_RATE
_SOUND_FILES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a", ".aiff")
_spoken = OrderedDict[tuple[str, str], Samples]()


def gain(decibels: float) -> float:
    return 10 ** (decibels / 20)


def check_speech(speech: object) -> None:
    """Refuse now what could not be said in the middle of a call."""
    if isinstance(speech, str):
        _script(speech)
    elif isinstance(speech, os.PathLike):
        recording(speech)  # pyright: ignore[reportUnknownArgumentType]
    else:
        _samples(speech)


async def sound_of(speech: Speech, voice: str = DEFAULT_VOICE, seed: int = 0) -> Samples:
    if isinstance(speech, str):
        return _varied(await _said(_script(speech), voice), seed)
    if isinstance(speech, os.PathLike):
        return await asyncio.to_thread(recording, speech)
    return _samples(speech)


def recording(path: str | os.PathLike[str]) -> Samples:
    try:
        file = Path(path).expanduser().absolute()
        return _decoded(file, file.stat().st_mtime_ns)
    except OSError as error:
        raise ConfigurationError(f"Cannot read {os.fspath(path)!r}: {error.strerror}.") from None
    except AudioFileError as error:
        raise ConfigurationError(str(error)) from None


@lru_cache(32)
def _decoded(path: Path, _changed_at: int) -> Samples:
    return from_pcm16(read_whole(path, MIC_RATE, LONGEST_SECONDS))


def _samples(sound: object) -> Samples:
    try:
        samples = from_pcm16(as_pcm16(sound))
    except (TypeError, ValueError) as error:
        raise ConfigurationError(str(error)) from None
    require(
        0 < len(samples) <= LONGEST_SECONDS * MIC_RATE,
        f"A caller's sound must not be empty, or longer than {LONGEST_SECONDS} s.",
    )
    return samples


def _script(text: str) -> str:
    check_text("A caller's text", text)
    require(len(text) <= LONGEST_TEXT, f"A caller's text has at most {LONGEST_TEXT} characters.")
    require(
        not text.lower().endswith(_SOUND_FILES),
        f"A text is spoken as it stands. To play a recording, write Path({text!r}).",
    )
    if not (any(map(str.isalnum, text)) and (script := script_for(text, "en"))):
        raise ConfigurationError(
            f"The local voices cannot read {text[:60]!r}. Write it out in English words, with no"
            " dash or slash between digits, or give a Path to a recording."
        )
    return script


async def _said(script: str, voice: str) -> Samples:
    if (sound := _spoken.get(key := (voice, script))) is None:
        require(
            voice_is_installed(),
            "A caller needs the local voices to speak a text. Give a Path to a recording, or"
            " run: pip install '.[local]' (or 'antiphon[local] @ git+URL')",
        )
        try:
            sound = from_pcm16(await voice_named(voice).speak(script, patient=True))
        except Exception as error:
            cause = str(error).strip().partition("\n")[0] or quotable(error)
            raise ConfigurationError(f"The voice {voice!r} cannot be used. {cause}") from error
    _spoken[key] = sound
    _spoken.move_to_end(key)
    while sum(map(len, _spoken.values())) > _KEPT_SAMPLES:
        _spoken.popitem(last=False)
    return sound


def _varied(sound: Samples, seed: int) -> Samples:
    import soxr

    pace, louder = np.random.default_rng(seed).uniform((0.94, -3), (1.06, 3)) if seed else (1, 0)
    # A voice's own silence at either end would put an interruption later than it was asked for.
    voiced = np.flatnonzero(np.abs(sound) > 0.01 * np.abs(sound).max())
    sound = sound[voiced[0] : voiced[-1] + 1]
    scale = gain(SPEECH_LEVEL + louder) / float(np.sqrt(sound @ sound / len(sound)))
    resampled: Any = soxr.resample(sound * scale, SPEAKER_RATE * pace, MIC_RATE)  # pyright: ignore[reportUnknownMemberType]
    return resampled.astype(np.float32)
