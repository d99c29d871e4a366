"""The model's side of a turn: applies each server message to the turn that it is about."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from ...tools.ledger import Answer
from ..events import ModelAudio, ModelTranscript
from ..providers.gemini.decode import (
    OUTPUT_RATE,
    Cancellation,
    FunctionCall,
    GenerationComplete,
    Grounding,
    Interruption,
    ReplyAudio,
    ReplyPart,
    ReplyText,
    TurnComplete,
    UsageReport,
    WaitingForInput,
)
from ..providers.gemini.router import CONTENT, CROSSING, Response, Router
from ..runtime.bus import Bus
from ..values import Tokens
from .draft import SILENT, Draft
from .floor import Floor
from .plan import Plan
from .playout import AssumedSpeaker, Speaker
from .substance import Substance
from .turns import Book
from .writing_systems import breaks_off

TURN_COMPLETE_WAIT = 3.0
"""Seconds past the end of a finished reply's audio for which its `turnComplete` is awaited."""


class ReplyHost(Protocol):
    def answering(self, turn: Draft) -> None:
        """The model has begun to answer, or has gone on after a tool's result."""

    def call(self, turn: Draft | None, call: FunctionCall, *, unwanted: bool) -> None: ...
    def cancel_calls(self, ids: tuple[str, ...]) -> None: ...
    def billed(self, tokens: Tokens, turn: Draft | None, calls: int) -> None: ...
    def stray_turn_complete(self) -> None: ...
    def awaits_result(self, turn: Draft) -> bool: ...


