"""Every tool that a scenario names has to exist, in some agent of the eval.

With a misspelt name, a stand-in would let the real tool run, and `not_called` could never fail.
"""

from collections.abc import Iterable, Sequence

from ..live.agent import Agent
from ..live.errors import require
from ..live.team import team_of
from ..tools.definition import AnyTool, Toolset, as_tool
from .checks import Helper
from .scenario import Scenario
from .stand_ins import check_stand_in


async def check_tool_names(scenarios: Sequence[Scenario], agents: Iterable[Agent]) -> None:
    stand_ins = [item for each in scenarios for item in each.stand_ins.items()]
    checks = (check for each in scenarios for check in each.checks)
    forbidden = [check.forbids for check in checks if isinstance(check, Helper) and check.forbids]
    others = [agent for each in scenarios for agent in each.agents]
    tools = await _tools_of([*agents, *others], {name for name, _ in (*stand_ins, *forbidden)})

    def named(name: str, purpose: str) -> list[AnyTool]:
        known = ", ".join(sorted({tool.name for tool in tools})) or "none"
        require(
            namesakes := [tool for tool in tools if tool.name == name],
            f"No tool is named {name!r} to {purpose}. There are: {known}. If its agent is made in"
            " mid-call, list one among the scenario's `agents`.",
        )
        return namesakes

    for name, function in stand_ins:
        for tool in named(name, "stand in for"):
            check_stand_in(name, function, tool)
    for name, arguments in forbidden:
        schemas = (tool.signature.schema for tool in named(name, "check for"))
        unknown = {*arguments} - {key for each in schemas for key in each.get("properties", ())}
        require(not unknown, f"The tool {name!r} has no argument {min(unknown, default='')!r}.")


async def _tools_of(agents: Iterable[Agent], wanted: set[str]) -> list[AnyTool]:
    """A toolset is opened only if it must be, since that may start a process."""
    listed = [tool for agent in agents for member in team_of(agent) for tool in member.tools]
    tools = [as_tool(tool) for tool in listed if callable(tool)]
    if wanted - {tool.name for tool in tools}:
        for toolset in {id(tool): tool for tool in listed if isinstance(tool, Toolset)}.values():
            async with toolset.open() as offered:
                tools += offered
    return tools
