"""The core with nothing around it: no socket, no task, and a clock that moves only when told.

    bench = Bench()
    bench.core.send_text("Hi")
    bench.feed(ReplyText("Hello.", 1), Ended(1))
    assert bench.turns[0].text == "Hello."

`Bench` does by hand what the runtime does. Its wire numbers replies from 1 on each connection.
"""

from collections import Counter
from dataclasses import replace
from itertools import count

from antiphon.audio import Playback
from antiphon.live import Agent, LinkError, Settings
from antiphon.live.agent import detection_of
from antiphon.live.core.conversation import Conversation
from antiphon.live.core.guards import Objection
from antiphon.live.core.inputs import Cause, Lost, Ready, ResultsIgnored
from antiphon.live.core.plan import Plan
from antiphon.live.core.ports import Due
from antiphon.live.memory import Memory
from antiphon.tools import CallStatus, ToolCall
from antiphon.tools.ledger import Answer, CallIds, Effects
from antiphon.vad.cues import Duck, Pause, Restore, Speech, SpeechEnd, SpeechStart

MANUAL = Agent(turn_detection="manual")
CLIENT = Agent()
TICK = 0.25
BLOCK = 0.05


def plan_for(agent, **facts):
    return Plan(
        agent=agent,
        role=agent.name,
        settings=Settings(
            model=agent.model or "fake", instructions=agent.instructions, voice=agent.voice
        ),
        detection=detection_of(agent),
        tools={tool.name: tool for tool in agent.tools},
        toolsets={},
        origin=f"{agent.model} {agent.voice} {agent.instructions}",
        **{"context_tokens": 100_000} | facts,
    )


class FakeClock:
    seconds = 0.0

    def now(self):
        return self.seconds

    def wall_time(self):
        return 1_800_000_000 + self.seconds


class FakeWire:
    """Writes down in `sent` all that the core says, each as a tuple that starts with its kind."""

    takes_input = True

    def __init__(self, opening):
        self.opening = opening
        self.sent = []
        self._ids = count(1)
        self._inherited = [answer.call.id for answer in opening.open_calls]

    def of(self, kind):
        return [each[1:] for each in self.sent if each[0] == kind]

    def start_speech(self, turn):
        self.sent.append(("start_speech", turn))

    def audio(self, pcm):
        self.sent.append(("audio", pcm))

    def end_speech(self, turn):
        return self._owe("end_speech", turn)

    def pause_audio(self):
        self.sent.append(("pause_audio",))

    def prompt(self, turn, text, image):
        return self._owe("prompt", turn, text)

    def tell(self, note):
        self.sent.append(("tell", note))

    def update(self, plan):
        if possible := plan.settings.voice == self.opening.plan.settings.voice:
            self.sent.append(("update", plan))
        return possible

    def answer(self, answer, turn):
        if turn is None or answer.scheduling == "silent":
            self.sent.append(("answer", None, turn, answer))
            return None
        return self._owe("answer", turn, answer)

    def release_calls(self):
        released, self._inherited = self._inherited, []
        return released

    def expect(self, turn, *, optional):
        return self._owe("expect", turn)._replace(optional=optional)

    def ask(self, turn):
        return self._owe("expect", turn) if self.opening.plan.replies_on_request else None

    def overtake(self):
        self.sent.append(("overtake",))

    def cut(self, reply, heard_samples):
        self.sent.append(("cut", reply, heard_samples))

    def forget(self, reply):
        self.sent.append(("forget", reply))

    def correct(self, told, heard):
        self.sent.append(("correct", told, heard))

    def transcribed(self, turn):
        pass

    def tick(self):
        return [ResultsIgnored(tuple(self.release_calls()))] if self._inherited else []

    def _owe(self, kind, *what):
        self.sent.append((kind, reply := next(self._ids), *what))
        return Due(reply)


class FakeTools:
    """A dispatcher whose calls go on only when the test says so. A name tells how one runs."""

    def __init__(self, now):
        self.ids, self.effects = CallIds(), Effects(now)
        self.open = {}
        self.held = set()
        self.awaits_approval = False
        self.runs = Counter()
        self.heard = []
        self.scheduling = "when_idle"
        self.core = None

    def submit(self, tools, wire_id, name, args, turn_id, refusal=None, *, unprompted, held):
        if (id := self.ids.identify(wire_id, name, args)) in self.ids:
            return None
        call = ToolCall(id, name, args, background=name == "background", turn_id=turn_id)
        self.ids.add(call)
        self.open[id] = call, wire_id, refusal
        if held:
            self.held.add(id)
        return call

    def release(self, id, refusal):
        self.held.remove(id)
        self.open[id] = *self.open[id][:2], refusal

    def step(self, id):
        """From pending to running, or from running to its end."""
        if id in self.held:
            return
        call, wire_id, refusal = self.open.pop(id)
        if refusal:
            self._finish(replace(call, status=CallStatus.REFUSED, error=refusal), wire_id)
        elif call.status is CallStatus.PENDING:
            self.runs[id] += 1
            self.open[id] = (call := replace(call, status=CallStatus.EXECUTING)), wire_id, None
            self.core.call_changed(call)
        else:
            self._finish(replace(call, status=CallStatus.COMPLETED, result=f"<{id}>"), wire_id)
        self.core.settle()

    def run(self, id):
        while id in self.open and id not in self.held:
            self.step(id)

    def answer_again(self, call, wire_id):
        return self.ids.answer_of(call.id) or Answer(call, wire_id, {"error": "Unknown."})

    def cancel(self, ids):
        for call, *_ in [self.open.pop(id) for id in ids if id in self.open]:
            self.core.call_changed(replace(call, status=CallStatus.CANCELLED))

    def cancel_all(self):
        self.cancel([*self.open])

    begin_closing = cancel_all

    def remember(self, calls):
        pass

    def hear(self, turn_id, text):
        self.heard.append(text)

    def doubt_all(self):
        pass

    def _finish(self, call, wire_id):
        response = {"error": call.error} if call.error else {"output": call.result}
        scheduling = self.scheduling if call.background else None
        self.ids.keep(answer := Answer(call, wire_id, response, scheduling=scheduling))
        self.core.call_answered(answer)
        self.core.call_changed(call)


