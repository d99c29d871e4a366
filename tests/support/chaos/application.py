"""A conversation outlives its processes: one is closed or killed, and the next one continues.

`kill -9` has a stand-in, since the virtual clock cannot reach another process. At that instant the
store's files are copied as they are, the sockets are cut with no goodbye, and nothing that the
session does from then on is counted. The next session continues from the copy. No write is ever
half done at that instant: `tests/live/store/test_crash.py` has the real signal for that.
"""

import asyncio
import itertools
import shutil
import traceback
from collections import defaultdict
from dataclasses import replace

from antiphon.live import Fallback, LinkError, Store, connect

from . import checks, direction_checks
from .director import Director
from .ledger import UNRECORDED, Fact, markers, number_of
from .tools import Tools

RESULT_GRACE = 0.9
"""An orderly close waits a second for a result."""

_UNTRACED = {"phase_changed", "model_audio", "usage_updated", "handle_updated", "turn_amended"}


class Process:
    """One `async with connect(...)`, and what the application sees of it."""

    def __init__(self, number, ledger, sites):
        self.number = number
        self.alive = True
        self.events = []
        """All of them. The first `lived` came before its death."""
        self.lived = 0
        self.session = self.director = None
        self.agent = None
        """The name of the one that the events say has the call."""
        self.ending = asyncio.Event()
        self.closing_since = None
        self.disk_failed = self.left_a_call_unrecorded = False
        self.replying = set()
        """The ids of the open turns in which the model has spoken or called."""
        self.cut = {}
        """The ids of interrupted turns, with how many events had come by then."""
        self.site = sites[0]
        """Where the events say that the conversation is."""
        self._ledger = ledger
        self._sites = sites
        self._spoken = set()
        self._completed_at = defaultdict(int)

    @property
    def takes_results(self):
        return self.closing_since is None or self._ledger.now < self.closing_since + RESULT_GRACE

    def see(self, event):
        self.events.append(event)
        if not self.alive:
            return
        ledger, self.lived = self._ledger, len(self.events)
        if event.type not in _UNTRACED:
            ledger.write("event", _brief(event))
            ledger.cue(event.code if event.type == "problem" else event.type)
        if self.director:
            direction_checks.see(ledger, self, event)
        match event.type:
            case "model_transcript":
                ledger.heard += markers(event.text)
                self.replying.add(event.turn_id)
            case "tool_requested":
                ledger.unseen_calls.discard(event.call.id.partition("#")[0])
                self.replying.add(event.turn_id)
                if not event.call.background:
                    ledger.blocking_calls.add(event.call.id)
            case "tool_started":
                direction_checks.may_run(ledger, event.call)
            case "tool_finished":
                ledger.blocking_calls.discard(event.call.id)
            case "handed_off":
                self.give_call_to(event.agent)
            case "speech_started":
                self._spoken.add(event.turn_id)
            case "turn_completed" | "turn_amended":
                self._note_turn(event.turn)
                self._completed_at.setdefault(event.turn.id, ledger.moment)
                if event.type == "turn_completed" and event.turn.outcome == "answered":
                    ledger.unseen_calls.clear()
            case "turn_stored":
                ledger.make_durable(self._completed_at[event.turn.id])
            case "stalled":
                network = self.site.network
                if not (ledger.unseen_calls or any(line.stalled for line in network.lines)):
                    ledger.breach("turns", f"turn {event.turn_id} stalled on a healthy connection")
                network.failing = True
            case "reconnected":
                checks.is_where_told(ledger, self.site)
                if not event.resumed:
                    ledger.unseen_calls.clear()
            case "failed_over":
                self._follow(event)
            case "window_opened":
                ledger.go_on_without_sound()
            case "problem" if event.code == "server_error":
                ledger.breach("turns", f"the application was told: {event.message}")

    def give_call_to(self, name):
        self.agent = name
        self._ledger.agents.append((name, Fact(self._ledger.moment)))

    def _follow(self, event):
        ledger, address = self._ledger, event.endpoint.rstrip("/")
        named = next((site for site in self._sites if site.endpoint.url == address), None)
        checks.failover_is_true(ledger, event, self.site, named)
        left, self.site = self.site, named or self.site
        ledger.cue(f"{left.protocol} to {self.site.protocol}")
        checks.is_where_told(ledger, self.site)
        if self.site.protocol == "gemini":
            ledger.go_on_without_sound()

    def _note_turn(self, turn):
        self.replying.discard(turn.id)
        for marker in markers(turn.user_text):
            self._ledger.requests[number_of(marker)].in_a_turn = True
        for marker in markers(f"{turn.prompt} {turn.text}"):
            if direction := self._ledger.directions.get(marker):
                direction.in_a_turn = True
        if any(call.name == "transfer" for call in turn.tool_calls):
            beside = len(turn.tool_calls) > 1
            self._ledger.cue("a hand-off beside other calls" if beside else "a hand-off alone")
        for marker in markers(f"{turn.prompt} {turn.user_text} {turn.played_text}"):
            self._ledger.learn(marker)
        if turn.id in self._spoken:
            self._spoken.remove(turn.id)
            self._note_speech_without_words(turn)

    def _note_speech_without_words(self, turn):
        """Speech of which no transcript has come is in the first spoken turn that could hold it."""
        waiting = [
            request
            for request in self._ledger.requests.values()
            if request.transcripts_owed and request.process == self.number and not request.in_a_turn
        ]
        said = [
            number_of(marker)
            for marker in markers(f"{turn.user_text} {turn.text}")
            if marker[0] not in "BS"
        ]
        said += [number_of(str(call.args)) for call in turn.tool_calls]
        last = max([*said, *(request.number for request in waiting[:1] if not turn.user_text), 0])
        for request in waiting:
            if request.number <= last:
                request.in_a_turn = request.in_a_wordless_turn = True


