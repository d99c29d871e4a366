"""Whether a call has run already, by its id, its name and its arguments.

A model asks for the same thing twice in two ways. A server may repeat a call under its id, and
gets the same answer; but servers also use an id again for something else, so an id counts only
together with its name and arguments. Or the model, not knowing what became of a call, makes it
again under a new id. That looks just like a wish to do it twice, so what decides is whether the
model can have had the first result: while that is in doubt, the repeat gets it and nothing runs.
A `dedupe` tool's repeat gets it for two minutes in any case.
"""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import orjson

from .call import ToolCall
from .definition import Scheduling
from .image import Image
from .outcome import Outcome

MAX_IDS = 10_000
MAX_ANSWERS = 128
MAX_IMAGE_BYTES_KEPT = 20_000_000
MAX_EFFECTS = 1_000
REUSE_SECONDS = 120.0
"""From the end of a `dedupe` tool's run."""
DOUBT_SECONDS = 600.0
"""A user who asks for the same thing this long after it was done wants it done again."""


@dataclass(frozen=True, slots=True)
class Answer:
    """What the model is to be told about a call."""

    call: ToolCall
    wire_id: str | None
    """None if the server gave the call no id."""
    response: Mapping[str, Any]
    """`{"output": ...}` or `{"error": "..."}`."""
    images: tuple[Image, ...] = ()
    scheduling: Scheduling | None = None
    """None for a blocking call."""
    final: bool = True
    """False for progress."""


class CallIds:
    """The calls that must not run again, and the latest answers, for a server that asks twice."""

    def __init__(self) -> None:
        self._digests: OrderedDict[str, str] = OrderedDict()
        self._meanings: dict[str, str] = {}
        """For a server's id that has stood for several calls: the latest."""
        self._answers: OrderedDict[str, Answer] = OrderedDict()
        self._image_bytes = 0

    def __contains__(self, id: str) -> bool:
        return id in self._digests

    def identify(self, wire_id: str, name: str, args: Mapping[str, Any]) -> str:
        """Our id for a call: the server's, unless that has stood for another call."""
        digest = digest_of(name, args)
        if self._digests.get(wire_id, digest) == digest:
            self._meanings.pop(wire_id, None)
            return wire_id
        self._meanings[wire_id] = f"{wire_id}#{digest}"
        return self._meanings[wire_id]

    def meant_by(self, wire_id: str) -> str:
        return self._meanings.get(wire_id, wire_id)

    def add(self, call: ToolCall) -> None:
        self._digests[call.id] = digest_of(call.name, call.args)
        if len(self._digests) > MAX_IDS:
            self._meanings.pop(self._digests.popitem(last=False)[0], None)

    def keep(self, answer: Answer) -> None:
        if earlier := self._answers.pop(answer.call.id, None):
            self._image_bytes -= _image_bytes(earlier)
        self._answers[answer.call.id] = answer
        self._image_bytes += _image_bytes(answer)
        while len(self._answers) > MAX_ANSWERS or self._image_bytes > MAX_IMAGE_BYTES_KEPT:
            self._image_bytes -= _image_bytes(self._answers.popitem(last=False)[1])

    def answer_of(self, id: str) -> Answer | None:
        return self._answers.get(id)

    def forget_answers(self) -> None:
        self._answers.clear()
        self._image_bytes = 0


@dataclass(eq=False, slots=True)
class Effect:
    """One run of a function, under way or returned, that a repeat may be given."""

    origin: str
    """The id of the call that started it."""
    fingerprint: str
    dedupe: bool
    work: object
    """Its `Outcome`, or until there is one, whatever is running it."""
    ended: float = math.inf
    latest: str = ""
    """The id of the newest call that it answers."""
    in_doubt: bool = False
    """The model may lack the result."""
    withheld: bool = False
    """Its call was cancelled or timed out, so the model lacks it for certain."""
    got_in: float = math.inf
    """The id of the turn in which the model went on, having been given the result."""
    settled: bool = False
    """The user has spoken since, so a repeat is a new wish."""


