"""Which replies the server owes, and how far each has come.

A reply is live from the input that draws it until it ends, or until newer input overtakes it. An
overtaken one still keeps its turn open until it has ended, since its last words and its bill are
on their way. No reply is ever continued on another connection.
"""

from collections import deque
from dataclasses import dataclass

from ..events import InterruptCause
from .draft import Draft
from .inputs import ReplyId
from .link import Link
from .loudness import is_loud
from .ports import Due
from .reporter import Reporter
from .writing_systems import has_words

LATE_NEWS = 60.0
"""Seconds for which a reply that has ended is kept for a late bill, word or interruption."""
ALWAYS_KEPT = 8


@dataclass(eq=False, repr=False, slots=True)
class Reply:
    id: ReplyId
    turn: Draft | None
    """None if whatever it says is of no use to any turn."""
    last_sign: float
    optional: bool
    live: bool = True
    spoke: bool = False
    calls: int = 0
    generated: bool = False
    cut_off: bool = False
    """By the server."""
    discarded: InterruptCause | None = None
    """Why it was cut here, whether or not the server knows."""
    reaction_due: bool = False
    """A tool's result was sent in the middle of it, and nothing has been said since."""
    hollow: bool | None = None
    """Since the last result it has spoken, but with neither a word nor a sound."""
    queued: range = range(0)
    """Where its audio stands among the speaker's samples."""

    @property
    def is_over(self) -> bool:
        """No more content will come."""
        return self.generated or self.cut_off

    @property
    def begun(self) -> bool:
        return self.spoke or self.calls > 0 or self.generated

    @property
    def may_be_declined(self) -> bool:
        return self.optional and not self.begun

    def sign_of_life(self, now: float) -> None:
        self.last_sign = now

    def begins_answer(self) -> bool:
        """Content has come. Say whether it is the first since the input or a result."""
        if begins := self.reaction_due or not (self.spoke or self.calls):
            self.reaction_due, self.hollow = False, None
        return begins

    def add_call(self) -> None:
        self.calls += 1

    def add_text(self, text: str, *, aside: bool) -> None:
        self.spoke = True
        self.hollow = self.hollow is not False and (aside or not has_words(text))

    def add_audio(self, pcm: bytes, position: int | None) -> None:
        self.spoke = True
        self.hollow = self.hollow is not False and not is_loud(pcm)
        if position is not None:
            self.queued = range(
                self.queued[0] if self.queued else position, position + len(pcm) // 2
            )

    def hesitate(self) -> None:
        self.optional = True

    def finish_generating(self) -> None:
        self.generated = True

    def stop_by_server(self) -> None:
        self.cut_off = True


class Replies:
    def __init__(self, report: Reporter, link: Link) -> None:
        self.live: list[Reply] = []
        self._now = report.now
        self._link = link
        self._known: dict[ReplyId, Reply] = {}
        self._unended: dict[ReplyId, Reply] = {}
        self._ended: deque[Reply] = deque()

    def get(self, id: ReplyId) -> Reply | None:
        return self._known.get(id)

    def live_for(self, turn: Draft) -> Reply | None:
        return next((reply for reply in reversed(self.live) if reply.turn is turn), None)

    def holds(self, turn: Draft) -> bool:
        return any(reply.turn is turn for reply in self._unended.values())

    def owe(self, turn: Draft, due: Due) -> None:
        if reply := self._unended.get(due.reply):  # the reaction to a result is part of it
            reply.reaction_due, reply.discarded, reply.last_sign = True, None, self._now()
        else:
            self.live.append(reply := Reply(due.reply, turn, self._now(), due.optional))
            self._known[reply.id] = self._unended[reply.id] = reply

    def expect(self, turn: Draft, *, optional: bool = False) -> None:
        if wire := self._link.wire:
            self.owe(turn, wire.expect(turn.id, optional=optional))

    def ask(self, turn: Draft) -> bool:
        if due := self._link.wire.ask(turn.id) if self._link.wire else None:
            self.owe(turn, due)
        return due is not None

    def overtake(self, cause: InterruptCause) -> None:
        for reply in self.live:
            reply.live, reply.discarded = False, reply.discarded or cause
        self.live = []
        if wire := self._link.wire:
            wire.overtake()

    def transcribed(self, turn: Draft) -> None:
        """The server has transcribed the newest turn, so it has done with the ones before."""
        if wire := self._link.wire:
            wire.transcribed(turn.id)

    def disown(self, turn: Draft) -> None:
        """What is coming for this turn is not its answer."""
        for reply in self.live:
            if reply.turn is turn:
                reply.turn = None

    def discard(self, reply: Reply, position: int, cause: InterruptCause) -> None:
        """The user hears none of it beyond this position, and the server should know that."""
        heard = range(reply.queued.start, min(reply.queued.stop, position))
        news = len(heard) < len(reply.queued) or not (reply.discarded or reply.is_over)
        reply.discarded, reply.queued = reply.discarded or cause, heard
        if news and (wire := self._link.wire):
            wire.cut(reply.id, len(heard))

    def discard_unheard(self, position: int, cause: InterruptCause) -> None:
        """Playback stops here, and a reply may well be over long before it has been heard."""
        for reply in self._known.values():
            if reply.queued and reply.queued.stop > position and (reply.is_over or not reply.live):
                self.discard(reply, position, cause)

    def end(self, reply: Reply) -> None:
        reply.last_sign = now = self._now()
        if reply.live:
            reply.live = False
            self.live.remove(reply)
            for waiting in self.live:  # its turn to be answered comes only now
                waiting.last_sign = now
        if self._unended.pop(reply.id, None):
            self._ended.append(reply)
        while len(self._ended) > ALWAYS_KEPT and self._ended[0].last_sign < now - LATE_NEWS:
            del self._known[self._ended.popleft().id]

    def stop_awaiting(self, reply: Reply) -> None:
        self.end(reply)
        if wire := self._link.wire:
            wire.forget(reply.id)

    def disconnected(self) -> None:
        for reply in self.live:
            turn, under_way = reply.turn, not (reply.is_over or reply.may_be_declined)
            if turn and turn.answered and under_way and not turn.handing_over:
                turn.judge("incomplete", "the connection ended during the reply")
        self.live, self._known, self._unended, self._ended = [], {}, {}, deque()