class Application:
    def __init__(self, ledger, sites, random, setting, folder):
        self.processes = []
        self.stores = [Store(folder / "store-0" / "sessions.db")] if setting.stores else []
        self.session_id = None
        self._ledger, self._random, self._setting = ledger, random, setting
        self._sites = [*sites]
        """In the order in which the next process is to try them."""
        self._folder = folder
        self._machine = asyncio.get_running_loop()

    @property
    def session(self):
        """The one that can be used now, if any."""
        process = self.processes[-1]
        return None if process.ending.is_set() else process.session

    async def run(self, user):
        """Start one process after another, until the user has finished."""
        for number in itertools.count(1):
            sites = self._sites[: None if self._setting.fails_over else 1]
            self.processes.append(process := Process(number, self._ledger, sites))
            self._ledger.process, self._ledger.blocking_calls = number, set()
            self._ledger.is_new_agent = False
            self._ledger.write("app", f"process {number} starts at {process.site.network.name}")
            try:
                await self._live(process, user, *sites)
            except LinkError as error:
                told = "".join(traceback.format_exception(error))
                checks.no_secret(self._ledger, "a traceback", told.encode())
                if process.session:  # only the first connection may fail for good
                    raise
            self._bury(process)
            if user.finished:
                return
            self._machine.mend_disk()
            await asyncio.sleep(self._random.uniform(0.2, 2))
            for site in self._sites:
                site.network.unplugged = False
            if not self._setting.fails_over or self._random.random() < 0.3:
                self._sites.reverse()

    def close(self):
        process = self.processes[-1]
        process.closing_since = self._ledger.now
        process.disk_failed = not self._machine.disk_is_well
        self._note_open_call(process)
        self._ledger.abandon_open_requests()
        process.ending.set()

    def kill(self):
        process, old = self.processes[-1], self.stores[-1].path
        self.stores.append(new := Store(self._folder / f"store-{process.number}" / old.name))
        shutil.copytree(old.parent, new.path.parent, ignore=shutil.ignore_patterns("*-shm"))
        for site in self._sites:
            site.network.unplugged = True
            site.network.cut()
        self._ledger.abandon_open_requests()
        self._ledger.lose_what_is_not_durable()
        self._note_open_call(process)
        process.alive = False
        process.ending.set()

    async def _live(self, process, user, first, *others):
        ledger, setting, records = self._ledger, self._setting, self._setting.records
        if setting.directed:
            process.director = Director(ledger, self._random, setting, process)
        tools = Tools(ledger, self._random, process, process.director).all
        agent = replace(setting.agent_at(first.service), tools=tools)
        agent, *team = process.director.team(agent) if process.director else [agent]
        async with connect(
            agent,
            first.endpoint,
            agents=team,
            fallbacks=[Fallback(site.endpoint, site.model) for site in others],
            store=self.stores[-1] if self.stores else None,
            session_id=self.session_id if self.stores else None,
            record=self._folder / f"recording-{process.number}" if records else None,
            on_event=process.see,
        ) as session:
            process.session, self.session_id = session, session.id
            process.give_call_to(session.agent.name)
            if process.director and self.stores:
                direction_checks.goes_on_with_its_agent(ledger, process.agent)
            self._ledger.cue("started")
            checks.is_where_told(self._ledger, process.site)
            if session.turns and session.turns[-1].settings.model != process.site.model:
                self._ledger.cue("continued on the other protocol")
            waits = [user.talk(session), session.wait_closed(), process.ending.wait()]
            tasks = [asyncio.create_task(wait) for wait in waits]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
            for task in done:
                task.result()
            if not process.ending.is_set():
                self.close()
        if process.director:
            await asyncio.gather(*process.director.errands)

    def _note_open_call(self, process):
        turn = process.session.current_turn
        is_open = turn and any(not call.status.finished for call in turn.tool_calls)
        process.left_a_call_unrecorded = is_open and not self._machine.disk_is_well

    def _bury(self, process):
        if process.left_a_call_unrecorded and process.site.protocol == "gemini":
            self._ledger.unseen_calls.add(UNRECORDED)
        if process.alive and process.session:
            if process.disk_failed:
                self._ledger.lose_what_is_not_durable()
            self._ledger.make_durable(self._ledger.moment)
        process.alive = False
        self._ledger.deaths[process.number] = self._ledger.moment


def _brief(event):
    if turn := getattr(event, "turn", None):
        asked = turn.user_text or turn.prompt
        what = f"{turn.outcome}: {asked!r} → {turn.text!r}, played {turn.played_text!r}"
    elif call := getattr(event, "call", None):
        what = f"{call.id} {call.name} {call.args} {call.status} {call.error or ''}"
    else:
        names = ("text", "role", "reason", "resumed", "success", "code", "message")
        names += ("agent", "cause")
        what = " ".join(repr(getattr(event, name)) for name in names if hasattr(event, name))
    return f"{event.type}{f' (turn {event.turn_id})' if event.turn_id else ''} {what}"
