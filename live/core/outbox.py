"""The user's input, from when it is given until it has been answered.

An input that is not yet answered is sent again, whole, once on each new connection.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ...vad import ManualDetection
from ..errors import ConfigurationError
from ..providers.gemini import encode as client
from ..runtime.link import Link
from .draft import Draft
from .kept_audio import MAX_SECONDS, Tape
from .plan import Plan

MAX_INPUTS = 1000
MAX_TYPED_BYTES = 32 * 2**20
CLOSING_SILENCE = 3
"""Seconds that end an utterance for a server that takes no marks."""
LOSS = f"More than {MAX_SECONDS} s of speech was waiting for an answer, so its start is lost."


class InputWatcher(Protocol):
    def sending(self, turn: Draft, *, spoken: bool) -> None:
        """The server is about to hear of this turn."""

    def sent(self, turn: Draft, *, spoken: bool) -> None:
        """The server has all of it, and owes a reply."""


@dataclass(eq=False, slots=True)
class _Input:
    turn: Draft
    content: bytes | Tape
    whole: bool = True
    begun: bool = False
    sent: bool = False
    answered: bool = False
    last_index: int = 0
    """Of its last message on this connection, or 0."""
    consumed: bool = False
    """The handle is said to include it."""
    loss_reported: bool = False

    @property
    def typed_bytes(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else 0


class Outbox:
    def __init__(
        self,
        link: Link,
        plan: Callable[[], Plan],
        watcher: InputWatcher,
        problem: Callable[[str, str, int], None],
    ) -> None:
        self._link = link
        self._plan = plan
        self._watcher = watcher
        self._problem = problem
        self._inputs: dict[_Input, None] = {}
        """In the order in which they were given."""
        self._by_turn: dict[Draft, list[_Input]] = {}
        self._unsent: deque[_Input] = deque()
        self._typed_bytes = 0
        self._held = False
        self._video: bytes | None = None

    @property
    def unanswered(self) -> list[Draft]:
        return [entry.turn for entry in self._inputs if not entry.answered]

    def is_unanswered(self, turn: Draft) -> bool:
        return any(not entry.answered for entry in self._by_turn.get(turn, ()))

    def is_waiting(self, turn: Draft) -> bool:
        """Whether some of a turn's input has yet to go out on this connection."""
        return any(not entry.sent for entry in self._by_turn.get(turn, ()))

    def is_untouched(self, turn: Draft) -> bool:
        """Whether none of it has."""
        return any(not (entry.begun or entry.sent) for entry in self._by_turn.get(turn, ()))

    def check_room(self, size: int) -> None:
        if len(self._inputs) >= MAX_INPUTS or self._typed_bytes + size > MAX_TYPED_BYTES:
            raise ConfigurationError(
                f"Too much input is waiting: the limit is {MAX_INPUTS} pieces"
                f" or {MAX_TYPED_BYTES // 2**20} MB."
            )

    def add_prompt(self, turn: Draft, frame: bytes) -> None:
        self._add(_Input(turn, frame))
        self.flush()

    def begin_speech(self, turn: Draft) -> None:
        if entry := self._speech_of(turn):  # the user paused, and now goes on
            entry.whole = entry.sent = entry.answered = entry.consumed = False
            self._requeue()
        else:
            self._add(_Input(turn, Tape(), whole=False))

    def add_speech(self, turn: Draft, pcm: bytes) -> None:
        if (entry := self._speech_of(turn)) and isinstance(tape := entry.content, Tape):
            tape.append(pcm)
            self.flush()
            if tape.keep_within(MAX_SECONDS) and not entry.begun:
                self._report_loss(entry)

    def end_speech(self, turn: Draft) -> None:
        if (entry := self._speech_of(turn)) and isinstance(tape := entry.content, Tape):
            if not (entry.begun or tape.waiting):
                self._rewind(entry)  # an empty press dropped the reply, so it is asked for again
            entry.whole = True
            self.flush()

    def add_video(self, frame: bytes) -> None:
        """Only the newest frame of a stream is worth waiting for a link with."""
        self._video = frame
        self.flush()

    def forget_video(self) -> None:
        self._video = None

    def hold(self, held: bool) -> None:
        """While held, no new input begins. An utterance that has begun goes on."""
        if held != self._held:
            self._held = held
            self.flush()

    def answered(self, turn: Draft) -> None:
        """The server has evidently taken in this turn, and so everything before it."""
        for entry in self._inputs:
            entry.answered |= entry.sent and entry.turn.id <= turn.id

    def forget(self, turn: Draft) -> None:
        for entry in [*self._by_turn.get(turn, ())]:
            self._remove(entry)

    def consumed(self, index: int) -> None:
        for entry in self._inputs:
            entry.consumed |= entry.sent and entry.last_index <= index

    def resend_consumed(self, turn: Draft) -> None:
        """The handle held this input, but no reply came of it."""
        silent = [e for e in self._by_turn.get(turn, ()) if e.consumed and not e.last_index]
        for entry in silent:
            entry.consumed = False
            self._rewind(entry)
        self._requeue()
        self.flush()

    def disconnected(self) -> None:
        for entry in [*self._inputs]:
            (self._remove if entry.answered else self._rewind)(entry)
        self._requeue()

    def connected(self, *, resumed: bool) -> list[Draft]:
        """Return the turns that need not be sent again, since the handle includes them."""
        for entry in self._inputs:
            entry.sent = entry.consumed = entry.consumed and resumed
        self._requeue()
        return [entry.turn for entry in self._inputs if entry.consumed]

    def flush(self) -> None:
        if self._video and self._link.up and not self._held:
            self._link.send(self._video)
            self._video = None
        while self._unsent:
            entry = self._unsent[0]
            if entry.sent or entry not in self._inputs:
                self._unsent.popleft()
            elif not self._send(entry):
                return

    def _add(self, entry: _Input) -> None:
        self._inputs[entry] = None
        self._by_turn.setdefault(entry.turn, []).append(entry)
        self._unsent.append(entry)
        self._typed_bytes += entry.typed_bytes

    def _remove(self, entry: _Input) -> None:
        del self._inputs[entry]
        self._by_turn[entry.turn].remove(entry)
        if not self._by_turn[entry.turn]:
            del self._by_turn[entry.turn]
        self._typed_bytes -= entry.typed_bytes

    def _requeue(self) -> None:
        self._unsent = deque(entry for entry in self._inputs if not entry.sent)

    def _send(self, entry: _Input) -> bool:
        turn, content = entry.turn, entry.content
        spoken = isinstance(content, Tape)
        if not self._link.up or (self._held and not entry.begun):
            return False
        plan = self._plan()
        # Without marks, a pause with the key down would be taken for the end.
        if not (plan.marks_speech or entry.whole) and isinstance(plan.detection, ManualDetection):
            return False
        # An activity with no audio would close the connection, so none starts without some.
        if not entry.begun and (not spoken or content.waiting):
            entry.begun = True
            if spoken and not entry.last_index:
                turn.hear_afresh(utterances=1)  # however many pauses, it goes as one activity
                if content.start:
                    self._report_loss(entry)
            self._watcher.sending(turn, spoken=spoken)
            if plan.marks_speech or not spoken:
                self._link.send(client.ACTIVITY_START if spoken else content)
        while spoken and content.waiting:
            self._link.send(client.audio(content.take()))
        if not entry.whole:
            return False
        entry.sent = True
        if entry.begun:
            if spoken:
                self._end_activity()
            entry.begun, entry.last_index = False, self._link.next_index - 1
            self._watcher.sent(turn, spoken=spoken)
        return True

    def _end_activity(self) -> None:
        if self._plan().marks_speech:
            self._link.send(client.ACTIVITY_END)
            return
        for _ in range(CLOSING_SILENCE):
            self._link.send(client.audio(bytes(client.INPUT_BYTES_PER_SECOND)))
        self._link.send(client.AUDIO_STREAM_END)

    def _report_loss(self, entry: _Input) -> None:
        if not entry.loss_reported:
            entry.loss_reported = True
            self._problem("input_lost", LOSS, entry.turn.id)

    def _rewind(self, entry: _Input) -> None:
        entry.begun = entry.sent = False
        entry.last_index = 0
        if isinstance(entry.content, Tape):
            entry.content.rewind()

    def _speech_of(self, turn: Draft) -> _Input | None:
        return next((e for e in self._by_turn.get(turn, ()) if isinstance(e.content, Tape)), None)
