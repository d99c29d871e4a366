"""Which turn a server message is about.

The protocol has no turn ids, and nothing marks the start of a reply. What is known is that the
server gives its responses one after another, and that newer input makes it end the one in hand
with `interrupted` and `turnComplete`. Those may come late, or never. So the router keeps a queue
of the responses that are owed, and matches each message to the first that can take it.

One case cannot be decided on arrival: content that comes after newer input was sent, while the
older response has not ended. It is held until an `interrupted` shows that it was the old one's,
or a pause shows that it was the new one's.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from ...core.draft import Draft
from ...core.substance import Substance
from .decode import (
    Cancellation,
    FunctionCall,
    GenerationComplete,
    Interruption,
    ReplyAudio,
    ReplyPart,
    ReplyText,
    TurnComplete,
    UsageReport,
    WaitingForInput,
)

CROSSING = 0.3
"""Seconds within which a message may have crossed ours on the wire."""
DECLINED = 2.0
"""Seconds after which a reply that may be withheld is unlikely to be on its way."""
HOLD, LONGEST_HOLD = 0.75, 3.0
CLOSERS_WAIT = 1.5
"""Seconds for which a turn that was talked over waits for its closing messages."""
CLOSERS_FORGOTTEN = 30.0

CONTENT = (ReplyAudio, ReplyText, FunctionCall)


@dataclass(eq=False, slots=True)
class Response:
    """What the server says up to one `turnComplete`."""

    turn: Draft | None
    """None if whatever it says is of no use to any turn."""
    last_sign: float
    optional: bool = False
    """The model may choose to say nothing."""
    begun: bool = False
    spoke: bool = False
    calls: int = 0
    generated: bool = False
    ended: bool = False
    """No more content will come."""
    interrupted: bool = False
    overtaken_at: float | None = None
    discarded: bool = False
    """Cut here, whether or not the server knows."""
    reaction_due: bool = False
    """A tool's result was sent in the middle of it, and nothing has been said since."""
    plays_until: float = -math.inf
    substance: Substance = field(default_factory=Substance)
    """Of what it has said since the last result."""

    @property
    def live(self) -> bool:
        return self.overtaken_at is None

    @property
    def optional_and_unbegun(self) -> bool:
        return self.optional and not self.begun


Routed: TypeAlias = tuple[Response | None, ReplyPart]


