"""What a session tells the application."""

from dataclasses import field
from typing import ClassVar, Literal, TypeAlias

from ..tools.call import ToolCall
from .phases import Phase
from .value_class import value_class
from .values import Settings, Tokens, Turn, Usage, Window

RestoreReason: TypeAlias = Literal["noise", "backchannel"]
InterruptCause: TypeAlias = Literal[
    "speech", "text", "application", "tool", "guard", "server", "closing"
]


@value_class(frozen=True, kw_only=True)
class Event:
    """The base of all events, which are immutable. Match on the class, or on `type`."""

    type: ClassVar[str]
    at: float
    """Seconds since `connect` was entered."""
    turn_id: int | None = None
    """The turn that the event belongs to, if any."""


@value_class(frozen=True)
class PhaseChanged(Event):
    """The session has moved from one phase to another."""

    type = "phase_changed"
    phase: Phase
    previous: Phase


@value_class(frozen=True)
class SpeechStarted(Event):
    """The user has begun to speak."""

    type = "speech_started"


@value_class(frozen=True)
class SpeechEnded(Event):
    """The user is taken to have finished speaking."""

    type = "speech_ended"


@value_class(frozen=True)
class PlaybackDucked(Event):
    """A sound may be a voice, so the reply plays more quietly."""

    type = "playback_ducked"


@value_class(frozen=True)
class PlaybackPaused(Event):
    """The reply is silent while a sound is judged. In a raw session, hold what is queued."""

    type = "playback_paused"


@value_class(frozen=True)
class PlaybackRestored(Event):
    """A duck or a pause is over, and no reply was cut."""

    type = "playback_restored"
    reason: RestoreReason | None = None
    """What the sound was. None if there was no verdict, or it was speech with no reply to stop."""


@value_class(frozen=True)
class Interrupted(Event):
    """A reply was cut. In a raw session, drop whatever of it is still queued."""

    type = "interrupted"
    cause: InterruptCause | None = None
    """None only in a recording from before causes were kept."""


@value_class(frozen=True)
class UserTranscript(Event):
    """The next piece of the user's words."""

    type = "user_transcript"
    text: str


@value_class(frozen=True)
class TextSent(Event):
    """A typed turn was sent."""

    type = "text_sent"
    text: str


@value_class(frozen=True)
class KeyPressed(Event):
    """A key of the caller's telephone. No repr or record shows which."""

    type = "key_pressed"
    key: str = field(repr=False)
    taken: bool = False
    """`read_digits` has it, so it may be part of a secret."""


@value_class(frozen=True)
class ModelTranscript(Event):
    """The next piece of the reply's words."""

    type = "model_transcript"
    text: str


@value_class(frozen=True)
class TranscriptWithdrawn(Event):
    """Forget this turn's transcript so far, of one side. Any pieces that follow replace it."""

    type = "transcript_withdrawn"
    role: Literal["user", "model"]


@value_class(frozen=True)
class ModelAudio(Event):
    """The next piece of the reply's sound, as it arrives: 24 kHz mono PCM16."""

    type = "model_audio"
    pcm: bytes = field(repr=False)


@value_class(frozen=True)
class TurnCompleted(Event):
    """A turn is over, and its reply has been heard or cut."""

    type = "turn_completed"
    turn: Turn


@value_class(frozen=True)
class TurnAmended(Event):
    """A transcript, a count of tokens or the end of a call came after its turn had completed."""

    type = "turn_amended"
    turn: Turn


@value_class(frozen=True)
class TurnStored(Event):
    """A turn is safely in the store."""

    type = "turn_stored"
    turn: Turn


@value_class(frozen=True)
class ToolRequested(Event):
    """The model has asked for a tool call."""

    type = "tool_requested"
    call: ToolCall


@value_class(frozen=True)
class ToolStarted(Event):
    """A tool's function has begun to run."""

    type = "tool_started"
    call: ToolCall


@value_class(frozen=True)
class ToolFinished(Event):
    """A tool call has ended. Its `status` says how."""

    type = "tool_finished"
    call: ToolCall


@value_class(frozen=True)
class ToolAmended(Event):
    """A call that was cancelled or timed out ran to its end anyway."""

    type = "tool_amended"
    call: ToolCall


@value_class(frozen=True)
class Reconnecting(Event):
    """The session is replacing its connection."""

    type = "reconnecting"
    reason: str


@value_class(frozen=True)
class Reconnected(Event):
    """The new connection is up."""

    type = "reconnected"
    resumed: bool
    """True if the service took the handle; false if the connection was seeded from our turns."""


@value_class(frozen=True)
class FailedOver(Event):
    """Another endpoint has taken the conversation."""

    type = "failed_over"
    reason: str
    """What went wrong at the one that had it."""
    endpoint: str
    """The new one's URL, without any credential."""
    model: str


@value_class(frozen=True)
class HandedOff(Event):
    """Another agent has the call."""

    type = "handed_off"
    agent: str | None
    previous: str | None


@value_class(frozen=True)
class GuardTripped(Event):
    """A guard has stopped a reply, or the user's words."""

    type = "guard_tripped"
    guard: str
    """The guard's name."""
    on: Literal["reply", "user"]
    text: str
    """What was stopped: the user's words, or the part of the reply that had not passed."""
    reason: str
    """That it refused the text, or why it could not pass it."""
    exception: BaseException | None = field(default=None, repr=False, compare=False)
    """What the check raised, if it did."""


@value_class(frozen=True)
class Stalled(Event):
    """A reply is overdue."""

    type = "stalled"


@value_class(frozen=True)
class Idle(Event):
    """Nothing has happened for `Standby.after` seconds."""

    type = "idle"


@value_class(frozen=True)
class Suspended(Event):
    """The session has closed its connection until it is needed again."""

    type = "suspended"
    reason: str


@value_class(frozen=True)
class HandleUpdated(Event):
    """The handle with which the conversation could be resumed has changed."""

    type = "handle_updated"
    handle: str | None = field(repr=False)
    settings: Settings = field(repr=False)


@value_class(frozen=True)
class UsageUpdated(Event):
    """The count of tokens has changed."""

    type = "usage_updated"
    usage: Usage


@value_class(frozen=True)
class CompactionStarted(Event):
    """A summary is being made, to replace old turns."""

    type = "compaction_started"
    conversation_tokens: int


@value_class(frozen=True)
class CompactionCompleted(Event):
    """The summary has been made, or has failed."""

    type = "compaction_completed"
    success: bool
    summary: str
    tokens_used: Tokens


@value_class(frozen=True)
class WindowOpened(Event):
    """The model has a new context, after a compaction or a reset."""

    type = "window_opened"
    window: Window


@value_class(frozen=True)
class ContextPinned(Event):
    """A key's value changed. Empty text unpins it."""

    type = "context_pinned"
    key: str
    text: str


@value_class(frozen=True)
class Problem(Event):
    """Something went wrong, and the session goes on."""

    type = "problem"
    code: str
    message: str
    exception: BaseException | None = field(default=None, repr=False, compare=False)
    """What the application's own code raised. `message` has only its type."""


@value_class(frozen=True)
class Closed(Event):
    """The session has ended. This is its last event."""

    type = "closed"
    reason: str
    """"closed", "hung_up", "tool", "no_input", "token_budget" or "error"."""
    error: Exception | None
