"""What the server asks of whatever stands behind it: local models or a script.

A model knows nothing of the wire, and holds no conversation: each `Prompt` is the whole of one. So
one model serves every connection, and resuming or rolling back is the server's business alone.
"""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias, runtime_checkable


@dataclass(frozen=True, slots=True)
class Said:
    """Words of the user or the model, in the history."""

    role: Literal["user", "model"]
    text: str


@dataclass(frozen=True, slots=True)
class Call:
    """A call of a tool by the model, in a script or in the history."""

    name: str
    args: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Result:
    """What the client answered to a call."""

    name: str
    response: Mapping[str, Any]


Entry: TypeAlias = Said | Call | Result


@dataclass(frozen=True, slots=True)
class Declaration:
    """A tool, as the client has described it to the model."""

    name: str
    description: str
    parameters: Mapping[str, Any]
    """An object schema with lower-case type names."""


@dataclass(frozen=True, slots=True)
class Prompt:
    """All that one connection has been told."""

    instructions: str
    tools: tuple[Declaration, ...]
    history: tuple[Entry, ...]
    must_call: bool = False
    """Whether the client insists on a call to one of `tools`."""


@dataclass(frozen=True, slots=True)
class Speech:
    """A piece of a reply. The text carries its own spacing; the audio is 24 kHz mono PCM16."""

    text: str
    pcm: bytes


class Model(Protocol):
    @property
    def context_tokens(self) -> int:
        """The most that a prompt may count. The server drops the oldest turns to fit."""
        ...

    def count_tokens(self, prompt: Prompt) -> int: ...

    async def transcribe(self, pcm: bytes) -> str:
        """The words in 16 kHz mono PCM16, or nothing if there are none."""
        ...

    def reply(self, prompt: Prompt) -> AsyncGenerator[Speech | Call]:
        """Answer the end of the history. Closing the generator stops the work."""
        ...


@runtime_checkable
class WorksAhead(Protocol):
    """A slow model, whose work has no effects. It may be started early, and thrown away."""

    @property
    def drafts_replies(self) -> bool:
        """Whether that goes for replies too, and not only for transcripts."""
        ...

    async def warm(self, prompt: Prompt) -> None:
        """Read a prompt while the user has yet to speak."""
        ...
