"""Stored sessions as text for a terminal, and as Markdown."""

import html
import re
from collections import deque
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TypeAlias

from ..live import SessionInfo, StoredSession, Turn
from ..tools import ToolCall
from .characters import shortened
from .terminal import printable
from .views import wording

_TITLE_LENGTH = 48
_ID_WIDTH = 40
"""A longer id is shown whole, to be copied, but does not widen the other rows."""
# Enough to keep words that follow a label on one line from becoming links, code or emphasis.
_MARKUP = re.compile(r"[\\`*_\[\]~|$]")

Line: TypeAlias = tuple[str, str]
"""A label, and other people's words."""


def listing(sessions: Sequence[SessionInfo]) -> str:
    width = min(max(len("ID"), *(len(info.id) for info in sessions)), _ID_WIDTH)
    rows = [f"{'ID':{width}}  {'LAST SPOKEN':16}  TURNS  FIRST WORDS"]
    for info in sessions:
        title = shortened(info.title, _TITLE_LENGTH)
        rows.append(f"{info.id:{width}}  {_date(info.updated_at)}  {info.turn_count:5}  {title}")
    return "\n".join(map(printable, rows))


def as_text(session: StoredSession) -> str:
    rows = [f"Session {session.id}", _facts(session)]
    for heading, lines in _sections(session):
        rows += ["", heading, *(f"  {label:8} {text}" for label, text in lines)]
    return "\n".join(map(printable, rows))


def as_markdown(session: StoredSession) -> str:
    blocks = [f"# Session {_literal(session.id)}", _facts(session)]
    for heading, lines in _sections(session):
        blocks.append(f"## {_literal(heading)}")
        blocks += (f"**{_literal(label)}:** {_literal(text)}" for label, text in lines)
    return "\n\n".join(blocks)


def _literal(words: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", printable(words)), quote=False)


def _date(unix_time: float) -> str:
    return f"{datetime.fromtimestamp(unix_time):%Y-%m-%d %H:%M}"


def _facts(session: StoredSession) -> str:
    turns = f"{len(session.turns)} turn{'s' * (len(session.turns) != 1)}"
    return f"Started {_date(session.started_at)}, {turns}, {session.usage.total_tokens:,} tokens"


def _sections(session: StoredSession) -> Iterator[tuple[str, list[Line]]]:
    if session.pinned:
        yield "Pinned", [("Context", f"{key}: {text}") for key, text in session.pinned.items()]
    windows = [window for window in session.windows if window.previous is not None]
    notes = deque(note for note in session.notes if note.about_turn is None)
    for turn in (*session.turns, None):
        while windows and (turn is None or windows[0].first_turn <= turn.id):
            window = windows.pop(0)
            yield f"Context window {window.number}", [("Summary", window.summary or "(none)")]
        while notes and (turn is None or notes[0].before_turn <= turn.id):
            yield "Between turns", [("Context", notes.popleft().text)]
        if turn:
            yield f"Turn {turn.id}, {_date(turn.started_at)}", _turn_lines(turn)
    if session.loose_calls:
        yield "Calls of unfinished turns", list(map(_call_line, session.loose_calls))


def _turn_lines(turn: Turn) -> list[Line]:
    lines = [
        ("Prompt", turn.prompt),
        ("User", turn.user_text),
        *map(_call_line, turn.tool_calls),
        (wording.speaker(turn.agent, "Model"), turn.played_text if turn.interrupted else turn.text),
        ("Unheard", wording.unheard(turn)),
        ("Note", _remark(turn)),
    ]
    return [(label, text.strip()) for label, text in lines if text.strip()]


def _remark(turn: Turn) -> str:
    if turn.outcome == "blocked":
        return f"Stopped by a guard ({turn.reason})." if turn.reason else "Stopped by a guard."
    return wording.shortfall(turn) or ""


def _call_line(call: ToolCall) -> Line:
    return "Tool", f"{wording.signature(call)} -> {wording.outcome(call)}"
