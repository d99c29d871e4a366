"""A turn that is still being written."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...tools import ToolCall
from ...tools.definition import AnyTool
from ..providers.gemini.encode import Line
from ..values import Outcome, Settings, Source, Timing, Tokens, Turn
from .heard_text import Hearing
from .substance import is_loud

SILENT = "the reply's audio was silent"
_SILENT_REPLY_BYTES = 3 * 48_000


@dataclass(eq=False, slots=True)
class Draft:
    id: int
    started_at: float
    settings: Settings
    completed_at: float | None = None
    timing: Timing = field(default_factory=Timing)

    user_text: str = ""
    shown: str = ""
    """What the transcript events add up to. It stands in while speech is transcribed again."""
    utterances: int = 0
    """More than one if the user paused and went on before the reply was audible."""
    transcribed: int = 0
    stream_position: int = 0
    """How far the microphone's stream had come when it was typed."""
    spoken_seconds: float = 0.0
    maybe_spoken: bool = False
    """The reply came with no sign of what drew it, so a transcript may yet follow."""
    unprompted: bool = False
    """The model began it on a connection that had been given no input."""
    overtaken: bool = False
    """The conversation has moved on: the turn no longer waits for its calls."""

    cut: bool = False
    """The application has interrupted it: nothing more of it is played, shown or run."""
    tools: Mapping[str, AnyTool] | None = None
    """The functions that it began with, if they have been replaced since."""

    answered: bool = False
    closed: bool = False
    """The server has ended its reply, and has been sent nothing that would draw more."""
    text: str = ""
    written: str = ""
    """Text parts, which stand for the reply's words only if no transcript comes."""
    hearing: Hearing = field(default_factory=Hearing)
    whole: bool = False
    """All the audio for the text so far has arrived."""
    audio_bytes: int = 0
    loud: bool = False
    interrupted: bool = False
    spared: bool = False
    """The server interrupted the reply for what we heard as noise, so it plays on."""
    calls: dict[str, ToolCall] = field(default_factory=dict[str, ToolCall])
    results_told: list[Line] = field(default_factory=list[Line])
    """Results that were put into words to draw its reply."""
    background_until: float = 0.0
    sources: dict[Source, None] = field(default_factory=dict[Source, None])
    usage: Tokens = field(default_factory=Tokens)
    measured: bool = False
    """The server has reported the size of the context with this turn in it."""
    verdict: tuple[Outcome, str | None] | None = None
    stalls: int = 0
    refusals: int = 0
    overflows: int = 0
    settled_at: float | None = None
    """Since when nothing but a transcript has been missing."""

    def add_transcript(self, piece: str) -> None:
        if self.transcribed < self.utterances and self.user_text and not piece[0].isspace():
            piece = " " + piece
        self.transcribed = min(self.transcribed + 1, max(self.utterances, 1))
        self.user_text += piece

    def hear_afresh(self, utterances: int) -> None:
        """The speech is being sent from its start, and will be transcribed from there."""
        self.user_text, self.transcribed, self.utterances = "", 0, utterances

    def add_audio(self, pcm: bytes) -> None:
        self.audio_bytes += len(pcm)
        self.loud = self.loud or is_loud(pcm)

    def forget_reply(self) -> None:
        self.text, self.written, self.hearing, self.audio_bytes = "", "", Hearing(), 0
        self.answered = self.closed = self.loud = False
        self.verdict = None
        self.timing = Timing()

    @property
    def awaits_transcript(self) -> bool:
        return self.transcribed < max(self.utterances, self.maybe_spoken)

    @property
    def has_open_calls(self) -> bool:
        return any(not call.status.finished for call in self.calls.values())

    @property
    def is_blocked(self) -> bool:
        return any(not (call.background or call.status.finished) for call in self.calls.values())

    def awaits_calls(self, now: float) -> bool:
        """A background call holds the turn open briefly, and only if the model has said nothing."""
        patient = now < self.background_until and not (self.text or self.audio_bytes)
        waited_for = (call for call in self.calls.values() if patient or not call.background)
        return not self.overtaken and any(not call.status.finished for call in waited_for)

    def record(self, position: int) -> Turn:
        """The turn as it stands when playback has reached `position`."""
        outcome, reason = self.outcome
        return Turn(
            id=self.id,
            user_text=self.shown.strip() or self.user_text,
            text=self.text or self.written,
            played_text=self.hearing.text_at(position, whole=self.whole),
            has_audio=self.audio_bytes > 0,
            interrupted=self.interrupted,
            tool_calls=tuple(self.calls.values()),
            usage=self.usage,
            started_at=self.started_at,
            completed_at=self.completed_at,
            outcome=outcome,
            reason=reason,
            sources=tuple(self.sources),
            timing=self.timing,
            settings=self.settings,
        )

    @property
    def outcome(self) -> tuple[Outcome, str | None]:
        if self.verdict:
            return self.verdict
        if self.audio_bytes >= _SILENT_REPLY_BYTES and not (self.loud or self.interrupted):
            return "empty", SILENT
        return ("answered" if self.answered else "unanswered"), None
