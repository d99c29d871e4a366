"""The user's input, from when it is given until it has been answered.

No service acknowledges input in a way that outlives the connection. So an input that is not yet
answered is sent again, whole, once on each new connection, and inputs go in the order in which
they were given. They are kept as values, which any provider can send.
"""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...tools.image import Image
from ..errors import ConfigurationError
from ..values import Outcome
from .audio_stream import AudioStream
from .briefing import Briefing
from .draft import Draft
from .kept_audio import LOSS, MAX_SECONDS, KeptAudio
from .link import Link
from .plan import Plans
from .ports import Due, Line, Wire
from .replies import Replies
from .reporter import Reporter

MAX_INPUTS = 1000
MAX_TYPED_BYTES = 32 * 2**20
STALE_SPEECH = 30.0
"""With suspension on, speech that has waited this many seconds for a link is not sent."""


class Prompt(NamedTuple):
    text: str
    image: Image | None = None
    results: Sequence[Line] = ()
    """If the text is tools' results in words."""
    asked: str = ""
    """The application's own words in it, for the record."""
    ahead: bool = False
    """Of the microphone's stream, since any speech in that may depend on it."""

    @property
    def size(self) -> int:
        return len(self.text.encode(errors="replace")) + (len(self.image.data) if self.image else 0)


@dataclass(eq=False, repr=False, slots=True)
class _Input:
    turn: Draft
    content: Prompt | KeptAudio
    stream_position: int
    """How far the microphone's stream had come when it was given."""
    whole: bool = True
    begun: bool = False
    sent: bool = False
    delivered: bool = False
    """It has gone out on this connection, up to some end."""
    answered: bool = False
    included: bool = False
    """The checkpoint is said to include it."""
    loss_reported: bool = False

    def rewind(self) -> None:
        self.begun = self.sent = self.delivered = False
        if isinstance(self.content, KeptAudio):
            self.content.rewind()


