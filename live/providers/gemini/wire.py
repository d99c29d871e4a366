"""One connection to Gemini Live, as the core's `Wire`.

Sending is mostly plain encoding. The work is in what the protocol leaves unsaid: which reply a
message is about (`router`), what a resumed connection knows of calls (`calls`), and what a resume
handle includes, which the server gives as a count of our messages.
"""

import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ....tools.image import Image
from ....tools.ledger import Answer
from ....vad.settings import ManualDetection
from ...core import inputs
from ...core.inputs import SEED, Input, ReplyId
from ...core.plan import Plan
from ...core.ports import INPUT_BYTES_PER_SECOND, Due, Line, Opening
from ...errors import LinkError
from . import encode
from .calls import CallsSeen, StaleCalls
from .decode import GoAway, Resumption, ServerMessage, TurnComplete, UnreadableFrame, decode
from .router import CROSSING, Response, Routed, Router
from .setup import Setup

GO_AWAY_MARGIN = 5.0
CLOSING_SILENCE = 3
"""Seconds that end an utterance for a server that takes no marks."""
SEED_REPLY_WAIT = 5.0

_CONTROL_TOKEN = re.compile(r"<(?:ctrl|unused)\d+>")
_TOKEN_BEGUN = re.compile(r"<(?:c|ct|ctr|u|un|unu|unus|unuse|(?:ctrl|unused)\d*)?\Z")
_OTHER_PROTOCOL = "The server speaks OpenAI Realtime. Set `protocol`, or --protocol, to openai."


