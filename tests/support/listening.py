"""The listener by itself, with no session, on the audio's clock."""

from types import SimpleNamespace

from antiphon.vad import ClientDetection
from antiphon.vad.cues import Speech, SpeechStart
from antiphon.vad.listener import Listener

from .room import place
from .speech import RATE


class Call:
    """A listener, and what it has cued and when."""

    def __init__(self, *, echo_cancellation=True, **settings):
        self.listener = Listener(ClientDetection(**settings), echo_cancellation=echo_cancellation)
        self.cues, self.clean, self.now = [], b"", 0
        self.judge = self.situation = None
        self.asked = []

    def judged_by(self, judge, *, after=0.0, **situation):
        """`judge` gives each question's verdict, which arrives so many seconds `after` it."""
        self.judge, self.after = judge, after
        usual = {"language": None, "mid_reply": False, "answer_expected": False}
        self.situation = SimpleNamespace(**usual | situation)
        return self

    def hear(self, mic, played=None, *, block=160, speaking=None):
        """The model speaks for as long as `played` lasts, unless `speaking` says otherwise."""
        reference = None if played is None else place(len(mic) / RATE, (0, played))
        for start in range(0, len(mic), block):
            part = slice(start, start + block)
            playing = played is not None and start < len(played)
            heard = self.listener.feed(
                mic[part],
                None if reference is None else reference[part],
                model_speaking=playing if speaking is None else speaking,
                judged=self.situation,
            )
            self.now += len(mic[part])
            self.clean += heard.clean
            self.cues += [(self.now / RATE, cue) for cue in (*heard.cues, *self._verdict())]
        return self

    def _verdict(self):
        if (question := self.listener.question) is None:
            return []
        if not self.asked or self.asked[-1][1] is not question:
            self.asked.append((self.now / RATE, question))
        due = self.now / RATE >= self.asked[-1][0] + self.after
        return self.listener.answer(question, self.judge(question)) if due else []

    @property
    def kinds(self):
        return [type(cue) for _, cue in self.cues if not isinstance(cue, Speech)]

    @property
    def sent(self):
        return b"".join(cue.pcm for _, cue in self.cues if isinstance(cue, SpeechStart | Speech))

    def first(self, kind):
        return next((at, cue) for at, cue in self.cues if isinstance(cue, kind))
