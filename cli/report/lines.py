"""Each entry of a turn as a line of the transcript."""

from collections.abc import Iterator

from ...tools import ToolCall
from ..characters import shortened, visible
from ..views import wording
from . import phrases
from .entries import Asked, Cut, Entry, Exchange, Passage, Pause, Trip, Use
from .markup import Html, join, spoken, tag, words
from .story import Story

_SHOWN = 200
"""Characters of a value, beyond which it has to be opened."""
_QUOTED = 80
_NOTICEABLE = 0.1


def of_entry(entry: Entry, exchange: Exchange, story: Story) -> Html | None:
    match entry:
        case Asked():
            return _asked(exchange)
        case Passage():
            return _passage(entry, exchange)
        case Use():
            return _use(entry, story.end)
        case Trip(event=event):
            return _line("guard", "Guard", words(wording.stopped(event)))
        case Pause(text=text):
            return _line("pauses", "Paused", text)
        case Cut():
            return _cut(entry, exchange)


def outcome(exchange: Exchange) -> Html | None:
    """Why the turn has no whole reply, unless one of its lines has said so."""
    if exchange.record is None:
        return _remark("This turn did not complete.")
    if any(isinstance(entry, Trip) for entry in exchange.entries):
        return None
    record = exchange.record
    if record.outcome == "empty":
        return _remark(f"The reply was empty ({record.reason or 'no reason was given'}).")
    if record.outcome == "rejected":
        return _remark(f"The service rejected it ({record.reason or 'no reason was given'}).")
    if record.outcome == "unanswered" and not (record.reason or record.interrupted):
        return _remark("No reply came.")
    return _remark(text) if (text := wording.shortfall(record)) else None


def _asked(exchange: Exchange) -> Html | None:
    record = exchange.record
    if exchange.user_text.strip():
        return _line("user", "User", spoken(exchange.user_text), own_direction=True)
    if exchange.is_the_users:
        what = "Spoke, with no transcript." if exchange.spoken_at else "Sent no words."
        return _line("user", "User", tag("em", what))
    if record and record.prompt:
        return _line("prompt", "Prompt", spoken(record.prompt), own_direction=True)
    return None


def _passage(passage: Passage, exchange: Exchange) -> Html | None:
    kind = "model.named" if passage.agent else "model"
    name = wording.speaker(passage.agent, "Agent")
    text, unheard, remark = passage.text, passage.unheard, None
    played = sum(length for slot in passage.slots for _, length in slot.played)
    if passage.withdrawn:
        text, unheard, remark = "", text, "This reply was withdrawn, and is no part of the turn."
    elif exchange.record is None and passage.is_in_doubt:
        whole = sum(slot.piece.seconds for slot in passage.slots)
        kind, remark = f"{kind}.doubted", "How many of these words were heard is not known"
        remark += f": about {played:.1f} s of {whole:.1f} s was played." if whole else "."
    if not (text + unheard).strip():
        # Its words may be with another passage, if they came long after their sound.
        has_words = any((each.text + each.unheard).strip() for each in exchange.passages)
        silent = has_words or played < _NOTICEABLE or _was_empty(exchange)
        return None if silent else _line(kind, name, tag("em", "Spoke, with no transcript."))
    struck = (
        tag("s", spoken(unheard), title="Generated, but not heard") if unheard.strip() else None
    )
    line = _line(kind, name, spoken(text), struck, own_direction=True)
    return join(line, _remark(remark) if remark else None)


def _was_empty(exchange: Exchange) -> bool:
    return exchange.record is not None and exchange.record.outcome == "empty"


def _cut(cut: Cut, exchange: Exchange) -> Html | None:
    had_begun = any(passage.place <= cut.place for passage in exchange.passages)
    if cut.event.cause == "guard" and not had_begun:
        return None
    badge = tag("span.badge", f"interrupted{wording.cause(cut.event)}")
    when = f" at {phrases.clock(cut.event.at)}{'' if had_begun else ', before it spoke'}"
    said = cut.by.user_text.strip() if cut.by else ""
    quote = join(": “", words(shortened(said, _QUOTED)), "”") if said else None
    return tag("p.remark", badge, tag("span", when, quote))


def _use(use: Use, end: float) -> Html:
    call, (asked, _) = use.call, use.place
    ours, theirs = phrases.outcome(call)
    if use.ended is None:
        took = phrases.unfinished(end - asked)
    else:
        took = phrases.seconds(use.ended - asked)
        if use.started is not None and use.started - asked >= _NOTICEABLE:
            took += f", of which {phrases.seconds(use.started - asked)} before it began"
    result = join(ours, ": " if ours and theirs else None, words(shortened(theirs, _SHOWN)))
    code = tag("code", *_signature(call), " → ", result)
    note = tag("small", " in the background, " if call.background else " ", took)
    rest = None
    if len(theirs) > _SHOWN:
        summary = tag("summary", f"All {len(theirs):,} characters")
        rest = tag("details", summary, tag("pre", words(theirs)))
    return _line(f"tool.{call.status}", "Tool", code, note, rest)


def _signature(call: ToolCall) -> Iterator[str]:
    """Never shortened, since it is what a person approves."""
    yield f"{visible(call.name)}("
    for number, (name, given) in enumerate(call.args.items()):
        yield f"{', ' if number else ''}{visible(name)}="
        yield words(phrases.value(given))
    yield ")"


def _line(kind: str, label: str, *content: str | None, own_direction: bool = False) -> Html:
    direction = {"dir": "auto"} if own_direction else {}
    return tag(f"div.line.{kind}", tag("b", label), tag("div", *content, **direction))


def _remark(text: str) -> Html:
    return tag("p.remark", text)
