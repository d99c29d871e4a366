"""What an eval found: a small record of each run, and the figures drawn from them.

A run that the service broke says nothing about the agent. It is counted apart, and is in no rate
and no delay. Its tokens are counted, since they are billed all the same.
"""

import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from ..live.errors import ConfigurationError, require
from ..live.private_file import private_draft
from . import chance
from .printable import printable

FORMAT_VERSION = 1
FILE_NAME = "results.json"

RunOutcome: TypeAlias = Literal["passed", "failed", "error"]


@dataclass(frozen=True, slots=True)
class Finding:
    """Why a run did not pass, or what a judge said of one."""

    check: str
    passed: bool
    reason: str
    model_labelled: bool = False

    def __str__(self) -> str:
        return f"{self.check}{' (model-labelled)' * self.model_labelled}: {self.reason}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """One conversation of one agent, in one scenario."""

    agent: str
    scenario: str
    repeat: int
    """Counts from 1."""
    outcome: RunOutcome
    findings: tuple[Finding, ...] = ()
    transcript: str = ""
    """Only of a run that did not pass."""
    seconds: float = 0.0
    delays: tuple[float, ...] = ()
    """Of each reply to the caller: from the end of their speech to its first sound."""
    barge_ins: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    """Thoughts included."""
    cost: float | None = None
    recording: str | None = None
    """Its folder, relative to the eval's."""

    def __str__(self) -> str:
        heading = f"{self.scenario}, {self.agent}, run {self.repeat}: {self.outcome}"
        lines = [*(str(each) for each in self.findings if not each.passed), self.transcript]
        return "\n    ".join(map(printable, [heading, *"\n".join(lines).splitlines()]))


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """The figures of some runs. One that nothing was measured for is None."""

    passed: int
    failed: int
    errors: int
    pass_rate: float | None
    interval: tuple[float, float] | None
    """Of the pass rate, at 95%."""
    median_delay: float | None
    p95_delay: float | None
    barge_ins: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    @classmethod
    def of(cls, runs: Sequence[Run]) -> "Score":
        counts = Counter(run.outcome for run in runs)
        passed, judged = counts["passed"], counts["passed"] + counts["failed"]
        delays = [delay for run in runs if run.outcome != "error" for delay in run.delays]
        costs = [run.cost for run in runs if run.cost is not None]
        return cls(
            passed=passed,
            failed=counts["failed"],
            errors=counts["error"],
            pass_rate=passed / judged if judged else None,
            interval=chance.interval(passed, judged) if judged else None,
            median_delay=float(np.median(delays)) if delays else None,
            p95_delay=float(np.percentile(delays, 95)) if delays else None,
            barge_ins=sum(run.barge_ins for run in runs),
            input_tokens=sum(run.input_tokens for run in runs),
            output_tokens=sum(run.output_tokens for run in runs),
            cost=sum(costs) if costs else None,
        )


@dataclass(frozen=True, slots=True)
class Comparison:
    """Whether one of two agents passes these scenarios more often."""

    agents: tuple[str, str]
    better: str | None
    """None if chance explains the difference."""
    p_value: float

    def __str__(self) -> str:
        first, second = self.agents
        odds = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        if self.better is None:
            return f"These runs do not tell {first} and {second} apart ({odds})."
        worse = second if self.better == first else first
        return f"{self.better} passes more often than {worse} ({odds})."


@dataclass(kw_only=True)
class Results:
    """The runs of an evaluation, and what they add up to."""

    agents: tuple[str, ...]
    scenarios: tuple[str, ...]
    repeats: int
    runs: list[Run] = field(default_factory=list[Run])
    """Those that have finished."""
    started_at: float = 0.0
    """Unix time."""
    seconds: float = 0.0

    @property
    def planned(self) -> int:
        """How many runs there were to be."""
        return len(self.agents) * len(self.scenarios) * self.repeats

    @property
    def stopped_early(self) -> bool:
        """Whether some of them never finished."""
        return len(self.runs) < self.planned

    @property
    def passed(self) -> bool:
        """Whether every run that was planned has finished, and passed."""
        return sum(run.outcome == "passed" for run in self.runs) == self.planned > 0

    def score(self, agent: str | None = None, scenario: str | None = None) -> Score:
        """Of all the runs, or of one agent's or scenario's."""
        for name, known in ((agent, self.agents), (scenario, self.scenarios)):
            if name not in (None, *known):
                raise ConfigurationError(f"{name!r} is none of {', '.join(map(repr, known))}.")
        runs = (run for run in self.runs if agent in (None, run.agent))
        return Score.of([run for run in runs if scenario in (None, run.scenario)])

    @property
    def comparisons(self) -> list[Comparison]:
        """Of each pair of agents."""
        counts = Counter((run.agent, run.scenario, run.outcome) for run in self.runs)

        def tally(agent: str, scenario: str) -> chance.Tally:
            passed = counts[agent, scenario, "passed"]
            return chance.Tally(passed, passed + counts[agent, scenario, "failed"])

        pairs = list(combinations(self.agents, 2))
        leads = [
            chance.lead([(tally(a, s), tally(b, s)) for s in self.scenarios]) for a, b in pairs
        ]
        p_values = chance.among_many([p_value for _, p_value in leads])
        return [
            Comparison(pair, pair[lead < 0] if p_value < 1 - chance.CONFIDENCE else None, p_value)
            for pair, (lead, _), p_value in zip(pairs, leads, p_values, strict=True)
        ]

    def assert_passed(self, rate: float = 1.0) -> None:
        """Raise `AssertionError`, with what happened, unless each agent passed so often.

        An error counts against it here, since it is no pass.
        """
        __tracebackhide__ = True
        check_rate(rate)
        counts = Counter((run.agent, run.scenario) for run in self.runs if run.outcome == "passed")
        pairs = [(agent, scenario) for agent in self.agents for scenario in self.scenarios]
        if short := [pair for pair in pairs if counts[pair] / self.repeats < rate]:
            lines = [f"{s}, {a}: {counts[a, s]} of {self.repeats} runs passed" for a, s in short]
            runs = (run for run in self.runs if (run.agent, run.scenario) in short)
            lines += (str(run) for run in runs if run.outcome != "passed")
            raise AssertionError("\n".join(lines))

    def to_json(self) -> dict[str, Any]:
        scores = {
            agent: asdict(self.score(agent))
            | {"scenarios": {each: asdict(self.score(agent, each)) for each in self.scenarios}}
            for agent in self.agents
        }
        return {
            "format": FORMAT_VERSION,
            "passed": self.passed,
            "planned": self.planned,
            "stopped_early": self.stopped_early,
            "scores": scores,
            "comparisons": [*map(asdict, self.comparisons)],
            **asdict(self),
        }

    def save(self, directory: Path) -> None:
        with private_draft(directory / FILE_NAME) as draft:
            draft.write_text(json.dumps(self.to_json(), indent=1))

    @classmethod
    def load(cls, directory: str | os.PathLike[str]) -> "Results":
        """From the folder that was given as `out`."""
        from pydantic import TypeAdapter

        path = Path(directory, FILE_NAME)
        try:
            data = json.loads(path.read_bytes())
            if data["format"] <= FORMAT_VERSION:
                return TypeAdapter(cls).validate_python(data)
        except OSError as error:
            raise ConfigurationError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, LookupError, TypeError) as error:
            raise ConfigurationError(f"{path} is damaged, or not an eval's results.") from error
        raise ConfigurationError(f"{path} is from a newer version of Antiphon. Upgrade.")


def check_rate(rate: float) -> None:
    require(0 < rate <= 1, "rate is a share, such as 0.8 for 80%.")
