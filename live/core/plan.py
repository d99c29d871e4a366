"""An agent checked against its model and endpoint, and so ready to connect."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ...tools import GoogleSearch, Toolset, as_tool
from ...tools.definition import AnyTool
from ...vad import ServerDetection
from ..agent import Agent, check_names, detection_of
from ..endpoint import Endpoint, address_of, model_path, with_alpha_api
from ..errors import ConfigurationError
from ..providers.gemini.profiles import Profile, at_level
from ..providers.gemini.setup import Declaration, Setup
from ..values import Settings
from .usage import estimate_tokens

MAX_COMPRESSION_TRIGGER = 128_000
UNMARKED = ServerDetection(silence=2.0)
"""Longer than the pauses that the client lets pass within an utterance."""
HISTORY_SHARE = 0.9
"""Of the model's window: the most that a connection is told at once."""


class Plan:
    """Immutable. `update` makes a new one."""

    def __init__(
        self,
        agent: Agent,
        endpoint: Endpoint,
        toolsets: Mapping[int, Sequence[AnyTool]],
        *,
        marks_speech: bool = True,
    ) -> None:
        """`toolsets` holds the tools of each open toolset, by the toolset's `id`.

        Without `marks_speech`, the utterances that the client finds are sent for the server to
        find again, which is the only way with a server that takes no marks.
        """
        thinking = agent.thinking.lower() if isinstance(agent.thinking, str) else agent.thinking
        profile = at_level(agent.profile or Profile.of(agent.model, endpoint.platform), thinking)
        tools = [*_functions(agent, toolsets)]
        check_names([tool.name for tool in tools])
        self.warnings = [*_objections(agent, profile, thinking)]
        if self.warnings and profile.known:
            raise ConfigurationError(" ".join(self.warnings))

        opts_in = bool(agent.proactive_audio) and profile.proactive_audio != "always"
        self.agent = agent
        self.profile = profile
        self.endpoint = with_alpha_api(endpoint) if opts_in else endpoint
        self.toolsets = toolsets
        self.tools = {tool.name: tool for tool in tools}
        self.detection = detection_of(agent)
        self.server_detects = isinstance(self.detection, ServerDetection)
        self.marks_speech = marks_speech
        self.may_decline = opts_in or profile.proactive_audio == "always" or not marks_speech
        detection = None if marks_speech else UNMARKED
        self.window = agent.compaction.context_tokens or profile.context_tokens
        self.settings = Settings(
            model=agent.model,
            instructions=agent.instructions,
            voice=agent.voice,
            thinking=thinking,
            tools=tuple(self.tools),
        )
        # A safety net, half way between our last threshold and the end of the model's window.
        net = int(profile.context_tokens * (1 + agent.compaction.blocking_threshold) / 2)
        self.setup = Setup(
            model=model_path(endpoint, agent.model),
            profile=profile,
            instructions=agent.instructions,
            functions=[
                Declaration(t.name, t.description, t.parameters, t.background) for t in tools
            ],
            search=any(isinstance(tool, GoogleSearch) for tool in agent.tools),
            voice=agent.voice,
            language=agent.language,
            temperature=agent.temperature,
            max_output_tokens=agent.max_output_tokens,
            thinking=thinking,
            affective_dialog=agent.affective_dialog,
            proactive_audio=opts_in,
            detection=self.detection if isinstance(self.detection, ServerDetection) else detection,
            compress_at=min(net, MAX_COMPRESSION_TRIGGER),
            resumable=True,
            overrides=agent.setup,
        )
        declared = "".join(f"{t.name} {t.description} {t.parameters}" for t in tools)
        self.fixed_tokens = estimate_tokens(agent.instructions + declared)
        self.room = int(HISTORY_SHARE * profile.context_tokens) - self.fixed_tokens

    @cached_property
    def origin(self) -> str:
        """Names where, and as what, a connection is set up. A saved handle goes only there."""
        where = f"{self.endpoint.platform} {address_of(self.endpoint)} "
        return hashlib.sha256(where.encode() + self.setup.frames()[0]).hexdigest()[:32]

    def but(
        self,
        *,
        agent: Agent | None = None,
        toolsets: Mapping[int, Sequence[AnyTool]] | None = None,
        marks_speech: bool = True,
    ) -> "Plan":
        marks_speech &= self.marks_speech
        toolsets = toolsets or self.toolsets
        return Plan(agent or self.agent, self.endpoint, toolsets, marks_speech=marks_speech)

    def can_become(self, other: "Plan") -> bool:
        """Whether a `contextUpdate`, which carries only instructions and tools, is enough."""
        theirs = other.setup
        same_otherwise = theirs == replace(
            self.setup,
            instructions=theirs.instructions,
            functions=theirs.functions,
            search=theirs.search,
        )
        return self.profile.context_update and same_otherwise and bool(theirs.instructions)


def _functions(agent: Agent, toolsets: Mapping[int, Sequence[AnyTool]]) -> Iterator[AnyTool]:
    for tool in agent.tools:
        if isinstance(tool, Toolset):
            if id(tool) not in toolsets:
                raise ConfigurationError(
                    "A toolset cannot be opened in mid-call. Open it yourself and pass its tools."
                )
            yield from toolsets[id(tool)]
        elif not isinstance(tool, GoogleSearch):
            yield as_tool(tool)


def _objections(agent: Agent, profile: Profile, thinking: str | int | None) -> Iterator[str]:
    model = agent.model
    if isinstance(thinking, str):
        takes_thinking = thinking in profile.thinking_levels
    else:
        takes_thinking = thinking is None or profile.thinking_budget
    if not takes_thinking:
        levels = ", ".join(profile.thinking_levels)
        takes = "a budget in tokens" if profile.thinking_budget else levels
        cure = f"Give it {takes}." if takes else "Leave `thinking` out."
        yield f"{model} does not take thinking={thinking!r}. {cure}"
    if agent.affective_dialog and not profile.affective_dialog:
        yield f"{model} has no affective dialog. Leave `affective_dialog` out."
    if (agent.proactive_audio, profile.proactive_audio) in ((True, "never"), (False, "always")):
        yield f"{model} {profile.proactive_audio} has proactive audio. Leave `proactive_audio` out."
