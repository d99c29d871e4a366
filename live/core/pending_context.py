"""What the model is told without drawing a reply, kept until the server evidently has it."""

from collections.abc import Hashable

from ..errors import ConfigurationError
from ..runtime.link import Link

MAX_NOTES = 1000


class Notes:
    def __init__(self, link: Link) -> None:
        self.overflowed = False
        """A note has been let go that the next connection may lack, unless it is seeded."""
        self.fresh = False
        """Some note has never been sent. One that is only being repeated can wait for input."""
        self._link = link
        self._waiting: dict[Hashable, bytes] = {}
        self._in_doubt: dict[Hashable, tuple[bytes, int]] = {}
        """Each with the id of the turn whose answer will show that it has arrived."""

    def __bool__(self) -> bool:
        return bool(self._waiting or self._in_doubt or self.overflowed)

    def check_room(self) -> None:
        if len(self._waiting) >= MAX_NOTES:
            raise ConfigurationError(f"Too many notes are waiting: the limit is {MAX_NOTES}.")

    def add(self, frame: bytes, key: Hashable = None) -> None:
        """Under a key, it replaces the earlier one."""
        key = key or object()
        self.drop(key)
        self._waiting[key] = frame
        self.fresh = True

    def drop(self, key: Hashable) -> None:
        self._in_doubt.pop(key, None)
        self._waiting.pop(key, None)

    def add_in_doubt(self, frame: bytes, before_turn: int) -> None:
        """Something that this connection has had, and that the next may lack."""
        if self._link.up:
            self._doubt(object(), frame, before_turn)
        else:
            self._waiting[object()] = frame

    def send(self, before_turn: int) -> None:
        if self._link.up:
            for frame in self._waiting.values():
                self._link.send(frame)
            self._sent(before_turn)

    def seeded(self, before_turn: int) -> None:
        """A fresh connection has been told them all, but may yet be given up for the old one."""
        self._sent(before_turn)
        self.overflowed = False

    def taken_in(self, turn_id: int) -> None:
        self._in_doubt = {key: sent for key, sent in self._in_doubt.items() if sent[1] > turn_id}

    def disconnected(self) -> None:
        doubted = {key: frame for key, (frame, _) in self._in_doubt.items()}
        self._waiting, self._in_doubt = doubted | self._waiting, {}

    def clear(self) -> None:
        self._waiting, self._in_doubt, self.fresh = {}, {}, False

    def _sent(self, before_turn: int) -> None:
        waiting, self._waiting, self.fresh = self._waiting, {}, False
        for key, frame in waiting.items():
            self._doubt(key, frame, before_turn)

    def _doubt(self, key: Hashable, frame: bytes, before_turn: int) -> None:
        self._in_doubt[key] = frame, before_turn
        if len(self._in_doubt) > MAX_NOTES:
            del self._in_doubt[next(iter(self._in_doubt))]
            self.overflowed = True
