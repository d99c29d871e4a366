"""A summary of earlier turns."""

import re
from dataclasses import dataclass, field

from ..protocol.tokens import Tokens

_OUR_TAGS = re.compile(r"<\s*/?\s*(checkpoint_title|overview|history)\s*>", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Summary:
    title: str
    overview: str
    history: str
    tokens_used: Tokens = field(default_factory=Tokens)

    def __bool__(self) -> bool:
        return bool(untagged(self.overview + self.history))

    def __str__(self) -> str:
        parts = {"checkpoint_title": self.title, "overview": self.overview, "history": self.history}
        return "\n".join(f"<{tag}>{untagged(text)}</{tag}>" for tag, text in parts.items())


def from_prose(text: str) -> Summary:
    """Plain text from an application's own summariser. The first sentence is the overview."""
    first, *rest = re.split(r"(?<=[.!?])\s+", untagged(text), maxsplit=1)
    return Summary("The conversation so far", first, "".join(rest))


def untagged(text: str) -> str:
    """The tags are ours to write: a model's or a user's must not open or close a part."""
    return _OUR_TAGS.sub(" ", text).strip()
