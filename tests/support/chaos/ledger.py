"""To judge the client, someone else has to know what happened. This is that account.

Everything that the model should know is one word, a marker, which can be found wherever it ends
up and however the client words what is around it:

    U7    the user's seventh input         A7    the answer to it, if it needs no tool
    J7    the job that it asks a tool for  R7x1  the result of that job's first run
    N3    the third note                   G7x1  the model's word that it has got that result
    Pa2   the second value of pin `a`      F7    the model's word that the job gave no result
    Q4    the application's prompt         B4    the answer to it
    S5    the application's exact words    H7    the hand-off that U7 asks for
    O7    what the old agent would say, if it were asked to go on after that
"""

import asyncio
import itertools
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

ENDPOINT_KEYS = {"A": "SECRET-of-endpoint-A", "B": "SECRET-of-endpoint-B"}
TOOL_KEY = "SECRET-in-a-url"
AGENTS = "desk", "billing", "closed"
GUARDED = "zebra", "quartz"
"""A guard stops the two together, and neither may be let out."""
PATIENCE = 600
UNSENT = "a call that the model has made, and the server has yet to send"
UNRECORDED = "a call that was open when its process ended, which a failing disk could not record"

_MARKER = re.compile(r"\b(?:[UAJNFQBSHO]\d+|[RG]\d+x\d+|P[a-z]\d+)\b")
_UNKNOWN = re.compile(r"\bJ(\d+)\b(?:(?!\bJ\d).)*?(?:unknown|may or may not)", re.IGNORECASE)


def markers(text):
    return _MARKER.findall(text)


def number_of(marker):
    return int(re.search(r"\d+", marker)[0])


def unknown_jobs(text):
    """The jobs whose outcome a text says is not known."""
    return {int(number) for number in _UNKNOWN.findall(text)}


@dataclass
class Fact:
    """Something that the model is to know from `moment` on."""

    moment: int
    durable: bool = False


@dataclass
class Run:
    """One side effect."""

    result: str
    process: int
    began_at: float
    asked_at: int
    """The moment of the newest call for its job."""
    reacted_to: bool = False


@dataclass
class Job:
    """A tool with its arguments. However often the model calls it, the user wants it once."""

    number: int
    tool: str
    runs: list[Run] = field(default_factory=list)
    calls: int = 0
    asked_at: int = 0
    withdrawn: bool = False
    """A call was cancelled or timed out, so the result is due only if the model asks again."""


@dataclass
class Request:
    """One input of the user's."""

    number: int
    job: Job | None
    process: int
    moment: int
    horizon: int
    """The last quiet moment before it. The reply must rest on all that was known by then."""
    stale_result: str | None = None
    """The user has heard of this result and wants the job done again, so it will not do."""
    needs_answer: bool = True
    may_be_lost: bool = False
    in_a_turn: bool = False
    transcripts_owed: int = 0
    """A server has heard it, and the client never got the words: it can only have the sound."""
    in_a_wordless_turn: bool = False
    sound_is_useless: bool = False
    """A summary, or a protocol that takes no sound as history, has had to stand for it."""
    hand_off: str | None = None
    """The agent that it asks for."""
    forbidden: bool = False
    spoken_in: int | None = None
    """The id of the turn in which the events last had it begin."""
    stopped_at: int | None = None
    """The moment at which a guard stopped it."""


@dataclass
class Direction:
    """A prompt, or exact words."""

    marker: str
    moment: int
    urgent: bool = False
    protected: bool = False
    sent: bool = False
    in_a_turn: bool = False
    may_be_lost: bool = False

    @property
    def text(self):
        return f"{self.marker} is said."


class Ledger:
    def __init__(self):
        self.trace = []
        self.breaches = []
        """Of promises: which one, how, and at which line of the trace."""
        self.seen = Counter()
        self.process = 0
        self.deaths = {}
        """The moment at which each earlier process ended."""
        self.requests = {}
        self.jobs = {}
        self.directions = {}
        self.agents = [(AGENTS[0], Fact(0, durable=True))]
        """The name of each that has had the call."""
        self.is_new_agent = False
        """One has been handed the call, and has shown no sign of life yet."""
        self.blocking_calls = set()
        """The ids of those that the events show as open."""
        self.facts = {}
        self.heard = []
        """The markers that the model has been heard to say."""
        self.unseen_calls = set()
        """Ids that the client has shown no sign of. Lost, such a call swallows the next input."""
        self.call_numbers = itertools.count(1)
        self.calling_for = None
        """The request that the model's newest call is about."""
        self.half_heard = set()
        """Words that a cut fell in. With no timings, the two sides may differ on these."""
        self.handles = {}
        """The endpoint that issued each."""
        self.set_up_at = None
        """The endpoint at which the client has last set the conversation up."""
        self._cues = defaultdict(asyncio.Event)

    @property
    def moment(self):
        return len(self.trace)

    @property
    def now(self):
        return asyncio.get_running_loop().time()

    @property
    def newest(self):
        return self.requests.get(len(self.requests))

    def write(self, who, what):
        self.trace.append(f"{self.now:8.3f} {who:<9} {what}")

    def breach(self, promise, how):
        if all(how != earlier for _, earlier, _ in self.breaches):
            self.write("BREACH", f"{promise}: {how}")
            self.breaches.append((promise, how, self.moment))

    def called(self, marker):
        """A server has sent a call for this job, or with none, for a hand-off."""
        if marker is None:
            return None
        job = self.jobs[number_of(marker)]
        job.calls, job.asked_at = job.calls + 1, self.moment
        return job

    def learn(self, marker):
        if marker[0] != "U" or self.requests[number_of(marker)].stopped_at is None:
            self.facts.setdefault(marker, Fact(self.moment))

    def stop(self, request):
        request.stopped_at, request.needs_answer, request.may_be_lost = self.moment, False, True
        self.facts.pop(f"U{request.number}", None)

    def make_durable(self, moment):
        for fact in (*self.facts.values(), *(fact for _, fact in self.agents)):
            fact.durable |= fact.moment <= moment

    def lose_what_is_not_durable(self):
        self.facts = {marker: fact for marker, fact in self.facts.items() if fact.durable}
        for _, fact in self.agents:
            fact.moment = fact.moment if fact.durable else math.inf

    def abandon_open_requests(self):
        """The application has ended the open turns, with whatever they had not yet delivered."""
        for request in self.requests.values():
            if not request.in_a_turn:
                request.needs_answer, request.may_be_lost = False, True
        if self.newest and self.newest.hand_off:  # its answer may be in a turn of its own
            own = (m for m in self.heard if m[0] in "AGF" and number_of(m) == self.newest.number)
            self.newest.needs_answer &= any(own)
        self.abandon_open_directions()

    def abandon_open_directions(self):
        for direction in self.directions.values():
            direction.may_be_lost |= not direction.in_a_turn

    def go_on_without_sound(self):
        for request in self.requests.values():
            request.sound_is_useless |= request.transcripts_owed > 0

    def cue(self, name):
        """Something has happened that a fault may have been waiting for."""
        self.seen[name] += 1
        if event := self._cues.pop(name, None):
            event.set()

    async def next(self, cue):
        await self._cues[cue].wait()
