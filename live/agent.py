"""What an application chooses about its conversations."""

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from ..tools.definition import AnyTool, GoogleSearch, Toolset, as_tool
from ..tools.outcome import Successor
from ..vad.settings import ClientDetection, ManualDetection, ServerDetection
from .core.plan import Detection
from .core.ports import OUTPUT_RATE
from .directions import LONGEST_SAY, Guard, Nudge, Say, Words, check_words
from .errors import ConfigurationError, check_text, require
from .providers.fields import TRANSCRIPT_FIELDS, adds_service_tools, removes
from .providers.gemini.profiles import Profile
from .team import team_of
from .values import Compaction, Prices, Recovery, Standby

AgentTool: TypeAlias = Callable[..., Any] | Toolset | GoogleSearch

_DETECTIONS: Mapping[str, Detection] = {
    "client": ClientDetection(),
    "server": ServerDetection(),
    "manual": ManualDetection(),
}


@dataclass(frozen=True, slots=True)
class Agent(Successor):
    """What the model is told, and how the conversation is run. Sessions can share one."""

    instructions: str = ""
    """The system instruction."""
    _: KW_ONLY
    name: str | None = None
    """Identifies this agent in events, turns and the store, when a call has several."""
    tools: Sequence[AgentTool] = ()
    """Functions that the model may call, MCP servers and `GoogleSearch()`."""
    model: str | None = None
    """By default, the endpoint's default model."""
    voice: str | None = None
    """Such as "Kore" on Gemini or "marin" on OpenAI. By default, the model's own."""
    language: str | None = None
    """Such as "de-DE". It goes into the instructions and the hints for transcription."""
    greeting: Words | None = None
    """Makes it speak first: in a new conversation, or when it is first handed the call."""
    guards: Sequence[Guard] = ()
    """Checks on the agent's replies, or on the user's words."""
    nudge: Nudge | None = None
    """What to do when the user is silent."""
    turn_detection: Literal["client", "server", "manual"] | Detection = "client"
    """Who decides when the user starts and stops speaking."""
    thinking: str | int | None = None
    """A level such as "low", or a budget in tokens, whichever the model takes."""
    temperature: float | None = None
    max_output_tokens: int | None = None
    affective_dialog: bool = False
    proactive_audio: bool | None = None
    """Whether the model may choose not to answer speech. None leaves it to the model."""
    compaction: Compaction = Compaction()
    """When old turns are replaced with a summary."""
    recovery: Recovery = Recovery()
    """How long to keep trying after a connection fails."""
    standby: Standby | None = None
    """Lets a quiet session close its connection until it is needed."""
    time_reminder: float | None = None
    """Tell the model the local date and time, at most once in this many seconds."""
    token_budget: int | None = None
    """The session closes once it has been billed this many tokens."""
    budget_period: float | None = None
    """Only tokens of the last so many seconds count against the budget."""
    prices: Prices | Mapping[str, Prices] | None = field(default=None, hash=False)
    """For `Usage.cost`: the prices of the agent's own model, or of each model by its name."""
    profile: Profile | None = None
    """Replaces what Antiphon knows about the model."""
    setup: Mapping[str, Any] = field(default_factory=dict[str, Any], hash=False)
    """Raw fields, in the service's own spelling, merged into its setup. None removes a field."""

    def __post_init__(self) -> None:
        check_text("instructions", self.instructions, may_be_blank=True)
        check_words("greeting", self.greeting)
        for name in ("name", "model"):
            if (text := getattr(self, name)) is not None:
                check_text(name, text)
        require(
            self.turn_detection in (*_DETECTIONS,) or isinstance(self.turn_detection, Detection),
            f"turn_detection must be client, server or manual, not {self.turn_detection!r}.",
        )
        for name in ("time_reminder", "token_budget", "budget_period", "max_output_tokens"):
            value = getattr(self, name)
            require(value is None or value > 0, f"{name} must be positive.")
        require(self.token_budget or not self.budget_period, "budget_period needs a token_budget.")
        if isinstance(self.prices, Mapping):
            each_is_prices = all(type(each) is Prices for each in self.prices.values())
            require(each_is_prices, "prices takes Prices, or a dict of them by the model's name.")
            object.__setattr__(self, "prices", dict(self.prices))
        require(not callable(self.tools), "tools takes a list: write tools=[function].")
        tools = [t if isinstance(t, Toolset | GoogleSearch) else as_tool(t) for t in self.tools]
        _check_names([getattr(tool, "name", "") for tool in tools if callable(tool)])
        object.__setattr__(self, "tools", tuple(tools))
        try:
            object.__setattr__(self, "setup", json.loads(json.dumps(dict(self.setup))))
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"setup must be plain JSON: {error}") from None
        require(self.nudge is None or type(self.nudge) is Nudge, "nudge takes a Nudge.")
        require(
            not isinstance(self.guards, Guard), "guards takes a list: write guards=[Guard(...)]."
        )
        object.__setattr__(self, "guards", tuple(self.guards))
        for guard in self.guards:
            _check_enforceable(guard, self)
        nudges = (self.nudge.prompt, self.nudge.goodbye) if self.nudge else ()
        for words in (self.greeting, *nudges, *(guard.instead for guard in self.guards)):
            if isinstance(words, Say) and isinstance(words.audio, Path):
                _check_is_sound(words.audio)
        team_of(self)


@functools.lru_cache(256)  # A call makes changed copies of its agent, and must not fail on those.
def _check_is_sound(path: Path) -> None:
    from ..audio.errors import AudioFileError
    from ..audio.file_reader import read_whole

    try:
        read_whole(path, OUTPUT_RATE, LONGEST_SAY)
    except AudioFileError as error:
        raise ConfigurationError(str(error)) from None


def _check_enforceable(guard: object, agent: Agent) -> None:
    if not isinstance(guard, Guard):
        raise ConfigurationError("Each of guards is a Guard: write Guard(function).")
    cannot = f"The guard {guard.name!r} cannot be enforced"
    searches = any(isinstance(tool, GoogleSearch) for tool in agent.tools)
    require(
        not (guard.on == "user" and searches),
        f"{cannot}: the service runs GoogleSearch before the user's words can be checked.",
    )
    require(
        not (guard.on == "user" and adds_service_tools(agent.setup)),
        f"{cannot}: `setup` adds a tool that the service runs before the words can be checked.",
    )
    require(
        not any(removes(agent.setup, path) for path in TRANSCRIPT_FIELDS[guard.on]),
        f"{cannot}: `setup` turns off the transcript that it checks.",
    )


def _check_names(names: Sequence[str]) -> None:
    twice = sorted({name for name in names if names.count(name) > 1})
    require(not twice, f"More than one tool is named {', '.join(twice)}.")


def detection_of(agent: Agent) -> Detection:
    choice = agent.turn_detection
    return _DETECTIONS[choice] if isinstance(choice, str) else choice


def functions_of(agent: Agent, toolsets: Mapping[int, Sequence[AnyTool]]) -> dict[str, AnyTool]:
    """By name. `toolsets` holds the tools of each open toolset, by the toolset's `id`."""
    functions: list[AnyTool] = []
    for tool in agent.tools:
        if isinstance(tool, Toolset):
            require(
                id(tool) in toolsets,
                "A toolset cannot be opened in mid-call. Open it yourself and pass its tools.",
            )
            functions += toolsets[id(tool)]
        elif not isinstance(tool, GoogleSearch):
            functions.append(as_tool(tool))
    _check_names([tool.name for tool in functions])
    return {tool.name: tool for tool in functions}
