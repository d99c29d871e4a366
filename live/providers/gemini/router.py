"""Which reply a server message is about.

The protocol has no ids, and nothing marks the start of a reply. What is known is that the server
gives its responses one after another, and that newer input makes it end the one in hand with
`interrupted` and `turnComplete`. Those may come late, or never. So the router keeps a queue of the
responses that are owed, matches each message to the first that can take it, and ends by the clock
those that the server does not.

One case cannot be decided on arrival: content that comes after newer input was sent, while the
older response has not ended. It is held until an `interrupted` shows that it was the old one's,
or a pause shows that it was the new one's.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import TypeAlias

from ...core.inputs import (
    Billed,
    CallsCancelled,
    Content,
    CutOff,
    FunctionCall,
    Generated,
    Hesitating,
    ReplyAudio,
    ReplyText,
)
from ...core.ports import OUTPUT_RATE
from .decode import ReplyPart, TurnComplete

CROSSING = 0.3
"""Seconds within which a message may have crossed ours on the wire."""
DECLINED = 2.0
"""Seconds after which a reply that may be withheld is unlikely to be on its way."""
HOLD, LONGEST_HOLD = 0.75, 3.0
CLOSERS_WAIT = 1.5
"""Seconds for which a response that was talked over waits for its closing messages."""
CLOSERS_FORGOTTEN = 30.0
TURN_COMPLETE_WAIT = 3.0
"""Seconds past the end of a finished reply's audio for which its `turnComplete` is awaited."""


@dataclass(eq=False, repr=False, slots=True)
class Response:
    """What the server says up to one `turnComplete`."""

    id: int
    turn: int | None
    """None if whatever it says is of no use to any turn."""
    expected_at: float
    last_sign: float
    optional: bool = False
    begun: bool = False
    spoke: bool = False
    called: bool = False
    generated: bool = False
    ended: bool = False
    """No more content will come."""
    interrupted: bool = False
    overtaken_at: float | None = None
    plays_until: float = -math.inf
    """The service holds `turnComplete` back until the audio would have been played."""

    @property
    def live(self) -> bool:
        return self.overtaken_at is None


Routed: TypeAlias = tuple[Response | None, ReplyPart]


