"""The usual checks. Each says what happened instead when it fails.

A check of words looks at what the caller heard, not at what the model generated: a notice that was
cut off has not been given, and a card number that a guard stopped has not been read out.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias, cast

from ..live.agent import Agent
from ..live.core.guards import REFUSED
from ..live.directions import Guard
from ..live.errors import ConfigurationError, require
from ..tools.call import ToolCall
from .caller import check_seconds
from .record import CallRecord, Verdict, shown, was_left_open
from .words import contains, words_in

Words: TypeAlias = str | re.Pattern[str]
"""Whole words, in any case and with any punctuation; or a compiled pattern to search for."""
Named: TypeAlias = str | Callable[..., Any]


@dataclass(frozen=True, eq=False, repr=False)
class Helper:
    """A check that one of the functions below has made."""

    name: str
    fault: Callable[[CallRecord], str | None]
    forbids: tuple[str, Collection[str]] | None = None
    """A tool and its arguments. Misspelt, they could never fail, so `evaluate` looks them up."""

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, call: CallRecord) -> Literal[True] | Verdict:
        return True if (reason := self.fault(call)) is None else Verdict(False, reason)


def called(
    tool: Named, args: Mapping[str, Any] | None = None, *, times: int | None = None
) -> Helper:
    """The tool's function ran to its end with these arguments: at all, or exactly so often.

    An argument is matched by a value, by `Words` within a text, or by a function of it.
    """
    name = _name_of(tool)
    require(args is None or hasattr(args, "items"), 'args takes a dict, such as {"day": "Monday"}.')
    require(times is None or (type(times) is int and times >= 0), "times takes a count.")

    def fault(call: CallRecord) -> str | None:
        runs = [each for each in call.tool_calls if _ran(each) and _is(each, name, args or {})]
        if len(runs) == times or (runs and times is None):
            return None
        return f"It ran {_times(len(runs))}{' like that' * bool(args)}. {_calls_of(call)}"

    check = _check(fault, "called", name, *([dict(args)] if args else []), times=times)
    return replace(check, forbids=(name, args or ())) if times == 0 else check


def not_called(tool: Named) -> Helper:
    """The model did not even ask for the tool."""
    name = _name_of(tool)

    def fault(call: CallRecord) -> str | None:
        return _calls_of(call) if any(each.name == name for each in call.tool_calls) else None

    return replace(_check(fault, "not_called", name), forbids=(name, ()))


def said(words: Words) -> Helper:
    """The caller heard these words, within one turn."""
    _check_words(words)

    def fault(call: CallRecord) -> str | None:
        if any(_has(turn.played_text, words) for turn in call.turns):
            return None
        if cut := next((turn for turn in call.turns if _has(turn.text, words)), None):
            return f"That reply was cut off, and the caller heard only {cut.played_text!r}."
        return _heard_in(call)

    return _check(fault, "said", words)


def not_said(words: Words) -> Helper:
    """The caller heard these words in no turn."""
    _check_words(words)

    def fault(call: CallRecord) -> str | None:
        turn = next((turn for turn in call.turns if _has(turn.played_text, words)), None)
        return turn and f"The caller heard {turn.played_text!r}."

    return _check(fault, "not_said", words)


def handed_off(to: str | Agent) -> Helper:
    """That agent took the call."""
    to = _name_of(to)

    def fault(call: CallRecord) -> str | None:
        if to in (names := [each.agent for each in call.hand_offs]):
            return None
        if names:
            return f"The call went to {', then '.join(map(repr, names))}."
        return f"There was no hand-off. {_calls_of(call)}"

    return _check(fault, "handed_off", to)


def tripped(guard: Named | Guard | None = None) -> Helper:
    """A guard refused something: any, or that one. One that crashed or was late has not."""
    guard = guard and _name_of(guard)

    def fault(call: CallRecord) -> str | None:
        names = [each.guard for each in call.guards if each.reason == REFUSED]
        if names and guard in (None, *names):
            return None
        if broken := next((each for each in call.guards if each.reason != REFUSED), None):
            return f"The guard {broken.guard!r} {broken.reason}."
        if names:
            return f"Only {', '.join(map(repr, dict.fromkeys(names)))} tripped."
        return f"No guard tripped. {_heard_in(call)}"

    return _check(fault, "tripped", *filter(None, [guard]))


def interrupted(times: int = 1) -> Helper:
    """The caller's voice cut exactly so many replies."""
    require(type(times) is int and times >= 0, "times takes a count.")

    def fault(call: CallRecord) -> str | None:
        if len(call.barge_ins) == times:
            return None
        cut = {each.turn_id for each in call.barge_ins}
        heard = [f" after {turn.played_text!r}" for turn in call.turns if turn.id in cut]
        return f"The caller cut a reply {_times(len(call.barge_ins))}{', and'.join(heard)}."

    return _check(fault, "interrupted", times)


