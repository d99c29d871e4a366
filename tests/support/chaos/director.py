"""An application that runs the call: it prompts, says exact words, changes agents and has guards.

All of its agents have the same tools, and one more by which a model can tell whose they are. The
servers refuse the setup of the one named `closed`.
"""

import asyncio
from dataclasses import replace

from antiphon.live import ConfigurationError, Guard, LiveError, Say, SessionClosed
from antiphon.tools import tool

from . import voice
from .ledger import AGENTS, GUARDED, PATIENCE, Direction, markers, number_of

APOLOGY = "I cannot say that."


def instructions_of(name, rule=""):
    return f"You are {name}. {rule}"


class Director:
    """That of one process."""

    def __init__(self, ledger, random, setting, process):
        self.errands = []
        self._ledger, self._random, self._setting, self._process = ledger, random, setting, process
        self._agents = {}

    def team(self, plain):
        for name in AGENTS:
            self._agents[name] = replace(
                plain,
                name=name,
                instructions=instructions_of(name),
                tools=[*plain.tools, tool(self.transfer), _badge(name)],
                guards=[*self._guards(name)],
            )
        return [*self._agents.values()]

    def start(self, name, **options):
        self.errands.append(asyncio.create_task(getattr(self, name)(**options)))

    async def prompt(self, scheduling="when_idle"):
        direction = self._new("Q", urgent=scheduling == "interrupt")
        await self._see_through(direction.marker, lambda s: s.prompt(direction.marker, scheduling))

    async def say(self, protected=False):
        direction = self._new("S", protected=protected)
        try:
            await self._see_through(
                direction.marker, lambda s: s.say(direction.text, voice.RECORDING, not protected)
            )
        except asyncio.CancelledError:
            direction.may_be_lost = True  # with the tool that waited for it
            raise

    async def hand_off(self):
        name = self._random.choice([*AGENTS[:2] * 2, AGENTS[2]])
        self._ledger.write("app", f"hands off to {name}")
        try:
            await self._see_through(f"the hand-off to {name}", lambda s: self._hand_off(s, name))
        except ConfigurationError:
            self._ledger.cue("hand-off declined")
        except LiveError:
            self._ledger.cue("hand-off refused")

    async def speak_from_a_tool(self):
        choice = self._random.random()
        if choice < 0.3 and self._process.alive:
            self._ledger.cue("a tool says" if choice < 0.15 else "a tool prompts")
            await (self.say(choice < 0.07) if choice < 0.15 else self.prompt())

    async def transfer(self, request: str):
        """Passes the call on."""
        await asyncio.sleep(self._random.choice([0, 0, 0.1, 1]))
        return self._agents[self._ledger.requests[number_of(request)].hand_off]

    async def _hand_off(self, session, name):
        await session.hand_off(self._agents[name])
        self._ledger.cue("handed off by the application")

    def _new(self, letter, **options):
        ledger = self._ledger
        marker = f"{letter}{len(ledger.directions) + 1}"
        ledger.directions[marker] = Direction(marker, ledger.moment, **options)
        ledger.write("app", f"gives {marker} {options}")
        return ledger.directions[marker]

    async def _see_through(self, what, act):
        try:
            async with asyncio.timeout(PATIENCE):
                await act(self._process.session)
        except TimeoutError:
            self._ledger.breach("directions", f"{what} never returned")
        except SessionClosed:
            if not self._process.ending.is_set():
                raise

    def _guards(self, name):
        instead = self._random.choice([None, "Apologise.", Say(APOLOGY, voice.RECORDING)])
        if name in self._setting.guarded_agents:
            yield Guard(self._has_no_secret, instead=instead)
        if self._setting.guards_user:
            yield Guard(self._is_allowed, on="user", instead=instead)

    async def _has_no_secret(self, text):
        await self._ponder()
        return not all(piece in text for piece in GUARDED)

    async def _is_allowed(self, text):
        await self._ponder()
        return not any(self._ledger.requests[number_of(m)].forbidden for m in markers(text))

    async def _ponder(self):
        self._ledger.cue("guard begins")
        await asyncio.sleep(self._random.choice([0, 0, 0.05, 0.4]))


def _badge(name):
    async def badge() -> None:
        """Is never called."""

    badge.__name__ = f"only_{name}"
    return tool(badge)
