"""The live view: the whole state of a conversation on one screen.

It is not called for each event. At each frame it drains the conversation's queue and reads the
session's levels. A call can be allowed only once its last line has been on the screen.
"""

import os
import sys
import tempfile
from collections import deque
from collections.abc import Generator
from contextlib import contextmanager
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, Vertical
from textual.content import Content
from textual.events import Print
from textual.theme import Theme
from textual.widgets import Footer, Input, Static

from ...live import (
    Event,
    Phase,
    PhaseChanged,
    Reconnected,
    Reconnecting,
    Session,
    Stalled,
    Suspended,
    TurnCompleted,
)
from ..conversation import Attached, Begun, Conversation, LineWanted, Note, Question, Typed
from ..terminal import printable
from .widgets import CallToApprove, Meter, Transcript

_FRAMES_PER_SECOND = 15
# All from the 256-colour palette: a terminal with no more rounds a bluish grey to teal.
_THEME = Theme(
    name="antiphon",
    background="#1c1c1c",
    surface="#262626",
    panel="#303030",
    foreground="#e4e4e4",
    primary="#87afd7",
    success="#87d787",
    warning="#ffd787",
    error="#ff8787",
    accent="#d7afff",
)
_PHASE_COLOURS = {
    Phase.ACTIVE: "$foreground",
    Phase.USER_SPEAKING: "$primary",
    Phase.MODEL_SPEAKING: "$success",
    Phase.INTERRUPTED: "$warning",
    Phase.TOOL_CALL_PENDING: "$accent",
    Phase.TOOL_CALL_EXECUTING: "$accent",
}
_SCROLL_KEYS = {
    "up": "scroll_up",
    "down": "scroll_down",
    "pageup": "scroll_page_up",
    "pagedown": "scroll_page_down",
    "home": "scroll_home",
    "end": "scroll_end",
}


@contextmanager
def stray_output_held() -> Generator[None]:
    """Keep what C libraries such as ALSA write to standard error off the screen, until the end.

    Textual draws on `sys.__stderr__`, which meanwhile is the terminal under another descriptor.
    """
    original = sys.__stderr__
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(2), "w", encoding="utf-8") as terminal:
        os.dup2(held.fileno(), 2)
        sys.__stderr__ = terminal  # pyright: ignore[reportAttributeAccessIssue]
        try:
            yield
        finally:
            sys.__stderr__ = original  # pyright: ignore[reportAttributeAccessIssue]
            os.dup2(terminal.fileno(), 2)
            held.seek(0)
            terminal.writelines(line.decode(errors="replace") for line in held)


