"""The settings that a conversation runs under, and the ones that it is moving to.

A provider checks an agent against its model, and gives the core a `Plan`: the application's
policies, and the few facts about the model that change a decision.

A server may refuse new settings at setup, or only at the first input. So `Plans` keeps the way
back from each change, until the model has answered under it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeAlias

from ...tools.definition import AnyTool
from ...vad.settings import ClientDetection, ManualDetection, ServerDetection
from ..directions import Guard, Nudge, Side, Words
from ..values import Compaction, Prices, Recovery, Settings, Standby
from .tokens import estimate_tokens

Detection: TypeAlias = ClientDetection | ServerDetection | ManualDetection

HISTORY_SHARE = 0.9
"""Of the model's window: the most that a connection is told at once."""
UNDONE_SINGLY = 3
"""Older changes that are still unproven are taken back all at once."""


class Policies(Protocol):
    """The part of an `Agent` that the core acts on."""

    @property
    def language(self) -> str | None: ...
    @property
    def name(self) -> str | None: ...
    @property
    def greeting(self) -> Words | None: ...
    @property
    def guards(self) -> Sequence[Guard]: ...
    @property
    def nudge(self) -> Nudge | None: ...
    @property
    def compaction(self) -> Compaction: ...
    @property
    def recovery(self) -> Recovery: ...
    @property
    def standby(self) -> Standby | None: ...
    @property
    def time_reminder(self) -> float | None: ...
    @property
    def token_budget(self) -> int | None: ...
    @property
    def budget_period(self) -> float | None: ...
    @property
    def prices(self) -> Prices | Mapping[str, Prices] | None: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Plan:
    agent: Policies
    role: object = None
    """Tells its agent from the others of the call, however it has been updated."""
    settings: Settings
    detection: Detection
    tools: Mapping[str, AnyTool]
    toolsets: Mapping[int, Sequence[AnyTool]]
    """Which of the tools came from each open toolset, by the toolset's `id`."""
    origin: str
    """A digest of the endpoint and of all that it is told. A checkpoint goes back only there."""
    setup: Any = None
    """The provider's own. The core never reads it."""
    warnings: Sequence[str] = ()
    """Options that are sent, though the model may not take them."""
    ignored: Sequence[str] = ()
    """Options that are left out, each with why."""

    address: str = ""
    place: int = 0
    """Of its endpoint among the session's. The fallbacks count from 1."""
    places: Sequence["Plan"] = ()
    """The same agent's plan at each of them, this one included."""

    context_tokens: int
    """The model's window."""
    compresses_at: int | None = None
    """The size at which the service has been asked to drop old turns."""
    speaks: bool = True
    typing_interrupts: bool = True
    may_decline: bool = False
    """The model may choose not to answer speech."""
    replies_on_request: bool = False
    """It does not react to a result until it is asked to."""
    waits_for_all_calls: bool = False
    """It has no background calls, so to the model those block as well."""
    ends_when_played: bool = True
    """The server holds a reply's end back for as long as its audio takes."""
    transcribes_late: bool = False
    """No words of an utterance come before its end."""
    words_trail: bool = False
    """A reply's transcript can go on after all of its audio has come."""
    retells_sound: bool = False
    """Speech that lacks words can go into a seed as sound."""
    takes_tool_images: bool = True
    image_types: tuple[str, ...] = ("image/jpeg", "image/png", "image/webp")
    renewable: bool = False
    """Each connection fetches its own credential."""

    connect_timeout: float = 10.0
    setup_timeout: float = 10.0
    reply_timeout: float = 20.0
    decline_timeout: float = 8.0
    """Seconds after which an optional reply is no longer awaited."""
    summary_timeout: float = 60.0

    @cached_property
    def server_detects(self) -> bool:
        return isinstance(self.detection, ServerDetection)

    @cached_property
    def guards(self) -> Mapping[Side, Sequence[Guard]]:
        return {on: [g for g in self.agent.guards if g.on == on] for on in ("reply", "user")}

    @property
    def speech_interrupts(self) -> bool:
        """Our own listener reports no speech that should not."""
        return not isinstance(self.detection, ServerDetection) or self.detection.barge_in

    @property
    def window(self) -> int:
        """The size that compaction keeps the context within."""
        return self.agent.compaction.context_tokens or self.context_tokens

    def prices_of(self, model: str) -> Prices | None:
        if isinstance(prices := self.agent.prices, Mapping):
            return prices.get(model)
        first = self.places[0] if self.places else self
        return prices if model == first.settings.model else None

    @cached_property
    def fixed_tokens(self) -> int:
        declared = "".join(f"{t.name} {t.description} {t.parameters}" for t in self.tools.values())
        return estimate_tokens(self.settings.instructions + declared)

    @property
    def room(self) -> int:
        """Tokens of history that a connection can be told."""
        return int(HISTORY_SHARE * self.context_tokens) - self.fixed_tokens


class Plans:
    def __init__(self, first: Plan) -> None:
        self.current = first
        self._wanted: list[Plan] = []
        self._earlier: list[Plan] = []
        """What to go back to, from the last plan that the model answered under."""
        self._first_turn = 0
        """The id of the first turn that runs under the current plan."""

    @property
    def newest(self) -> Plan:
        return self._wanted[-1] if self._wanted else self.current

    @property
    def change_waits(self) -> bool:
        return bool(self._wanted)

    @property
    def model_is_unproven(self) -> bool:
        return any(plan.settings.model != self.current.settings.model for plan in self._earlier)

    def want(self, plan: Plan) -> bool:
        """Say whether it has taken effect at once, as one does that the server need not know of."""
        if unseen := (plan.origin, plan.role) == (self.current.origin, self.current.role):
            self.current, self._wanted = plan, []
        else:
            self._wanted = [*self._wanted[-UNDONE_SINGLY:], plan]
        return unseen

    def advance(self, first_turn: int) -> None:
        self._earlier += [self.current, *self._wanted[:-1]]
        del self._earlier[1:-UNDONE_SINGLY]
        self.current, self._wanted, self._first_turn = self._wanted[-1], [], first_turn

    def move(self, place: int) -> None:
        """Go to another endpoint, with every change that waits and every way back."""
        self.current = self.current.places[place]
        self._wanted = [plan.places[place] for plan in self._wanted]
        self._earlier = [plan.places[place] for plan in self._earlier]

    def answered(self, turn_id: int) -> None:
        if turn_id >= self._first_turn:
            self._earlier = []

    def undo(self) -> bool:
        """Go back on the newest unproven change, and say whether there was one."""
        if undone := bool(self._earlier):
            self.current, self._wanted = self._earlier.pop(), []
        return undone
