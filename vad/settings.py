"""Settings for the three ways to decide when the user's turn starts and ends."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias, get_args

from .words import Words

if TYPE_CHECKING:
    from ..audio.samples import Samples

Sensitivity: TypeAlias = Literal["high", "low"]


class VoiceDetector(Protocol):
    """Tells speech from other sound. It runs on the event loop, so it must be quick."""

    def score(self, frame: "Samples", /) -> float:
        """How likely the next 16 ms (256 float32 samples at 16 kHz) is speech, from 0 to 1."""
        ...


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnModels:
    """Where the models that judge pauses and interruptions come from."""

    whisper: str | os.PathLike[str] = "openai/whisper-tiny"
    """A hub id, or a folder of the published files."""
    smart_turn: str | os.PathLike[str] | None = None
    """An ONNX file. By default it comes from the `pipecat-ai` package, or else from the hub."""
    silero: str | os.PathLike[str] | None = None
    """An ONNX file. By default it comes from the `silero-vad` package, or else from the hub."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ClientDetection:
    """Antiphon listens and decides. This is the default."""

    silence: float = 0.6
    """Seconds without a voice that end a turn. The service asks for at least 0.5."""
    unsure_silence: float = 1.25
    """The same, when the turn models hear that the user may go on."""
    unfinished_silence: float = 2.0
    """The same, after a word that a sentence does not end with, such as "um" or "the"."""
    max_utterance: float = 60.0
    """Seconds after which an utterance is ended, whether or not the user has finished."""
    barge_in: bool = True
    """Whether speaking over a reply stops it."""
    detector: Callable[[], VoiceDetector] | None = None
    """Makes each session's second-stage detector, in place of earshot."""
    models: bool | TurnModels | None = None
    """Whether to use the turn models, or which. By default they are used if they are installed."""
    words: Sequence[Words] = ()
    """Lists for further languages, or in place of the English ones."""

    def __post_init__(self) -> None:
        for name in ("silence", "unsure_silence", "unfinished_silence"):
            _check_seconds(name, getattr(self, name), least=0.5)
        _check_seconds("max_utterance", self.max_utterance, least=1.0)
        if self.detector is not None and not callable(self.detector):
            raise ValueError("detector must make a detector: pass the class, not an instance")
        if not isinstance(self.models, bool | TurnModels | None):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ValueError(f"models must be True, False or TurnModels(...), not {self.models!r}")
        words: object = self.words
        if not (isinstance(words, Sequence) and all(isinstance(each, Words) for each in words)):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise ValueError("words takes a list: write words=[Words(language=..., ...)]")
        object.__setattr__(self, "words", tuple(words))


@dataclass(frozen=True, slots=True, kw_only=True)
class ServerDetection:
    """The microphone is streamed and the server decides. `None` keeps the server's default."""

    silence: float | None = None
    """Seconds without a voice that end a turn."""
    prefix_padding: float | None = None
    """Seconds of speech that the server hears before it starts a turn."""
    start_sensitivity: Sensitivity | None = None
    end_sensitivity: Sensitivity | None = None
    barge_in: bool = True
    """Whether speaking over a reply stops it."""

    def __post_init__(self) -> None:
        for name in ("silence", "prefix_padding"):
            if (seconds := getattr(self, name)) is not None:
                _check_seconds(name, seconds, least=0.0)
        for name in ("start_sensitivity", "end_sensitivity"):
            if (value := getattr(self, name)) not in (None, *get_args(Sensitivity)):
                raise ValueError(f"{name} must be 'high' or 'low', not {value!r}")


@dataclass(frozen=True, slots=True, kw_only=True)
class ManualDetection:
    """Push-to-talk: the application calls `start_utterance` and `end_utterance`."""

    max_utterance: float = 60.0
    """Seconds after which an utterance is ended, whether or not the application has ended it."""

    def __post_init__(self) -> None:
        _check_seconds("max_utterance", self.max_utterance, least=1.0)


def _check_seconds(name: str, value: object, *, least: float) -> None:
    if not (isinstance(value, int | float) and least <= value < math.inf):
        raise ValueError(f"{name} must be a number of seconds, at least {least:g}, not {value!r}")
