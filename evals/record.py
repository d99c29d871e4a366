"""A finished call, as a check sees it, and what a check may answer."""

import json
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, TypeAlias

from ..live.core.draft import SESSION_ENDED
from ..live.events import Event, GuardTripped, HandedOff, Interrupted, SpeechStarted
from ..live.values import Turn, Usage
from ..tools.call import ToolCall


@dataclass(frozen=True, slots=True, kw_only=True)
class CallRecord:
    """What happened in one call, for a check to look at."""

    turns: Sequence[Turn] = ()
    events: Sequence[Event] = field(default=(), repr=False)
    """All but `model_audio`."""
    usage: Usage = field(default_factory=Usage, repr=False)
    state: Any = None
    """The run's own, as the tools left it."""
    ended: str = "hung_up"
    """The `reason` of the `closed` event, which is `hung_up` if the caller ended the call."""
    seconds: float = 0.0

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Of all the turns, in order."""
        return [call for turn in self.turns for call in turn.tool_calls]

    @property
    def hand_offs(self) -> list[HandedOff]:
        """Each time that another agent took the call."""
        return [event for event in self.events if isinstance(event, HandedOff)]

    @property
    def guards(self) -> list[GuardTripped]:
        """Each time that a guard stopped something."""
        return [event for event in self.events if isinstance(event, GuardTripped)]

    @property
    def barge_ins(self) -> list[Interrupted]:
        """The replies that the caller's voice has cut."""
        return [e for e in self.events if isinstance(e, Interrupted) and e.cause == "speech"]

    @property
    def ended_by_agent(self) -> bool:
        return self.ended in ("tool", "no_input", "closed")

    @property
    def delays(self) -> list[float]:
        """Of each reply to the caller, from the end of their speech to its first sound."""
        return [delay for delay in map(self.delay_of, self.spoken_turns) if delay is not None]

    def delay_of(self, turn: Turn) -> float | None:
        """The first sound may be another turn's: a guard's `instead`, or a `say` in a tool."""
        later = self._following(turn) if turn.tool_calls or turn.outcome == "blocked" else []
        times = (each.timing.first_audio_played for each in (turn, *later[:1]))
        first, ended = min(filter(None, times), default=None), turn.timing.speech_ended
        return None if first is None or ended is None else first - ended

    @property
    def spoken_turns(self) -> list[Turn]:
        """Those that the caller began, as a greeting or a nudge is not."""
        spoken = {event.turn_id for event in self.events if isinstance(event, SpeechStarted)}
        return [turn for turn in self.turns if turn.user_text or turn.id in spoken]

    @property
    def heard(self) -> str:
        """All of the agent's words that reached the caller, a turn to a line."""
        replies = (reply for _, replies in self._exchanges() for reply in replies)
        return "\n".join(reply.played_text for reply in replies if reply.played_text)

    @property
    def transcript(self) -> str:
        """A line for each thing said or done. No words can begin a line, and so forge one."""
        lines: list[str] = []
        for turn, replies in self._exchanges():
            lines += [f"Caller: {turn.user_text}"] if turn.user_text else []
            lines += (line for reply in replies for line in _agents_lines(reply))
        return "\n".join(" ".join(line.split()) for line in lines)

    def _following(self, turn: Turn) -> list[Turn]:
        """The application's own turns between this one and the caller's next."""
        spoken = {each.id for each in self.spoken_turns}
        later = (each for each in self.turns if each.id > turn.id)
        return [*takewhile(lambda each: each.id not in spoken, later)]

    def _within(self, turn: Turn) -> list[Turn]:
        """Those that a tool said before this turn's own reply began."""
        if not (turn.tool_calls and (own := turn.timing.first_audio_played)):
            return []
        return [t for t in self._following(turn) if (t.timing.first_audio_played or own) < own]

    def _exchanges(self) -> Iterator[tuple[Turn, list[Turn]]]:
        """Each turn, with those that make up its reply in the order in which they were heard."""
        taken: set[int] = set()
        for turn in self.turns:
            if turn.id not in taken:
                within = self._within(turn)
                taken.update(each.id for each in within)
                yield turn, [*within, turn]


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a check may return in place of True or False, so as to say why."""

    passed: bool
    reason: str = ""
    model_labelled: bool = False

    def __bool__(self) -> bool:
        return self.passed


Check: TypeAlias = Callable[[CallRecord], object | Awaitable[object]]
"""Passes by returning True, or a `Verdict` that has passed."""


def was_left_open(turn: Turn) -> bool:
    """Whether the call ended while the agent was at work on it."""
    tool_was_stopped = any(call.status == "cancelled" for call in turn.tool_calls[-1:])
    return turn.reason == SESSION_ENDED or (tool_was_stopped and not turn.interrupted)


def shown(call: ToolCall) -> str:
    """As `book(day="Tuesday") -> "Booked."`, or with how it ended instead."""
    arguments = ", ".join(f"{name}={_json(value)}" for name, value in call.args.items())
    if call.status == "completed" or call.finished_anyway:
        return f"{call.name}({arguments}) -> {_json(call.result)}"
    return f"{call.name}({arguments}) {call.status}" + (f": {call.error}" if call.error else "")


def _agents_lines(turn: Turn) -> Iterator[str]:
    yield from (f"Tool: {shown(call)}" for call in turn.tool_calls)
    notes = ["cut off"] if turn.interrupted else []
    if turn.outcome != "answered" and (turn.reason or not turn.interrupted):
        notes.append(f"{turn.outcome}: {turn.reason}" if turn.reason else turn.outcome)
    if turn.played_text or notes:
        name = f"Agent ({turn.agent})" if turn.agent else "Agent"
        yield " ".join([f"{name}:", turn.played_text, *(f"[{note}]" for note in notes)])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
