"""The agents of one call: which of them begins it, and what each keeps of the one before.

An agent brings its own instructions, tools, voice, guards and greeting. Other settings are about
the call, so those that it leaves alone go on as they were.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..agent import Agent, detection_of
from ..errors import ConfigurationError, require
from ..values import Prices

KEPT = ("model", "language", "nudge", "compaction", "time_reminder", "token_budget", "prices")
FIXED = ("turn_detection", "recovery", "standby")
"""The session is built around these."""


def successor_to(first: Agent, agent: object) -> Agent:
    """`first` is the agent that the application connected with."""
    if not isinstance(agent, Agent):
        raise ConfigurationError(f"A call is handed to an Agent, not {type(agent).__name__}.")
    plain, same_model = Agent(), agent.model in (None, first.model)
    unset = {name for name in (*KEPT, *FIXED) if getattr(agent, name) == getattr(plain, name)}
    for name in (name for name in FIXED if name not in unset):
        same = getattr(agent, name) == getattr(first, name)
        same |= name == "turn_detection" and detection_of(agent) == detection_of(first)
        require(same, f"{name} cannot change in mid-call, so leave it out of the next agent.")
    if "token_budget" in unset:
        unset.add("budget_period")
    if same_model and not agent.profile:
        unset.add("profile")
    if not same_model and isinstance(first.prices, Prices):  # which are the first model's
        unset.discard("prices")
    kept: dict[str, Any] = {name: getattr(first, name) for name in unset}
    return replace(agent, **kept)


def last_to_have_the_call(
    team: Sequence[Agent], name: str | None, problem: Callable[[str, str], None]
) -> Agent:
    """Of a stored conversation. The first of the team is the one that began it."""
    if name is None:
        return team[0]
    if agent := next((each for each in team if each.name == name), None):
        return agent
    problem(
        "agent_unknown",
        f"This conversation was with {name!r}, and goes on with the agent given to connect."
        " Pass the other one in `agents` too.",
    )
    return team[0]
