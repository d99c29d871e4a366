"""OpenAI Realtime, for one session at one endpoint: it plans, makes wires, and explains closes.

It serves OpenAI, Azure OpenAI and any other server of the protocol. The model is part of the
address: on Azure it is the deployment, and elsewhere the agent's, or else the one that the URL
names, or else the default.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from ....tools.definition import AnyTool
from ...agent import Agent, detection_of, functions_of
from ...core.inputs import Input
from ...core.plan import Plan
from ...core.ports import Clock, Opening
from ...endpoint import OPENAI_URL, Endpoint, address_of
from ...errors import ConfigurationError, LinkError
from ...values import Settings
from ..fields import encode
from ..gemini.profiles import Profile
from ..summary import SUMMARY, Form
from . import decode, failures, objections
from .lifetime import Lifetime
from .profiles import DEFAULT_MODEL, IMAGE_TYPES, profile_of
from .setup import Setup, session_for
from .speech import Untranscribed, new_upsampler
from .summary import SummaryRequest
from .wire import OpenAIWire


class OpenAI:
    audio_begins = decode.AUDIO_BEGINS
    kinds_in = staticmethod(decode.kinds_in)

    def __init__(self, endpoint: Endpoint, sibling: "OpenAI | None" = None) -> None:
        """A `sibling` serves the same session elsewhere. Speech that has no words goes along."""
        self._endpoint = endpoint
        self._untranscribed: Untranscribed = sibling._untranscribed if sibling else Untranscribed()
        self._lifetime = Lifetime()

    def plan(self, agent: Agent, toolsets: Mapping[int, Sequence[AnyTool]]) -> Plan:
        if lacking := self.lacks(agent):
            raise ConfigurationError(" ".join(lacking.values()))
        endpoint, model, profile = self._endpoint, self._model(agent), self._profile(agent)
        tools = functions_of(agent, toolsets)
        session = session_for(agent, tools.values(), endpoint.transcriber)
        setup = Setup(endpoint.deployment or model, session)
        told = encode({"openai": address_of(endpoint), "model": model, "session": session})
        return Plan(
            agent=agent,
            settings=Settings(
                model=model,
                instructions=agent.instructions,
                voice=agent.voice,
                thinking=agent.thinking.lower() if isinstance(agent.thinking, str) else None,
                tools=tuple(tools),
            ),
            detection=detection_of(agent),
            tools=tools,
            toolsets=toolsets,
            origin=hashlib.sha256(told).hexdigest()[:32],
            setup=setup,
            warnings=[*objections.unverified(agent, model, profile)],
            ignored=[*objections.ignored(agent)],
            context_tokens=profile.context_tokens,
            speaks=setup.speaks,
            replies_on_request=True,
            ends_when_played=False,
            retells_sound=True,
            takes_tool_images=profile.tool_images,
            image_types=IMAGE_TYPES,
            renewable=callable(endpoint.token),
            connect_timeout=profile.connect_timeout,
            setup_timeout=profile.setup_timeout,
            reply_timeout=profile.reply_timeout,
            decline_timeout=profile.decline_timeout,
            summary_timeout=profile.summary_timeout,
        )

    def lacks(self, agent: Agent) -> Mapping[str, str]:
        endpoint = self._endpoint
        at_openai = urlsplit(endpoint.url).hostname == urlsplit(OPENAI_URL).hostname
        official = at_openai or endpoint.deployment is not None
        model, profile = self._model(agent), self._profile(agent)
        return objections.refusals(agent, model, profile, official=official)

    def preload(self) -> None:
        new_upsampler()

    def endpoint(self, plan: Plan) -> Endpoint:
        setup: Setup = plan.setup
        parts = urlsplit(self._endpoint.url)
        # The other parameters stay as they were written, since one may be a signature.
        query = [
            each for each in parts.query.split("&") if each.partition("=")[0] not in ("", "model")
        ]
        query.append(f"model={quote(setup.model, safe='', errors='replace')}")
        url = parts._replace(path=parts.path or "/", query="&".join(query)).geturl()
        return replace(self._endpoint, url=url)

    def headers(self, api_key: str | None, token: str | None) -> dict[str, str]:
        if api_key and not token and self._endpoint.deployment:
            return {"api-key": api_key}
        return {"Authorization": f"Bearer {bearer}"} if (bearer := token or api_key) else {}

    def bare(self, credential: str) -> str:
        return credential

    def credential_cure(self, error: Exception) -> str:
        azures = type(error).__module__.startswith("azure.")
        return "Check them, or run `az login`." if azures else ""

    def wire(self, opening: Opening, clock: Clock) -> OpenAIWire:
        return OpenAIWire(opening, clock, self._untranscribed, self._lifetime)

    def summary(
        self, plan: Plan, transcript: str, now: Callable[[], float], form: Form = SUMMARY
    ) -> SummaryRequest:
        return SummaryRequest(plan.setup, transcript, now, form)

    def setup_for_reading(self, raw: Mapping[str, Any]) -> Mapping[str, Any]:
        return {"audio": {"output": decode.object_at(dict(raw), "audio", "output")}}

    def cure(self, code: int | None, reason: str) -> str:
        if code is None:
            return "Check that the server speaks OpenAI Realtime, and not another `protocol`."
        return failures.of_close(code, reason).cure

    def explain(self, plan: Plan, failure: LinkError) -> Iterator[Input]:
        if (meaning := failures.of_close(failure.code, failure.reason)) is failures.EXPIRY:
            self._lifetime.expired()
        yield failures.lost(failure, meaning)

    def _model(self, agent: Agent) -> str:
        in_url = parse_qs(urlsplit(self._endpoint.url).query).get("model", [DEFAULT_MODEL])
        return agent.model or self._endpoint.deployment or in_url[-1]

    def _profile(self, agent: Agent) -> Profile:
        return agent.profile or profile_of(self._model(agent))
