"""The conversation as lines of text: words on standard output, all else on standard error."""

import re
from typing import TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console

from ...live import (
    Closed,
    Event,
    HandedOff,
    Interrupted,
    ModelTranscript,
    PhaseChanged,
    PlaybackPaused,
    PlaybackRestored,
    TextSent,
    ToolFinished,
    ToolStarted,
    TranscriptWithdrawn,
    Turn,
    TurnCompleted,
    UserTranscript,
)
from ..terminal import printable
from . import wording

_STYLES = {
    "You": "bold cyan",
    "Agent": "bold green",
    "Tool": "bold magenta",
    "Prompt": "bold yellow",
}
_LABEL_WIDTH = 7
_CLOCK_WIDTH = 8


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError(32, "Broken pipe")


class PlainView:
    def __init__(self, out: TextIO, *, timeline: bool = False) -> None:
        """With `timeline`, every line has its time, and the phases are shown too."""
        self._out = _Console(file=out, highlight=False)
        self._err = _Console(stderr=True, highlight=False)
        self._timeline = timeline
        self._label_width = _LABEL_WIDTH
        """It grows to fit an agent's name."""
        self._agent = "Agent"
        self._prompts: dict[int | None, str] = {}
        """Of open turns. Each is emptied once it has been shown."""
        self._speaker: tuple[str, int | None] | None = None
        """Whose line is still open, and in which turn."""
        self._column = 0
        self._paused_at: float | None = None
        self._cuts: dict[int | None, Interrupted] = {}

    def begin(self, turn: Turn) -> None:
        self._name(turn.agent)
        if turn.prompt:
            self._prompts[turn.id] = turn.prompt

    def show(self, event: Event) -> None:
        if prompt := self._prompt_before(event):
            self._line(event, "Prompt", prompt)
        match event:
            case UserTranscript():
                self._stream(event, "You", event.text)
            case ModelTranscript():
                self._stream(event, "Agent", event.text)
            case TranscriptWithdrawn(role):  # what is printed cannot be taken back
                what = "Heard again:" if role == "user" else "That reply was dropped unheard."
                self._line(event, "", what, "dim")
            case TextSent():
                self._line(event, "You", event.text)
            case ToolStarted(call=call) if call.background:
                self._line(event, "Tool", f"{wording.signature(call)} started")
            case ToolFinished(call=call):
                self._line(event, "Tool", f"{wording.signature(call)} → {wording.outcome(call)}")
            case HandedOff():
                self._name(event.agent)
                self._line(event, "", f"{wording.hand_off(event)}.", "dim")
            case PhaseChanged() if self._timeline:
                self._line(event, "", f"· {event.phase}", "dim")
            case PlaybackPaused():
                self._paused_at = event.at
                if self._timeline:
                    self._line(event, "", "· paused", "dim")
            case PlaybackRestored() if self._paused_at is not None:
                pause, self._paused_at = wording.pause(self._paused_at, event), None
                self._line(event, "", f"Paused {pause}, and went on.", "dim")
            case Interrupted():
                self._paused_at, self._cuts[event.turn_id] = None, event
            case TurnCompleted(turn=turn):
                cause = wording.cause(self._cuts.pop(turn.id, None))
                if turn.interrupted and turn.text and turn.outcome != "blocked":
                    heard = turn.played_text.strip()
                    when = f"after “{heard}”" if heard else "before a word."
                    self._line(event, "", f"Interrupted{cause} {when}", "yellow")
                elif shortfall := wording.shortfall(turn):
                    self._line(event, "", shortfall, "yellow")
                elif self._speaker and self._speaker[1] == turn.id:
                    self._end_line()
            case Closed():
                self._end_line()
            case _:
                if notice := wording.notice(event):
                    self.note(notice)

    def note(self, text: str) -> None:
        self._end_line()
        self._err.out(printable(text), style="dim")

    def _name(self, agent: str | None) -> None:
        self._agent = printable(wording.speaker(agent, "Agent"))
        self._label_width = max(self._label_width, cell_len(self._agent) + 2)

    def _prompt_before(self, event: Event) -> str:
        if isinstance(event, TurnCompleted):
            return self._prompts.pop(event.turn.id, event.turn.prompt)
        if prompt := self._prompts.get(event.turn_id, ""):
            self._prompts[event.turn_id] = ""
        return prompt

    @property
    def _indent(self) -> int:
        return self._label_width + _CLOCK_WIDTH * self._timeline

    def _line(self, event: Event, label: str, text: str, style: str = "") -> None:
        self._begin_line(event, label)
        self._write(text, style)
        self._end_line()

    def _stream(self, event: Event, label: str, text: str) -> None:
        if self._speaker != (label, event.turn_id):
            if not (text := text.lstrip()):
                return
            self._begin_line(event, label)
        self._write(text)

    def _begin_line(self, event: Event, label: str) -> None:
        self._end_line()
        if self._timeline:
            self._out.out(f"{event.at:.1f}  ".rjust(_CLOCK_WIDTH), style="dim", end="")
        shown = self._agent if label == "Agent" else label
        self._out.out(set_cell_size(shown, self._label_width), style=_STYLES.get(label), end="")
        self._speaker, self._column = (label, event.turn_id), self._indent

    def _write(self, text: str, style: str = "") -> None:
        """Add to the open line. In a terminal it wraps between words, under its own start."""
        wrapped = ""
        for word in re.findall(r" *[^ ]+| +", printable(text)):
            full = self._column + cell_len(word) >= self._out.width
            if full and word.startswith(" ") and self._out.is_terminal:
                wrapped += "\n" + " " * self._indent
                word, self._column = word.lstrip(), self._indent
            wrapped += word
            self._column += cell_len(word)
        self._out.out(wrapped, style=style, end="")

    def _end_line(self) -> None:
        if self._speaker:
            self._out.out()
            self._speaker = None