class Router:
    def __init__(self) -> None:
        self.live: list[Response] = []
        """The responses that nothing has overtaken."""
        self._responses: list[Response] = []
        self._ids = count(1)
        self._unfinished: set[Response] = set()
        """Those whose end has yet to be reported."""
        self._dropped: list[Response] = []
        self._crossing: deque[Response] = deque()
        """Overtaken so lately that the server may not have heard of it, oldest first."""
        self._last_closed: Response | None = None
        """Until something newer begins, a late `interrupted` or token count is about this one."""
        self._held: list[ReplyPart] = []
        self._held_since = self._held_until = 0.0
        self._held_follows_on = self._any_begun = False

    # What the client has done.

    def live_for(self, turn: int) -> Response | None:
        return next((r for r in reversed(self.live) if r.turn == turn), None)

    def expect(self, turn: int | None, now: float, *, optional: bool = False) -> Response:
        # Nothing more will come of one that has had time to hear of the newer input.
        while self._crossing and now - (self._crossing[0].overtaken_at or 0) >= CROSSING:
            older = self._crossing.popleft()
            older.ended |= not older.spoke
        if (older := self._crossing[-1] if self._crossing else None) and older.optional:
            older.ended |= not older.begun and now - older.last_sign >= DECLINED
        self.live.append(response := Response(next(self._ids), turn, now, now, optional))
        self._responses.append(response)
        self._unfinished.add(response)
        return response

    def expect_empty(self, now: float) -> None:
        """Let a `turnComplete` that is about no turn pass."""
        empty = Response(next(self._ids), None, now, now, ended=True, overtaken_at=now)
        self._responses.append(empty)

    def overtake(self, now: float) -> None:
        """Newer input is on its way to the server, which will give up what it is doing."""
        if self._any_begun:
            last = max((n for n, r in enumerate(self._responses) if r.begun), default=0)
            self._drop([r for r in self._responses[:last] if not r.live])
            self._any_begun = False
        for response in self.live:
            response.overtaken_at = now
        self._crossing += self.live
        self.live = []

    def disown(self, turn: int) -> None:
        """The turn's input goes on, so nothing that is on its way is the answer to it."""
        for response in self._responses:
            if response.turn == turn:
                response.turn = None

    def transcribed(self, turn: int) -> None:
        """The server has transcribed this turn, so it has done with the ones before."""
        for response in self._responses:
            if not response.live and response.turn != turn and not self._held:
                response.ended = True

    def close(self, response: Response, now: float) -> bool:
        """Say whether its end is news."""
        index = self._responses.index(response)
        del self._responses[index]
        self._drop([r for r in self._responses[:index] if not r.live])
        self.live = [r for r in self.live if r is not response]
        self._last_closed = response
        response.generated |= response.live and not response.interrupted
        for waiting in self._responses:
            waiting.last_sign = now
        return self._finish(response)

    # What the server has said, or has failed to.

    def route(self, part: ReplyPart, now: float) -> Iterator[Routed]:
        """Act on each result before taking the next: one may change where the next one goes."""
        if self._held and self._shows_held_is_old(part):
            yield from self._release(now)
        if self._held or (isinstance(part, Content) and self._starts_hold(now)):
            self._held.append(part)
            self._held_until = min(now + HOLD, self._held_since + LONGEST_HOLD)
        else:
            yield self.assign(part, now), part

    def continued_by(self, audio: ReplyAudio, now: float) -> Response | None:
        """The short way for most of the traffic: more of the one reply that is under way."""
        if len(self._responses) != 1 or self._held:
            return None
        if (only := self._responses[0]).ended or not only.spoke:
            return None
        self._add_audio(only, audio, now)
        return only

    def assign(self, part: ReplyPart, now: float) -> Response | None:
        match part:
            case ReplyAudio() | ReplyText() | FunctionCall() | Generated():
                if response := self._first_open():
                    self._add(response, part, now)
            case CutOff():
                if response := self._interrupted(now):
                    response.interrupted = response.ended = True
                    response.plays_until = now
            case TurnComplete():
                response = self._completed()
            case Hesitating():
                if response := self._first_open():
                    response.optional = True
            case CallsCancelled():
                return None
            case _:
                begun = (r for r in reversed(self._responses) if r.begun)
                fallback = self._last_closed if isinstance(part, Billed) else None
                return next(begun, fallback) or self._first_open() or self._last_closed
        if response:
            response.last_sign = now
        return response

    def tick(self, now: float) -> Iterator[Routed]:
        if self._held and now >= self._held_until:
            for response in self._responses:
                response.ended = response.ended or not response.live
            yield from self._release(now)
        for first in self.live[:1]:
            if first.ended and now > max(first.last_sign, first.plays_until) + TURN_COMPLETE_WAIT:
                yield first, TurnComplete()
                self._linger(first, now)
        overtaken = [r for r in self._responses if r.overtaken_at is not None]
        self._drop([r for r in overtaken if now >= r.last_sign + CLOSERS_FORGOTTEN])
        if not self._held:
            self._dropped += (r for r in overtaken if now >= (r.overtaken_at or 0) + CLOSERS_WAIT)

    def take_lapsed(self) -> list[Response]:
        """Overtaken responses whose closing messages are no longer worth waiting for."""
        dropped, self._dropped = self._dropped, []
        return [response for response in dropped if self._finish(response)]

    def _finish(self, response: Response) -> bool:
        news = response in self._unfinished
        self._unfinished.discard(response)
        return news

    def _drop(self, responses: list[Response]) -> None:
        if gone := set(responses):
            self._responses = [r for r in self._responses if r not in gone]
            self._dropped += responses

    def _linger(self, closed: Response, now: float) -> None:
        """Keep a response that has been closed, to take a late `turnComplete`."""
        closed.overtaken_at, closed.last_sign, closed.ended = -math.inf, now, True
        self._responses.insert(0, closed)

    def _first_open(self) -> Response | None:
        for response in self._responses:
            if not response.ended:
                return response
        return None

    def _is_followed(self, response: Response, *, to_its_end: bool = False) -> bool:
        later = self._responses[self._responses.index(response) + 1 :]
        return any(r.generated if to_its_end else r.begun for r in later)

    def _starts_hold(self, now: float) -> bool:
        first = self._first_open()
        if first is None or first.live or not self._responses[-1].live:
            return False
        self._held_since = now
        self._held_follows_on = first.spoke and now - first.last_sign < CROSSING
        return True

    def _shows_held_is_old(self, part: ReplyPart) -> bool:
        if isinstance(part, TurnComplete):
            return self._held_follows_on
        if isinstance(part, Content):  # a second response has begun
            return any(isinstance(held, TurnComplete) for held in self._held[-2:])
        return isinstance(part, CutOff | CallsCancelled)

    def _release(self, now: float) -> Iterator[Routed]:
        held, self._held = self._held, []
        for part in held:
            yield self.assign(part, now), part

    def _add(self, response: Response, part: Content | Generated, now: float) -> None:
        if not response.begun:
            response.begun = self._any_begun = True
            self._last_closed = None
            # A response that was overtaken before it said anything may never be closed.
            earlier = self._responses[: self._responses.index(response)]
            self._drop([r for r in earlier if not (r.live or r.begun or r.interrupted)])
        if isinstance(part, ReplyAudio):
            self._add_audio(response, part, now)
        elif isinstance(part, Generated):
            response.generated = response.ended = True
        elif isinstance(part, FunctionCall):
            response.called = True
        else:
            response.spoke = True

    def _add_audio(self, response: Response, audio: ReplyAudio, now: float) -> None:
        response.spoke, response.last_sign = True, now
        response.plays_until = max(response.plays_until, now) + len(audio.pcm) / (2 * OUTPUT_RATE)

    def _interrupted(self, now: float) -> Response | None:
        open_to_it = [r for r in self._responses if not r.interrupted]
        if overtaken := [r for r in open_to_it if not r.live]:
            return overtaken[0]
        if (late := self._last_closed) and not late.interrupted:
            # It came after `turnComplete`. Another of those may follow, and is about it too.
            self._linger(late, now)
            return late
        return open_to_it[0] if open_to_it else None

    def _completed(self) -> Response | None:
        for response in self._responses:
            if response.interrupted:
                passed_by = self._is_followed(response, to_its_end=True)
            else:
                passed_by = not response.live and self._is_followed(response)
            if not passed_by:
                return response
        return None
