"""Which agents a call can be handed to is known before it begins."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from antiphon.live import Agent, ConfigurationError
from antiphon.live.team import team_of

BILLING = Agent("Bills.", name="billing")
BY_NAME = {"billing": BILLING}
CLINIC = SimpleNamespace(billing=BILLING)


def by_a_variable() -> Agent:
    """Passes the call on."""
    return BILLING


def by_a_key(name: str) -> Agent:
    """Passes the call on."""
    return BY_NAME[name]


def by_an_attribute() -> Agent:
    """Passes the call on."""
    return CLINIC.billing


class Switchboard:
    def __init__(self):
        self.billing = BILLING

    def by_a_method(self) -> Agent:
        """Passes the call on."""
        return self.billing


def leading_to(agent):
    def transfer() -> Agent:
        """Passes the call on."""
        return agent

    return transfer


WAYS = [by_a_variable, by_a_key, by_an_attribute, Switchboard().by_a_method, leading_to(BILLING)]


@pytest.mark.parametrize("tool", WAYS, ids=lambda tool: tool.__name__)
def test_an_agent_that_a_tool_names_is_found(tool):
    desk = Agent(name="desk", tools=[tool])
    assert team_of(desk) == [desk, BILLING]


def test_two_agents_of_one_name_are_refused_however_far_apart():
    middle = Agent(name="middle", tools=[leading_to(Agent("Other bills.", name="billing"))])
    with pytest.raises(ConfigurationError, match="Two agents are named 'billing'"):
        Agent(name="desk", tools=[by_a_variable, leading_to(middle)])
    with pytest.raises(ConfigurationError, match="Two agents are named 'billing'"):
        Agent(name="billing", tools=[by_a_variable])


def test_a_changed_copy_is_no_rival_of_its_original():
    def to_desk() -> Agent:
        """Passes the call back."""
        return desk

    billing = Agent(name="billing", tools=[to_desk])
    desk = Agent(name="desk", tools=[leading_to(billing)])
    copy = replace(desk, voice="Kore")
    assert team_of(copy) == [copy, billing, desk]
