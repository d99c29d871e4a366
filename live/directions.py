"""How an application directs a call: exact words, checks on what is said, and a silent user.

Each is checked when it is made, since the middle of a call is no time to find a mistake.
"""

import inspect
import math
import os
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, field
from pathlib import Path
from typing import Literal, TypeAlias

from .errors import ConfigurationError, check_text, require
from .value_class import value_class

LONGEST_SAY = 300
"""Seconds."""

Sound: TypeAlias = str | os.PathLike[str] | bytes
Side: TypeAlias = Literal["reply", "user"]


@value_class(frozen=True)
class Say:
    """Exact words for the agent to speak, wherever it would take a prompt."""

    text: str
    audio: Sound | None = field(default=None, repr=False)
    """A recording of them: a file, or 24 kHz mono PCM16."""
    interruptible: bool = True
    """If false, speech over the words is kept, and answered afterwards."""

    def __post_init__(self) -> None:
        check_text("text", self.text)
        if self.audio is not None:
            object.__setattr__(self, "audio", _checked_sound(self.audio))


Words: TypeAlias = str | Say
"""A prompt, which the model puts into words of its own, or the very words."""


@value_class(frozen=True)
class Guard:
    """A check that text must pass before the user hears it, or before the model acts on it."""

    check: Callable[[str], bool | Awaitable[bool]]
    """Given the turn's text so far. Only True lets it pass."""
    on: Side = "reply"
    instead: Words | None = None
    """A prompt or exact words, to follow when the guard has stopped something."""
    _: KW_ONLY
    timeout: float = 2.0
    """Seconds for a verdict. A check that takes longer blocks the text."""
    name: str = ""
    """For events and records. By default, the function's."""

    def __post_init__(self) -> None:
        require(self.on in ("reply", "user"), f'on must be "reply" or "user", not {self.on!r}.')
        require(takes_arguments(self.check, 1), "A guard's check must be a function of one text.")
        require(0 < self.timeout < math.inf, "A guard's timeout must be positive.")
        check_words("instead", self.instead)
        name = self.name or getattr(self.check, "__name__", "")
        object.__setattr__(self, "name", name if name and name != "<lambda>" else "guard")


@value_class(frozen=True)
class Nudge:
    """What to do each time that the user has been silent for `after` seconds."""

    after: float
    prompt: Words
    times: int = 2
    goodbye: Words | None = None
    """After the last nudge and one more silence. The session then closes."""

    def __post_init__(self) -> None:
        require(self.after > 0, "A nudge's after must be positive.")
        require(self.times >= 0, "A nudge's times cannot be negative.")
        check_words("prompt", self.prompt, optional=False)
        check_words("goodbye", self.goodbye)


def check_words(name: str, words: object, *, optional: bool = True) -> None:
    if not (isinstance(words, Say) or (optional and words is None)):
        check_text(name, words)


def _checked_sound(audio: object) -> Path | bytes:
    if isinstance(audio, bytes | bytearray | memoryview):
        pcm = bytes(audio)  # pyright: ignore[reportUnknownArgumentType]
        require(pcm and not len(pcm) % 2, "audio must be whole samples of 24 kHz mono PCM16.")
        require(len(pcm) <= LONGEST_SAY * 2 * 24_000, f"audio is longer than {LONGEST_SAY} s.")
        return pcm
    if not isinstance(audio, str | os.PathLike):
        raise ConfigurationError(f"audio must be a file or bytes, not {type(audio).__name__}.")
    path = Path(audio).expanduser().absolute()  # pyright: ignore[reportUnknownArgumentType]
    require(path.is_file(), f"There is no audio file {path}.")
    return path


def takes_arguments(function: Callable[..., object], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # a built-in that does not show its parameters
        pass
    return True
