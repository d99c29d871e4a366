"""The model's side of a turn: what each piece of a reply does to it.

The record gets all that the model generates. The user gets only what belongs to a reply that has
not been discarded. When a reply ends, the turn is given a verdict if it was anything but an answer.
"""

from dataclasses import dataclass

from .calls import Calls
from .draft import NOISE, SILENT, Draft
from .floor import Floor
from .heard_text import LEISURELY, could_take
from .inputs import (
    NO_REPLY,
    Billed,
    Content,
    CutOff,
    Ended,
    FunctionCall,
    Generated,
    Hesitating,
    ReplyAudio,
    ReplyNews,
    Sources,
)
from .link import Link
from .microphone import Microphone
from .model_context import ModelContext
from .outbox import Outbox
from .plan import Plans
from .playout import Playout
from .ports import OUTPUT_RATE
from .replies import Replies, Reply
from .reporter import Reporter
from .results import Results
from .turns import Turns
from .usage import Meter
from .writing_systems import breaks_off

MORE_WORDS = 0.5
"""Seconds that a typed conversation waits for a transcript that falls short of its sound."""


@dataclass(eq=False, repr=False)
class Receipts:
    """The one receipt that every service gives: the model begins to answer.

    It then has the turn's input and what went before it: notes, results, the opening history and
    any new settings. What was being kept in case it had not can be let go.
    """

    _link: Link
    _context: ModelContext
    _outbox: Outbox
    _calls: Calls
    _microphone: Microphone

    def answering(self, turn: Draft) -> None:
        """Also when the model goes on after a tool's result."""
        retries = self._link.retries
        # A server that signals no speech may answer it before it has transcribed it.
        spoken = turn.utterances or (turn.maybe_spoken and self._microphone.heard_a_voice)
        for_the_user = bool(spoken or turn.user_text)
        turn.begin_answer(unprompted=not (for_the_user or retries.had_input), by_voice=bool(spoken))
        if spoken:
            retries.input_sent()
        retries.answered()
        self._microphone.voice_answered()
        self._context.answered(turn.id, asked=for_the_user or turn.timing.sent is not None)
        self._outbox.answered(turn)
        self._calls.model_went_on(turn, for_the_user=for_the_user)


