"""The parts of the live view. Words go in as `Content`, never as markup."""

import math
from dataclasses import replace

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from ...live import (
    Event,
    GuardTripped,
    HandedOff,
    Interrupted,
    ModelTranscript,
    PlaybackPaused,
    PlaybackRestored,
    TextSent,
    ToolAmended,
    ToolFinished,
    ToolRequested,
    ToolStarted,
    TranscriptWithdrawn,
    Turn,
    TurnAmended,
    TurnCompleted,
    UserTranscript,
)
from ...tools import CallStatus, ToolCall
from ..terminal import printable
from . import wording

MAX_ENTRIES = 100
"""Turns and notes kept on the screen. The store has the rest."""

_LABEL_WIDTH = 8
_FLOOR_DB = -60
_STATUS_COLOURS = {
    CallStatus.PENDING: "$warning",
    CallStatus.EXECUTING: "$warning",
    CallStatus.COMPLETED: "$success",
}


class Meter(Widget):
    def __init__(self, label: str, colour: str, *, id: str) -> None:
        super().__init__(id=id)
        self._label = label
        self._colour = colour
        self.share = 0.0
        self.caption = ""

    def show(self, share: float, caption: str = "") -> None:
        share = round(min(1.0, max(0.0, share)), 2)
        if (share, caption) != (self.share, self.caption):
            self.share, self.caption = share, caption
            self.refresh()

    def show_level(self, rms: float, *, off: str = "") -> None:
        """`off` says why there is no sound to measure."""
        if off:
            self.show(0, off)
        else:
            # In decibels, and slow to fall, or the eye would see only flicker.
            level = 1 - 20 * math.log10(max(rms, 1e-9)) / _FLOOR_DB
            self.show(max(level, self.share - 0.1))

    def render(self) -> Content:
        label, caption = f"{self._label:<8}", self.caption and f" {self.caption}"
        width = max(0, self.size.width - len(label) - len(caption))
        filled = round(self.share * width)
        return Content.assemble(
            (label, "dim"),
            ("━" * filled, self._colour),
            ("━" * (width - filled), "$foreground 15%"),
            (caption, "bold $warning" if self.caption in ("muted", "paused") else ""),
        )


class Row(HorizontalGroup):
    """A label, and words that wrap beside it. It is hidden while there are none."""

    def __init__(self, label: str) -> None:
        self.label, self._words = Static(label, classes="label"), Static(classes="words")
        super().__init__(self.label, self._words, classes=label.lower())
        self.display = False

    def show(self, words: Content) -> None:
        self.display = bool(words)
        self._words.update(words)


class Exchange(VerticalGroup):
    """One turn, built up from its events until its record arrives."""

    def __init__(self, turn_id: int) -> None:
        super().__init__()
        self.turn = Turn(id=turn_id)
        self._user, self._tools, self._agent = Row("You"), Row("Tool"), Row("Agent")
        self.cut: Interrupted | None = None
        self._pauses: list[str] = []
        self._prompt, self._guard, self._paused = Row("Prompt"), Row("Guard"), Row("Paused")
        self._trips: list[GuardTripped] = []
        self._rows = self._prompt, self._user, self._tools, self._agent, self._guard, self._paused

    def compose(self) -> ComposeResult:
        yield from self._rows

    def set_label_width(self, width: int) -> None:
        for row in self._rows:
            row.label.styles.width = width

    def add_trip(self, trip: GuardTripped) -> None:
        self._trips.append(trip)
        self._guard.show(Content("\n".join(printable(wording.stopped(t)) for t in self._trips)))
        self.show(self.turn)

    def add_pause(self, words: str) -> None:
        self._pauses.append(words)
        self._paused.show(Content(", ".join(self._pauses)))

    def show(self, turn: Turn) -> None:
        self.turn = turn
        unheard = wording.unheard(turn).lstrip()
        interrupted = f"interrupted{wording.cause(self.cut)}"
        remark = interrupted if turn.interrupted and turn.text else wording.shortfall(turn)
        if self._trips:
            remark = None  # its own row says more
        reply = Content.assemble(
            printable(turn.text.removesuffix(unheard).lstrip()),
            (printable(unheard), "dim italic strike"),
        )
        if remark:
            reply += Content.assemble(" " if reply else "", (printable(remark), "$warning"))
        self._agent.label.update(Content(_label(turn.agent)))
        self._prompt.show(Content(printable(turn.prompt)))
        self._user.show(Content(printable(turn.user_text.strip())))
        self._tools.show(Content("\n").join(_call_line(call) for call in turn.tool_calls))
        self._agent.show(reply)


def _label(agent: str | None) -> str:
    return printable(wording.speaker(agent, "Agent"))


