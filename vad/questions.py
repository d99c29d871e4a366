"""What the listener asks of the turn models, and what they answer.

The models take a tenth of a second or more, so the listener does not call them. It states a
question and listens on. Whoever runs it brings the verdict back, or fails to in time.
"""

from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from .words import Words


@dataclass(frozen=True, slots=True, eq=False)
class WhatWasThat:
    """Asked of a sound over a reply. The verdict is a `Meaning`."""

    pcm: bytes = field(repr=False)
    words: Words
    may_be_an_answer: bool = False
    """Then even a faint voice is listened to."""


@dataclass(frozen=True, slots=True, eq=False)
class HaveTheyFinished:
    """Asked at a pause in the user's turn. The verdict is an `Ending`."""

    pcm: bytes = field(repr=False)
    words: Words | None
    by_tune: bool = True
    """Each is left out in a language for which it is not known."""


Meaning: TypeAlias = Literal["command", "words", "backchannel", "noise"]


@dataclass(frozen=True, slots=True)
class Ending:
    finished: float
    """How much it sounds so, from 0 to 1."""
    dangling: bool = False
    """The last word is one that a sentence does not end with."""


Question: TypeAlias = WhatWasThat | HaveTheyFinished
Verdict: TypeAlias = Meaning | Ending


class Situation(Protocol):
    """What the conversation knows and the sound does not tell. It is read only for a question."""

    @property
    def language(self) -> str | None: ...
    @property
    def mid_reply(self) -> bool:
        """Whether the model has begun to speak and has more to say, even if it is silent now."""
        ...

    @property
    def answer_expected(self) -> bool:
        """Whether "yes" would be an answer, and not just a sign of listening."""
        ...