class GeminiWire:
    def __init__(self, setup: Setup, opening: Opening, now: Callable[[], float]) -> None:
        self._setup, self._profile, self._now = setup, setup.profile, now
        self._router = Router()
        self._calls = CallsSeen([*opening.open_calls, *opening.dismissed])
        self._stale = StaleCalls(opening.open_calls, opening.dismissed)
        first, *self._seed = setup.frames(opening.token, opening.history)
        self._frames, self._sent = [first], 1
        self._unconfirmed = deque([(1, SEED)] if self._seed else (), maxlen=1000)
        """The index of each input's last message, with its turn's id."""
        self._early: deque[ServerMessage] | None = deque(maxlen=100)
        """What comes before the server has accepted the setup."""
        self._seed_reply: Response | None = None
        """History that is sent as a whole turn draws a reply, which nobody is to hear."""
        self._marks = setup.detection is None
        self._unmarked = not (self._marks or opening.plan.server_detects)
        # Without marks, a pause with the key down would be taken for the end.
        self._holds_speech = self._unmarked and isinstance(opening.plan.detection, ManualDetection)
        self._may_decline = self._unmarked or opening.plan.may_decline
        self._speech: list[bytes] = []
        self._reaction_possible_until = -math.inf
        """The model speaks of a background result when it likes, also as our input goes out."""
        self._last_input = inputs.NO_REPLY
        self._token_begun: tuple[ReplyId, str] = inputs.NO_REPLY, ""

    # Sending.

    @property
    def takes_input(self) -> bool:
        """Not during the seed's reply, or its answer would be mixed up with that."""
        seed = self._seed_reply
        under_way = seed and not seed.ended and seed in self._router.live
        return not (seed and under_way) or self._now() > seed.expected_at + SEED_REPLY_WAIT

    def start_speech(self, turn: int) -> None:
        self._router.disown(turn)
        if self._marks:
            self._send(encode.ACTIVITY_START)

    def audio(self, pcm: bytes) -> None:
        if self._seed_reply:
            self._stop_awaiting_seed_reply()
        (self._speech.append if self._holds_speech else self._send)(encode.audio(pcm))

    def end_speech(self, turn: int) -> Due:
        if self._marks:
            self._send(encode.ACTIVITY_END)
        elif self._unmarked:
            silence = [encode.audio(bytes(INPUT_BYTES_PER_SECOND))] * CLOSING_SILENCE
            for frame in (*self._speech, *silence, encode.AUDIO_STREAM_END):
                self._send(frame)
            self._speech = []
        return self._input_sent(turn, optional=self._may_decline)

    def pause_audio(self) -> None:
        self._send(encode.AUDIO_STREAM_END)

    def prompt(self, turn: int, text: str, image: Image | None) -> Due:
        self._stop_awaiting_seed_reply()
        self._send(encode.prompt(text, image))
        return self._input_sent(turn, optional=False)

    def tell(self, note: Sequence[Line] | Image) -> None:
        self._send(encode.video(note) if isinstance(note, Image) else encode.history(note))

    def correct(self, told: str, heard: str) -> None:
        """Nothing changes the service's history."""

    def update(self, plan: Plan) -> bool:
        setup: Setup = replace(plan.setup, detection=self._setup.detection)
        if possible := self._setup.can_become(setup):
            self._send(setup.context_update())
            self._setup = setup
        return possible

    def answer(self, answer: Answer, turn: int | None) -> Due | None:
        profile, now = self._profile, self._now()
        if not answer.final:
            if profile.tool_progress and profile.tool_scheduling:
                self._send(encode.tool_response(answer, profile))
            return None
        self._send(encode.tool_response(answer, profile))
        self._calls.answered(answer, stale=(stale := self._stale.answer(answer, now)))
        if stale or (answer.scheduling == "silent" and profile.tool_scheduling):
            return None
        if background := answer.call.background:
            self._reaction_possible_until = now + profile.reply_timeout
        if turn is None:
            return None
        # A model that has no blocking mode says with `turnComplete` whether more is to come.
        apart = background and len(profile.tool_modes) > 1
        current = self._router.live_for(turn)
        if current and not current.ended and not (apart and current.begun):
            return Due(current.id, current.optional)
        return self.expect(turn, optional=background)

    def release_calls(self) -> Sequence[str]:
        now, unanswered = self._now(), self._stale.take_unanswered()
        for stand_in in unanswered:
            self._send(encode.tool_response(stand_in, self._profile))
        for _ in (released := unanswered + self._stale.take_answered()):
            self._router.expect_empty(now)
        return self._write_off(released).ids

    def expect(self, turn: int, *, optional: bool) -> Due:
        return Due(self._router.expect(turn, self._now(), optional=optional).id, optional)

    def ask(self, turn: int) -> None:
        """Only input makes a Live model speak."""

    def overtake(self) -> None:
        self._stop_awaiting_seed_reply()
        self._router.overtake(self._now())

    def cut(self, reply: ReplyId, heard_samples: int) -> None:
        """The protocol has no way to say so."""

    def forget(self, reply: ReplyId) -> None:
        for response in [each for each in self._router.live if each.id == reply]:
            self._router.close(response, self._now())

    def transcribed(self, turn: int) -> None:
        self._router.transcribed(turn)

    def take_frames(self) -> list[bytes]:
        frames, self._frames = self._frames, []
        return frames

    def _send(self, frame: bytes) -> None:
        self._frames.append(frame)
        self._sent += 1

    def _input_sent(self, turn: int, *, optional: bool) -> Due:
        self._unconfirmed.append((self._sent - 1, turn))
        due = self.expect(turn, optional=optional)
        self._last_input = due.reply
        return due

    def _stop_awaiting_seed_reply(self) -> None:
        """If it has not begun by now, it would only take the place of the next."""
        if (seed := self._seed_reply) and not (seed.begun or seed.ended):
            self.forget(seed.id)
            self._seed_reply = None

    # Receiving.

    def receive(self, frame: bytes) -> Iterator[Input]:
        try:
            messages = decode(frame)
        except UnreadableFrame as error:
            if self._early is None:
                yield inputs.Trouble("unreadable_frame", str(error))
            return
        if self._early is not None:
            self._early += messages
            if b'"session.created"' in frame:
                error = LinkError(_OTHER_PROTOCOL, stage="setup")
                yield inputs.Lost(error, inputs.Cause.REFUSED)
            if inputs.Ready() not in messages:
                return
            messages, self._early = [*self._early], None
            yield from self._ready()
        for message in messages:
            is_audio = type(message) is inputs.ReplyAudio
            if is_audio and (response := self._router.continued_by(message, self._now())):
                message.reply = response.id
                yield message
            else:
                yield from self._take(message)

    def tick(self) -> Iterator[Input]:
        now, seed = self._now(), self._seed_reply
        if overdue := self._stale.take_overdue(now):
            yield self._write_off(overdue)
        if seed and seed in self._router.live:
            yield from self._next_is_waiting()
            if not seed.ended and now > seed.last_sign + self._profile.reply_timeout:
                self.forget(seed.id)
        yield from self._label(self._router.tick(now))

    def _ready(self) -> Iterator[Input]:
        for frame in self._seed:
            self._send(frame)
        if draws_reply := bool(self._seed) and self._profile.seeding == "closed_turn":
            self._seed_reply = self._router.expect(None, self._now())
        self._seed = []
        yield inputs.Ready()
        if draws_reply:  # the seed is an input too
            yield inputs.ResultsIgnored(tuple(self.release_calls()))

    def _take(self, message: ServerMessage) -> Iterable[Input]:
        match message:
            case inputs.SpeechBegan() | inputs.SpeechOver() | inputs.UserText() | inputs.Trouble():
                return [message]
            case GoAway(left):
                return [inputs.Leaving(self._now() + left - min(GO_AWAY_MARGIN, left / 2))]
            case Resumption():
                return self._checkpoint(message)
            case inputs.Ready():
                return ()
            case inputs.FunctionCall(id):
                if not self._calls.is_new(message):
                    return ()
                self._stale.forget([id] if id else [])
            case _:
                pass
        return self._label(self._router.route(message, self._now()))

    def _checkpoint(self, update: Resumption) -> Iterator[Input]:
        index = update.consumed_index if update.handle else None
        while index is not None and self._unconfirmed and self._unconfirmed[0][0] <= index:
            self._unconfirmed.popleft()
        if not self._setup.declines_resumption:
            unconfirmed = {turn for _, turn in self._unconfirmed}
            yield inputs.Checkpoint(update.handle, unconfirmed, exact=index is not None)

    def _label(self, routed: Iterable[Routed]) -> Iterator[Input]:
        """Give each part its reply's id."""
        for response, part in routed:
            if isinstance(part, TurnComplete):
                yield from self._complete(response, part)
                yield from self._next_is_waiting() if response else ()
                continue
            if isinstance(part, inputs.CallsCancelled):
                self._stale.forget(part.ids)
                yield inputs.CallsCancelled(self._calls.cancelled(part.ids))
                continue
            if isinstance(part, inputs.Content):
                if response is None:
                    yield inputs.Unasked()
                    response = self._router.assign(part, self._now())
                if response and response.turn is not None:
                    self._stale.model_went_on()
            if response:
                part.reply = response.id
                if isinstance(part, inputs.ReplyText):
                    self._clean(part)
                elif isinstance(part, inputs.CutOff):
                    part.mistaken = self._was_an_earlier_reaction(response)
            yield part
        for response in self._router.take_lapsed():
            yield inputs.Ended(response.id)

    def _complete(self, response: Response | None, end: TurnComplete) -> Iterator[Input]:
        if end.tokens:
            yield inputs.Billed(end.tokens, response.id if response else inputs.NO_REPLY)
        if response is None:  # all that a stale call's response has drawn
            yield self._write_off(self._stale.take_answered())
        elif self._router.close(response, self._now()):
            if end.reason and end.reason != "NEED_MORE_INPUT":
                yield inputs.Ended(response.id, "rejected", end.reason)
            else:
                how = "continues" if end.more_to_come else "declined" if end.reason else "done"
                yield inputs.Ended(response.id, how, end.reason)

    def _next_is_waiting(self) -> Iterable[Input]:
        """Responses come one by one, so a reply is not late while the server is busy before it."""
        waiting = (each for each in self._router.live if each.turn is not None)
        return [inputs.Working(each.id) for each in islice(waiting, 1)]

    def _clean(self, part: inputs.ReplyText) -> None:
        """A model can answer in control tokens, and one may be split between two pieces."""
        reply, begun = self._token_begun
        text, removed = _CONTROL_TOKEN.subn("", (begun if reply == part.reply else "") + part.text)
        end = match.start() if (match := _TOKEN_BEGUN.search(text)) else len(text)
        text, self._token_begun = text[:end], (part.reply, text[end:])
        part.text = "" if removed and text.isspace() else text
        part.aside &= self._setup.speaks

    def _was_an_earlier_reaction(self, response: Response) -> bool:
        """Then its own input has interrupted that, and the reply is yet to come."""
        now, unused = self._now(), response.live and response.spoke and not response.called
        crossed = now < min(response.expected_at + CROSSING, self._reaction_possible_until)
        if mistaken := unused and crossed and response.id == self._last_input:
            response.turn = None
        return mistaken

    def _write_off(self, answers: Sequence[Answer]) -> inputs.ResultsIgnored:
        for answer in answers:
            self._calls.written_off(answer)
        return inputs.ResultsIgnored(tuple(answer.call.id for answer in answers))