def _call_line(call: ToolCall) -> Content:
    return Content.assemble(
        printable(wording.signature(call)),
        (" → ", "dim"),
        (printable(wording.outcome(call)), _STATUS_COLOURS.get(call.status, "$error")),
    )


class CallToApprove(VerticalScroll, can_focus=False):
    """One call that awaits an answer. If it does not fit, it scrolls and says how much is left.

    It never takes the focus: a "y" in a turn that is being typed would then allow the call.
    """

    def __init__(self, call: ToolCall) -> None:
        signature = printable(wording.signature(call))
        self._words = Static(Content.assemble("Allow ", (signature, "bold"), "?"))
        super().__init__(self._words)
        self.seen = False
        """Whether its last line has been on the screen."""

    def on_mount(self) -> None:
        for changing in "scroll_y", "virtual_size":
            self.watch(self, changing, self.on_resize, init=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self._take_stock)

    def _take_stock(self) -> None:
        if not (self._words.size.height and self.size.height):  # it has not been drawn
            return
        above = round(self.scroll_y)
        below = max(0, self._words.size.height - self.size.height - above)
        self.border_title = f"↑ {_lines(above)}" if above else None
        self.border_subtitle = f"↓ {_lines(below)}: press ↓ or Page Down" if below else None
        self.seen |= not below
        self.refresh_bindings()


def _lines(count: int) -> str:
    return f"{count} more line{'s' * (count > 1)}"


class Transcript(VerticalScroll):
    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[object, Widget] = {}
        self.pause: PlaybackPaused | None = None
        """The one that is in force."""
        self._agent: str | None = None
        self._label_width = _LABEL_WIDTH

    def begin(self, turn: Turn) -> None:
        self._give_call_to(turn.agent)
        if turn.prompt:
            shown = self._exchange(turn.id)
            shown.show(replace(shown.turn, prompt=turn.prompt))

    def note(self, text: str) -> None:
        self._add(object(), Static(Content(printable(text)), classes="note"))

    def show(self, event: Event) -> None:
        match event:
            case UserTranscript() | TextSent():
                shown = self._exchange(event.turn_id)
                shown.show(replace(shown.turn, user_text=shown.turn.user_text + event.text))
            case ModelTranscript():
                shown = self._exchange(event.turn_id)
                text = shown.turn.text + event.text
                shown.show(replace(shown.turn, text=text, agent=self._agent))
            case TranscriptWithdrawn(role):
                shown = self._exchange(event.turn_id)
                turn = shown.turn
                shown.show(
                    replace(turn, user_text="") if role == "user" else replace(turn, text="")
                )
            case ToolRequested() | ToolStarted() | ToolFinished() | ToolAmended():
                shown = self._exchange(event.turn_id)
                calls = {call.id: call for call in (*shown.turn.tool_calls, event.call)}
                shown.show(replace(shown.turn, tool_calls=tuple(calls.values())))
            case PlaybackPaused():
                self.pause = event
            case PlaybackRestored() if self.pause:
                if isinstance(shown := self._entries.get(self.pause.turn_id), Exchange):
                    shown.add_pause(wording.pause(self.pause.at, event))
                self.pause = None
            case Interrupted():
                self.pause = None
                shown = self._exchange(event.turn_id)
                shown.cut = event
                shown.show(shown.turn)
            case GuardTripped():
                self._exchange(event.turn_id).add_trip(event)
            case HandedOff():
                self._give_call_to(event.agent)
                self.note(f"{wording.hand_off(event)}.")
            case TurnCompleted() | TurnAmended():
                self._make_room_for(event.turn.agent)
                self._exchange(event.turn.id).show(event.turn)
            case _:
                if notice := wording.notice(event):
                    self.note(notice)

    def _give_call_to(self, agent: str | None) -> None:
        self._agent = agent
        self._make_room_for(agent)

    def _make_room_for(self, agent: str | None) -> None:
        if (width := cell_len(_label(agent)) + 2) > self._label_width:
            self._label_width = width
            for entry in self._entries.values():
                if isinstance(entry, Exchange):
                    entry.set_label_width(width)

    def _exchange(self, turn_id: int | None) -> Exchange:
        if not isinstance(exchange := self._entries.get(turn_id), Exchange):
            self._add(turn_id, exchange := Exchange(turn_id or 0))
            exchange.set_label_width(self._label_width)
        return exchange

    def _add(self, key: object, entry: Widget) -> None:
        self._entries[key] = entry
        self.mount(entry)
        if len(self._entries) > MAX_ENTRIES:
            self._entries.pop(next(iter(self._entries))).remove()

    def on_mount(self) -> None:
        self.anchor()
