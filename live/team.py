"""The agents that a call can be handed to, found before it begins.

Their toolsets have to be open by then, and a stored conversation knows its agent only by name. A
tool says no more than `return billing`, so the agents are found as a reader would find them: among
the values that the tool's function names, and in the dicts and lists among those.
"""

import functools
import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from types import CodeType
from typing import Any, Protocol, TypeVar, cast

from .errors import require

LARGEST_COLLECTION = 256
"""Any larger is data, and is looked through only this far."""


class Member(Protocol):
    @property
    def name(self) -> str | None: ...
    @property
    def tools(self) -> Sequence[object]: ...


_Agent = TypeVar("_Agent", bound=Member)


def team_of(first: _Agent, others: Iterable[_Agent] = ()) -> list[_Agent]:
    """All that can be reached, these included. Two of one name are refused."""
    team = [first]
    for agent in _reached([first, *others]):
        namesake = next((each for each in team if agent.name and each.name == agent.name), None)
        # A changed copy of an agent still leads back to the original, which is no rival of it.
        is_original = namesake is first and any(a is agent for a in _reached(_named_by(agent)))
        require(
            namesake is None or namesake is agent or is_original,
            f"Two agents are named {agent.name!r}. Give each its own name.",
        )
        if agent is not first:
            team.append(agent)
    return team


def _reached(start: Iterable[_Agent]) -> list[_Agent]:
    found = {id(agent): agent for agent in start}
    for agent in (todo := [*found.values()]):
        for other in _named_by(agent):
            if id(other) not in found:
                found[id(other)] = other
                todo.append(other)
    return [*found.values()]


def _named_by(agent: _Agent) -> Iterator[_Agent]:
    for tool in agent.tools:
        for value in _values_in(getattr(tool, "function", None)):
            if type(value) in (dict, list, tuple):
                members = value.values() if type(value) is dict else value  # pyright: ignore
                candidates: Iterable[object] = islice(cast(Any, members), LARGEST_COLLECTION)
            else:
                candidates = (value,)
            yield from (cast(_Agent, each) for each in [*candidates] if type(each) is type(agent))


def _values_in(function: Any) -> list[Any]:
    """What it names itself, and what it may name as an attribute of that, as in `self.billing`."""
    values: list[Any] = [getattr(function, "__self__", None)]
    if isinstance(function, functools.partial):
        values += (*function.args, *function.keywords.values())
        function = cast(Any, function).func
    function = inspect.unwrap(getattr(function, "__func__", function)) if function else None
    if not inspect.isfunction(function):
        return values
    names = [*_names_in(function.__code__)]
    values += map(function.__globals__.get, names)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not defined yet
            values.append(cell.cell_contents)
    for value in [*values]:
        with suppress(Exception):  # it has no attributes, or is a proxy with nothing behind it
            values += map(cast(dict[str, Any], vars(value)).get, names)
    return values


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)