class Replies:
    def __init__(
        self,
        host: ReplyHost,
        plan: Callable[[], Plan],
        bus: Bus,
        speaker: Speaker,
        book: Book,
        router: Router,
        floor: Floor,
    ) -> None:
        self._host = host
        self._plan = plan
        self._bus = bus
        self._speaker = speaker
        self._book = book
        self._router = router
        self._floor = floor
        self._overflowed: Draft | None = None
        self._reaction_possible_until = -math.inf
        """The model speaks of a background result when it likes, also as our input goes out."""

    def receive(self, part: ReplyPart, now: float) -> None:
        for response, routed in self._router.route(part, now):
            self._apply(response, routed, now)

    def expect_reaction(self, turn: Draft, answer: Answer) -> None:
        """A result has been sent. Whether the reaction is a response of its own depends."""
        profile, now = self._plan().profile, self._bus.now()
        turn.closed = False
        silent = answer.scheduling == "silent" and profile.tool_scheduling
        if answer.call.background and not silent:
            self._reaction_possible_until = now + profile.reply_timeout
        if silent or turn.overtaken or turn is self._floor.speaking:
            return
        # A model that has no blocking mode says with `turnComplete` whether more is to come.
        apart = answer.call.background and len(profile.tool_modes) > 1
        current = self._router.live_for(turn)
        if current and not current.ended and not (apart and current.begun):
            current.reaction_due, current.discarded, current.last_sign = True, False, now
        else:
            self._router.expect(turn, now, optional=answer.call.background)

    def overdue(self, now: float, *, alive_at: float, tool_running: bool) -> Response | None:
        """Release what was held, and return the first response if it has run out of time."""
        for response, part in self._router.tick(now):
            self._apply(response, part, now)
        if not (live := self._router.live):
            return None
        first, profile = live[0], self._plan().profile
        if first.ended:
            if now > max(first.last_sign, first.plays_until) + TURN_COMPLETE_WAIT:
                self._complete(first, TurnComplete(), now)
                self._router.linger(first, now)
            return None
        if tool_running or (first.turn and first.turn.has_open_calls):
            first.last_sign = now
        if first.optional_and_unbegun:
            # On a dead link the silence is no choice, and the input must be kept for the next.
            return first if alive_at > first.last_sign + profile.decline_timeout else None
        return first if now > first.last_sign + profile.reply_timeout else None

    def disconnected(self) -> None:
        """No reply is ever continued on another connection."""
        for response in self._router.live:
            turn = response.turn
            if turn and turn.answered and not (response.ended or response.optional_and_unbegun):
                turn.verdict = ("incomplete", "the connection ended during the reply")
        self._router.clear()
        self._end_audio(played_out=True)

    def _apply(self, response: Response | None, part: ReplyPart, now: float) -> None:
        if isinstance(part, CONTENT):
            if response:
                self._content(response, part, now)
            else:
                self._unasked(part, now)
            return
        match part:
            case Cancellation(ids):
                self._host.cancel_calls(ids)
            case UsageReport(tokens):
                self._bill(response, tokens)
            case TurnComplete() if response:
                self._complete(response, part, now)
            case TurnComplete():
                self._bill(None, part.tokens)
                self._host.stray_turn_complete()
            case Interruption():
                self._interrupt(response, now)
            case GenerationComplete() if response:
                response.generated = response.ended = True
                self._finish_speech(response, played_out=False)
            case WaitingForInput() if response:
                response.optional = True
            case Grounding(sources) if response and response.turn:
                response.turn.sources |= dict.fromkeys(sources)
                self._book.amend(response.turn)
            case _:
                pass

    def _unasked(self, part: ReplyAudio | ReplyText | FunctionCall, now: float) -> None:
        """Content that no expected response can take."""
        plan, speaking, turn = self._plan(), self._floor.speaking, self._book.newest
        if speaking and not plan.server_detects:
            # Speech can only be the rest of what the user talked over, but a call wants an answer.
            if isinstance(part, FunctionCall):
                self._host.call(speaking, part, unwanted=False)
            return
        if speaking:
            self._floor.end_speech()
        else:
            goes_on = turn and (turn.cut or not (turn.interrupted or turn.spared))
            if not (turn and goes_on and (self._router.live_for(turn) or self._awaits(turn))):
                turn = self._book.begin(plan.settings)
                turn.maybe_spoken = plan.server_detects
            self._router.expect(turn, now)
        self.receive(part, now)

    def _awaits(self, turn: Draft) -> bool:
        return turn.awaits_calls(self._bus.now()) or self._host.awaits_result(turn)

    def _content(
        self, response: Response, part: ReplyAudio | ReplyText | FunctionCall, now: float
    ) -> None:
        turn = response.turn
        response.discarded |= turn is not None and turn.cut
        if turn and (response.reaction_due or not (response.spoke or response.calls)):
            response.reaction_due, turn.verdict = False, None
            turn.answered, turn.closed, response.substance = True, False, Substance()
            self._host.answering(turn)
        if isinstance(part, FunctionCall):
            response.calls += 1
            self._finish_speech(response, played_out=False)
            self._host.call(turn, part, unwanted=response.discarded)
            return
        response.spoke = True
        if turn is None:
            return
        if response.discarded:
            self._floor.mark_interrupted(turn)
        if isinstance(part, ReplyAudio):
            self._audio(response, turn, part.pcm, now)
        elif part.written and self._plan().setup.speaks:
            turn.written += response.substance.words_in(part.text, spoken=False)
        elif text := response.substance.words_in(part.text, spoken=True):
            self._words(response, turn, text, now)

    def _words(self, response: Response, turn: Draft, text: str, now: float) -> None:
        turn.text += text
        if turn.completed_at is not None:
            self._book.amend(turn)
        elif not response.discarded:
            turn.hearing.add_text(text)
            self._bus.emit(ModelTranscript(text, at=now, turn_id=turn.id))

    def _audio(self, response: Response, turn: Draft, pcm: bytes, now: float) -> None:
        response.plays_until = max(response.plays_until, now) + len(pcm) / (2 * OUTPUT_RATE)
        if not turn.audio_bytes:
            turn.timing = replace(turn.timing, first_audio_received=now)
        turn.add_audio(pcm)
        response.substance.add_audio(pcm)
        if response.discarded:
            return
        position = self._speaker.written
        if self._speaker.write(pcm):
            turn.whole = False
            turn.hearing.add_audio(position, len(pcm) // 2)
            self._bus.emit(ModelAudio(pcm, at=now, turn_id=turn.id))
        elif self._overflowed is not turn:
            self._overflowed = turn
            self._bus.problem("playback_full", "Some of a very long reply was dropped.", turn.id)

    def _interrupt(self, response: Response | None, now: float) -> None:
        if response is None:
            return
        cut_short = not (response.generated or response.optional_and_unbegun)
        response.interrupted = response.ended = True
        response.plays_until = now
        if (turn := response.turn) is None:
            return
        if self._was_an_earlier_reaction(response, turn, now):
            timing = replace(turn.timing, first_audio_received=None, first_audio_played=None)
            self._floor.drop_early_reply(turn)
            turn.timing = timing
            self._router.overtake(now)
            self._router.expect(turn, now, optional=response.optional)
            return
        if self._floor.hears_noise:
            turn.spared = True
            self._end_audio(played_out=False)
            if cut_short:
                turn.verdict = ("incomplete", "the server took a noise for speech")
            return
        self._floor.stop_playing(turn)
        if cut_short:
            self._floor.mark_interrupted(turn)

    def _was_an_earlier_reaction(self, response: Response, turn: Draft, now: float) -> bool:
        """Then this turn's own input has interrupted it, and the reply is yet to come."""
        crossed = turn.timing.sent is not None and now < turn.timing.sent + CROSSING
        unused = response.live and response.spoke and not turn.calls
        return crossed and unused and now < self._reaction_possible_until

    def _complete(self, response: Response, message: TurnComplete, now: float) -> None:
        turn = response.turn
        if turn and turn.written and turn.loud and not turn.text:
            self._words(response, turn, turn.written, now)
        self._router.close(response, now)
        self._finish_speech(response, played_out=True)
        self._bill(response, message.tokens)
        if turn is None or response.interrupted or not response.live:
            return
        turn.closed = not self._router.live_for(turn)
        if message.reason and message.reason != "NEED_MORE_INPUT":
            turn.verdict = ("rejected", message.reason)
        elif message.more_to_come or response.reaction_due:
            turn.closed = False
            if not self._router.live_for(turn):
                self._router.expect(turn, now, optional=not message.more_to_come)
        elif not turn.answered:
            declined = response.optional or message.reason
            turn.verdict = ("unanswered" if declined else "empty", message.reason)
        elif (response.substance.is_lacking and not turn.has_open_calls) or self._is_unheard(turn):
            silent = turn.audio_bytes and not turn.loud
            turn.verdict = ("empty", SILENT if silent else "the reply had nothing to hear")
        elif not response.generated and response.spoke and breaks_off(turn.text):
            turn.verdict = ("incomplete", "the reply broke off")
        response.generated = True

    def _is_unheard(self, turn: Draft) -> bool:
        """In a raw session, the application may well be reading a transcript."""
        plays = self._plan().setup.speaks and not isinstance(self._speaker, AssumedSpeaker)
        return plays and bool(turn.text) and not turn.audio_bytes

    def _finish_speech(self, response: Response, *, played_out: bool) -> None:
        if response.turn and not response.discarded:
            response.turn.whole = response.generated or not response.interrupted
            self._end_audio(played_out=played_out)

    def _end_audio(self, *, played_out: bool) -> None:
        self._speaker.end()
        if played_out and isinstance(self._speaker, AssumedSpeaker):
            self._speaker.finish()

    def _bill(self, response: Response | None, tokens: Tokens | None) -> None:
        if tokens is None:
            return
        turn = response and (response.turn or self._book.newest)
        if turn:
            turn.usage += tokens
            self._book.amend(turn)
        self._host.billed(tokens, turn, response.calls if response else 0)
