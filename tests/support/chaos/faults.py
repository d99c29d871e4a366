"""One fault at a time is survived easily, and a blind shot seldom lands in a round trip.

So faults come in bursts of two or three, each hard on the last or on a cue such as a connection's
setup or a tool's end. Among them come the things that an application does in mid-call.
"""

import asyncio
import contextlib
import itertools
from collections import Counter
from typing import get_args

from antiphon.server.faults import Quirk

from .director import instructions_of
from .network import ROUND_TRIP

CUES = [
    *["setupComplete"] * 3,
    *["sessionResumptionUpdate", "clientContent", "realtimeInput", "turnComplete"],
    *["toolCall", "tool begins", "tool ends", "toolResponse"] * 2,
    *["model_transcript", "compaction_started", "window_opened"],
]
QUIRKS = get_args(Quirk)
FAULTS = {
    "cut": 5,
    "drop": 2,
    "close_socket": 3,
    "go_away": 2,
    "stall": 1,
    "half_open": 1,
    "refuse_handles": 2,
    "refuse_setup": 1,
    "delay_setup": 1,
    "cancel_calls": 2,
    "quote_key": 0.5,
    "kill": 2.5,
    "slow_disk": 1,
    "full_disk": 1,
    "fail_reply": 1.5,
    "outage": 1,
    "hang": 0.5,
    "spend_quota": 0.5,
    "expire": 2,
    "misbehave": 8,
}
ONLY_ON = {
    "refuse_handles": "gemini",
    "cancel_calls": "gemini",
    "expire": "openai",
    "misbehave": "openai",
}
CAUSE_FAILOVERS = ("outage", "hang", "spend_quota")
"""With a fallback waiting, these are four times as likely."""
MOVES = {
    "update": 2,
    "compact": 2.5,
    "pin": 2.5,
    "note": 2,
    "interrupt": 1.5,
    "suspend": 1,
    "restart": 1.5,
    "repeat_unasked": 1,
}
"""These are no faults, and do not count as such."""
DIRECTIONS = {"prompt": 4, "prompt_urgently": 3, "say": 2, "say_protected": 2, "hand_off": 4}
DIRECTED_CUES = ["guard begins", "guard_tripped", "handed_off", "reconnecting"]
"""More of both, for a directed conversation."""


