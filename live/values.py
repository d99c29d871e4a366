"""The values that an application is given, and those in which it states its policies.

All are immutable, and the same whichever provider serves the conversation. Everything else in
`live/` may import this file, which imports none of it but the errors and `value_class`.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import field
from typing import Literal, TypeAlias

from ..tools.call import ToolCall
from .errors import require
from .value_class import value_class

Outcome: TypeAlias = Literal["answered", "unanswered", "empty", "rejected", "incomplete", "blocked"]

_OUR_TAGS = re.compile(r"<\s*/?\s*(checkpoint_title|overview|history)\s*>", re.IGNORECASE)


@value_class(frozen=True, kw_only=True)
class Tokens:
    """Tokens billed. The modalities ("text", "audio", ...) need not add up to the counts."""

    input_tokens: int = 0
    output_tokens: int = 0
    thought_tokens: int = 0
    cached_tokens: int = 0
    """A part of `input_tokens`. The modality "cached_audio" says how much of it is audio."""
    input_by_modality: Mapping[str, int] = field(default_factory=dict[str, int])
    output_by_modality: Mapping[str, int] = field(default_factory=dict[str, int])

    @property
    def total_tokens(self) -> int:
        """Input, output and thoughts together."""
        # The service's own total sometimes counts thoughts and sometimes does not.
        return self.input_tokens + self.output_tokens + self.thought_tokens

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            thought_tokens=self.thought_tokens + other.thought_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            input_by_modality=_sum(self.input_by_modality, other.input_by_modality),
            output_by_modality=_sum(self.output_by_modality, other.output_by_modality),
        )


def _sum(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    sums = {key: first.get(key, 0) + second.get(key, 0) for key in (*first, *second)}
    return {key: count for key, count in sums.items() if count}


@value_class(frozen=True, kw_only=True)
class Prices:
    """The price of a million tokens, in any currency. Thoughts cost what text output does."""

    text_input: float
    audio_input: float
    text_output: float
    audio_output: float
    cached_input: float | None = None
    """By default, cached input costs what any input does."""

    def cost_of(self, tokens: Tokens) -> float:
        audio_in = tokens.input_by_modality.get("audio", 0)
        text_in, cached = tokens.input_tokens - audio_in, 0.0
        if self.cached_input is not None:
            cached = tokens.cached_tokens * self.cached_input
            beyond_text = max(0, tokens.cached_tokens - text_in)
            cached_audio = tokens.input_by_modality.get("cached_audio", beyond_text)
            audio_in -= cached_audio
            text_in -= tokens.cached_tokens - cached_audio
        # Live models answer in audio, so that is what output of no stated modality is.
        text_out = tokens.output_by_modality.get("text", 0)
        return (
            cached
            + max(0, audio_in) * self.audio_input
            + max(0, text_in) * self.text_input
            + (text_out + tokens.thought_tokens) * self.text_output
            + max(0, tokens.output_tokens - text_out) * self.audio_output
        ) / 1e6


@value_class(frozen=True, kw_only=True)
class Usage(Tokens):
    """The whole session's tokens, and beside them the state of the context."""

    last_response: Tokens = field(default_factory=Tokens)
    """The service's latest report alone."""
    context_tokens: int = 0
    """The size of what the model holds now: reported where possible, else estimated."""
    context_window: int = 0
    cost: float | None = None
    """An estimate from the agent's `prices`."""
    notice: str | None = None
    """The service's latest word on a rate limit or quota."""
    bills: tuple[tuple[float, int], ...] = field(default=(), repr=False, compare=False)
    """When the tokens were billed, as closely as a budget for a period needs it."""

    @property
    def context_share(self) -> float:
        """How full the context is, from 0 to 1."""
        return self.context_tokens / self.context_window if self.context_window else 0.0


@value_class(frozen=True)
class Source:
    """A page that a search drew on."""

    title: str
    url: str


@value_class(frozen=True, kw_only=True)
class Settings:
    """What the agent was when a turn ran."""

    model: str = ""
    instructions: str = ""
    voice: str | None = None
    thinking: str | int | None = None
    tools: tuple[str, ...] = ()


