"""Getting each reply that the core is owed out of a server that runs one response at a time.

A reply waits here until nothing else runs, is asked for, and is tied to the response that answers
it by a label in the request. The server also starts responses by itself, after speech that it has
found, and those bear no label. A request can be refused, and is then made again.

    WANTED -> ASKED -> RUNNING -> OVER        AWAITED -> RUNNING, or WANTED if it does not come
    IDLE -> RUNNING, if the server happens to speak

A reply that is cut is cancelled as soon as it runs. It is truncated only once it is over, since
only then are all of its items known, and how long each is.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from ...core import inputs
from ...core.inputs import Input, ReplyId
from ...core.ports import OUTPUT_RATE
from .decode import LABEL, Call, Created
from .sender import Sender

PATIENCE = 2.0
"""Seconds for the server to start a response that it owes, or to end one that was cancelled."""
FIRST_BACK_OFF, RETRY_FOR = 0.2, 2.0
REMEMBERED = 64
"""Replies that are over, and may yet be cut or billed."""


class State(Enum):
    IDLE = auto()
    WANTED = auto()
    ASKED = auto()
    AWAITED = auto()
    RUNNING = auto()
    OVER = auto()


class Cut(NamedTuple):
    item: str
    milliseconds: int


@dataclass(eq=False, slots=True)
class Reply:
    id: ReplyId
    turn: int | None
    state: State
    since: float
    """When it came into its state, or was cut."""
    unprompted: bool
    """The server was to start it, and still may after we have asked."""
    response: str | None = None
    heard: int | None = None
    """In samples, once it has been cut."""
    samples: dict[str, int] = field(default_factory=dict[str, int])
    """Of each spoken item, in the order in which they are played."""
    written: set[str] = field(default_factory=set[str])
    """The items of which words have come."""
    calls: list[Call] = field(default_factory=list[Call])
    """Those that the core has yet to be given."""
    last_event: float = 0.0
    called: bool = False
    miscalled: bool = False
    not_before: float = 0.0
    refusals: int = 0
    failures: int = 0
    failing_since: float = math.inf

    @property
    def has_content(self) -> bool:
        return bool(self.samples or self.written or self.called)

    @property
    def has_only_words(self) -> bool:
        """It was to be spoken, and is still wanted."""
        silent = bool(self.samples) and not any(self.samples.values())
        return silent and not self.called and self.heard is None


class Schedule:
    def __init__(
        self, sender: Sender, now: Callable[[], float], announce: Callable[[Input], None]
    ) -> None:
        self.open: list[Reply] = []
        self.by_response: dict[str, Reply] = {}
        self.ever_owed = False
        self._sender, self._now, self._announce = sender, now, announce
        self._over: dict[ReplyId, Reply] = {}
        self._last_id = 0
        self._labels_come_back = False

    def first(self, state: State) -> Reply | None:
        return next((reply for reply in self.open if reply.state is state), None)

    def find(self, id: ReplyId) -> Reply | None:
        return next((reply for reply in self.open if reply.id == id), None) or self._over.get(id)

    def owe(self, turn: int | None, state: State) -> Reply:
        self._last_id, self.ever_owed = self._last_id + 1, True
        reply = Reply(self._last_id, turn, state, self._now(), unprompted=state is State.AWAITED)
        self.open.append(reply)
        return reply

    def want(self, turn: int) -> Reply:
        """One that has not been asked for yet will see whatever else is sent for its turn."""
        unasked = (r for r in self.open if r.state is State.WANTED and r.turn == turn)
        return next(unasked, None) or self.owe(turn, State.WANTED)

    def next_to_ask_for(self) -> Reply | None:
        wanted = None
        for reply in self.open:
            if reply.response is not None:  # the usual case, and this is asked after every frame
                return None
            if reply.state is State.WANTED:
                wanted = wanted or reply
            elif reply.state is not State.IDLE:
                return None
        return wanted if wanted and self._now() >= wanted.not_before else None

    def ask_for(self, reply: Reply) -> None:
        self._move(reply, State.ASKED)
        self._sender.send("response.create", reply, response={"metadata": {LABEL: str(reply.id)}})

    def match(self, created: Created, *, may_be_unasked: bool) -> Reply | None:
        """The reply that a new response is, if it is one that we know of."""
        unbegun = [reply for reply in self.open if reply.state is not State.RUNNING]
        if created.label:
            self._labels_come_back = True
            return next((reply for reply in unbegun if str(reply.id) == created.label), None)
        # The server's own response answers all the speech so far, and so the newest.
        if awaited := [reply for reply in unbegun if reply.unprompted]:
            for earlier in awaited[:-1]:
                self._drop(earlier)
            return awaited[-1]
        # Some servers do not give the label back.
        ours = None if self._labels_come_back or may_be_unasked else self.first(State.ASKED)
        return ours or self.first(State.IDLE)

    def begin(self, reply: Reply, response: str) -> None:
        self._move(reply, State.RUNNING)
        reply.response, reply.unprompted, self.by_response[response] = response, False, reply
        if reply.heard is not None:
            self._sender.send("response.cancel", response_id=response)

    def cut(self, reply: Reply, heard: int) -> None:
        was_cut = reply.heard is not None
        reply.heard = heard if reply.heard is None else min(heard, reply.heard)
        if reply.state is State.OVER:
            self._truncate(reply)
        elif reply.state in (State.IDLE, State.WANTED):
            self._drop(reply)
        elif not was_cut:
            reply.since = self._now()
            if reply.state is State.RUNNING:
                self._sender.send("response.cancel", response_id=reply.response)

    def close(self, reply: Reply) -> None:
        self._move(reply, State.OVER)
        self.open.remove(reply)
        self._over[reply.id] = reply
        if len(self._over) > REMEMBERED:
            oldest = self._over.pop(next(iter(self._over)))
            if oldest.response is not None and self.by_response.get(oldest.response) is oldest:
                del self.by_response[oldest.response]
        self._truncate(reply)

    def refused_as_busy(self, reply: Reply) -> None:
        """The refusal can come after its rival has ended, so the first retry does not wait."""
        self._ask_again(reply, min(FIRST_BACK_OFF * reply.refusals, RETRY_FOR))
        reply.refusals += 1

    def back_off(self, reply: Reply) -> bool:
        """Have it asked for again in a moment. False if that has been tried for long enough."""
        now, delay = self._now(), FIRST_BACK_OFF * 2**reply.failures
        reply.failing_since, reply.failures = min(reply.failing_since, now), reply.failures + 1
        if worth_it := now + delay <= reply.failing_since + RETRY_FOR:
            self._ask_again(reply, delay)
        return worth_it

    def overdue(self) -> list[Reply]:
        """Those that wait for the server in vain. Any other silence is a stall, for the core."""
        long_ago = self._now() - PATIENCE
        waiting = (r for r in self.open if r.state is State.AWAITED or r.heard is not None)
        return [reply for reply in waiting if reply.since < long_ago]

    def give_up_on(self, reply: Reply) -> None:
        self._ask_again(reply, 0.0)

    def truncate(self, cut: Cut) -> None:
        end: dict[str, Any] = {"content_index": 0, "audio_end_ms": cut.milliseconds}
        self._sender.send("conversation.item.truncate", cut, item_id=cut.item, **end)

    def _ask_again(self, reply: Reply, delay: float) -> None:
        if reply.heard is not None:
            self._drop(reply)
            return
        if reply.response is not None:
            self.by_response.pop(reply.response, None)
        self._move(reply, State.WANTED)
        reply.response, reply.not_before = None, self._now() + delay

    def _drop(self, reply: Reply) -> None:
        self.close(reply)
        self._announce(inputs.CutOff(reply.id))
        self._announce(inputs.Ended(reply.id))

    def _move(self, reply: Reply, state: State) -> None:
        reply.state, reply.since = state, self._now()

    def _truncate(self, reply: Reply) -> None:
        if (left := reply.heard) is None:
            return
        for item, samples in [*reply.samples.items()]:
            heard = min(left, samples)
            # An item of which only words came would be remembered as said.
            if heard < samples or not samples:
                self.truncate(Cut(item, heard * 1000 // OUTPUT_RATE))
            if heard:
                reply.samples[item] = heard
            else:
                del reply.samples[item]
            left -= heard