@dataclass(eq=False, repr=False)
class Outbox:
    _report: Reporter
    _plans: Plans
    _link: Link
    _replies: Replies
    _briefing: Briefing
    _stream: AudioStream

    def __post_init__(self) -> None:
        self._inputs: dict[_Input, None] = {}
        """In the order in which they were given."""
        self._by_turn: dict[Draft, list[_Input]] = {}
        self._unsent: deque[_Input] = deque()
        self._typed_bytes = 0
        self._held = False
        self._video: Image | None = None

    @property
    def unanswered(self) -> list[Draft]:
        """Apart from speech in the stream."""
        return [entry.turn for entry in self._inputs if not entry.answered]

    @property
    def holds_stream(self) -> bool:
        """With server detection: the server does not hear the microphone for now."""
        return self._stream.held or not self._link.up

    @property
    def stream_is_behind(self) -> bool:
        return self._stream.is_behind

    @property
    def to_resend(self) -> set[Draft]:
        return {*self.unanswered, *self._stream.unanswered}

    def is_unanswered(self, turn: Draft) -> bool:
        return any(not entry.answered for entry in self._by_turn.get(turn, ()))

    def is_waiting(self, turn: Draft) -> bool:
        """Whether some of a turn's input has yet to go out on this connection."""
        return any(not entry.sent for entry in self._by_turn.get(turn, ()))

    def is_untouched(self, turn: Draft) -> bool:
        """Whether none of it has."""
        return any(not (entry.begun or entry.sent) for entry in self._by_turn.get(turn, ()))

    def keeps_speech(self, turn: Draft) -> bool:
        return turn in self._stream.unanswered or self._speech_of(turn) is not None

    def holds(self, turn: Draft) -> bool:
        return self.is_waiting(turn) or (not self._link.up and turn in self._stream.unanswered)

    def awaiting_speech(self) -> Draft | None:
        """A turn whose speech is in the stream again, and which the server has yet to find."""
        return next((turn for turn in self._stream.unanswered if not turn.utterances), None)

    def is_typed_over(self, turn: Draft) -> bool:
        """Whether its speech is in the stream ahead of a later turn's text, which then prevails."""
        if not turn.overtaken or turn not in self._stream.unanswered:
            return False
        later = (entry for entry in self._inputs if entry.sent and entry.turn.id > turn.id)
        end = self._stream.end_of(turn) if turn.utterances else 0
        return any(entry.stream_position > end for entry in later)

    # What is given.

    def check_room(self, prompt: Prompt) -> None:
        if len(self._inputs) >= MAX_INPUTS or self._typed_bytes + prompt.size > MAX_TYPED_BYTES:
            raise ConfigurationError(
                f"Too much input is waiting: the limit is {MAX_INPUTS} pieces"
                f" or {MAX_TYPED_BYTES // 2**20} MB."
            )

    def add_prompt(self, turn: Draft, prompt: Prompt) -> None:
        self._add(_Input(turn, prompt, 0 if prompt.ahead else self._stream.position))
        self._typed_bytes += prompt.size
        self.flush()

    def begin_speech(self, turn: Draft) -> None:
        if self._plans.current.server_detects:
            self._stream.speech_noticed(turn)
            if wire := self._link.wire:
                if not self.is_typed_over(turn):
                    self._briefing.before_input(turn, spoken=True)
                wire.start_speech(turn.id)
        elif entry := self._speech_of(turn):  # the user paused, and now goes on
            entry.whole = entry.sent = entry.answered = entry.included = False
            self._requeue()
        else:
            self._add(_Input(turn, KeptAudio(), 0, whole=False))

    def add_speech(self, turn: Draft, pcm: bytes) -> None:
        if (entry := self._speech_of(turn)) and isinstance(audio := entry.content, KeptAudio):
            audio.append(pcm)
            self.flush()
            if audio.keep_within(MAX_SECONDS) and not entry.begun:
                self._report_loss(entry)

    def end_speech(self, turn: Draft, offset: float | None) -> None:
        if self._plans.current.server_detects:
            self._stream.speech_ended(turn, offset)
            # The text has stopped the reply to it, unless the server keeps its replies apart.
            stopped = self.is_typed_over(turn) and not self._plans.current.replies_on_request
            if (wire := self._link.wire) and not stopped:
                self._briefing.after_speech()
                self._await_reply(turn, wire.end_speech(turn.id))
        elif (entry := self._speech_of(turn)) and isinstance(audio := entry.content, KeptAudio):
            entry.whole = True
            if not (entry.begun or audio.waiting):  # an empty press has dropped the reply
                self._ask_again(entry)
            self.flush()

    def add_video(self, frame: Image | None) -> None:
        """Only the newest frame of a stream is worth waiting for a link with."""
        self._video = frame
        self.flush()

    def use_lull(self, *, all_calls: bool = False) -> None:
        """Send what might interrupt a reply, now that there is none to interrupt."""
        if self._first_unchecked:  # which is about to draw one
            return
        if untold := self._briefing.results_to_speak_of(all_calls=all_calls):
            turn, lines = untold
            text = "\n".join(line.text for line in lines)
            self.add_prompt(turn, Prompt(text, results=lines, ahead=True))
        self._briefing.tell_notes()
        self._briefing.ask_about_results()

    # What becomes of it.

    def hold(self, *, inputs: bool, stream: bool) -> None:
        """While held, no new input begins. An utterance that has begun goes on."""
        if inputs != self._held:
            self._held = inputs
            self.flush()
        self._stream.hold(stream)

    def flush(self) -> None:
        if wire := self._link.wire:
            self._send_unsent(wire)
        unchecked = self._first_unchecked
        self._stream.stop_at(unchecked.stream_position if unchecked else math.inf)

    def answered(self, turn: Draft) -> None:
        """The server has evidently taken in this turn, and so everything before it."""
        for entry in self._inputs:
            entry.answered |= entry.sent and entry.turn.id <= turn.id
        self._stream.answered(turn)

    def take_back_answer(self, turn: Draft) -> None:
        """Its input goes out again on the next connection. Of streamed speech, the words do."""
        for entry in self._by_turn.get(turn, ()):
            entry.answered = False
        if turn.user_text and not (turn.blocked or turn in self.to_resend):
            self.add_prompt(turn, Prompt(turn.user_text, ahead=True))

    def forget(self, turn: Draft) -> list[Line]:
        """Return the results in words that went with it, unless the model evidently has them."""
        entries = [*self._by_turn.get(turn, ())]
        for entry in entries:
            self._remove(entry)
        self._stream.forget(turn)
        unheeded = (entry.content for entry in entries if not entry.answered)
        return [line for each in unheeded if isinstance(each, Prompt) for line in each.results]

    def give_up(self, turn: Draft, outcome: Outcome, reason: str | None) -> None:
        turn.judge(outcome, reason)
        turn.overtake()
        self.forget(turn)

    def checkpointed(self, unconfirmed: Collection[int]) -> None:
        for entry in self._inputs:
            entry.included |= entry.sent and entry.turn.id not in unconfirmed

    def resend_included(self, turn: Draft) -> None:
        """The checkpoint held this input, but no reply came of it."""
        for entry in self._by_turn.get(turn, ()):
            if entry.included and not entry.delivered:
                entry.included = False
                entry.rewind()
        self._requeue()
        self.flush()

    def disconnected(self) -> None:
        for entry in [*self._inputs]:
            if entry.answered:
                self._remove(entry)
            entry.rewind()
        self._requeue()
        self._stream.disconnected()

    def drop_stale_speech(self) -> None:
        """A user who spoke long ago to a link that was down would be startled by an answer."""
        now, standby = self._report.now(), self._plans.current.agent.standby
        if not (standby and standby.suspend and now - self._link.down_since > STALE_SPEECH):
            return
        for turn in self.to_resend:
            ended = turn.timing.speech_ended
            if turn.utterances and ended is not None and now - ended > STALE_SPEECH:
                self.give_up(turn, "unanswered", "the link was down for too long")
        self._stream.forget_all_but(STALE_SPEECH)

    def connected(self, wire: Wire, first_unfinished: int, *, resumed: bool) -> None:
        stream = self._stream
        if not wire.takes_input:
            self.hold(inputs=True, stream=True)
        for entry in self._inputs:
            entry.sent = entry.included = entry.included and resumed
            if entry.included:
                self._replies.expect(entry.turn, optional=True)
        self._requeue()
        if stream.waiting:  # a burst is about to go out, and any speech in it needs all we know
            if not (self.unanswered or stream.unanswered):
                self.use_lull(all_calls=True)
            self._briefing.tell_all(first_unfinished)
        for turn in stream.unanswered:
            turn.hear_afresh(unmarked=True)
            self._await_reply(turn, wire.expect(turn.id, optional=self._plans.current.may_decline))
        stream.connected()
        # A typed turn goes where it came in the stream.
        stream.flush(until=min((e.stream_position for e in self._inputs), default=0))
        self.flush()
        stream.flush()
        stream.tell_if_paused()

    @property
    def _first_unchecked(self) -> _Input | None:
        waiting = self._unsent if self._plans.current.guards["user"] else ()
        return next((e for e in waiting if e in self._inputs and self._is_unchecked(e)), None)

    def _is_unchecked(self, entry: _Input) -> bool:
        """Whether it is typed, and a guard has yet to pass it."""
        turn, content = entry.turn, entry.content
        typed = isinstance(content, Prompt) and turn.user_text and not content.ahead
        return bool(typed and self._plans.current.guards["user"] and not turn.cleared)

    def _send_unsent(self, wire: Wire) -> None:
        if self._video and not self._held:
            wire.tell(self._video)
            self._video = None
        while self._unsent:
            entry = self._unsent[0]
            if entry.sent or entry not in self._inputs:
                self._unsent.popleft()
            elif not self._send(entry, wire):
                return

    def _send(self, entry: _Input, wire: Wire) -> bool:
        """Say whether all of it has gone."""
        turn, content = entry.turn, entry.content
        if self._held and not entry.begun:
            return False
        if isinstance(content, Prompt):
            if self._is_unchecked(entry):
                return False
            self._briefing.before_input(turn, spoken=False)
            entry.sent = entry.delivered = True
            self._await_reply(turn, wire.prompt(turn.id, content.text, content.image))
            return True
        if content.waiting and not entry.begun:  # a server may refuse an utterance with no audio
            entry.begun = True
            if not entry.delivered:
                turn.hear_afresh(unmarked=False)
                if content.start:
                    self._report_loss(entry)
            self._briefing.before_input(turn, spoken=True)
            wire.start_speech(turn.id)
        while content.waiting:
            wire.audio(content.take())
        if entry.whole and entry.begun:
            entry.begun, entry.delivered = False, True
            self._briefing.after_speech()
            self._await_reply(turn, wire.end_speech(turn.id))
        entry.sent = entry.whole
        return entry.sent

    def _ask_again(self, entry: _Input) -> None:
        if entry.delivered and self._replies.ask(entry.turn):
            entry.sent = True
        else:
            entry.rewind()

    def _await_reply(self, turn: Draft, due: Due) -> None:
        if not turn.answered:
            turn.time(sent=self._report.now())
        self._replies.owe(turn, due)

    def _add(self, entry: _Input) -> None:
        self._inputs[entry] = None
        self._by_turn.setdefault(entry.turn, []).append(entry)
        self._unsent.append(entry)

    def _remove(self, entry: _Input) -> None:
        del self._inputs[entry]
        self._by_turn[entry.turn].remove(entry)
        if not self._by_turn[entry.turn]:
            del self._by_turn[entry.turn]
        if isinstance(entry.content, Prompt):
            self._typed_bytes -= entry.content.size

    def _requeue(self) -> None:
        self._unsent = deque(entry for entry in self._inputs if not entry.sent)

    def _report_loss(self, entry: _Input) -> None:
        if not entry.loss_reported:
            entry.loss_reported = True
            self._report.problem("input_lost", LOSS, entry.turn.id)

    def _speech_of(self, turn: Draft) -> _Input | None:
        entries = self._by_turn.get(turn, ())
        return next((entry for entry in entries if isinstance(entry.content, KeptAudio)), None)