class FakeDetector:
    """The test gives the cues itself. `held` is the speech that waits for a verdict."""

    held = b""
    state = None
    """For the test to keep, until the core abandons the utterance."""

    def abandon(self):
        self.held, self.state = b"", None

    def conclude(self):
        held, self.held = self.held, b""
        return [SpeechStart(held)] if held else []

    def hear_again(self, pcm):
        return ()

    def level_of(self, pcm):
        return 0.0


class Bench:
    def __init__(
        self, agent=MANUAL, *, make_wire=FakeWire, speaker=None, connect=True, plan=None, **facts
    ):
        self.clock = FakeClock()
        self.tools = FakeTools(self.clock.now)
        self.detector = FakeDetector()
        self.core = self.tools.core = Conversation(
            plan or plan_for(agent, **facts),
            Memory(),
            clock=self.clock,
            tools=self.tools,
            detector=self.detector,
            speaker=speaker,
        )
        self.wires = []
        self._make_wire = make_wire
        self._events = []
        if connect:
            self.connect()

    @property
    def wire(self):
        return self.wires[-1]

    @property
    def turns(self):
        return [*self.core.turns.completed]

    @property
    def events(self):
        self._events += self.core.events
        self.core.events.clear()
        return self._events

    def of(self, *types):
        return [event for event in self.events if event.type in types]

    def dial(self):
        """As far as the setup."""
        assert self.core.attempt, "the core wants no connection"
        self.core.dialling()
        self.wires.append(self._make_wire(self.core.opening()))
        self.core.set_up(self.wire)

    def connect(self):
        self.dial()
        self.feed(Ready())

    def feed(self, *news):
        self.core.take(news)

    def cue(self, *cues):
        self.core.hear(bytes(512), cues)

    def pause(self, pcm):
        """A voice begins over the reply, and the listener holds it for a verdict."""
        self.detector.held = pcm
        self.cue(Duck(), Pause())

    def resume(self, reason="backchannel"):
        self.detector.abandon()
        self.cue(Restore(reason))

    def take_the_turn(self, *, ending=False):
        self.cue(*self.detector.conclude(), *([Speech(bytes(512)), SpeechEnd(0.6)] * ending))

    def judge(self, check):
        """Give the verdict of its guards."""
        against = (guard for guard in check.guards if not guard.check(check.text))
        self.core.checked(check, next((Objection(guard, "refused it") for guard in against), None))

    def judge_all(self):
        while self.core.checks:
            self.judge(self.core.checks[0])

    def drop(self, cause=Cause.DROPPED):
        stage = "active" if self.core.link.up else "setup"
        self.feed(Lost(LinkError("The connection dropped.", stage=stage, reason="No."), cause))

    def wait(self, seconds, tick=TICK):
        """With a server that answers pings."""
        for _ in range(round(seconds / tick)):
            self.clock.seconds += tick
            if self.core.link.up:
                self.core.take(self.wire.tick())
            self.core.tick(alive_at=self.clock.seconds)

    def close(self):
        self.core.end("closed")
        self.core.begin_closing()
        self.core.finish_closing()


class Sounding(Bench):
    """A bench with client detection and a real `Playback`, or with none if it is `raw`."""

    def __init__(self, agent=CLIENT, *, raw=False, **options):
        self.playback = None if raw else Playback(lambda: None)
        super().__init__(agent, speaker=self.playback, **options)

    def wait(self, seconds, tick=TICK):
        for _ in range(round(seconds / tick)):
            for _ in range(round(tick / BLOCK) if self.playback else 0):
                self.playback.pull(round(BLOCK * 24_000))
            super().wait(tick, tick)


def check_every_duck_and_pause_ends(events):
    giving_way = False
    for event in events:
        if event.type in ("playback_ducked", "playback_paused"):
            giving_way = True
        elif event.type in ("playback_restored", "interrupted"):
            giving_way = False
    assert not giving_way
