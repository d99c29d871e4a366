"""What a provider tells the core: one small value for each thing that can happen on a connection.

Services differ in their words, and in what they leave unsaid. A provider fills those gaps, so the
core can rely on two things whichever service is behind it:

* Every piece of a reply bears the reply's id. One turn can draw several replies: one that calls a
  tool, and one that speaks of the result.
* Every reply gets one `Ended`. If the server leaves it out after a reply has been generated, cut
  off or overtaken, the provider supplies it within seconds. A reply that simply stops is a stall,
  which the core notices. Before the end comes `Generated` if the reply is whole, or `CutOff` if
  it was stopped, by whichever side.

No one service needs all of these inputs, or all of their fields.
"""

from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import Any, Literal, TypeAlias

from ..errors import LinkError
from ..value_class import value_class
from ..values import Source, Tokens

ReplyId: TypeAlias = int
"""Positive, and unique on its connection."""
NO_REPLY: ReplyId = 0
SEED = 0
"""In place of a turn's id: the history that a connection was opened with."""
MALFORMED = "MALFORMED"
"""In the reason for a rejection, it blames the model's reply, and not the question."""


class Cause(Enum):
    """Why a connection ended, as far as that decides what to do next."""

    DROPPED = auto()
    IDLE = auto()
    REFUSED = auto()
    """Fatal at setup. The same words may also end healthy calls at random."""
    BAD_INPUT = auto()
    CONTEXT_FULL = auto()
    STALE_CHECKPOINT = auto()
    EXPIRED = auto()
    """The credential has."""
    RATE_LIMIT = auto()
    QUOTA = auto()
    DENIED = auto()
    """About the account, the key or the place. Like a spent quota, no retry cures it."""
    ADAPTED = auto()
    """The provider has learnt how this server differs, and a fresh connection will work."""


# The connection.


@value_class()
class Ready:
    """The server has accepted the plan."""


@value_class()
class Leaving:
    """The connection will not last. Leave it at the first quiet moment, and at `by` in any case."""

    by: float


@value_class()
class Lost:
    error: LinkError
    cause: Cause


@value_class()
class Failing:
    """The service keeps failing replies by its own fault, so another endpoint would do better."""

    reason: str


@value_class()
class Checkpoint:
    """A point from which another connection can resume the conversation."""

    token: str | None
    """None: there is no such point now, so the last one is behind."""
    unconfirmed: Collection[int] = ()
    """The turns, and `SEED`, that were sent on this connection and are not known to be in it."""
    exact: bool = False
    """The server has said what it includes, so it does lack the unconfirmed."""


@value_class()
class UpdateRefused:
    """The server has turned down a new plan, and left the connection open."""

    origin: str
    """Of that plan."""
    reason: str


@value_class()
class Limited:
    """The service's word on a rate limit."""

    notice: str


@value_class()
class Trouble:
    """A fault that the conversation survives. It becomes a `problem` event."""

    code: str
    message: str


# The user, as the server hears them.


@value_class()
class SpeechBegan:
    pass


@value_class()
class SpeechOver:
    offset: float | None = None
    """Seconds into the audio sent on this connection."""


@value_class()
class UserText:
    text: str
    turn: int | None = None
    """None if the server does not say which speech it is of."""
    whole: bool = False
    """It is all of the turn's speech, and replaces the pieces that came before."""
    provisional: bool = False
    """The whole is yet to come, so nothing is to be approved on the strength of this."""
    has_gap: bool = False
    """No words will come for a part of the speech."""


# A reply.


@value_class()
class Unasked:
    """The model has begun to speak unprompted. If the core wants that, it calls `Wire.expect`."""


@value_class()
class ReplyAudio:
    pcm: bytes
    """24 kHz mono PCM16, in whole samples."""
    reply: ReplyId = NO_REPLY


@value_class()
class ReplyText:
    text: str
    reply: ReplyId = NO_REPLY
    aside: bool = False
    """Written beside the audio. It stands for the reply's words only if no transcript comes."""
    part: str = ""
    """Names one of several messages in a reply, each of which begins as if it were the first."""


@value_class()
class FunctionCall:
    """Whole, and once on a connection."""

    id: str | None
    name: str
    args: Mapping[str, Any]
    reply: ReplyId = NO_REPLY


@value_class()
class Sources:
    sources: tuple[Source, ...]
    reply: ReplyId = NO_REPLY


@value_class()
class Billed:
    tokens: Tokens
    reply: ReplyId = NO_REPLY
    one_round: bool = False
    """It counts the context once, even if the reply made calls."""


@value_class()
class Working:
    """The reply has nothing to show yet, but has not stalled."""

    reply: ReplyId
    name: str | None = None
    """The service's own id for it, which its logs and its support go by."""


@value_class()
class Hesitating:
    """The model takes the user to have more to say, so this reply may never come."""

    reply: ReplyId = NO_REPLY


@value_class()
class Generated:
    """All of the reply has arrived."""

    reply: ReplyId = NO_REPLY


@value_class()
class CutOff:
    """The server has stopped the reply. This may come after `Ended`."""

    reply: ReplyId = NO_REPLY
    mistaken: bool = False
    """What came under this id was the end of something earlier. The true reply is yet to come."""


@value_class()
class Ended:
    reply: ReplyId
    how: Literal["done", "continues", "declined", "rejected", "incomplete"] = "done"
    """`continues`: the model will go on in another reply, unasked."""
    reason: str | None = None


# Calls.


@value_class()
class CallsCancelled:
    ids: tuple[str, ...]
    """The server's."""


@value_class()
class ResultsIgnored:
    """The connection will take no result for these calls of an earlier one."""

    ids: tuple[str, ...]
    """Ours: each is a `ToolCall.id`."""


Content: TypeAlias = ReplyAudio | ReplyText | FunctionCall
ReplyNews: TypeAlias = (
    Content | Sources | Billed | Working | Hesitating | Generated | CutOff | Ended
)
LinkNews: TypeAlias = (
    Ready | Leaving | Lost | Failing | Checkpoint | UpdateRefused | Limited | Trouble
)
UserNews: TypeAlias = SpeechBegan | SpeechOver | UserText
Input: TypeAlias = LinkNews | UserNews | Unasked | ReplyNews | CallsCancelled | ResultsIgnored
