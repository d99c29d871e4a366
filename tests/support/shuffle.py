"""A user, a server and a dispatcher that act on the core in a random order.

Each does only what it legally could, but at any moment. The server reads what it has been sent
when it gets round to it, so a drop loses whatever was on its way in either direction.
"""

from collections import deque
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

from antiphon.live import Agent, Compaction, Recovery, Summary, Tokens
from antiphon.live.core import inputs
from antiphon.live.core.inputs import SEED, Cause
from antiphon.vad.cues import Duck, Pause, SpeechEnd, SpeechStart
from support.core import FakeWire, Sounding, plan_for
from support.peer import hum

VOICE, STORY, SPEECH = hum(0.01), hum(2), hum(0.01, 16_000)
FACTS = "typing_interrupts", "replies_on_request", "ends_when_played"
*AGENTS, LISTENING = [
    Agent(
        turn_detection=detection,
        compaction=Compaction(context_tokens=4000),
        recovery=Recovery(attempts=1000, seconds=10_000),
    )
    for detection in ("manual", "manual", "server", "client")
]


@dataclass
class Owed:
    id: int
    stopped: bool = False
    begun: bool = False


class Server(FakeWire):
    """One connection. `context` is all the text that its model knows."""

    def __init__(self, opening, saved):
        super().__init__(opening)
        self.context = [*saved.get(opening.token, ())]
        self.owed = deque()
        self.read = 0
        self._saved = saved
        self._history = [line.text for line in opening.history]

    @property
    def unread(self):
        return self.sent[self.read :]

    def take_in(self):
        """Everything that has been sent so far."""
        self.context += self._history
        self._history = []
        for kind, *what in self.unread:
            if kind == "overtake":
                for reply in self.owed:
                    reply.stopped = True
            elif kind == "tell":
                self.context += [line.text for line in what[0]]
            elif kind == "prompt":
                self.context.append(what[2])
            elif kind == "answer":
                self.context.append(str(what[2].response))
            if kind in ("prompt", "end_speech", "answer", "expect") and what[0]:
                self.owed.append(Owed(what[0]))
        self.read = len(self.sent)

    def checkpoint(self):
        """It says exactly what it includes, and brings back no more."""
        self._saved[token := f"token {len(self._saved)}"] = [*self.context]
        unconfirmed = {each[2] for each in self.unread if each[0] in ("prompt", "end_speech")}
        return inputs.Checkpoint(token, unconfirmed | ({SEED} if self._history else set()), True)


class Shuffle:
    voice = VOICE

    def __init__(self, random, agent=None, *, raw=True):
        self.random = random
        self.agent = agent or random.choice(AGENTS)
        self.saved = {}
        self.facts = {fact: random.random() < 0.5 for fact in FACTS}
        server = partial(Server, saved=self.saved)
        self.bench = Sounding(self.agent, raw=raw, make_wire=server, **self.facts)
        self.core, self.tools = self.bench.core, self.bench.tools
        self.trace = []
        self.typed, self.notes = {}, []
        """Since the last reset: each typed text by its turn's id, and each note."""
        self.numbers = count()
        self.calls = []

    @property
    def moves(self):
        return MOVES

    def step(self):
        move = self.random.choice(self.moves)
        self.trace.append(move.__name__)
        getattr(self, move.__name__)()

    def come_to_rest(self):
        """Everyone now does their part at once, and nothing else happens."""
        core, bench = self.core, self.bench
        core.unmute()
        self.user_stops()
        core.wake()
        for _ in range(40):
            self.jobs_finish()
            while core.attempt and not core.link.up:
                self.link_comes_up()
            for id in [*self.tools.open]:
                self.tools.run(id)
            bench.wire.take_in()
            if core.link.up and bench.wire.owed:
                self.model_finishes()
            elif core.quiet and core.link.up and not (core.job or core.link.leave_by):
                return
            else:
                bench.wait(1.5, tick=1.5)
        raise AssertionError("the conversation does not come to rest")

    # The user and the application.

    def user_types(self):
        text = f"<typed {next(self.numbers)}>"
        self.typed[self.core.send_text(text)] = text

    def user_speaks(self):
        if self.agent.turn_detection == "manual":
            self.core.press()
        if not self.core.microphone.muted and self.random.random() < 0.9:
            self.core.pass_on(SPEECH)
        if self.agent.turn_detection == "server" and self.core.link.up:
            self.bench.feed(inputs.SpeechBegan())

    def user_stops(self):
        if self.agent.turn_detection == "manual":
            self.core.release()
        else:
            self.server_hears_the_end()

    def application_acts(self):
        core, kind = self.core, self.random.choice(["note", "pin", "update", "voice", *ACTS])
        self.trace.append(kind)
        text, agent = f"<{kind} {next(self.numbers)}>", core.plans.newest.agent
        if kind in ("note", "pin"):
            self.notes.append(text)
            core.add_context(text, text if kind == "pin" else None)
        elif kind in ("update", "voice"):
            change = {"instructions" if kind == "update" else "voice": text}
            core.change(plan_for(replace(agent, **change), **self.facts))
        else:
            if kind == "reset":
                self.typed, self.notes, self.calls = {}, [], []
            getattr(core, kind)()

    # The runtime.

    def link_comes_up(self):
        if self.core.link.setting_up:
            self.bench.feed(inputs.Ready())
        elif self.core.attempt and not self.core.link.up:
            self.bench.dial()

    def link_drops(self):
        if self.core.link.up or self.core.link.setting_up:
            self.bench.drop(self.random.choice([Cause.DROPPED] * 3 + [Cause.STALE_CHECKPOINT]))

    def time_passes(self):
        seconds = self.random.choice([0.25, 1.5, 4])
        self.bench.wait(seconds, tick=seconds)

    def tool_goes_on(self):
        if self.tools.open:
            self.tools.step(self.random.choice([*self.tools.open]))

    def summary_comes(self):
        if job := self.core.job:
            history = job.transcript.replace("<history>", "").replace("</history>", "")
            self.core.summarized(job, Summary("", "So far:", history))

    def jobs_finish(self):
        self.summary_comes()

    # The server.

    def server_reads(self):
        if self.core.link.up:
            self.bench.wire.take_in()
        else:
            self.link_comes_up()

    def server_hears_the_end(self):
        if self.core.link.up:
            self.bench.feed(inputs.SpeechOver())

    def server_transcribes(self):
        spoken = self.bench.wire.of("end_speech")
        if self.core.link.up and spoken:
            turn = self.random.choice([None, self.random.choice(spoken)[1]])
            whole = turn is not None and self.random.random() < 0.5
            self.bench.feed(inputs.UserText(f" said {next(self.numbers)}", turn, whole))

    def server_gives_a_checkpoint(self):
        if self.core.link.up:
            self.bench.feed(self.bench.wire.checkpoint())

    def server_does_something_rare(self):
        if self.core.link.up:
            cancelled = inputs.CallsCancelled(tuple(self.tools.open)[:1])
            leaving = inputs.Leaving(self.bench.clock.now() + 3)
            self.bench.feed(self.random.choice([cancelled, leaving, inputs.Unasked()]))

    def model_speaks(self):
        if reply := self._next_reply():
            self.bench.feed(*self.sentence(reply))

    def sentence(self, reply):
        sound = [inputs.ReplyAudio(self.voice, reply)] if self.random.random() < 0.7 else []
        return inputs.ReplyText("Word. ", reply), *sound

    def model_calls(self):
        if reply := self._next_reply():
            if not self.calls or self.random.random() < 0.8:
                name = self.random.choice(["blocking", "blocking", "background"])
                self.calls.append((f"c{next(self.numbers)}", name, {}, self.bench.wire))
                self.bench.feed(inputs.FunctionCall(*self.calls[-1][:3], reply))
            elif (earlier := self.calls[0])[3] is not self.bench.wire:  # it asks again
                self.calls[0] = (*earlier[:3], self.bench.wire)
                self.bench.feed(inputs.FunctionCall(*earlier[:3], reply))

    def model_finishes(self):
        if not (self.core.link.up and self.bench.wire.owed):
            return
        wire, bench = self.bench.wire, self.bench
        if not (wire.owed[0].begun or wire.owed[0].stopped):
            self.model_speaks()
        if self.core.link.wire is wire:
            reply = wire.owed.popleft()
            tokens = Tokens(input_tokens=self.random.choice([100, 100, 100, 3900]))
            ending = (inputs.CutOff if reply.stopped else inputs.Generated)(reply.id)
            bench.feed(ending, inputs.Billed(tokens, reply.id), inputs.Ended(reply.id))

    def _next_reply(self):
        self.server_reads()
        owed = self.bench.wire.owed
        if self.core.link.up and owed and not owed[0].stopped:
            owed[0].begun = True
            return owed[0].id
        return None


