"""What a caller does, and what must be true afterwards.

It is checked when it is made, recordings included, so a mistake is found before any model is paid.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from ..live.agent import Agent
from ..live.directions import takes_arguments
from ..live.errors import check_text, require
from ..tools.approval import Approver
from .caller import check_seconds
from .checks import MAKERS
from .judging import judge
from .record import Check
from .sounds import DEFAULT_VOICE, Speech
from .stand_ins import require_stand_ins
from .steps import HangUp, Step, as_step
from .surroundings import Surrounding, in_order


@dataclass(frozen=True, slots=True, eq=False)
class Scenario:
    """What a caller does, and what must then be true of the call."""

    name: str
    steps: Sequence[Speech | Step] = field(repr=False)
    check: Check | Sequence[Check] = field(repr=False)
    """A run passes if each of them does."""
    _: KW_ONLY
    where: Surrounding | Sequence[Surrounding] = ()
    voice: str = DEFAULT_VOICE
    state: Any = None
    """For `ToolContext.state`: a function that makes each run's own, or a value to copy."""
    stand_ins: Mapping[str, Callable[..., Any]] = field(default_factory=dict[str, Any])
    """By a tool's name, the function to run in its place."""
    approve: Approver | None = None
    agents: Sequence[Agent] = field(default=(), repr=False)
    """Others that may be handed the call, beyond those that the tools name."""
    timeout: float = 300.0
    """Seconds after which the caller hangs up, and the run has failed."""

    def __post_init__(self) -> None:
        check_text("A scenario's name", self.name)
        require(
            isinstance(self.steps, list | tuple),
            f"The steps of {self.name!r} must be a list, even of one.",
        )
        object.__setattr__(self, "steps", steps := tuple(map(as_step, self.steps)))
        require(
            not any(isinstance(step, HangUp) for step in steps[:-1]),
            f"{self.name!r} has steps after its HangUp.",
        )
        require(
            self.checks and all(takes_arguments(check, 1) for check in self.checks),
            f"The check of {self.name!r} must be a function of the call, or a list of them.",
        )
        for maker in (*MAKERS, judge):
            name = maker.__name__
            require(maker not in self.checks, f"{name} makes a check: write {name}(...).")
        object.__setattr__(self, "where", in_order(self.where))
        require_stand_ins(self.stand_ins)
        check_seconds("A scenario's timeout", self.timeout)
        require(
            type(self.agents) in (list, tuple) and all(type(each) is Agent for each in self.agents),
            "A scenario's agents takes a list of Agents.",
        )

    def __str__(self) -> str:
        return self.name

    @property
    def checks(self) -> tuple[Check, ...]:
        """`check`, always as a tuple."""
        check: Any = self.check
        return tuple(check) if type(check) in (list, tuple) else (check,)

    @classmethod
    def from_recording(
        cls,
        directory: str | os.PathLike[str],
        check: Check | Sequence[Check],
        *,
        name: str | None = None,
        keys: Iterable[str] = (),
        **options: Any,
    ) -> "Scenario":
        """The caller's side of a call that was recorded, in their own voice and at their moments.

        Args:
            name: By default, the folder's.
            keys: What they keyed, each time that they did, since no recording holds that.
        """
        from .recorded import steps_of

        name = name or Path(directory).resolve().name
        return cls(
            name,
            steps_of(directory, [keys] if isinstance(keys, str) else [*keys]),
            check,
            **options,
        )