@value_class(frozen=True, kw_only=True)
class Timing:
    """The moments that make up a reply's delay, on the clock of the events' `at`."""

    speech_ended: float | None = None
    """When the voice stopped, before the silence that ends a turn; or when the text was typed.

    None if the session's own listener did not hear it stop, or not in real time.
    """
    sent: float | None = None
    """When the turn's end was sent. With server detection, when the server told of it."""
    first_audio_received: float | None = None
    first_audio_played: float | None = None

    @property
    def delay(self) -> float | None:
        """Seconds from the end of speech to the first sound."""
        if self.speech_ended is None or self.first_audio_played is None:
            return None
        return self.first_audio_played - self.speech_ended


@value_class(frozen=True, kw_only=True)
class Turn:
    """One exchange as the user lives it: what they said, any tool rounds, and the reply."""

    id: int = 0
    """Counts from 1 within a session, across restarts."""
    agent: str | None = None
    """The name of the agent that replied."""
    user_text: str = ""
    """What the user said or typed."""
    prompt: str = ""
    """What the application asked for, if the turn was its own."""
    text: str = ""
    """All that the model generated. Under a guard, all of it that passed."""
    played_text: str = ""
    """What the user heard of `text`. For a reply that was cut, this is an estimate."""
    has_audio: bool = False
    interrupted: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Tokens = field(default_factory=Tokens)
    started_at: float = 0.0
    """Unix time, as is `completed_at`."""
    completed_at: float | None = None
    outcome: Outcome = "answered"
    """`incomplete` means that a drop or the session's end cut the reply, and `blocked` a guard."""
    reason: str | None = None
    """Why the outcome is not `answered`, in the service's words if it gave any."""
    sources: tuple[Source, ...] = ()
    """The pages that a search drew on."""
    timing: Timing = Timing()
    settings: Settings = Settings()


@value_class(frozen=True, kw_only=True)
class Window:
    """A stretch of conversation that the model holds at once. Compaction and reset open one."""

    number: int = 1
    previous: int | None = None
    summary: str = ""
    """Stands for all that was said before this window's own turns and notes."""
    starting_tokens: int = 0
    first_turn: int = 0
    first_note: int = 0
    """The summary stands for every turn before `first_turn`, and every note before this."""
    reset: bool = False


@value_class(frozen=True, kw_only=True)
class Note:
    """Something that the model was told between turns: by `add_context`, or a late result."""

    number: int
    before_turn: int
    text: str
    about_turn: int | None = None
    """For a result: the turn that made the call, whose own record tells it too."""


@value_class(frozen=True)
class Summary:
    """What a conversation has been about: a title, a short overview and a fuller history."""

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


@value_class(frozen=True)
class Compaction:
    """When to replace old turns with a summary. The thresholds are shares of the window."""

    enabled: bool = True
    background_threshold: float = 0.80
    """From here a summary is made while the conversation goes on."""
    blocking_threshold: float = 0.95
    """From here new input waits for the summary."""
    context_tokens: int | None = None
    """The window, if it is to be smaller than the model's."""
    summarizer: Callable[[str], Awaitable[Summary | str] | Summary | str] | None = None
    """Given a transcript. By default the model itself is asked, on a side connection."""

    def __post_init__(self) -> None:
        require(
            0 < self.background_threshold <= self.blocking_threshold <= 1,
            "Compaction needs 0 < background_threshold <= blocking_threshold <= 1, not"
            f" {self.background_threshold} and {self.blocking_threshold}.",
        )
        require(
            self.context_tokens is None or self.context_tokens > 0,
            "context_tokens must be positive.",
        )


@value_class(frozen=True, kw_only=True)
class Recovery:
    """The budget for one outage. It is spent when either `attempts` or `seconds` is."""

    attempts: int = 30
    seconds: float = 120.0
    dead_after: float = 45.0
    """Seconds with nothing from the server, not even a pong, that mean the socket is dead."""
    failover_after: float = 3.0
    """Seconds for which an endpoint is tried while a fallback waits."""

    def __post_init__(self) -> None:
        require(
            self.attempts >= 0 and self.seconds >= 0 and self.dead_after > 0,
            "Recovery's attempts and seconds cannot be negative, and dead_after must be positive.",
        )
        require(self.failover_after > 0, "Recovery's failover_after must be positive.")


@value_class(frozen=True, kw_only=True)
class Standby:
    """What to do when nothing has happened for `after` seconds."""

    after: float = 120.0
    suspend: bool = True
    """Close the connection until it is needed. If false, only `idle` is emitted."""
    wake_on: Callable[[bytes], bool] | None = None
    """Hears the microphone (16 kHz mono PCM16) while suspended. By default any speech wakes."""

    def __post_init__(self) -> None:
        require(self.after > 0, "Standby's after must be positive.")