class LiveView(App[None]):
    TITLE = "Antiphon"
    CSS_PATH = "live.tcss"
    AUTO_FOCUS = "Transcript"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (84, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "allow", "allow"),
        Binding("n", "refuse", "refuse"),
        *(
            Binding(key, f"read('{move}')", show=False, priority=True)
            for key, move in _SCROLL_KEYS.items()
        ),
        Binding("space", "push_to_talk", "talk"),
        Binding("m", "mute", "mute"),
        Binding("i", "interrupt", "interrupt"),
        Binding("t,enter", "type", "type"),
        Binding("escape", "stop_typing", "back"),
        Binding("q", "quit", "quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, conversation: Conversation, *, where: str, push_to_talk: bool) -> None:
        super().__init__()
        self.register_theme(_THEME)
        self.theme = _THEME.name
        self._conversation = conversation
        self._push_to_talk = push_to_talk
        self._questions: deque[Question] = deque()
        self._asking: tuple[Question, CallToApprove] | None = None
        self._phase_now = Phase.DISCONNECTED
        self._printed = ""

        self._phase = Static(id="phase")
        self._where = Static(Content(printable(where)), id="where")
        self._link = Static(id="link")
        self._microphone = Meter("Mic", "$primary", id="microphone")
        self._speaker = Meter("Speaker", "$success", id="speaker")
        self._fullness = Meter("Context", "$accent", id="context")
        self._delay = Static(id="delay")
        self._transcript = Transcript()
        self._body = Vertical(self._transcript)
        self._input = Input(placeholder="Type a turn, and press Enter", compact=True)

    def compose(self) -> ComposeResult:
        yield Horizontal(self._phase, self._where, self._link, id="status")
        yield Container(self._microphone, self._speaker, self._fullness, self._delay, id="meters")
        yield self._body
        yield self._input
        yield Footer()

    def on_mount(self) -> None:
        self._show_phase(Phase.DISCONNECTED)
        self._show_link("connecting", "$warning")
        self._show_delay(None)
        self.set_interval(1 / _FRAMES_PER_SECOND, self.catch_up)
        self.begin_capture_print(self)

    def on_print(self, message: Print) -> None:
        """Show what the agent's own code prints."""
        *lines, self._printed = (self._printed + message.text).split("\n")
        for line in filter(None, lines):
            self._transcript.note(line)

    def catch_up(self) -> None:
        """Draw what has happened since the last frame."""
        while not self._conversation.updates.empty():
            match update := self._conversation.updates.get():
                case None:
                    self.exit()
                case Note():
                    self._transcript.note(update.text)
                case Question():
                    self._questions.append(update)
                case Begun():
                    self._transcript.begin(update.turn)
                case Typed() | Attached() | LineWanted():
                    pass
                case _:
                    self._show(update)
        self._show_question()
        if session := self._conversation.session:
            microphone, speaker = session.levels
            self._microphone.show_level(microphone, off="muted" if session.muted else "")
            self._speaker.show_level(speaker, off="paused" if self._transcript.pause else "")
            self._fullness.show(share := session.usage.context_share, f"{share:.0%}")

    def _show(self, event: Event) -> None:
        self._transcript.show(event)
        match event:
            case PhaseChanged():
                self._show_phase(event.phase)
                if event.previous is Phase.SETUP_SENT and event.phase is Phase.ACTIVE:
                    self._show_link("connected", "$success")
            case Reconnected():
                self._show_link("connected", "$success")
            case Reconnecting() | Stalled() | Suspended():
                self._show_link(event.type, "$warning")
            case TurnCompleted(turn=turn) if turn.timing.delay is not None:
                self._show_delay(turn.timing.delay)
            case _:
                pass

    def _show_phase(self, phase: Phase) -> None:
        self._phase_now = phase
        colour = _PHASE_COLOURS.get(phase, "$warning")
        self._phase.update(Content.styled(f"{phase:^19}", f"bold $background on {colour}"))

    def _show_link(self, state: str, colour: str) -> None:
        self._link.update(Content.assemble(("● ", colour), state))

    def _show_delay(self, seconds: float | None) -> None:
        value = "none yet" if seconds is None else f"{seconds:.2f} s"
        self._delay.update(Content.assemble(("Delay   ", "dim"), value))

    def _show_question(self) -> None:
        if self._asking and not self._asking[0].open:
            self._asking[1].remove()
            self._asking = None
            self.refresh_bindings()
        while self._questions and not self._asking:
            if (question := self._questions.popleft()).open:
                self._asking = question, CallToApprove(question.call)
                self._body.mount(self._asking[1])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        """Offer only the keys that do something now. None shows a key dimmed."""
        shown = self._asking[1] if self._asking else None
        return {
            "allow": shown is not None and (shown.seen or None),
            "refuse": shown is not None,
            "read": shown is not None and shown.max_scroll_y > 0 and not self._input.has_focus,
            "push_to_talk": self._push_to_talk,
            "stop_typing": self._input.has_focus,
            "type": not self._input.has_focus,
        }.get(action, True)

    def action_allow(self) -> None:
        self._answer(approved=True)

    def action_refuse(self) -> None:
        self._answer(approved=False)

    def _answer(self, *, approved: bool) -> None:
        if self._asking:
            self._asking[0].answer(approved)
            self._show_question()

    def action_read(self, move: str) -> None:
        if self._asking:
            getattr(self._asking[1], move)(animate=False)

    def action_push_to_talk(self) -> None:
        # A terminal reports no key release, so one press starts and the next one sends.
        talking = self._phase_now is Phase.USER_SPEAKING
        self._conversation.do(Session.end_utterance if talking else Session.start_utterance)

    def action_mute(self) -> None:
        self._conversation.do(lambda session: session.unmute() if session.muted else session.mute())

    def action_interrupt(self) -> None:
        self._conversation.do(Session.interrupt)

    def action_type(self) -> None:
        self._input.display = True
        self._input.focus()

    def action_stop_typing(self) -> None:
        self._input.display = False
        self._transcript.focus()

    def on_input_submitted(self, message: Input.Submitted) -> None:
        if text := message.value.strip():
            self._conversation.do(lambda session: session.send_text(text))
        self._input.clear()
        self.action_stop_typing()
