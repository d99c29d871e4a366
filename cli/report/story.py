"""What happened in a recording: stretches of time, and the turns that they belong to.

Events are moments, so one pass pairs them into spans for the timeline (`_draw`) and gathers them by
turn for the transcript (`_tell`). A recording may stop anywhere: a span that is still open ends
with it, and a turn that never completed is made up from its transcript's pieces.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from ...live import (
    Closed,
    CompactionCompleted,
    CompactionStarted,
    Event,
    FailedOver,
    GuardTripped,
    HandedOff,
    Interrupted,
    ModelTranscript,
    PhaseChanged,
    PlaybackDucked,
    PlaybackPaused,
    PlaybackRestored,
    Problem,
    Reconnected,
    Reconnecting,
    SpeechEnded,
    SpeechStarted,
    Stalled,
    Suspended,
    TextSent,
    ToolAmended,
    ToolFinished,
    ToolRequested,
    ToolStarted,
    TranscriptWithdrawn,
    Turn,
    TurnAmended,
    TurnCompleted,
    Usage,
    UsageUpdated,
    UserTranscript,
)
from ...tools import ToolCall
from ..views import wording

Lane: TypeAlias = Literal["phase", "mic", "played", "tools", "session"]


@dataclass(slots=True)
class Span:
    """A stretch of a lane, or a moment if it ends as it starts."""

    lane: Lane
    kind: str
    label: str
    start: float
    end: float
    detail: str = ""
    turn_id: int | None = None


@dataclass(slots=True)
class Exchange:
    at: float
    turn: Turn
    completed: bool = False
    context_tokens: int = 0
    cut: Interrupted | None = None
    trips: list[GuardTripped] = field(default_factory=list[GuardTripped])
    agent: str | None = None
    """Who had the call at its last words, for a turn that lacks its record."""
    pauses: list[str] = field(default_factory=list[str])
    """Those after which the reply went on."""
    user_pieces: list[str] = field(default_factory=list[str])
    """Like `model_pieces`, all that is known of a turn that a crash left without its record."""
    model_pieces: list[str] = field(default_factory=list[str])
    calls: dict[str, tuple[ToolCall, Span]] = field(
        default_factory=dict[str, tuple[ToolCall, Span]]
    )


class Story:
    def __init__(self, log: Iterable[Event]) -> None:
        self.spans: list[Span] = []
        self.exchanges: dict[int, Exchange] = {}
        self.usage = Usage()
        self.end = 0.0
        self._open: dict[Hashable, Span] = {}
        self._replying: int | None = None
        self._agent: str | None = None
        for event in log:
            self.end = event.at
            self._draw(event)
            self._tell(event)
        for span in self._open.values():
            span.end = self.end
        for exchange in self.exchanges.values():
            if not exchange.completed:
                user_text, text = "".join(exchange.user_pieces), "".join(exchange.model_pieces)
                exchange.turn = replace(
                    exchange.turn, agent=exchange.agent, user_text=user_text, text=text
                )
        for span in self.spans:
            self._caption(span)

    def count(self, kind: str) -> int:
        return sum(span.kind == kind for span in self.spans)

    def _draw(self, event: Event) -> None:
        match event:
            case PhaseChanged(phase):
                self._begin("phase", event, "phase", phase.value, phase.value)
                self._end("reply", event)
                if phase is phase.MODEL_SPEAKING:
                    self._begin("reply", event, "played", "reply", "Reply").turn_id = self._replying
            case ModelTranscript():
                # A phase belongs to no turn. Its words come just before the sound, or during it.
                self._replying = event.turn_id
                if span := self._open.get("reply"):
                    span.turn_id = span.turn_id or event.turn_id
            case TurnCompleted() if event.turn_id == self._replying:
                self._replying = None
            case SpeechStarted():
                self._begin("speech", event, "mic", "speech", "Speech")
            case SpeechEnded():
                self._end("speech", event)
            case TextSent(text):
                self._mark(event, "mic", "typed", "Typed", text)
            case PlaybackDucked():
                self._begin("duck", event, "played", "duck", "Ducked")
            case PlaybackPaused():
                self._end("duck", event)
                self._begin("pause", event, "played", "pause", "Paused")
            case PlaybackRestored():
                if span := self._end("duck", event):
                    span.label += wording.verdict(event)
                if span := self._end("pause", event):
                    span.label += wording.verdict(event)
                    if exchange := self.exchanges.get(span.turn_id or 0):
                        exchange.pauses.append(wording.pause(span.start, event))
            case Interrupted(cause):
                self._end("duck", event)
                self._end("pause", event)
                kind = "closing" if cause == "closing" else "cut"
                self._mark(event, "played", kind, f"Interrupted{wording.cause(event)}")
            case Reconnecting(reason):
                self._end("suspended", event)
                if "link" not in self._open:
                    self._begin("link", event, "session", "reconnect", "Reconnect", reason)
            case Reconnected(resumed):
                self._end("suspended", event)
                if span := self._end("link", event):
                    span.label = "Reconnect, resumed" if resumed else "Reconnect, reseeded"
            case FailedOver(reason, endpoint, model):
                label = f"Failed over to {model}"
                self._mark(event, "session", "problem", label, f"At {endpoint}, after: {reason}")
            case HandedOff():
                self._mark(event, "session", "hand_off", wording.hand_off(event))
            case GuardTripped(guard):
                self._mark(event, "session", "guard", f"Guard: {guard}", wording.stopped(event))
            case Suspended(reason):
                self._end("link", event)
                self._begin("suspended", event, "session", "quiet", "Suspended", reason)
            case CompactionStarted(tokens):
                label = f"Compaction of {tokens:,} tokens"
                self._begin("compaction", event, "session", "compaction", label)
            case CompactionCompleted(success, summary):
                if span := self._end("compaction", event):
                    span.detail = summary if success else "It failed."
            case Stalled():
                self._mark(event, "session", "problem", "Stalled", "The reply is overdue.")
            case Problem(code, message):
                self._mark(event, "session", "problem", code, message)
            case Closed(error=error) if error:
                self._mark(event, "session", "problem", "Ended by an error", str(error))
            case _:
                pass

    def _tell(self, event: Event) -> None:
        match event:
            case TurnCompleted(turn) | TurnAmended(turn):
                exchange = self._exchange(turn.id, event)
                exchange.turn, exchange.completed = turn, True
                self._agent = self._agent or turn.agent
                exchange.context_tokens = exchange.context_tokens or self.usage.context_tokens
            case Interrupted(turn_id=int(turn_id)):
                self._exchange(turn_id, event).cut = event
            case GuardTripped():
                self._exchange(event.turn_id or 0, event).trips.append(event)
            case HandedOff(agent):
                self._agent = agent
            case UsageUpdated(usage):
                self.usage = usage
            case ToolRequested(call) | ToolStarted(call) | ToolFinished(call) | ToolAmended(call):
                self._call(call, event)
            case SpeechStarted(turn_id=int(turn_id)):
                self._exchange(turn_id, event)
            case UserTranscript(text) | TextSent(text):
                self._exchange(event.turn_id or 0, event).user_pieces.append(text)
            case ModelTranscript(text):
                exchange = self._exchange(event.turn_id or 0, event)
                exchange.model_pieces.append(text)
                exchange.agent = self._agent
            case TranscriptWithdrawn(role):
                exchange = self._exchange(event.turn_id or 0, event)
                (exchange.user_pieces if role == "user" else exchange.model_pieces).clear()
            case _:
                pass

    def _call(self, call: ToolCall, event: Event) -> None:
        calls = self._exchange(call.turn_id or event.turn_id or 0, event).calls
        key = (call.turn_id, call.id)
        span = calls[call.id][1] if call.id in calls else self._begin(key, event, "tools", "", "")
        span.kind, span.label = call.status.value, call.name
        span.detail = f"{wording.signature(call)} → {wording.outcome(call)}"
        calls[call.id] = call, span
        if call.status.finished:
            self._end(key, event)

    def _caption(self, span: Span) -> None:
        if span.turn_id is not None and (exchange := self.exchanges.get(span.turn_id)):
            if span.kind == "speech":
                span.detail = exchange.turn.user_text
            elif span.kind == "reply":
                turn = exchange.turn
                span.detail = f"{turn.agent}: {turn.text}" if turn.agent else turn.text

    def _exchange(self, turn_id: int, event: Event) -> Exchange:
        if turn_id not in self.exchanges:
            self.exchanges[turn_id] = Exchange(event.at, Turn(id=turn_id))
        return self.exchanges[turn_id]

    def _mark(self, event: Event, lane: Lane, kind: str, label: str, detail: str = "") -> Span:
        self.spans.append(Span(lane, kind, label, event.at, event.at, detail, event.turn_id))
        return self.spans[-1]

    def _begin(
        self, key: Hashable, event: Event, lane: Lane, kind: str, label: str, detail: str = ""
    ) -> Span:
        self._end(key, event)
        self._open[key] = self._mark(event, lane, kind, label, detail)
        return self._open[key]

    def _end(self, key: Hashable, event: Event) -> Span | None:
        if span := self._open.pop(key, None):
            span.end = event.at
        return span