@dataclass(eq=False, repr=False)
class Reception:
    _report: Reporter
    _plans: Plans
    _playout: Playout
    _turns: Turns
    _replies: Replies
    _results: Results
    _meter: Meter
    _floor: Floor
    _calls: Calls
    _receipts: Receipts

    def unasked(self) -> None:
        """Find the turn for a reply that is not owed, if it is to have one."""
        plan, turn = self._plans.current, self._turns.newest
        if self._floor.speaking:
            # If the turn is ours to end, this can only be the rest of what the user talked over.
            if plan.server_detects:
                self._floor.end_speech()
        elif turn and self._goes_on(turn):
            self._replies.expect(turn)
        else:
            self._replies.expect(self._turns.begin(plan, maybe_spoken=plan.server_detects))

    def take(self, news: ReplyNews) -> None:
        reply = self._replies.get(news.reply)
        if reply and isinstance(news, Content):
            self._content(reply, news)
            return
        if isinstance(news, Billed):
            self._bill(news, reply)
            return
        if reply is None:
            if isinstance(news, FunctionCall):  # it wants an answer, whatever it is part of
                turn = self._floor.speaking if news.reply == NO_REPLY else None
                self._calls.request(turn, news, unwanted=False)
            return
        reply.sign_of_life(self._report.now())
        match news:
            case Generated():
                reply.finish_generating()
                self._end_speech(reply)
                self._end_if_read(reply)
            case Ended():
                self._end(reply, news)
            case CutOff():
                self._cut_off(reply, mistaken=news.mistaken)
            case Hesitating():
                reply.hesitate()
            case Sources(sources):
                if turn := reply.turn:
                    turn.add_sources(sources)
                    self._turns.amend(turn)
            case _:
                pass

    def tick(self) -> None:
        for reply in [*self._replies.live]:
            self._end_if_read(reply)

    def _goes_on(self, turn: Draft) -> bool:
        if (turn.interrupted or turn.spared) and not turn.silenced:
            return False
        waits = turn.awaits_calls(self._report.now()) or self._results.holds(turn)
        return waits or self._replies.live_for(turn) is not None

    def _content(self, reply: Reply, part: Content) -> None:
        turn, now = reply.turn, self._report.now()
        reply.sign_of_life(now)
        if turn and turn.silenced and not reply.discarded:
            self._replies.discard(reply, self._playout.position, "application")
        if turn and reply.begins_answer():
            self._receipts.answering(turn)
        if turn and self._plans.current.agent.guards:
            self._screen(reply, turn)
        if turn and reply.discarded and not isinstance(part, FunctionCall):
            self._turns.mark_interrupted(turn, reply.discarded)
        if isinstance(part, ReplyAudio):
            at = (
                self._playout.play(turn.id, part.pcm, now) if turn and not reply.discarded else None
            )
            reply.add_audio(part.pcm, at)
            if turn:
                turn.add_audio(part.pcm, now)
        elif isinstance(part, FunctionCall):
            reply.add_call()
            if self._end_speech(reply):
                self._playout.reply_over(played=False)
            self._calls.request(turn, part, unwanted=bool(reply.discarded))
        else:
            reply.add_text(part.text, aside=part.aside)
            if turn and part.aside:
                turn.add_text(part.text, aside=True)
            elif turn and part.text:
                self._words(reply, turn, part.text, part.part)
                self._end_if_read(reply)

    def _screen(self, reply: Reply, turn: Draft) -> None:
        turn.add_passed()
        if turn.completed_at is None:
            self._playout.screen(turn.id, words_trail=self._plans.current.words_trail)
        else:  # too late to be checked
            self._replies.discard(reply, self._playout.position, "guard")

    def _end_if_read(self, reply: Reply) -> None:
        """A typed conversation does not wait while the server imagines the reply being played."""
        turn = reply.turn
        if not (self._playout.is_read and turn and reply.live and reply.generated):
            return
        has_all_words = could_take(turn.text, turn.audio_bytes / (2 * OUTPUT_RATE), LEISURELY)
        has_all_words |= self._report.now() >= reply.last_sign + MORE_WORDS
        if turn.text and has_all_words and not (reply.reaction_due or turn.has_open_calls):
            self._end(reply, Ended(reply.id))

    def _words(self, reply: Reply, turn: Draft, text: str, part: str = "") -> None:
        turn.add_text(text := turn.set_apart(text, (reply.id, part)))
        if turn.completed_at is not None:
            self._turns.amend(turn)
        elif not reply.discarded:
            self._playout.show(turn.id, text)

    def _cut_off(self, reply: Reply, *, mistaken: bool) -> None:
        turn, cut_short = reply.turn, not (reply.generated or reply.may_be_declined)
        reply.stop_by_server()
        if turn is None:
            return
        if mistaken and not turn.calls:
            self._floor.drop_early_reply(turn, "server")
            self._replies.overtake("server")
            self._replies.expect(turn, optional=reply.optional)
        elif self._floor.hears_noise:
            turn.spare()
            self._playout.flush()
            if cut_short:
                turn.judge("incomplete", NOISE)
        else:
            cause = reply.discarded or "server"  # which may only be confirming our own cut
            self._floor.stop_playing(turn, cause)
            if cut_short:
                self._turns.mark_interrupted(turn, cause)

    def _end(self, reply: Reply, end: Ended) -> None:
        turn, stands = reply.turn, reply.live and not reply.cut_off
        if turn and turn.aside and turn.loud and not turn.text:
            self._words(reply, turn, turn.aside)
        self._replies.end(reply)
        if self._end_speech(reply, broke_off=end.how == "incomplete"):
            self._playout.reply_over(played=self._plans.current.ends_when_played)
        if turn is None or not stands:
            return
        more_is_owed = self._replies.live_for(turn)
        if end.how != "rejected" and (end.how == "continues" or reply.reaction_due):
            if not more_is_owed:
                self._replies.expect(turn, optional=end.how != "continues")
            turn.reopen()
        elif end.how == "done" and turn.is_blank and not more_is_owed:
            self._turns.withdraw(turn)  # the server took a noise for speech, and had no answer
        else:
            (turn.reopen if more_is_owed else turn.close)()
            self._judge(turn, reply, end)
        reply.finish_generating()

    def _judge(self, turn: Draft, reply: Reply, end: Ended) -> None:
        # In a raw session, the application may well be reading a transcript.
        plays = self._plans.current.speaks and not self._playout.is_raw
        unheard = plays and turn.text and not turn.audio_bytes
        if end.how == "rejected" or end.how == "incomplete":
            turn.judge(end.how, end.reason)
        elif not turn.answered:
            declined = reply.optional or end.how == "declined"
            turn.judge("unanswered" if declined else "empty", end.reason)
        elif unheard or (reply.hollow and not turn.has_open_calls):
            silent = turn.audio_bytes and not turn.loud
            turn.judge("empty", SILENT if silent else "the reply had nothing to hear")
        elif reply.spoke and not reply.generated and breaks_off(turn.text):
            turn.judge("incomplete", "the reply broke off")

    def _end_speech(self, reply: Reply, *, broke_off: bool = False) -> bool:
        """Say whether it was being played."""
        if reply.turn is None or reply.discarded:
            return False
        whole = reply.generated or not (reply.cut_off or broke_off)
        self._playout.end_speech(reply.turn.id, whole=whole)
        return True

    def _bill(self, bill: Billed, reply: Reply | None) -> None:
        turn = None if bill.reply == NO_REPLY else (reply and reply.turn) or self._turns.newest
        if turn:
            turn.bill(bill.tokens)
            self._turns.amend(turn)
        self._meter.bill(bill.tokens, turn, reply.calls if reply and not bill.one_round else 0)