class Effects:
    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._by_call: dict[str, Effect] = {}
        """Under the id of its latest call, oldest first."""
        self._alike: dict[str, list[Effect]] = {}

    def add(self, effect: Effect) -> None:
        self._list(effect, effect.origin)
        if len(self._by_call) > MAX_EFFECTS:
            self.forget(next(e for e in self._by_call.values() if e.ended < math.inf))

    def identify(self, effect: Effect, fingerprint: str, *, dedupe: bool) -> None:
        """For one that was added before its tool was known."""
        if self._by_call.get(effect.latest) is effect:
            self._unlist(effect)
            effect.fingerprint, effect.dedupe = fingerprint, dedupe
            self._alike.setdefault(fingerprint, []).append(effect)

    def for_repeat(self, fingerprint: str, *, unprompted: bool) -> Effect | None:
        """What a call with this fingerprint gets in place of a run of its own."""
        now = self._now()
        for effect in self._alike.get(fingerprint, ()):
            age = now - effect.ended
            doubted = (effect.in_doubt or unprompted) and age < DOUBT_SECONDS
            if doubted or (effect.dedupe and age < REUSE_SECONDS):
                return effect
        return None

    def claim(self, effect: Effect, call_id: str) -> None:
        """A repeat will be answered with it. Of several alike, the next repeat gets another."""
        self.forget(effect)
        self._list(effect, call_id)
        effect.got_in, effect.withheld, effect.settled = math.inf, False, False

    def ended(self, effect: Effect, outcome: Outcome, *, reusable: bool) -> None:
        effect.work, effect.ended = outcome, self._now()
        if not reusable:
            self.forget(effect)

    def withhold(self, call_id: str) -> None:
        if (effect := self._by_call.get(call_id)) and not effect.settled:
            effect.in_doubt, effect.withheld, effect.got_in = True, True, math.inf

    def is_withheld(self, call_id: str) -> bool:
        return call_id in self._by_call and self._by_call[call_id].withheld

    def doubt_all(self) -> None:
        for effect in self._by_call.values():
            effect.in_doubt = not effect.settled

    def got(self, call_id: str, turn_id: int) -> None:
        if (effect := self._by_call.get(call_id)) and effect.ended < math.inf:
            effect.got_in = min(effect.got_in, turn_id)

    def user_moved_on(self, turn_id: int) -> None:
        """The model is answering this turn of the user's, so it has done with what it had got."""
        now, effects = self._now(), list(self._by_call.values())
        for effect in effects:
            age = now - effect.ended
            # A model that was only told of a withheld result may still ask for it. But once
            # something else has been done, as in "on, off, on", the repeat is meant.
            awaited = effect.withheld and effect is effects[-1] and age < REUSE_SECONDS
            if effect.got_in < turn_id and not awaited:
                effect.settled, effect.in_doubt = True, False
            has_images = isinstance(effect.work, Outcome) and effect.work.images
            needless = effect.settled and has_images and not (effect.dedupe and age < REUSE_SECONDS)
            if needless or age > DOUBT_SECONDS:
                self.forget(effect)

    def forget(self, effect: Effect) -> None:
        if self._by_call.get(effect.latest) is effect:
            del self._by_call[effect.latest]
            self._unlist(effect)

    def clear(self) -> None:
        self._by_call, self._alike = {}, {}

    def _list(self, effect: Effect, call_id: str) -> None:
        effect.latest, self._by_call[call_id] = call_id, effect
        self._alike.setdefault(effect.fingerprint, []).append(effect)

    def _unlist(self, effect: Effect) -> None:
        self._alike[effect.fingerprint].remove(effect)
        if not self._alike[effect.fingerprint]:
            del self._alike[effect.fingerprint]


def digest_of(name: str, args: Mapping[str, Any]) -> str:
    try:
        encoded = orjson.dumps([name, dict(args)], option=orjson.OPT_SORT_KEYS)
    except TypeError:  # nested too deep for any tool to take
        encoded = name.encode(errors="replace")
    return hashlib.sha256(encoded).hexdigest()[:12]


def _image_bytes(answer: Answer) -> int:
    return sum(len(image.data) for image in answer.images)