class Listening(Shuffle):
    """With client detection, and replies that are long enough to be talked over."""

    voice = STORY

    def __init__(self, random):
        super().__init__(random, LISTENING, raw=random.random() < 0.5)
        self.user_types()
        self.model_speaks()
        self.bench.wait(0.25)

    @property
    def moves(self):
        listener = [Listening.user_speaks] * 6 + [Listening.user_stops, Listening.capture_is_lost]
        return [*MOVES, *listener, Listening.server_interrupts]

    def user_speaks(self):
        """The listener goes one step on, from wherever it is."""
        bench, detector = self.bench, self.bench.detector
        if self.core.microphone.muted:
            return
        if self.core.playout.is_raw:
            self.core.pushed(len(SPEECH))
        if detector.held:
            detector.state = "open"
            bench.take_the_turn(ending=(ending := self.random.random() < 0.3))
            if ending:
                detector.abandon()
        elif detector.state is None and self.core.playout.audible:
            detector.state = "ducked"
            bench.cue(Duck())
            if self.random.random() < 0.6:
                self.user_speaks()
        elif detector.state == "ducked" and self.random.random() < 0.8:
            detector.held = SPEECH
            bench.cue(Pause())
        elif detector.state != "open":
            detector.state = "open"
            bench.cue(SpeechStart(SPEECH))

    def user_stops(self):
        state = self.bench.detector.state
        if state == "ducked":
            self.bench.resume(self.random.choice(["noise", "backchannel"]))
        elif state == "open":
            self.bench.detector.abandon()
            self.bench.cue(SpeechEnd(0.6))

    def capture_is_lost(self):
        self.core.capture_lost()

    def server_interrupts(self):
        if self.core.link.up and (owed := self.bench.wire.owed):
            owed[0].stopped = True
            self.model_finishes()


ACTS = ["interrupt", "interrupt", "mute", "unmute", "reset", "suspend", "compact"]
MOVES = [
    *[Shuffle.model_speaks, Shuffle.model_finishes, Shuffle.user_types] * 3,
    *[Shuffle.user_speaks, Shuffle.user_stops, Shuffle.application_acts, Shuffle.server_transcribes]
    * 2,
    *[Shuffle.model_calls, Shuffle.tool_goes_on, Shuffle.link_comes_up] * 2,
    Shuffle.link_drops,
    Shuffle.time_passes,
    Shuffle.summary_comes,
    Shuffle.server_reads,
    Shuffle.server_gives_a_checkpoint,
    Shuffle.server_does_something_rare,
]
