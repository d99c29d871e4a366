"""What a recording may keep of each turn.

`redact` reads no sound. So sound is kept only where a whole transcript vouches for it, in a turn
in which nothing was changed. That leaves out the microphone between utterances too: whatever was
said there, nobody wrote it down.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, TypeAlias

from ... import events
from ...events import Event
from ...redaction import RecentTurn, RecentTurns, Redaction
from ...redaction.redaction import was_cut
from ...serial import to_json
from ...values import Turn
from .frames import WirePassage
from .passages import Moment, Passage, Piece

LEAD_SECONDS = 1.5
"""By which speech can begin before it is announced."""
TAIL_SECONDS = 0.5
"""For which a reply can stay in the speaker and the room."""
LONGEST_WAIT = 300.0
"""For a turn of which nothing more is heard. One that was only a noise never completes."""
KEPT_FOR_LATE_WORDS = 16

NEVER = Moment(math.inf)

Role: TypeAlias = Literal["user", "model"]


class Stretch(NamedTuple):
    start: Moment
    end: Moment
    kept: bool


def keeps(stretches: list[Stretch], moment: Moment) -> bool:
    verdicts = [each.kept for each in stretches if each.start <= moment <= each.end]
    return bool(verdicts) and all(verdicts)


@dataclass(eq=False, slots=True)
class _Exchange:
    began: Moment
    latest: Moment
    ended: Moment | None = None
    speeches: list[list[Moment]] = field(default_factory=list[list[Moment]])
    awaits_words: int = 0
    """Utterances that no piece of a transcript has followed."""
    reply_began: Moment | None = None
    replies: list[WirePassage] = field(default_factory=list[WirePassage])
    passages: list[tuple[Role, Passage]] = field(default_factory=list[tuple[Role, Passage]])
    current: dict[Role, Passage] = field(default_factory=dict[Role, Passage])
    """Those that have not been withdrawn."""
    guarded: bool = False
    settled: RecentTurn | None = None
    judged: tuple[Turn, Turn] | None = None
    """Its newest record, and that redacted."""


class Exchanges:
    def __init__(self, redaction: Redaction) -> None:
        self._redaction = redaction
        self._recent = RecentTurns()
        self._all: dict[int, _Exchange] = {}
        self._newest = 0
        self._quiet_since = Moment(-math.inf)
        """When a reply was last heard out, which no utterance's lead goes back beyond."""

    def take(self, now: Moment, event: Event, sounding: WirePassage | None) -> Piece | None:
        """Return a transcript's piece."""
        self._recent.take(event)
        if isinstance(event, events.SpeechEnded):
            for each in self._all.values():
                _end_speech(each, now)
        if event.turn_id is None:
            return None
        exchange = self._all.setdefault(event.turn_id, _Exchange(now, now))
        exchange.latest = now
        match event:
            case events.SpeechStarted():
                exchange.speeches.append(
                    [max(now.shifted(-LEAD_SECONDS), self._quiet_since), NEVER]
                )
                exchange.awaits_words += 1
            case events.UserTranscript(text):
                exchange.awaits_words = max(0, exchange.awaits_words - 1)
                return _add(exchange, "user", text, now)
            case events.ModelTranscript(text):
                return _add(exchange, "model", text, now)
            case events.TranscriptWithdrawn(role):
                exchange.current.pop(role, None)
            case events.ModelAudio():
                exchange.reply_began = exchange.reply_began or now
                if sounding and not any(sounding in each.replies for each in self._all.values()):
                    exchange.replies.append(sounding)
            case events.GuardTripped():
                exchange.guarded = True
            case events.TurnCompleted(turn) | events.TurnAmended(turn):
                exchange.settled = exchange.judged = None
                if exchange.ended is None:
                    exchange.ended, self._newest = now, max(self._newest, turn.id)
                    _end_speech(exchange, now)
                    if not was_cut(turn):
                        self._quiet_since = now
            case _:
                pass
        return None

    def unsettled_since(self, now: float) -> list[Moment]:
        for recent in self._recent.settle(now):
            if exchange := self._all.get(recent.turn.id):
                exchange.settled, exchange.judged = recent, None
        return [
            each.began.shifted(-LEAD_SECONDS)
            for id, each in self._all.items()
            if not each.settled
            and (each.ended or (id > self._newest and now - each.latest.at < LONGEST_WAIT))
        ]

    def judge(self, until: Moment) -> Moment:
        """All that have begun by then. Return the last one's end, since its frames count too."""
        end = until
        for id, exchange in self._all.items():
            if exchange.began.shifted(-LEAD_SECONDS) >= until:
                continue
            end = max(end, exchange.ended or end)
            recent = exchange.settled or self._recent.get(id)
            if afresh := exchange.judged is None:
                exchange.judged = recent.turn, recent.redacted(self._redaction)
            for role, passage in exchange.passages:
                if afresh or not passage.is_judged:
                    passage.judge(self._redacted_passage(exchange, recent, role, passage))
        return end

    def forget(self, before: Moment) -> None:
        for id in sorted(self._all)[:-KEPT_FOR_LATE_WORDS]:
            if self._all[id].latest.shifted(TAIL_SECONDS) < before:
                del self._all[id]

    def redacted(self, event: Event) -> Event:
        exchange = self._all.get(event.turn_id or 0)
        if not (exchange and exchange.judged):
            return self._redaction.of(event)
        (newest, safe), redaction = exchange.judged, self._redaction
        match event:
            case events.TurnCompleted(turn) | events.TurnAmended(turn) | events.TurnStored(turn):
                # An earlier record can end in the middle of what the newest has whole.
                texts = {
                    "user_text": redaction.beginning(
                        turn.user_text, newest.user_text, safe.user_text
                    ),
                    "text": redaction.beginning(turn.text, newest.text, safe.text),
                    "played_text": redaction.beginning(turn.played_text, newest.text, safe.text),
                }
                rest = redaction.turn(replace(turn, user_text="", text="", played_text=""))
                return replace(event, turn=replace(rest, **texts))
            case events.GuardTripped(on="user", text=text):
                words = redaction.beginning(text.strip(), newest.user_text, safe.user_text)
                return replace(redaction.of(replace(event, text="")), text=words)
            case events.GuardTripped(text=text):
                words = redaction.text(text, before=newest.text, cut=True)
                return replace(redaction.of(replace(event, text="")), text=words)
            case events.TextSent(text) if text == newest.user_text:
                return replace(event, text=safe.user_text)
            case _:
                return redaction.of(event)

    def sound(self) -> tuple[list[Stretch], list[Stretch], set[WirePassage]]:
        """Of the microphone and of the speaker, and the replies whose sound the wire may keep."""
        mic, played, replies = list[Stretch](), list[Stretch](), set[WirePassage]()
        for id, each in self._all.items():
            end = each.ended or (NEVER if id > self._newest else each.latest)
            unchanged = _is_unchanged(each)
            heard = bool(each.judged and each.judged[0].user_text) and not each.awaits_words
            mic += (Stretch(a, min(b, end), unchanged and heard) for a, b in each.speeches)
            if each.reply_began:
                harmless, tail = _reply_is_harmless(each), end.shifted(TAIL_SECONDS)
                played.append(Stretch(each.reply_began, tail, unchanged and harmless))
                if not harmless:  # its echo
                    mic.append(Stretch(each.reply_began, tail, False))
                elif unchanged:
                    replies.update(each.replies)
        return mic, played, replies

    def _redacted_passage(
        self, exchange: _Exchange, recent: RecentTurn, role: Role, passage: Passage
    ) -> str:
        assert exchange.judged
        raw, safe = (t.user_text if role == "user" else t.text for t in exchange.judged)
        words = passage.text.strip()
        if words and raw.strip().startswith(words):
            redacted = self._redaction.beginning(words, raw.strip(), safe.strip())
            return passage.text.replace(words, redacted, 1)
        before, after = (recent.before, recent.after) if role == "user" else ("", recent.stopped)
        return self._redaction.text(passage.text, before=before, after=after, cut=True)


def _add(exchange: _Exchange, role: Role, text: str, now: Moment) -> Piece:
    if role not in exchange.current:
        exchange.current[role] = Passage(now)
        exchange.passages.append((role, exchange.current[role]))
    return exchange.current[role].add(text, now.at)


def _end_speech(exchange: _Exchange, now: Moment) -> None:
    for speech in exchange.speeches:
        speech[1] = min(speech[1], now)


def _is_unchanged(exchange: _Exchange) -> bool:
    if exchange.guarded or not (exchange.settled and exchange.judged):
        return False
    raw, safe = map(_said_in, exchange.judged)
    return raw == safe and not any(passage.was_changed for _, passage in exchange.passages)


def _reply_is_harmless(exchange: _Exchange) -> bool:
    if exchange.guarded or not (exchange.settled and exchange.judged):
        return False
    raw, safe = exchange.judged
    vouched = all(reply.vouches_for_sound for reply in exchange.replies)
    return vouched and bool(raw.text.strip()) and raw.text == safe.text


def _said_in(turn: Turn) -> object:
    calls = [to_json((call.args, call.result, call.error)) for call in turn.tool_calls]
    return turn.user_text, turn.prompt, turn.text, turn.played_text, calls