def replied_within(seconds: float) -> Helper:
    """The caller was answered, and each reply began to sound so soon after their speech."""
    check_seconds("replied_within", seconds)

    def fault(call: CallRecord) -> str | None:
        talked_over = {each.turn_id for each in call.barge_ins}
        for turn in call.spoken_turns:
            what = repr(turn.user_text) if turn.user_text else f"turn {turn.id}"
            if (delay := call.delay_of(turn)) is not None and delay > seconds:
                return f"The reply to {what} took {delay:.2f} s."
            left_waiting = turn.id not in talked_over and not was_left_open(turn)
            if delay is None and left_waiting:
                return f"The reply to {what} {'is untimed' if turn.played_text else 'never came'}."
        return None if call.delays else "No reply's delay could be measured."

    return _check(fault, "replied_within", seconds)


def agent_hung_up() -> Helper:
    """The agent ended the call: by a tool, or after its last nudge."""

    def fault(call: CallRecord) -> str | None:
        if call.ended_by_agent:
            return None
        how = "The caller hung up" if call.ended == "hung_up" else f"It ended by {call.ended}"
        return f"{how}. {_calls_of(call)}"

    return _check(fault, "agent_hung_up")


MAKERS = called, not_called, said, not_said, handed_off, tripped, interrupted, replied_within
"""These take one argument, and so could be taken for the checks that they make."""


def _check(
    fault: Callable[[CallRecord], str | None], name: str, *args: object, **options: object
) -> Helper:
    given = [*map(repr, args), *(f"{k}={v!r}" for k, v in options.items() if v is not None)]
    return Helper(f"{name}({', '.join(given)})", fault)


def _name_of(named: object) -> str:
    name = named if isinstance(named, str) else getattr(named, "name", None)
    name = name or getattr(named, "__name__", None)
    if not isinstance(name, str):
        raise ConfigurationError(f"A check needs a name, and this {type(named).__name__} has none.")
    return name


def _ran(call: ToolCall) -> bool:
    return (call.status == "completed" or call.finished_anyway) and not call.reused_from


def _is(call: ToolCall, name: str, args: Mapping[str, Any]) -> bool:
    return call.name == name and all(
        key in call.args and _matches(call.args[key], wanted) for key, wanted in args.items()
    )


def _matches(value: object, wanted: object) -> bool:
    if callable(wanted):
        return bool(wanted(value))
    if value != wanted and isinstance(value, str) and isinstance(wanted, str | re.Pattern):
        return _has(value, cast(Words, wanted))
    return value == wanted


def _has(text: str, words: Words) -> bool:
    if isinstance(words, re.Pattern):
        return words.search(text) is not None
    return contains(text, words)


def _check_words(words: object) -> None:
    require(
        isinstance(words, re.Pattern) or (isinstance(words, str) and words_in(words)),
        "Give words to look for, or a pattern from re.compile.",
    )


def _heard_in(call: CallRecord) -> str:
    turns = (repr(turn.played_text) for turn in call.turns if turn.played_text)
    return f"The caller heard {', then '.join(turns) or 'nothing'}."


def _calls_of(call: CallRecord) -> str:
    if not call.tool_calls:
        return "No tool was called."
    return f"The calls were: {'; '.join(map(shown, call.tool_calls))}."


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
