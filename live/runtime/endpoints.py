"""A session's endpoints, each with its provider, and one agent's plan at all of them.

An outage is no time to learn that a fallback cannot take the agent, so every plan is made at once,
at `connect` and at each update. The first endpoint refuses what it lacks. A fallback is there to
keep the call alive, so it goes without such a setting, and the application is told once.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...tools.definition import AnyTool, GoogleSearch
from ..agent import Agent
from ..core.plan import Plan
from ..endpoint import Endpoint, address_of
from ..errors import ConfigurationError
from ..fallback import Fallback
from .provider import Provider, provider_for


class Endpoints:
    def __init__(
        self, first: Endpoint, fallbacks: Sequence[Fallback], problem: Callable[[str, str], None]
    ) -> None:
        self._fallbacks = fallbacks
        self._endpoints = [first, *(fallback.endpoint for fallback in fallbacks)]
        self._providers: list[Provider] = []
        for endpoint in self._endpoints:
            self._providers.append(provider_for(endpoint, self._providers))
        for provider in self._providers[1:]:
            provider.preload()
        self._problem = problem
        self._reported: set[str] = set()

    def provider(self, plan: Plan) -> Provider:
        return self._providers[plan.place]

    def plan(
        self, agent: Agent, toolsets: Mapping[int, Sequence[AnyTool]], before: Plan | None = None
    ) -> Plan:
        """For the endpoint of `before`, or the first. The others keep their models and voices."""
        here = before.place if before else 0
        choices = [*map(agent_of, before.places)] if before else [agent, *self._fallbacks]
        choices[here] = agent
        return self._plan_all(
            agent, toolsets, choices, here, before.role if before else role_of(agent)
        )

    def plan_successor(self, agent: Agent, role: object, before: Plan) -> Plan:
        """Its model and voice are meant for the first endpoint, wherever the call is now."""
        choices = [agent, *map(agent_of, before.places[1:])]
        return self._plan_all(agent, before.toolsets, choices, 0, role).places[before.place]

    def _plan_all(
        self,
        agent: Agent,
        toolsets: Mapping[int, Sequence[AnyTool]],
        choices: Sequence[Agent | Fallback],
        here: int,
        role: object,
    ) -> Plan:
        places: list[Plan] = []
        for place, choice in enumerate(choices):
            own = agent if place == here else replace(agent, model=choice.model, voice=choice.voice)
            if place == here == 0:
                plan = self._providers[0].plan(own, toolsets)
            else:
                unfit = self._unfit(own, place, choices[0].model) if place else {}
                plan = self._plan_leniently(own, toolsets, place, unfit)
            address = address_of(self._endpoints[place])
            plan = replace(plan, agent=own, role=role)
            places.append(replace(plan, address=address, place=place, places=places))
        for plan in places:
            self._report(plan)
        return places[here]

    def _unfit(self, agent: Agent, place: int, first_model: str | None) -> dict[str, str]:
        """What was written for the first endpoint's protocol or model, and suits no other."""
        same_protocol = self._endpoints[place].protocol == self._endpoints[0].protocol
        unfit: dict[str, str] = {}
        if agent.setup and not same_protocol:
            unfit["setup"] = "`setup` is for another protocol."
        if agent.profile and not (same_protocol and agent.model == first_model):
            unfit["profile"] = "`profile` is for another model."
        return unfit

    def _plan_leniently(
        self,
        agent: Agent,
        toolsets: Mapping[int, Sequence[AnyTool]],
        place: int,
        unfit: Mapping[str, str],
    ) -> Plan:
        provider, agent = self._providers[place], _without(agent, unfit)
        # A voice was chosen for this very endpoint, so a wrong one is a mistake.
        lacked = {name: why for name, why in provider.lacks(agent).items() if name != "voice"}
        try:
            plan = provider.plan(_without(agent, lacked), toolsets)
        except ConfigurationError as error:
            raise ConfigurationError(f"At {address_of(self._endpoints[place])}: {error}") from None
        dropped = [f"{_cause(why)} It goes without." for why in (*unfit.values(), *lacked.values())]
        return replace(plan, ignored=[*dropped, *plan.ignored])

    def _report(self, plan: Plan) -> None:
        where = f"At the fallback {plan.address}: " if plan.place else ""
        for code, notes in (("option_unverified", plan.warnings), ("option_ignored", plan.ignored)):
            for message in (where + note for note in notes):
                if message not in self._reported:
                    self._reported.add(message)
                    self._problem(code, message)


def role_of(agent: Agent) -> object:
    return agent.name or agent


def agent_of(plan: Plan) -> Agent:
    assert isinstance(plan.agent, Agent)
    return plan.agent


def _without(agent: Agent, names: Mapping[str, str]) -> Agent:
    plain = Agent(tools=[tool for tool in agent.tools if not isinstance(tool, GoogleSearch)])
    defaults: dict[str, Any] = {name: getattr(plain, name) for name in names}
    return replace(agent, **defaults)


def _cause(objection: str) -> str:
    """Its first sentence. The rest is a cure that would spoil the agent at its own endpoint."""
    return objection.partition(". ")[0].removesuffix(".") + "."
