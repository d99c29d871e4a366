"""The latest turns, which a secret can span, and to which a late transcript can still add.

No service says that a turn's words are complete. They are taken to be once they have stood for a
while: a short one if the conversation has gone on, and a long one if it has not.
"""

from dataclasses import dataclass, replace

from .. import events
from ..events import Event
from ..values import Turn
from .redaction import Redaction
from .texts import REACH

SETTLE_SECONDS = 30.0
SETTLE_ALONE_SECONDS = 120.0
NEIGHBOURS = 3
"""Turns on either side. A card's number may be given in four."""
MAX_TURNS = 64


@dataclass(frozen=True, slots=True)
class RecentTurn:
    turn: Turn
    typed: bool = False
    stopped: str = ""
    """What a guard kept back of the reply."""
    before: str = ""
    """What the user said in the turns before it, as `after` is in those since."""
    after: str = ""
    changed_at: float = 0.0

    def redacted(self, redaction: Redaction) -> Turn:
        return redaction.turn(self.turn, before=self.before, after=self.after, stopped=self.stopped)


class RecentTurns:
    def __init__(self) -> None:
        self._turns: dict[int, RecentTurn] = {}
        self._unsettled: dict[int, None] = {}
        self._newest = 0

    @property
    def any_unsettled(self) -> bool:
        return bool(self._unsettled)

    def take(self, event: Event) -> None:
        match event:
            case events.TurnCompleted(turn) | events.TurnAmended(turn):
                known = self._known(turn.id)
                if turn.id > self._newest or _words(turn) != _words(known.turn):
                    known = replace(known, changed_at=event.at)
                self._turns[turn.id] = replace(known, turn=turn)
                self._unsettled[turn.id] = None
                self._newest = max(self._newest, turn.id)
            case events.TextSent(turn_id=int(id)):
                self._turns[id] = replace(self._known(id), typed=True)
            case events.GuardTripped(on="reply", text=text, turn_id=int(id)):
                known = self._known(id)
                self._turns[id] = replace(known, stopped=known.stopped or text[:REACH])
            case _:
                pass

    def get(self, id: int) -> RecentTurn:
        def said(ids: range) -> str:
            texts = (self._known(each).turn.user_text.rstrip(" .,") for each in ids)
            return " ".join(filter(None, texts))

        before, after = said(range(id - NEIGHBOURS, id)), said(range(id + 1, id + NEIGHBOURS + 1))
        return replace(self._known(id), before=before[-REACH:], after=after[:REACH])

    def is_settled(self, id: int, now: float) -> bool:
        wait = SETTLE_SECONDS if id < self._newest else SETTLE_ALONE_SECONDS
        return id not in self._unsettled or now - self._turns[id].changed_at >= wait

    def settle(self, now: float) -> list[RecentTurn]:
        """Those that have come to rest since the last call. With too many, the oldest has to."""
        surplus = sorted(self._turns)[:-MAX_TURNS] if len(self._turns) > MAX_TURNS else []
        ids = [id for id in self._unsettled if id in surplus or self.is_settled(id, now)]
        settled = [self.get(id) for id in ids]
        for id in ids:
            del self._unsettled[id]
        for id in surplus:
            del self._turns[id]
        return settled

    def _known(self, id: int) -> RecentTurn:
        return self._turns.get(id) or RecentTurn(Turn(id=id))


def _words(turn: Turn) -> tuple[str, str]:
    return turn.user_text, turn.text
