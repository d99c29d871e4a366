"""A listener with the turn models, on the audio's clock."""

import time
from types import SimpleNamespace

from corpus import RATE

from antiphon.vad.listener import Heard

MID_REPLY = SimpleNamespace(language=None, mid_reply=False, answer_expected=False)


class Judged:
    """Each verdict comes as long after its question as the models took, as on an idle core."""

    def __init__(self, listener, judge, *, instant=False):
        self.listener, self.judge, self.instant = listener, judge, instant
        self.question = self.verdict = None
        self.now = self.due = self.cpu = 0.0

    def feed(self, mic, played, *, model_speaking):
        self.now += len(mic) / RATE
        heard = self.listener.feed(mic, played, model_speaking=model_speaking, judged=MID_REPLY)
        if self.listener.question not in (None, self.question):
            self.question, started = self.listener.question, time.process_time()
            self.verdict = self.judge.answer(self.question)
            self.cpu += (took := time.process_time() - started)
            self.due = self.now if self.instant else max(self.due, self.now) + took
        if self.question and self.now >= self.due:
            question, self.question = self.question, None
            return Heard(heard.clean, [*heard.cues, *self.listener.answer(question, self.verdict)])
        return heard
