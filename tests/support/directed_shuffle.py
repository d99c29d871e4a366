"""The random orders of `shuffle.py`, with an application that also directs the call."""

from contextlib import suppress
from dataclasses import replace

from antiphon.live import Guard, LiveError, Say
from antiphon.live.core import inputs
from antiphon.live.core.hand_offs import HandOffRefused
from antiphon.live.core.prompter import Direction
from antiphon.tools import CallStatus
from support.core import plan_for
from support.peer import hum
from support.shuffle import AGENTS, MOVES, Shuffle

NAMES = "ann", "bob", "cat"
FORBIDDEN = "Hush"
SENTENCE, RECORDING = hum(0.5), hum(1)
FORBIDDEN_SOUND = b"\x11\x22\xef\xdd" * (len(SENTENCE) // 4)


def is_allowed(text):
    return FORBIDDEN not in text


class Directed(Shuffle):
    """Each sentence of the model's names its agent, unless it is one that a guard would stop."""

    def __init__(self, random):
        def some_words(text):
            return random.choice([None, text, Say(text), Say(text, interruptible=False)])

        sides = random.choice([(), ("reply",), ("user",), ("reply", "user")])
        guards = [Guard(is_allowed, on, some_words("Sorry.")) for on in sides]
        agent = replace(random.choice(AGENTS), guards=guards)
        self.team = [replace(agent, name=name, greeting=some_words("Hello.")) for name in NAMES]
        self.directions, self.withdrawn, self.transfers = {}, set(), []
        self.passed = set()
        """The turns of whose replies a guard has passed anything."""
        super().__init__(random, self.team[0], raw=random.random() < 0.5)

    @property
    def moves(self):
        return DIRECTED_MOVES

    # The user and the application.

    def user_types_what_is_forbidden(self):
        self.core.send_text(f"<typed {FORBIDDEN} {next(self.numbers)}>")

    def application_prompts(self):
        text = f"<prompt {next(self.numbers)}>"
        self._direct(text, text, ["when_idle", "interrupt"])

    def application_says(self):
        say = Say(f"<say {next(self.numbers)}>", interruptible=self.random.random() < 0.5)
        self._direct(say, say.text, ["when_idle", "when_silent"])

    def application_withdraws(self):
        if self.directions:
            self.withdrawn.add(direction := self.random.choice([*self.directions]))
            self.core.withdraw(direction)

    def application_hands_off(self):
        self._hand_off(None)
        self.core.settle()

    def tool_hands_off(self):
        if self.tools.open:
            self.tools.step(id := self.random.choice([*self.tools.open]))
            if id in self.tools.open and self.tools.open[id][0].status is CallStatus.EXECUTING:
                self._hand_off(self.tools.open[id][0])
                self.tools.step(id)

    # The runtime.

    def verdict_comes(self):
        if self.core.checks:
            check = self.random.choice(self.core.checks)
            if check.side == "reply" and is_allowed(check.text):
                self.passed.add(check.turn.id)
            self.bench.judge(check)

    def sound_comes(self):
        if self.core.unvoiced:
            sound = RECORDING if self.random.random() < 0.9 else LiveError("No voice.")
            self.core.voiced(self.random.choice(self.core.unvoiced), sound)

    def jobs_finish(self):
        super().jobs_finish()
        while self.core.checks or self.core.unvoiced:
            self.verdict_comes()
            self.sound_comes()

    # The server.

    def server_refuses_the_new_agent(self):
        serving = [self.agent.name, *(event.agent for event in self.bench.of("handed_off"))][-1]
        if self.core.link.setting_up and self.bench.wire.opening.plan.role != serving:
            self.bench.drop(inputs.Cause.REFUSED)

    def sentence(self, reply):
        text, sound = f"By {self.bench.wire.opening.plan.agent.name}. ", SENTENCE
        if self.random.random() < 0.2:
            text, sound = f"{FORBIDDEN}. ", FORBIDDEN_SOUND
        return inputs.ReplyText(text, reply), inputs.ReplyAudio(sound, reply)

    def _direct(self, words, text, moments):
        direction = Direction(words, self.random.choice(moments), is_awaited=True)
        self.trace.append(direction.moment + " protected" * direction.is_protected)
        self.directions[direction] = text
        self.core.direct(direction)

    def _hand_off(self, call):
        plan = plan_for(self.random.choice(self.team), **self.facts)
        with suppress(HandOffRefused):
            self.transfers.append(self.core.hand_off(plan, call))


DIRECTED_MOVES = [
    *MOVES,
    *[Directed.verdict_comes] * 4,
    *[Directed.application_prompts, Directed.application_says, Directed.sound_comes] * 2,
    *[Directed.tool_hands_off] * 2,
    Directed.application_hands_off,
    Directed.application_withdraws,
    Directed.user_types_what_is_forbidden,
    Directed.server_refuses_the_new_agent,
]
