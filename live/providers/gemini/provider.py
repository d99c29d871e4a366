"""Gemini Live, for one session at one endpoint: it plans, makes wires, and explains closes.

An option that a model lacks closes the socket or hangs the setup, with no word on which it was. So
an agent is checked against its model's profile here, before anything is sent.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....tools.definition import AnyTool, GoogleSearch
from ....vad.settings import ServerDetection
from ...agent import Agent, detection_of, functions_of
from ...core.inputs import Cause, Input, Lost, Trouble
from ...core.plan import Plan
from ...core.ports import Clock, Opening
from ...endpoint import Endpoint, address_of
from ...errors import ConfigurationError, LinkError
from ...values import Settings
from ..summary import SUMMARY, Form
from . import auth, traffic
from .closes import NO_MARKS, classify
from .profiles import DEFAULT_MODEL, Profile, at_level
from .setup import Declaration, Setup, in_camel_case
from .summary import SummaryRequest
from .wire import GeminiWire

MAX_COMPRESSION_TRIGGER = 128_000
UNMARKED = ServerDetection(silence=2.0)
"""Longer than the pauses that the client lets pass within an utterance."""


class Gemini:
    audio_begins = traffic.AUDIO_BEGINS
    kinds_in = staticmethod(traffic.kinds_in)

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._takes_marks = True
        """If not, the utterances that the client finds are sent for the server to find again."""

    def plan(self, agent: Agent, toolsets: Mapping[int, Sequence[AnyTool]]) -> Plan:
        model, thinking, profile = _model(agent), _thinking(agent), self._profile(agent)
        tools, detection = functions_of(agent, toolsets), detection_of(agent)
        if (warnings := [why for _, why in _objections(agent, profile)]) and profile.known:
            raise ConfigurationError(" ".join(warnings))
        # A safety net, half way between our last threshold and the end of the model's window.
        net = int(profile.context_tokens * (1 + agent.compaction.blocking_threshold) / 2)
        setup = Setup(
            model=model_path(self._endpoint, model),
            profile=profile,
            instructions=agent.instructions,
            functions=[
                Declaration(t.name, t.description, t.parameters, t.background)
                for t in tools.values()
            ],
            search=any(isinstance(tool, GoogleSearch) for tool in agent.tools),
            voice=agent.voice,
            language=agent.language,
            temperature=agent.temperature,
            max_output_tokens=agent.max_output_tokens,
            thinking=thinking,
            affective_dialog=agent.affective_dialog,
            proactive_audio=bool(agent.proactive_audio) and profile.proactive_audio != "always",
            detection=detection if isinstance(detection, ServerDetection) else None,
            compress_at=min(net, MAX_COMPRESSION_TRIGGER),
            resumable=True,
            overrides=in_camel_case(agent.setup),
        )
        where = f"{self._endpoint.platform} {address_of(self._endpoint_for(setup))} "
        return Plan(
            agent=agent,
            settings=Settings(
                model=model,
                instructions=agent.instructions,
                voice=agent.voice,
                thinking=thinking,
                tools=tuple(tools),
            ),
            detection=detection,
            tools=tools,
            toolsets=toolsets,
            origin=hashlib.sha256(where.encode() + setup.frames()[0]).hexdigest()[:32],
            setup=setup,
            warnings=warnings,
            context_tokens=profile.context_tokens,
            compresses_at=setup.compression_trigger,
            speaks=setup.speaks,
            waits_for_all_calls="background" not in profile.tool_modes,
            typing_interrupts=profile.typed_turn_interrupts,
            may_decline=setup.proactive_audio or profile.proactive_audio == "always",
            transcribes_late=profile.whole_transcripts,
            words_trail=setup.speaks,
            takes_tool_images=profile.tool_images,
            renewable=callable(self._endpoint.token),
            connect_timeout=profile.connect_timeout,
            setup_timeout=profile.setup_timeout,
            reply_timeout=profile.reply_timeout,
            decline_timeout=profile.decline_timeout,
            summary_timeout=profile.summary_timeout,
        )

    def lacks(self, agent: Agent) -> Mapping[str, str]:
        profile = self._profile(agent)
        return dict(_objections(agent, profile)) if profile.known else {}

    def preload(self) -> None:
        """It imports nothing late."""

    def endpoint(self, plan: Plan) -> Endpoint:
        return self._endpoint_for(plan.setup)

    def headers(self, api_key: str | None, token: str | None) -> dict[str, str]:
        source = self._endpoint.token
        quota = source.quota_header if isinstance(source, auth.DefaultCredentials) else {}
        return quota | auth.headers(self._endpoint.platform, api_key, token)

    def bare(self, credential: str) -> str:
        return credential.removeprefix(auth.TOKEN_PREFIX)

    def credential_cure(self, error: Exception) -> str:
        googles = type(error).__module__.startswith("google.auth")
        return "Check them, or run `gcloud auth application-default login`." if googles else ""

    def wire(self, opening: Opening, clock: Clock) -> GeminiWire:
        setup: Setup = opening.plan.setup
        if not (self._takes_marks or setup.detection):
            setup = replace(setup, detection=UNMARKED)
        return GeminiWire(setup, opening, clock.now)

    def summary(
        self, plan: Plan, transcript: str, now: Callable[[], float], form: Form = SUMMARY
    ) -> SummaryRequest:
        return SummaryRequest(plan.setup, transcript, now, form)

    def setup_for_reading(self, raw: Mapping[str, Any]) -> Mapping[str, Any]:
        generation: Mapping[str, Any] = in_camel_case(raw).get("generationConfig") or {}
        voice = {name: value for name, value in generation.items() if name == "speechConfig"}
        return {"generationConfig": voice, "sessionResumption": None}

    def cure(self, code: int | None, reason: str) -> str:
        if code is None:
            options = "affective dialog, proactive audio or a raw `setup` field"
            return f"An option that the model lacks can cause this: {options}."
        if "publisher model" not in reason.lower():
            return classify(code, reason).cure
        # The reason is usually cut off before it says what is wrong.
        location = self._endpoint.location or "global"
        return (
            f"Vertex AI does not serve this model in the location {location}. "
            "Choose another `model`, or another `location` or GOOGLE_CLOUD_LOCATION."
        )

    def explain(self, plan: Plan, failure: LinkError) -> Iterator[Input]:
        meaning = classify(failure.code, failure.reason)
        if meaning is NO_MARKS and self._takes_marks and not plan.server_detects:
            self._takes_marks = False
            message = f"The server takes no marks around speech ({failure.reason.rstrip('.')})."
            yield Trouble("server_detection", f"{message} It now finds the speech itself.")
            yield Lost(failure, Cause.ADAPTED)
        else:
            yield Lost(failure, meaning.cause)

    def _profile(self, agent: Agent) -> Profile:
        profile = agent.profile or Profile.of(_model(agent), self._endpoint.platform)
        return at_level(profile, _thinking(agent))

    def _endpoint_for(self, setup: Setup) -> Endpoint:
        endpoint = self._endpoint
        return (
            replace(endpoint, url=auth.alpha_url(endpoint.url))
            if setup.proactive_audio
            else endpoint
        )


def model_path(endpoint: Endpoint, model: str) -> str:
    if model.startswith(("projects/", "publishers/")):
        return model
    path = "models/" + model.removeprefix("models/")
    if endpoint.platform == "vertex":
        path = "publishers/google/" + path
        if endpoint.project:
            path = f"projects/{endpoint.project}/locations/{endpoint.location or 'global'}/{path}"
    return path


def _model(agent: Agent) -> str:
    return agent.model or DEFAULT_MODEL


def _thinking(agent: Agent) -> str | int | None:
    return agent.thinking.lower() if isinstance(agent.thinking, str) else agent.thinking


def _objections(agent: Agent, profile: Profile) -> Iterator[tuple[str, str]]:
    model, thinking = _model(agent), _thinking(agent)
    if isinstance(thinking, str):
        takes_thinking = thinking in profile.thinking_levels
    else:
        takes_thinking = thinking is None or profile.thinking_budget
    if not takes_thinking:
        levels = ", ".join(profile.thinking_levels)
        takes = "a budget in tokens" if profile.thinking_budget else levels
        cure = f"Give it {takes}." if takes else "Leave `thinking` out."
        yield "thinking", f"{model} does not take thinking={thinking!r}. {cure}"
    if agent.affective_dialog and not profile.affective_dialog:
        yield "affective_dialog", f"{model} has no affective dialog. Leave `affective_dialog` out."
    if (agent.proactive_audio, profile.proactive_audio) in ((True, "never"), (False, "always")):
        has = f"{model} {profile.proactive_audio} has proactive audio."
        yield "proactive_audio", f"{has} Leave `proactive_audio` out."
