"""Asks the model for a summary, on a connection of its own, in text and as a call."""

from collections.abc import Callable, Mapping
from typing import Any

from ...values import Tokens
from .. import summary
from ..traffic import FIRST_EVENT
from . import failures
from .decode import Call, Done, Fault, SessionIs, decode
from .functions import declaration
from .items import Items
from .sender import Sender
from .setup import Setup


class SummaryRequest:
    def __init__(
        self, like: Setup, transcript: str, now: Callable[[], float], form: summary.Form
    ) -> None:
        self.ready = self.done = self.called = False
        self.wait_until: float | None = None
        """Set once all that is missing is the token count."""
        self.tokens = Tokens()
        self._transcript, self._now, self._form = transcript, now, form
        self._sender = Sender()
        self._items = Items(self._sender, now, lambda _: None)
        self._asked_again = False
        self._calls: list[Mapping[str, Any]] = []
        self._fault: str | None = None
        session = {
            "type": "realtime",
            "instructions": form.instructions,
            "output_modalities": ["text"],
            "audio": {"input": {"turn_detection": None}},
            "tools": [declaration(form.function, form.description, form.parameters)],
            "tool_choice": "required",
        }
        if reasoning := like.session.get("reasoning"):
            session["reasoning"] = reasoning
        self._sender.send("session.update", id=FIRST_EVENT, session=session)

    def take_frames(self) -> list[bytes]:
        return self._sender.take()

    def receive(self, frame: bytes) -> None:
        match event := decode(frame):
            case SessionIs(updated=True) if not self.ready:
                self.ready = True
                self._ask(self._form.request_for(self._transcript))
            case Fault():  # even a refused item, since the summary would then lack a part
                raise failures.lost_to(event, "active" if self.ready else "setup").error
            case Call():
                self._take(event)
            case Done():
                self._end(event)
            case _:
                pass

    def stop_waiting(self) -> None:
        self.wait_until, self.done = None, True

    def result(self) -> Any:
        return self._form.outcome(self._calls, self.tokens, self._fault)

    def _ask(self, text: str) -> None:
        self._items.say(text)
        self._sender.send("response.create")

    def _take(self, call: Call) -> None:
        if call.name == self._form.function and (args := call.args) is not None:
            self.called = True
            self._calls.append(args)
            self.wait_until = self._now() + summary.COUNT_WAIT

    def _end(self, done: Done) -> None:
        self.tokens += done.tokens or Tokens()
        for call in done.calls:
            self._take(call)
        if done.status == "failed":
            self._fault = f"was rejected: {done.fault.name}"
        elif done.status != "completed":
            self._fault = "was cut off"
        if self.called or self._fault or self._asked_again:
            self.stop_waiting()
        else:
            self._asked_again = True
            self._ask(self._form.reminder)
