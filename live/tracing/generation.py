"""What is known of one generation: when it ran, how it ended and what it cost.

It runs from its request until the last of it has been made, which is long before it has been heard.
Where the server began it unasked, no request was seen, so it runs from its first sign and has no
time to the first chunk.
"""

from dataclasses import dataclass, field

from ...tools.call import ToolCall
from ..core import inputs
from ..core.plan import Plan
from ..values import Tokens
from . import names

MAX_GAPS = 10_000


@dataclass(eq=False, slots=True)
class Share:
    """A generation's part of its turn's text. The words themselves are read from the turn."""

    characters: int = 0
    """Apart from spaces, of which the core adds some."""
    withdrawn: bool = False


@dataclass(eq=False, slots=True)
class Generation:
    turn: int | None
    plan: Plan
    results: list[ToolCall] = field(default_factory=list[ToolCall])
    """Those that it was the first to be given."""
    name: str | None = None
    optional: bool = True
    asked_at: float | None = None
    first_sign: float | None = None
    first_output: float | None = None
    made_at: float | None = None
    closed_at: float | None = None
    """When the server had done with it. Only a bill may follow."""
    reason: str = names.STOP
    error: str | None = None
    tokens: Tokens | None = None
    is_paid: bool = False
    """A bill has come since its last output."""
    gaps: list[float] = field(default_factory=list[float])
    calls: list[inputs.FunctionCall] = field(default_factory=list[inputs.FunctionCall])
    share: Share = field(default_factory=Share)
    shares: list[Share] = field(default_factory=list[Share])
    """Of all its turn's generations that have put out anything, in order."""
    _last_chunk: float | None = None
    _waits_since: float | None = None
    """For the results of its calls."""

    @property
    def began(self) -> float | None:
        return self.first_sign if self.asked_at is None else self.asked_at

    @property
    def first_chunk(self) -> float | None:
        if self.asked_at is None or self.first_output is None:
            return None
        return self.first_output - self.asked_at

    @property
    def took_place(self) -> bool:
        """A reply can be overtaken or declined before the model has begun on it."""
        return self.first_sign is not None or self.error is not None

    def ask(self, now: float, *, optional: bool) -> None:
        """On Gemini, a result draws more of the generation that made the call."""
        if self.began is None:
            self.asked_at, self.optional = now, optional
        self._waits_since = None

    def take(self, news: inputs.ReplyNews, now: float) -> None:
        match news:
            case inputs.ReplyAudio() | inputs.ReplyText() | inputs.FunctionCall():
                self._output(news, now)
            case inputs.Working():
                self.name = news.name or self.name
                self._sign(now)
            case inputs.Billed(tokens):
                self._sign(now if self.closed_at is None else self.closed_at)
                self.tokens, self.is_paid = (self.tokens + tokens if self.tokens else tokens), True
            case inputs.Generated():
                self._sign(now)
                self._finish(now, self._natural_end)
            case inputs.CutOff():
                self._finish(now, names.INTERRUPTED)
            case inputs.Ended(how="rejected" | "incomplete" as how, reason=reason):
                self._sign(now)
                self.close(now)
                # Any other reason is in the server's words, which may quote the user's.
                self.reason = names.LIMITS.get(reason or "", names.FAILED)
                self.error = how if self.reason == names.FAILED else None
            case inputs.Ended():
                self._finish(now, self._natural_end)
                self.close(now)
            case _:
                pass

    def close(self, now: float, error: str | None = None) -> None:
        """`error` is what ended its connection, which is its own only if it was under way."""
        if self._waits_since is not None:
            self._finish(self._waits_since, names.TOOL_CALL)
        if error and self.made_at is None and not (self.optional and self.first_sign is None):
            self.error = error
        self._finish(now, names.FAILED if error else names.INTERRUPTED)
        self.closed_at = now if self.closed_at is None else self.closed_at

    @property
    def _natural_end(self) -> str:
        return names.STOP if self._waits_since is None else names.TOOL_CALL

    def _output(self, part: inputs.Content, now: float) -> None:
        if self.first_output is None:
            self._sign(now)
            self.first_output = now
            self.shares.append(self.share)
        self.is_paid &= self.made_at is not None
        if isinstance(part, inputs.FunctionCall):
            self.calls.append(part)
            self._waits_since, self._last_chunk = now, None  # a tool's time is no gap in the stream
            return
        if isinstance(part, inputs.ReplyText):
            self.share.characters += 0 if part.aside else sum(map(len, part.text.split()))
            if self.plan.speaks:  # a transcript only accompanies the chunks
                return
        if self._last_chunk is not None and len(self.gaps) < MAX_GAPS:
            self.gaps.append(now - self._last_chunk)
        self._last_chunk, self._waits_since = now, None

    def _sign(self, now: float) -> None:
        self.first_sign = now if self.first_sign is None else self.first_sign

    def _finish(self, now: float, reason: str) -> None:
        if self.made_at is None:
            self.made_at, self.reason = now, reason
