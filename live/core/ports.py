"""What the core asks of the world. Every method returns at once, and none does I/O.

`Wire` is the seam to a provider. The others are filled by the runtime, or in a test by fakes. A
typed turn that the user then talks over crosses the seam like this:

    The core calls                    The wire yields
    prompt(turn 1) -> Due(reply 1)
                                      ReplyText(1), ReplyAudio(1), ...
    cut(reply 1, heard_samples)
    overtake()
    start_speech(turn 2), audio(...)
                                      CutOff(1), Billed(1), Ended(1)
    end_speech(turn 2) -> Due(reply 2)
                                      UserText, ReplyAudio(2), ..., Generated(2), Ended(2)

Both sides follow each reply, to different ends. The wire knows how far the server has come with it,
and so what the next frame is about. The core knows what it means for its turn, and learns the
first only from inputs.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from ...tools.call import ToolCall
from ...tools.definition import AnyTool
from ...tools.image import Image
from ...tools.ledger import Answer, CallIds, Effects
from ...vad.cues import Cue
from .inputs import Input, ReplyId
from .plan import Plan

INPUT_BYTES_PER_SECOND = 2 * 16_000
OUTPUT_RATE = 24_000


class Line(NamedTuple):
    """Something that a model is told as history."""

    role: Literal["user", "model"]
    text: str
    call: ToolCall | None = None
    """The call that the text describes, for a provider that can tell it as a call."""
    speech_of: int | None = None
    """The turn whose speech the text stands in for, for a provider that has kept the sound."""
    playing: bool = False
    """A reply that the user is still hearing, so that `Wire.correct` may follow."""


class Opening(NamedTuple):
    """What a new connection starts from."""

    plan: Plan
    token: str | None = None
    """A checkpoint to resume."""
    history: Sequence[Line] = ()
    """All that the model should know, or with a token, what the checkpoint lacks."""
    open_calls: Sequence[Answer] = ()
    """With a token: calls that the server may still wait for, each with a stand-in result."""
    dismissed: Sequence[Answer] = ()
    """With a token: stand-ins that an earlier connection sent, with no sign that they arrived."""


class Due(NamedTuple):
    """A reply that the server now owes."""

    reply: ReplyId
    optional: bool = False
    """The model may choose to say nothing."""


class Wire(Protocol):
    """One connection's protocol, without the socket: values go in, frames and inputs come out.

    It is made from an `Opening`, with its setup already among its frames. The core calls it only
    between `Ready` and the end of the connection.
    """

    # For the core: the user's input. Before each, the core calls `release_calls`.

    @property
    def takes_input(self) -> bool:
        """False while the connection needs a moment to itself, which is never long."""
        ...

    def start_speech(self, turn: int) -> None:
        """With server detection this and `end_speech` only say which turn the speech belongs to."""

    def audio(self, pcm: bytes) -> None:
        """16 kHz mono PCM16."""

    def end_speech(self, turn: int) -> Due: ...
    def pause_audio(self) -> None:
        """With server detection: the microphone has stopped."""

    def prompt(self, turn: int, text: str, image: Image | None) -> Due: ...

    # What draws no reply.

    def tell(self, note: Sequence[Line] | Image) -> None: ...
    def correct(self, told: str, heard: str) -> None:
        """A line that was `playing` has been cut. Only what was heard should stay."""

    def update(self, plan: Plan) -> bool:
        """Change the settings. False means that it takes a new connection."""
        ...

    # Calls.

    def answer(self, answer: Answer, turn: int | None) -> Due | None:
        """Send a result. With a `turn`, a reaction is wanted: a new reply, or one already owed."""

    def release_calls(self) -> Sequence[str]:
        """Stop waiting for an earlier connection's calls, and return their ids."""
        ...

    # Replies.

    def expect(self, turn: int, *, optional: bool) -> Due:
        """A reply may come for this turn by itself. After `Unasked`, it is the one in hand."""
        ...

    def ask(self, turn: int) -> Due | None:
        """Have the model speak with no new input, if the protocol can."""

    def overtake(self) -> None:
        """Input is about to go that takes the place of every reply so far, cut or not."""

    def cut(self, reply: ReplyId, heard_samples: int) -> None:
        """The user hears no more of it. This may come before it begins or after it has ended."""

    def forget(self, reply: ReplyId) -> None:
        """An optional reply is no longer awaited. It needs no `Ended`."""

    def transcribed(self, turn: int) -> None:
        """The last `UserText` named no turn, and turns out to be of the newest."""

    # For the runtime. It hands each input to the core before it asks for the next.

    def receive(self, frame: bytes) -> Iterator[Input]: ...
    def tick(self) -> Iterator[Input]: ...
    def take_frames(self) -> list[bytes]: ...


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since the session began."""
        ...

    def wall_time(self) -> float: ...


class Speaker(Protocol):
    """The session's side of `antiphon.audio.Playback`."""

    @property
    def written(self) -> int: ...
    @property
    def heard(self) -> int: ...
    @property
    def audible(self) -> bool: ...
    @property
    def holding(self) -> bool: ...
    @property
    def underruns(self) -> int: ...
    def write(self, pcm: bytes) -> bool: ...
    def end(self) -> None: ...
    def cut(self) -> None: ...
    def duck(self) -> None: ...
    def pause(self) -> None: ...
    def restore(self) -> None: ...


class Detector(Protocol):
    """Our own listener, which turns the microphone's sound into cues."""

    def abandon(self) -> None:
        """Drop the utterance in hand."""

    def conclude(self) -> Sequence[Cue]:
        """The microphone has stopped: whatever waits for a verdict takes the turn."""
        ...

    def hear_again(self, pcm: bytes) -> Sequence[Cue]: ...
    def level_of(self, pcm: bytes) -> float: ...


class Tools(Protocol):
    """The session's side of `antiphon.tools.dispatcher.Dispatcher`, which documents each method.

    What becomes of a call comes back through `Conversation.call_changed` and `call_answered`.
    """

    ids: CallIds
    effects: Effects

    @property
    def awaits_approval(self) -> bool: ...
    def remember(self, calls: Iterable[ToolCall]) -> None: ...
    def submit(
        self,
        tools: Mapping[str, AnyTool],
        wire_id: str | None,
        name: str,
        args: Mapping[str, Any],
        turn_id: int,
        refusal: str | None = None,
        *,
        unprompted: bool = False,
        held: bool = False,
    ) -> ToolCall | None: ...
    def release(self, id: str, refusal: str | None) -> None: ...
    def answer_again(self, call: ToolCall, wire_id: str) -> Answer: ...
    def hear(self, turn_id: int, text: str) -> None: ...
    def cancel(self, ids: Iterable[str]) -> None: ...
    def cancel_all(self) -> None: ...
    def doubt_all(self) -> None: ...
    def begin_closing(self) -> None: ...
