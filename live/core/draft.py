"""A turn that is still being written.

Many parts learn something about a turn: the floor when its speech ended, the reception what was
said, the dispatcher how its calls went. All may read a draft, and change it only by its methods.
Changes that the application must hear of go through `Turns`.

A turn can be stopped in several ways, which are apart from each other:

    overtaken     Newer input has come. It no longer waits for its calls.
    interrupted   The user did not hear all of its reply. This is what the record shows.
    silenced      The application called `interrupt`. Nothing more of it is played, shown or run.
    blocked       A guard has stopped its reply or the user's words. It is silenced too.
    spared        The server stopped its reply for what we heard as noise, so it plays on.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from ...tools.call import ToolCall
from ...tools.definition import AnyTool
from ..values import Outcome, Source, Timing, Tokens, Turn
from .loudness import is_loud
from .plan import Plan
from .ports import OUTPUT_RATE
from .retelling import USER_BLOCKED

SILENT = "the reply's audio was silent"
NOISE = "the server took a noise for speech"
SESSION_ENDED = "the session ended"
_SILENT_REPLY_BYTES = 3 * 2 * OUTPUT_RATE


@dataclass(eq=False, repr=False, slots=True)
class Draft:
    id: int
    started_at: float
    plan: Plan
    maybe_spoken: bool = False
    """The reply came with no sign of what drew it, so a transcript may yet follow."""
    completed_at: float | None = None
    timing: Timing = field(default_factory=Timing)
    voice_stopped: float | None = None
    """With server detection, by our own listener."""
    end_is_exact: bool = True
    """If not, `timing` has only when the end of speech was noticed."""
    verdict: tuple[Outcome, str | None] | None = None
    setbacks: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))

    user_text: str = ""
    shown: str = ""
    """What the transcript events add up to. It stands in while speech is transcribed again."""
    utterances: int = 0
    """More than one if the user paused and went on before the reply was audible."""
    transcribed: int = 0
    has_gap: bool = False
    """Some of its utterances were transcribed, and some could not be."""
    words_are_final: bool = True
    """False if the server does not say whether more of the transcript is to come."""
    by_voice: bool = False
    """The model is answering speech, whether or not the server has shown any."""
    cleared: bool = False
    """The guards on the user's words have passed them all."""
    spoken_seconds: float = 0.0
    prompt: str = ""

    answered: bool = False
    unprompted: bool = False
    """The model began it on a connection that had been given no input."""
    closed: bool = False
    """The server has ended its reply, and has been sent nothing that would draw more."""
    text: str = ""
    last_part: object = None
    """Which message of which reply the text ends in."""
    aside: str = ""
    passed_text: str | None = None
    """Under a guard, only this much of the text is for the user or the record."""
    played_text: str = ""
    """Fixed when the turn completes. Until then `Playout` has it."""
    audio_bytes: int = 0
    loud: bool = False
    sources: dict[Source, None] = field(default_factory=dict[Source, None])
    usage: Tokens = field(default_factory=Tokens)

    overtaken: bool = False
    silenced: bool = False
    interrupted: bool = False
    spared: bool = False
    blocked: str | None = None
    """Why."""
    handing_over: bool = False
    """One of its calls has passed the call on, so the rest of it is for the next agent."""

    calls: dict[str, ToolCall] = field(default_factory=dict[str, ToolCall])
    calls_before_text: int = 0
    tools: Mapping[str, AnyTool] | None = None
    """The functions that it began with, if they have been replaced since."""
    background_until: float = 0.0

    # The user's side.

    @property
    def is_being_spoken(self) -> bool:
        return self.utterances > 0 and self.timing.speech_ended is None

    @property
    def awaits_transcript(self) -> bool:
        return self.transcribed < max(self.utterances, self.maybe_spoken)

    @property
    def lacks_words(self) -> bool:
        return self.has_gap or self.transcribed < self.utterances

    @property
    def words_are_blocked(self) -> bool:
        return bool(self.blocked and self.blocked.startswith(USER_BLOCKED))

    @property
    def is_blank(self) -> bool:
        """It was begun for a reply that nobody asked for, and nothing has come of that."""
        used = self.utterances or self.shown or self.answered or self.timing.speech_ended
        return self.maybe_spoken and self.completed_at is None and not used

    def typed(self, text: str) -> None:
        self.user_text = text

    def asked_for(self, prompt: str) -> None:
        self.prompt = prompt

    def begin_utterance(self) -> None:
        self.utterances += 1
        self.timing, self.voice_stopped = Timing(), None

    def end_utterance(self, at: float, *, exact: bool) -> None:
        self.time(speech_ended=at)
        self.end_is_exact = exact

    def note_voice(self, stopped: float | None) -> None:
        self.voice_stopped = stopped

    def add_speech(self, seconds: float) -> None:
        self.spoken_seconds += seconds

    def hear_afresh(self, *, unmarked: bool) -> None:
        """Its speech goes out from the start: as one utterance, or for the server to find."""
        self.user_text, self.transcribed, self.utterances = "", 0, 0 if unmarked else 1
        self.maybe_spoken |= unmarked

    def add_transcript(self, text: str, *, whole: bool) -> None:
        apart = self.transcribed < self.utterances and self.user_text and not text[:1].isspace()
        self.user_text = text if whole else self.user_text + (" " if apart else "") + text
        most = max(self.utterances, 1)
        self.transcribed = most if whole else min(self.transcribed + 1, most)

    def describe_words(self, *, has_gap: bool, final: bool) -> None:
        self.has_gap, self.words_are_final = has_gap, final

    def mark_cleared(self, cleared: bool) -> None:
        self.cleared = cleared

    def show_transcript(self) -> None:
        self.shown = self.user_text

    def run_under(self, plan: Plan) -> None:
        if plan.role != self.plan.role and not (self.text or self.audio_bytes):
            self.pass_to(plan)
        elif not self.answered:
            self.plan = plan

    def is_open_to(self, plan: Plan) -> bool:
        """Whether that agent can go on in it. A record names one agent for all of its reply."""
        another_spoke = plan.role != self.plan.role and (self.text or self.audio_bytes)
        return not (self.overtaken or another_spoke)

    def pass_to(self, plan: Plan) -> None:
        self.plan, self.tools, self.closed = plan, None, False

    def time(self, **moments: float | None) -> None:
        self.timing = replace(self.timing, **moments)

    # The model's side.

    def begin_answer(self, *, unprompted: bool, by_voice: bool = False) -> None:
        self.answered, self.closed, self.verdict = True, False, None
        self.unprompted |= unprompted
        self.by_voice |= by_voice

    def recite(self, text: str, pcm: bytes, now: float) -> None:
        """The application's own words, for which the server owes nothing."""
        self.answered = self.closed = True
        self.text = text
        if pcm:
            self.add_audio(pcm, now)

    def add_passed(self, text: str = "") -> None:
        self.passed_text = (self.passed_text or "") + text

    def set_apart(self, text: str, part: object) -> str:
        """Each part begins as if it were the first, and so may the words after a call."""
        is_new, self.last_part = part != self.last_part, part
        touches = self.text[-1:].strip() and text[:1].strip()
        follows_a_call = len(self.calls) > self.calls_before_text
        new_sentence = self.text.endswith((".", "!", "?", "…")) and text[:1].isalpha()
        return f" {text}" if (is_new and touches) or (follows_a_call and new_sentence) else text

    def add_text(self, text: str, *, aside: bool = False) -> None:
        if aside:
            self.aside += text
        else:
            self.text += text
            self.calls_before_text = len(self.calls)

    def add_audio(self, pcm: bytes, now: float) -> None:
        if not self.audio_bytes:
            self.time(first_audio_received=now)
        self.audio_bytes += len(pcm)
        self.loud = self.loud or is_loud(pcm)

    def add_sources(self, sources: Iterable[Source]) -> None:
        self.sources |= dict.fromkeys(sources)

    def bill(self, tokens: Tokens) -> None:
        self.usage += tokens

    def forget_reply(self) -> None:
        self.text, self.aside, self.audio_bytes, self.verdict = "", "", 0, None
        self.answered = self.closed = self.loud = False
        self.passed_text = None
        self.time(first_audio_received=None, first_audio_played=None)

    def close(self) -> None:
        self.closed = True

    def reopen(self) -> None:
        self.closed = False

    # Its calls.

    @property
    def has_open_calls(self) -> bool:
        return any(not call.status.finished for call in self.calls.values())

    def is_blocked(self, *, besides: str = "") -> bool:
        calls = (call for call in self.calls.values() if call.id != besides)
        return any(not (call.background or call.status.finished) for call in calls)

    def awaits_calls(self, now: float) -> bool:
        """A background call holds the turn open briefly, and only if the model has said nothing."""
        patient = now < self.background_until and not (self.text or self.audio_bytes)
        waited_for = (call for call in self.calls.values() if patient or not call.background)
        return not self.overtaken and any(not call.status.finished for call in waited_for)

    def put_call(self, call: ToolCall) -> None:
        self.calls[call.id] = call

    def await_background(self, until: float) -> None:
        self.background_until = until

    def keep_tools(self, tools: Mapping[str, AnyTool]) -> None:
        if self.tools is None:
            self.tools = tools

    # Its end.

    def overtake(self) -> None:
        self.overtaken = True

    def silence(self) -> None:
        self.silenced = True

    def block(self, why: str) -> None:
        self.blocked, self.silenced = why, True

    def hand_over(self, handing_over: bool) -> None:
        self.handing_over = handing_over

    def interrupt(self) -> None:
        self.interrupted = True
        if self.verdict == ("incomplete", NOISE):  # it was speech after all
            self.verdict = None

    def spare(self) -> None:
        self.spared = True

    def count_setback(self, kind: Literal["stall", "refusal", "overflow", "unheard"]) -> int:
        self.setbacks[kind] += 1
        return self.setbacks[kind]

    def share_stalls(self, ahead: "Draft") -> None:
        self.setbacks["stall"] = max(self.setbacks["stall"], ahead.setbacks["stall"])

    def judge(self, outcome: Outcome, reason: str | None) -> None:
        self.verdict = outcome, reason

    def complete(self, at: float, played_text: str) -> None:
        self.completed_at, self.played_text, self.overtaken = at, played_text, True

    @property
    def outcome(self) -> tuple[Outcome, str | None]:
        if self.blocked:
            return "blocked", self.blocked
        if self.verdict:
            return self.verdict
        if self.audio_bytes >= _SILENT_REPLY_BYTES and not (self.loud or self.interrupted):
            return "empty", SILENT
        return ("answered" if self.answered else "unanswered"), None

    def record(self, played_text: str) -> Turn:
        outcome, reason = self.outcome
        timing = self.timing
        if not self.end_is_exact and timing.speech_ended is not None:
            timing = replace(timing, speech_ended=self.voice_stopped)
        return Turn(
            id=self.id,
            agent=self.plan.agent.name,
            user_text=self.shown.strip() or self.user_text,
            prompt=self.prompt,
            text=(self.text or self.aside) if self.passed_text is None else self.passed_text,
            played_text=played_text,
            has_audio=self.audio_bytes > 0,
            interrupted=self.interrupted,
            tool_calls=tuple(self.calls.values()),
            usage=self.usage,
            started_at=self.started_at,
            completed_at=self.completed_at,
            outcome=outcome,
            reason=reason,
            sources=tuple(self.sources),
            timing=timing,
            settings=self.plan.settings,
        )
