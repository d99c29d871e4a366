"""The open toolsets. Their lists may change at any time, while a plan needs them to stand still."""

from collections.abc import Callable, Mapping, Sequence

from ...tools import GoogleSearch, Toolset, as_tool
from ...tools.definition import AnyTool
from ..agent import Agent


class Toolsets:
    def __init__(
        self, lists: Mapping[int, Sequence[AnyTool]], problem: Callable[[str, str], None]
    ) -> None:
        """`lists` holds the tools of each toolset, by the toolset's `id`."""
        self._lists = lists
        self._problem = problem
        self._reported: set[str] = set()
        self._seen = self._copy()
        self.offered = self._seen
        self._report_skipped()

    @property
    def changed(self) -> bool:
        return any([*tools] != self._seen[key] for key, tools in self._lists.items())

    def take_up(self, agent: Agent) -> Mapping[int, Sequence[AnyTool]]:
        """The lists as they are now. A name stays with the tool that had it first."""
        self._seen = self._copy()
        own = (as_tool(t) for t in agent.tools if not isinstance(t, Toolset | GoogleSearch))
        owners: dict[str, int | None] = {tool.name: None for tool in own}
        # Another agent's toolset may well use the same names.
        mine = {key: self._seen[key] for key in map(id, agent.tools) if key in self._seen}
        for key, tools in mine.items():
            kept = {tool.name for tool in self.offered[key]} & {tool.name for tool in tools}
            owners = dict.fromkeys(kept, key) | owners
        self.offered = self._seen | {key: list[AnyTool]() for key in mine}
        for key, tools in mine.items():
            for tool in tools:
                if owners.setdefault(tool.name, key) == key:
                    self.offered[key].append(tool)
                else:
                    self._skip(f"A toolset's new tool {tool.name!r} has the name of another.")
        self._report_skipped()
        return self.offered

    def _copy(self) -> dict[int, list[AnyTool]]:
        return {key: [*tools] for key, tools in self._lists.items()}

    def _report_skipped(self) -> None:
        for tools in self._lists.values():
            for why in getattr(tools, "skipped", dict[str, str]()).values():
                self._skip(why)

    def _skip(self, why: str) -> None:
        if why not in self._reported:
            self._reported.add(why)
            self._problem("tool_skipped", why)
