"""Speech into text, with Whisper on CTranslate2."""

import os
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tokenizers import Tokenizer

from .assets import HUB_ID, Asset, cache_name
from .convert_whisper import convert
from .errors import ModelError
from .mel import RATE, log_mel
from .weights import Floats

FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
FULL_WINDOW = 30 * RATE
# Padding to half of the window takes a third of the time. Less than that makes Whisper loop.
SHORT_WINDOW = 15 * RATE
GLANCE, GLANCE_WINDOW = 3 * RATE, 5 * RATE
SILENT_PEAK = 0.002
TOKENS_A_SECOND = 8  # twice the pace of fast speech
TASK = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]


class Glance(NamedTuple):
    text: str
    """A sound that is no word may be named in brackets or stars: `[laughter]`, `*cough*`."""
    whole: bool
    """Whether Whisper came to the end of the sound, and did not go round in circles."""


def asset(source: str | os.PathLike[str]) -> Asset:
    """From a folder of the published files, or a hub id."""
    folder = Path(source).expanduser().resolve()
    if folder.is_dir():
        return Asset(cache_name(folder), folder, FILES, convert)
    if not (isinstance(source, str) and HUB_ID.fullmatch(source)):
        raise ModelError(f"{source} is neither a folder nor a hub id.")
    return Asset(source.removeprefix("openai/").replace("/", "--"), source, FILES, convert)


class Whisper:
    def __init__(self, folder: Path, threads: int, *, callers: int = 1) -> None:
        """Each of the `callers` that may run at once has `threads`. They share the weights."""
        self._runtime: Any = import_module("ctranslate2")
        self._model = self._runtime.models.Whisper(
            str(folder), compute_type="int8", intra_threads=threads, inter_threads=callers
        )
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()

    def transcribe(self, pcm: bytes, pause: Callable[[], None]) -> str:
        samples = np.frombuffer(pcm, "<i2", len(pcm) // 2).astype(np.float32) / np.float32(32768)
        words: list[str] = []
        for part in windows(samples):
            pause()
            if np.abs(part).max() < SILENT_PEAK:
                continue
            text = self._decode(part, min(FULL_WINDOW, max(SHORT_WINDOW, len(part) + 2 * RATE)))
            if is_looping(text):
                text = self._decode(part, FULL_WINDOW, no_repeat_ngram_size=4)
            words += text.split()
        return " ".join(words)

    def glance(
        self, samples: Floats, language: str, hint: str = "", *, names_sounds: bool = True
    ) -> Glance:
        """The words of the last few seconds, quickly. Whisper leans to the words of the `hint`.

        In so short a window it says everything again and again. But with timestamps it closes the
        first telling before it begins another, so only that is taken.
        """
        samples = samples[-GLANCE:]
        spectrogram = log_mel(np.pad(samples, (0, GLANCE_WINDOW - len(samples))))
        task = ["<|startoftranscript|>", f"<|{language}|>", "<|transcribe|>"]
        prompt = self._ids("".join(task))
        if len(prompt) != len(task):
            raise ModelError(f"Whisper does not know the language {language!r}.")
        if hint:
            prompt = self._ids(f"<|startofprev|> {hint}") + prompt
        most = 4 + TOKENS_A_SECOND * len(samples) // RATE
        (result,) = self._model.generate(
            self._runtime.StorageView.from_array(spectrogram[None]),
            [prompt],
            beam_size=1,
            max_length=most + max(most, len(prompt)),
            suppress_tokens=[] if names_sounds else [-1],  # -1 is its own list, with the brackets
        )
        _start, *tokens = result.sequences[0]
        length = len([*takewhile(lambda token: not token.startswith("<|"), tokens)])
        text = self._tokenizer.decode(result.sequences_ids[0][1 : 1 + length])
        if length < len(tokens):
            return Glance(text.strip(), whole=True)
        return Glance(without_broken_repeat(text.strip()), whole=False)

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def _decode(self, samples: Floats, window: int, **options: int) -> str:
        spectrogram = log_mel(np.pad(samples, (0, window - len(samples))))
        (result,) = self._model.generate(
            self._runtime.StorageView.from_array(spectrogram[None]),
            [TASK],
            beam_size=1,
            # The runtime generates half of this at most.
            max_length=min(448, 2 * TOKENS_A_SECOND * (len(samples) // RATE + 3)),
            return_scores=True,
            return_no_speech_prob=True,
            **options,
        )
        # Given only noise, Whisper writes something anyway, but it has its doubts.
        if result.no_speech_prob > (0.5 if result.scores[0] < -0.8 else 0.8):
            return ""
        text = self._tokenizer.decode(result.sequences_ids[0])
        return text if any(map(str.isalnum, text)) else ""


def windows(samples: Floats) -> Iterator[Floats]:
    """Parts that Whisper can take, each cut at the quietest moment of its last third."""
    step = RATE // 10
    while len(samples) > FULL_WINDOW:
        start = FULL_WINDOW * 2 // 3
        loudness = np.abs(samples[start:FULL_WINDOW]).reshape(-1, step).sum(axis=1)
        cut = start + int(loudness.argmin()) * step + step // 2
        yield samples[:cut]
        samples = samples[cut:]
    if len(samples):
        yield samples


def without_broken_repeat(text: str) -> str:
    """Of "I see. I see. I", the last word was never said."""
    start = max(map(text.rfind, ".?!")) + 1
    return text[:start] if text.startswith(text[start:].strip()) and start else text


def is_looping(text: str) -> bool:
    """Whisper's authors' test: real speech does not compress this well."""
    return len(text.encode()) > 2.4 * len(zlib.compress(text.encode()))
