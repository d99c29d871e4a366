"""What the application is told of a call, and how it answers."""

import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict, Unpack

from ..live import Agent, Endpoint, Event, Fallback, Turn
from ..tools import Approver


@dataclass(frozen=True, slots=True)
class IncomingCall:
    """What is known of a call before it is answered."""

    route: str
    """"twilio", "telnyx" or "page"."""
    id: str
    """The carrier's id of the call, which its own API takes. It outlasts a broken stream."""
    parameters: Mapping[str, str] = field(default_factory=dict[str, str], repr=False)
    """The stream's custom parameters. A page has none, since its user could write any."""
    details: Mapping[str, Any] = field(default_factory=dict[str, Any], repr=False)
    """All that the carrier said at the start, in its own spelling."""
    rejoins: bool = False
    """The caller's line broke, and this is their way back."""


class SessionOptions(TypedDict, total=False):
    """Those arguments of `connect` that are the application's to choose."""

    fallbacks: Iterable[Fallback | Endpoint]
    agents: Iterable[Agent]
    state: Any
    approve: Approver | None
    history: Iterable[Turn]
    on_event: Callable[[Event], object] | None
    redact: Callable[[str], str] | None
    trace: bool


class Answer:
    """How to take one call. Its options outrank the gateway's."""

    def __init__(
        self,
        agent: Agent,
        *,
        session_id: str | None = None,
        record: str | os.PathLike[str] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        self.agent = agent
        self.session_id = session_id
        self.record = record
        self.options = options

    def by(self, agent: Agent) -> "Answer":
        """The same, with another agent."""
        return Answer(agent, session_id=self.session_id, record=self.record, **self.options)


Choice: TypeAlias = Agent | Answer | None
"""None turns the caller away."""
Chooser: TypeAlias = Callable[[IncomingCall], Choice | Awaitable[Choice]]
