"""Asks the model for a summary, on a connection of its own.

Live models answer in audio only, so a call is the one way to get exact text out of them. The token
count comes only with the turn's end, which the service holds back as if it were speaking.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ....tools.call import ToolCall
from ....tools.ledger import Answer
from ....vad.settings import ServerDetection
from ...core.inputs import Billed, CallsCancelled, CutOff, FunctionCall, Generated, Ready
from ...values import Tokens
from .. import summary
from . import encode
from .decode import ServerMessage, TurnComplete, UnreadableFrame, decode
from .setup import Declaration, Setup


@dataclass(eq=False, repr=False, slots=True)
class _Reply:
    """The model's answer to one request."""

    overlaps: bool = False
    """The answer before is still open, so the next interruption and end are that one's."""
    generated: bool = False
    closed: bool = False


class SummaryRequest:
    def __init__(
        self, like: Setup, transcript: str, now: Callable[[], float], form: summary.Form
    ) -> None:
        self.ready = self.done = self.called = False
        self.wait_until: float | None = None
        """Set once all that is missing is the token count."""
        self.tokens = Tokens()
        self._profile, self._now, self._form = like.profile, now, form
        self._request = form.request_for(transcript)
        # A background call closes its own turn, which brings the token count at once.
        save = Declaration(form.function, form.description, form.parameters, background=True)
        self._frames = Setup(
            model=like.model,
            profile=like.profile,
            instructions=form.instructions,
            functions=[save],
            thinking=like.thinking,
            detection=ServerDetection(),  # nothing is spoken, and some servers must have it on
        ).frames()
        self._reply, self._asked_again = _Reply(), False
        self._calls: list[Mapping[str, Any]] = []
        self._fault: str | None = None

    def take_frames(self) -> list[bytes]:
        frames, self._frames = self._frames, []
        return frames

    def receive(self, frame: bytes) -> None:
        with suppress(UnreadableFrame):
            for message in decode(frame):
                self._take(message)
        may_think_on = len(self._profile.tool_modes) == 1
        if self._reply.closed:
            self.stop_waiting()
        elif self.called or self._fault or (self._reply.generated and not may_think_on):
            self.wait_until = self.wait_until or self._now() + summary.COUNT_WAIT

    def stop_waiting(self) -> None:
        self.wait_until, self.done = None, bool(self.called or self._fault or self._asked_again)
        if not self.done:
            self._frames.append(encode.prompt(self._form.reminder))
            self._reply, self._asked_again = _Reply(overlaps=not self._reply.closed), True

    def result(self) -> Any:
        return self._form.outcome(self._calls, self.tokens, self._fault)

    def _take(self, message: ServerMessage) -> None:
        reply = self._reply
        match message:
            case Ready() if not self.ready:
                self.ready = True
                self._frames.append(encode.prompt(self._request))
            case FunctionCall(id, name, args):
                done = Answer(ToolCall(id or "", name, args), id, {"output": "Done."})
                self._frames.append(encode.tool_response(done, self._profile))
                if name == self._form.function:
                    self.called, reply.overlaps = True, False
                    self._calls.append(args)
            case CutOff() | CallsCancelled() if not reply.overlaps:
                self._fault = "was cut off"
            case Generated():
                reply.generated, reply.overlaps = True, False
            case Billed(tokens):
                self.tokens += tokens
            case TurnComplete(more_to_come, reason, tokens):
                self.tokens += tokens or Tokens()
                if reason:
                    self._fault = f"was rejected: {reason}"
                reply.closed = bool(reason) or not (more_to_come or reply.overlaps)
                reply.generated = reply.overlaps = False
            case _:
                pass
