"""Dataclasses that are quick to define, since defining them is half of a session's start-up.

`dataclass` compiles `__eq__`, `__hash__` and `__repr__` anew for each class. Here all share one of
each, with the same results.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(field_specifiers=(field,))
def value_class(*, frozen: bool = False, kw_only: bool = False) -> Callable[[type[_T]], type[_T]]:
    """As `dataclass(slots=True)`."""

    def define(cls: type[_T]) -> type[_T]:
        shared = {"__eq__": _equals, "__hash__": _hash if frozen else None, "__repr__": _show}
        for name in shared.keys() - vars(cls).keys():
            setattr(cls, name, shared[name])
        cls.__doc__ = cls.__doc__ or cls.__name__  # or one is made from its signature, slowly
        return dataclass(cls, eq=False, repr=False, frozen=frozen, kw_only=kw_only, slots=True)

    return define


def _equals(self: Any, other: object) -> bool:
    if type(other) is not type(self):
        return NotImplemented
    names = _compared(self.__class__)
    return [getattr(self, name) for name in names] == [getattr(other, name) for name in names]


def _hash(self: Any) -> int:
    hashed = (each for each in fields(self) if (each.compare if each.hash is None else each.hash))
    return hash(tuple(getattr(self, each.name) for each in hashed))


def _show(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


@functools.cache
def _compared(cls: Any) -> list[str]:
    return [each.name for each in fields(cls) if each.compare]