class Router:
    def __init__(self) -> None:
        self.responses: list[Response] = []
        self.live: list[Response] = []
        """Those of them that nothing has overtaken."""
        self._crossing: deque[Response] = deque()
        """Overtaken so lately that the server may not have heard of it, oldest first."""
        self._last_closed: Response | None = None
        """Until something newer begins, a late `interrupted` or token count is about this one."""
        self._held: list[ReplyPart] = []
        self._held_since = self._held_until = 0.0
        self._held_follows_on = self._any_begun = False

    def live_for(self, turn: Draft) -> Response | None:
        return next((r for r in reversed(self.live) if r.turn is turn), None)

    def holds(self, turn: Draft, now: float) -> bool:
        return any(
            response.overtaken_at is None
            or now < response.overtaken_at + CLOSERS_WAIT
            or bool(self._held)
            for response in self.responses
            if response.turn is turn
        )

    def expect(self, turn: Draft | None, now: float, *, optional: bool = False) -> Response:
        # Nothing more will come of one that has had time to hear of the newer input.
        while self._crossing and now - (self._crossing[0].overtaken_at or 0) >= CROSSING:
            older = self._crossing.popleft()
            older.ended |= not older.spoke
        if (older := self._crossing[-1] if self._crossing else None) and older.optional_and_unbegun:
            older.ended |= now - older.last_sign >= DECLINED
        response = Response(turn, now, optional, discarded=not turn)
        self.responses.append(response)
        self.live.append(response)
        return response

    def expect_empty(self, now: float) -> None:
        """Let a `turnComplete` that is about no turn pass."""
        self.responses.append(Response(None, now, ended=True, overtaken_at=now))

    def overtake(self, now: float) -> None:
        """Newer input is on its way to the server, which will give up what it is doing."""
        if self._any_begun:
            last = max((n for n, r in enumerate(self.responses) if r.begun), default=0)
            self.responses[:last] = [r for r in self.responses[:last] if r.live]
            self._any_begun = False
        for response in self.live:
            response.overtaken_at, response.discarded = now, True
        self._crossing += self.live
        self.live = []

    def moved_on(self, turn: Draft) -> None:
        """The server has transcribed this turn, so it has done with the ones before."""
        for response in self.responses:
            if not response.live and response.turn is not turn and not self._held:
                response.ended = True

    def close(self, response: Response, now: float) -> None:
        earlier = self.responses[: self.responses.index(response)]
        self.responses = [r for r in earlier if r.live] + self.responses[len(earlier) + 1 :]
        self.live = [r for r in self.live if r is not response]
        self._last_closed = response
        for waiting in self.responses:
            waiting.last_sign = now

    def linger(self, closed: Response, now: float) -> None:
        """Keep a response that holds no turn open any more, to take a late `turnComplete`."""
        closed.overtaken_at, closed.last_sign = -math.inf, now
        closed.discarded = closed.ended = True
        self.responses.insert(0, closed)

    def clear(self) -> None:
        self.responses, self.live, self._held, self._last_closed = [], [], [], None
        self._crossing.clear()

    def route(self, part: ReplyPart, now: float) -> Iterator[Routed]:
        """Apply each result before taking the next: one may change where the next one goes."""
        if self._held and self._shows_held_is_old(part):
            yield from self._release(now)
        if self._held or (isinstance(part, CONTENT) and self._starts_hold(now)):
            self._held.append(part)
            self._held_until = min(now + HOLD, self._held_since + LONGEST_HOLD)
        else:
            yield self._assign(part, now), part

    def tick(self, now: float) -> Iterator[Routed]:
        if self._held and now >= self._held_until:
            for response in self.responses:
                response.ended = response.ended or not response.live
            yield from self._release(now)
        self.responses = [
            r for r in self.responses if r.live or now < r.last_sign + CLOSERS_FORGOTTEN
        ]

    def _first_open(self) -> Response | None:
        for response in self.responses:
            if not response.ended:
                return response
        return None

    def _is_followed(self, response: Response, *, to_its_end: bool = False) -> bool:
        later = self.responses[self.responses.index(response) + 1 :]
        return any(r.generated if to_its_end else r.begun for r in later)

    def _starts_hold(self, now: float) -> bool:
        first = self._first_open()
        if first is None or first.live or not self.responses[-1].live:
            return False
        self._held_since = now
        self._held_follows_on = first.spoke and now - first.last_sign < CROSSING
        return True

    def _shows_held_is_old(self, part: ReplyPart) -> bool:
        if isinstance(part, TurnComplete):
            return self._held_follows_on
        if isinstance(part, CONTENT):  # a second response has begun
            return any(isinstance(held, TurnComplete) for held in self._held[-2:])
        return isinstance(part, Interruption | Cancellation)

    def _release(self, now: float) -> Iterator[Routed]:
        held, self._held = self._held, []
        for part in held:
            yield self._assign(part, now), part

    def _assign(self, part: ReplyPart, now: float) -> Response | None:
        match part:
            case ReplyAudio() | ReplyText() | FunctionCall() | GenerationComplete():
                response = self._first_open()
                if response and not response.begun:
                    self._begin(response)
            case Interruption():
                response = self._interrupted(now)
            case TurnComplete():
                response = self._completed()
            case WaitingForInput():
                response = self._first_open()
            case Cancellation():
                return None
            case _:
                begun = (r for r in reversed(self.responses) if r.begun)
                fallback = self._last_closed if isinstance(part, UsageReport) else None
                return next(begun, fallback) or self._first_open() or self._last_closed
        if response:
            response.last_sign = now
        return response

    def _begin(self, response: Response) -> None:
        response.begun = self._any_begun = True
        self._last_closed = None
        # A response that was overtaken before it said anything may never be closed.
        earlier = self.responses[: self.responses.index(response)]
        self.responses[: len(earlier)] = [r for r in earlier if r.live or r.begun or r.interrupted]

    def _interrupted(self, now: float) -> Response | None:
        open_to_it = [r for r in self.responses if not r.interrupted]
        if overtaken := [r for r in open_to_it if not r.live]:
            return overtaken[0]
        if (late := self._last_closed) and not late.interrupted:
            # It came after `turnComplete`. Another of those may follow, and is about it too.
            self.linger(late, now)
            return late
        return open_to_it[0] if open_to_it else None

    def _completed(self) -> Response | None:
        for response in self.responses:
            if response.interrupted:
                passed_by = self._is_followed(response, to_its_end=True)
            else:
                passed_by = not response.live and self._is_followed(response)
            if not passed_by:
                return response
        return None
