"""The faults that a test has ordered for later: each waits here until a conversation takes it."""

from collections import Counter, deque
from typing import Literal, TypeAlias, get_args

Failure: TypeAlias = Literal["server_error", "rate_limit", "quota"]
Quirk: TypeAlias = Literal[
    "late_refusal", "cut_call", "late_deltas", "late_transcript", "failed_transcript", "split_reply"
]


class Faults:
    def __init__(self) -> None:
        self.quota_spent = False
        self._failures = deque[Failure]()
        self._quirks = Counter[Quirk]()

    def add_failure(self, cause: Failure, times: int) -> None:
        _check(cause, get_args(Failure))
        self._failures.extend(cause for _ in range(times))

    def add_quirk(self, quirk: Quirk, times: int) -> None:
        _check(quirk, get_args(Quirk))
        self._quirks[quirk] += times

    def take_failure(self) -> Failure | None:
        """Why the reply that is starting must fail, if it must."""
        if self.quota_spent:
            return "quota"
        return self._failures.popleft() if self._failures else None

    def take(self, quirk: Quirk) -> bool:
        if due := self._quirks[quirk] > 0:
            self._quirks[quirk] -= 1
        return due


def _check(name: str, known: tuple[str, ...]) -> None:
    """A misspelt fault would never strike, and its test would pass."""
    if name not in known:
        raise ValueError(f"There is no fault {name!r}. Choose from {', '.join(known)}.")