class Faults:
    """Each method strikes, or returns False if it cannot just now."""

    def __init__(self, ledger, random, setting, sites, app, user):
        self.struck = Counter()
        self._ledger, self._random = ledger, random
        self._setting, self._sites, self._app, self._user = setting, sites, app, user
        self._site = sites[0]
        """The one that is being struck."""
        self._machine = asyncio.get_running_loop()
        self._serial = itertools.count(1)
        self._stalled_request = None
        self._errands = []

    @property
    def count(self):
        return sum(self.struck[name] for name in FAULTS)

    @property
    def _server(self):
        return self._site.server

    @property
    def _network(self):
        return self._site.network

    @property
    def _director(self):
        return self._app.processes[-1].director

    async def strike(self, count):
        cues = CUES + DIRECTED_CUES * self._setting.directed
        await self._ledger.next("started")
        while self.count < count:
            await asyncio.sleep(self._random.expovariate(1 / 2))
            for index in range(self._random.choice([1, 2, 2, 3])):
                if self._random.random() < (0.5 if index else 0.7):
                    await self._await_cue(self._random.choice(cues), 3)
                await asyncio.sleep(self._random.uniform(0, ROUND_TRIP))
                name = self._choose()
                if self._app.session or name in FAULTS:
                    await self._strike(name)
        await asyncio.gather(*self._errands, return_exceptions=True)
        self._user.leaving = True

    def _choose(self):
        """Mostly the endpoint in use is struck, and sometimes the one that would take over."""
        self._site, fails_over = self._app.processes[-1].site, self._setting.fails_over
        if fails_over and self._random.random() < 0.2:
            self._site = self._random.choice(self._sites)
        moves = MOVES | DIRECTIONS if self._setting.directed else MOVES
        weights = {
            name: weight * (4 if fails_over and name in CAUSE_FAILOVERS else 1)
            for name, weight in (FAULTS | moves).items()
            if ONLY_ON.get(name) in (None, self._site.protocol)
        }
        return self._random.choices([*weights], [*weights.values()])[0]

    async def _strike(self, name):
        who = f"FAULT {self._network.name}" if name in FAULTS else "APP"
        self._ledger.write(who, name)
        line = self._ledger.moment - 1
        if await getattr(self, name)() is False:
            self._ledger.trace[line] += " (not now)"
        else:
            self.struck[name] += 1

    async def _await_cue(self, cue, seconds):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._ledger.next(cue)

    # The link and the service

    async def cut(self):
        self._network.cut()

    async def drop(self):
        self._server.drop()

    async def close_socket(self):
        closes = [
            (1000, ""),
            (1008, "The operation was aborted.") if self._site.protocol == "gemini" else (1001, ""),
            (1011, "Internal error encountered."),
            (1011, f"Internal error encountered. Key: {self._site.endpoint.api_key}"),
        ]
        self._server.drop(*self._random.choice(closes))

    async def go_away(self):
        self._server.go_away(self._random.choice([0.1, 1, 10]))

    async def stall(self, *, half_open=False):
        # A turn that stalls three times is given up, by design, so one is stalled only once.
        if self._stalled_request == len(self._ledger.requests):
            return False
        self._stalled_request = len(self._ledger.requests)
        self._server.stall(half_open=half_open)
        for line in self._network.lines:
            line.stalled = True
        if not half_open:
            self._errands.append(
                asyncio.create_task(self._end_stall_that_nothing_shows(self._site))
            )
        if self._random.random() < 0.6:
            await self._await_cue("reconnecting", 50)  # the client is to find out for itself
        return True

    async def _end_stall_that_nothing_shows(self, site):
        """A raw session that leaves detection to the server cannot know that it is ignored."""
        while any(line.stalled for line in site.network.lines):
            await asyncio.sleep(8)
            session = self._app.session
            unaware = session and session.agent.turn_detection == "server"
            if unaware and not session.current_turn:
                site.server.drop()

    async def half_open(self):
        return await self.stall(half_open=True)

    async def refuse_handles(self):
        self._server.refuse_handles()
        self._server.drop()

    async def refuse_setup(self):
        self._server.refuse_setup(times=self._random.randint(1, 4))
        self._server.drop()

    async def delay_setup(self):
        self._server.delay_setup(self._random.choice([0.5, 2, 20]))
        self._server.drop()

    async def cancel_calls(self):
        self._server.cancel()

    async def quote_key(self):
        quote = {"debugInfo": {"request": f"key={self._site.endpoint.api_key}"}}
        for connection in self._server.connections:
            connection.send(quote if connection.protocol == "gemini" else {"type": "debug"} | quote)

    async def fail_reply(self):
        cause = self._random.choice(["server_error", "server_error", "rate_limit"])
        times = self._random.choice([1, 1, 2, 5])
        self._ledger.trace[-1] += f" {cause}, {times} times"
        self._server.fail_reply(cause, times=times)

    async def misbehave(self):
        quirk = self._random.choice(QUIRKS)
        self._ledger.trace[-1] += f" {quirk}"
        self._server.misbehave(quirk, times=self._random.randint(1, 2))
        if quirk == "late_deltas":  # it shows only in a reply that is cancelled as it speaks
            await self._await_cue("model_transcript", 5)
            if self._app.session:
                await self._strike("interrupt")

    async def expire(self):
        """The next session is short, and says so. `go_away` is the expiry that nothing foretold."""
        server, usual = self._server, self._server.session_seconds
        server.session_seconds = self._random.choice([3, 8, 20])
        server.drop()
        await self._await_cue("setupComplete", 3)
        server.session_seconds = usual

    async def outage(self):
        self._network.down_until = self._ledger.now + self._random.choice([1, 2.5, 6, 60])
        self._network.cut()
        await self._mostly_sit_out(self._network.down_until)

    async def hang(self):
        """It takes connections and says nothing. The open ones go silent too, or are cut."""
        network = self._network
        network.hangs_until = self._ledger.now + self._random.choice([2, 15, 90])
        if self._random.random() < 0.5 or not await self.half_open():
            network.cut()
        await self._mostly_sit_out(network.hangs_until)

    async def spend_quota(self):
        """It lasts, and without another endpoint it ends the session, by design."""
        if not self._setting.fails_over or any(site.quota_spent for site in self._sites):
            return False
        self._site.quota_spent = True
        self._server.spend_quota()
        return True

    async def _mostly_sit_out(self, until):
        """Or the rest of the faults would all strike a link that is down anyway."""
        if self._random.random() < 0.8:
            await self._await_cue("setupComplete", until - self._ledger.now + 10)

    # The machine

    async def kill(self):
        return bool(self._app.stores and self._app.session) and self._app.kill()

    async def slow_disk(self):
        return self._spoil_disk("slow_until")

    async def full_disk(self):
        return self._spoil_disk("full_until")

    def _spoil_disk(self, until):
        if not (self._app.stores and self._app.session):
            return False
        setattr(self._machine, until, self._ledger.now + self._random.choice([3, 3, 15]))
        return True

    # The application

    async def update(self):
        serial = next(self._serial)
        on_gemini = "gemini" in self._app.session.agent.model
        voices = ("Kore", "Puck") if on_gemini else ("ash", "cedar")
        rule = instructions_of(self._app.session.agent.name, f"Rule {serial}.")
        changes = [{"instructions": rule}, {"voice": voices[serial % 2]}]
        await self._app.session.update(**self._random.choice(changes))

    async def compact(self):
        self._errands.append(asyncio.create_task(self._app.session.compact()))

    async def pin(self):
        key = self._random.choice("ab")
        await self._add_context(f"P{key}{next(self._serial)}", key)

    async def note(self):
        await self._add_context(f"N{next(self._serial)}", None)

    async def _add_context(self, marker, key):
        self._ledger.trace[-1] += f" {marker}"
        await self._app.session.add_context(marker, key=key)
        self._ledger.learn(marker)

    async def interrupt(self):
        process = self._app.processes[-1]
        if not process.replying or self._user.speaking:
            return False
        turn_id = max(process.replying)
        if turn_id != process.session.current_turn.id:
            return False
        if self._ledger.newest:
            self._ledger.newest.needs_answer = False
        self._ledger.abandon_open_directions()
        await process.session.interrupt()
        process.cut.setdefault(turn_id, len(process.events))
        return True

    async def suspend(self):
        if self._user.speaking:
            return False
        self._ledger.abandon_open_requests()
        return await self._app.session.suspend()

    async def restart(self):
        return bool(self._app.stores) and self._app.close()

    async def prompt(self):
        self._director.start("prompt")

    async def prompt_urgently(self):
        return self._setting.can_talk_over and self._director.start(
            "prompt", scheduling="interrupt"
        )

    async def say(self):
        self._director.start("say")

    async def say_protected(self):
        self._director.start("say", protected=True)

    async def hand_off(self):
        self._director.start("hand_off")

    async def repeat_unasked(self):
        """Have the user hold their tongue once a call is done, while the model makes it again."""
        self._user.interlude = self._repeat_on_next_connection

    async def _repeat_on_next_connection(self, job):
        ledger, server = self._ledger, self._app.processes[-1].site.server
        ledger.write("FAULT", f"go_away, and then J{job.number} again with no input")
        server.go_away(1)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                await ledger.next("reconnected")
                events = self._app.processes[-1].events
                resumed = [e.resumed for e in events if e.type == "reconnected"][-1]
                for connection in server.connections[-1:] if resumed else ():
                    call = {"id": "unasked", "name": job.tool, "args": {"job": f"J{job.number}"}}
                    connection.send({"toolCall": {"functionCalls": [call]}})
                    try:
                        await ledger.next("toolResponse")
                    finally:
                        connection.send({"serverContent": {"turnComplete": True}})
