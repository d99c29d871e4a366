"""The phase machine.

Real conversations overlap: the user speaks while a tool runs, the model speaks during a
background call. So nothing is decided from the phase. It is derived from the facts, and reached
along the legal edges of the table.
"""

from collections import deque
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from .errors import InvalidTransition


class Phase(StrEnum):
    """What a session is doing. It is for showing to people, and each change is an event."""

    DISCONNECTED = "Disconnected"
    CONNECTING = "Connecting"
    SETUP_SENT = "SetupSent"
    ACTIVE = "Active"
    USER_SPEAKING = "UserSpeaking"
    MODEL_SPEAKING = "ModelSpeaking"
    INTERRUPTED = "Interrupted"
    TOOL_CALL_PENDING = "ToolCallPending"
    TOOL_CALL_EXECUTING = "ToolCallExecuting"
    DISCONNECTING = "Disconnecting"

    def can_transition_to(self, other: "Phase") -> bool:
        return other is Phase.DISCONNECTED or other in TRANSITIONS[self]


# Besides these, any phase may go to DISCONNECTED.
TRANSITIONS: Mapping[Phase, tuple[Phase, ...]] = {
    Phase.DISCONNECTED: (Phase.CONNECTING,),
    Phase.CONNECTING: (Phase.SETUP_SENT,),
    Phase.SETUP_SENT: (Phase.ACTIVE,),
    Phase.ACTIVE: (
        Phase.USER_SPEAKING,
        Phase.MODEL_SPEAKING,
        Phase.TOOL_CALL_PENDING,
        Phase.DISCONNECTING,
    ),
    Phase.USER_SPEAKING: (Phase.ACTIVE, Phase.MODEL_SPEAKING, Phase.DISCONNECTING),
    Phase.MODEL_SPEAKING: (
        Phase.ACTIVE,
        Phase.INTERRUPTED,
        Phase.TOOL_CALL_PENDING,
        Phase.DISCONNECTING,
    ),
    Phase.INTERRUPTED: (Phase.ACTIVE, Phase.USER_SPEAKING, Phase.DISCONNECTING),
    Phase.TOOL_CALL_PENDING: (Phase.TOOL_CALL_EXECUTING, Phase.DISCONNECTING),
    Phase.TOOL_CALL_EXECUTING: (Phase.ACTIVE, Phase.MODEL_SPEAKING, Phase.DISCONNECTING),
    Phase.DISCONNECTING: (),
}

LINK_PHASES = (Phase.DISCONNECTED, Phase.CONNECTING, Phase.SETUP_SENT, Phase.DISCONNECTING)
TOOL_PHASES = (Phase.TOOL_CALL_PENDING, Phase.TOOL_CALL_EXECUTING)


class Facts(NamedTuple):
    call_pending: bool
    user_speaking: bool
    reply_audible: bool
    blocking_call_running: bool


class PhaseMachine:
    def __init__(self, announce: Callable[[Phase, Phase], None]) -> None:
        self.phase = Phase.DISCONNECTED
        self._announce = announce

    def move(self, phase: Phase) -> None:
        previous = self.phase
        if not previous.can_transition_to(phase):
            raise InvalidTransition(f"The phase cannot go from {previous} to {phase}.")
        self.phase = phase
        self._announce(phase, previous)

    def follow(self, facts: Facts) -> None:
        """Go to the phase that the facts imply. While the link is not up, it alone decides."""
        if self.phase not in LINK_PHASES:
            for step in _route(self.phase, self._implied_by(facts)):
                self.move(step)

    def reply_cut(self) -> None:
        if self.phase is Phase.MODEL_SPEAKING:
            self.move(Phase.INTERRUPTED)

    def _implied_by(self, facts: Facts) -> Phase:
        if facts.call_pending:
            return Phase.TOOL_CALL_PENDING
        if facts.user_speaking:
            return Phase.USER_SPEAKING
        if facts.reply_audible:
            return Phase.MODEL_SPEAKING
        # The only way back in is through PENDING, which would announce a call that is not there.
        if facts.blocking_call_running and self.phase in TOOL_PHASES:
            return Phase.TOOL_CALL_EXECUTING
        return Phase.ACTIVE


@cache
def _route(start: Phase, goal: Phase) -> tuple[Phase, ...]:
    """The shortest legal way. It passes only through phases that claim nothing untrue."""
    routes: deque[tuple[Phase, ...]] = deque([(start,)])
    while (route := routes.popleft())[-1] is not goal:
        for step in TRANSITIONS[route[-1]]:
            if step in (goal, Phase.ACTIVE, Phase.TOOL_CALL_EXECUTING) and step not in route:
                routes.append((*route, step))
    return route[1:]
