"""Shows a conversation line by line, and takes typed turns and answers from standard input.

One input serves both, so what a line means depends on what is being asked. There is one question at
a time, and the next line answers it. A question can be withdrawn while its answer is being typed,
and that yes must not allow the next call, which is therefore asked about again.
"""

import sys
import threading
from collections import deque
from contextlib import suppress
from typing import Protocol

from ...live import Event, Session, Turn
from ..conversation import Attached, Begun, Conversation, LineWanted, Note, Question, Typed
from . import wording

_YES = ("y", "yes")


class View(Protocol):
    def begin(self, turn: Turn) -> None: ...

    def show(self, event: Event) -> None: ...

    def note(self, text: str) -> None: ...


class LineConsole:
    def __init__(
        self, conversation: Conversation, view: View, *, typing: bool, push_to_talk: bool = False
    ) -> None:
        """Without `typing`, standard input is read only for an answer, or a line that is wanted."""
        self._conversation = conversation
        self._view = view
        self._typing = typing
        self._push_to_talk = push_to_talk
        self._talking = False
        self._question: Question | None = None
        self._waiting: deque[Question] = deque()
        self._reading = self._input_ended = self._line_wanted = False
        self._answer_in_doubt = False
        """A question was withdrawn, and the line that is being typed may be its answer."""

    def run(self) -> None:
        for update in self._conversation:
            match update:
                case Note():
                    self._view.note(update.text)
                case Question():
                    self._waiting.append(update)
                case Typed():
                    self._take(update.line)
                case Begun():
                    self._view.begin(update.turn)
                case LineWanted():
                    self._line_wanted = True
                case Attached():
                    pass
                case _:
                    self._view.show(update)
            self._ask_next()
            # Not before the session is there: a download may have a question of its own.
            if self._question or self._line_wanted or (self._typing and self._conversation.session):
                self._read_line()

    def _ask_next(self) -> None:
        if self._question and not self._question.open:
            self._view.note(f"{self._question.call.name} no longer needs an answer.")
            self._question, self._answer_in_doubt = None, True
        while not self._question and self._waiting:
            question = self._waiting.popleft()
            if self._input_ended:
                self._refuse_unasked(question)
            elif question.open:
                self._question = question
                self._view.note(f"Allow {wording.signature(question.call)}? [y/N]")

    def _refuse_unasked(self, question: Question) -> None:
        self._view.note(f"Nobody is there to allow {question.call.name}. --yes allows every call.")
        question.leave_unasked()

    def _take(self, line: str | None) -> None:
        self._reading = False
        question, self._question = self._question, None
        in_doubt, self._answer_in_doubt = self._answer_in_doubt, False
        if line is None:
            self._input_ended = True
            self._conversation.enter(None)
            if question:
                self._refuse_unasked(question)
        elif question and in_doubt and line.lower() in _YES:
            self._view.note("That may have been meant for the earlier call.")
            self._waiting.appendleft(question)
        elif question:
            question.answer(line.lower() in _YES)
        elif line and self._line_wanted:
            self._line_wanted = False
            self._conversation.enter(line)
        elif line and self._typing:
            self._conversation.do(lambda session: session.send_text(line))
        elif self._push_to_talk:
            self._talking = not self._talking
            self._conversation.do(
                Session.start_utterance if self._talking else Session.end_utterance
            )
            self._view.note("Speak, then press Enter." if self._talking else "Sent.")

    def _read_line(self) -> None:
        if not (self._reading or self._input_ended):
            self._reading = True
            # A read cannot be cancelled, so its thread must not keep the process alive.
            threading.Thread(target=self._read, name="antiphon-stdin", daemon=True).start()

    def _read(self) -> None:
        line = b""
        # Unbuffered, because Python aborts at exit if a thread still holds stdin's buffer.
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as stdin:
            line = stdin.readline()
        self._conversation.updates.put(
            Typed(line.decode(sys.stdin.encoding, "replace").strip() if line else None)
        )
