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

from antiphon.live import LinkError, Store, connect

from . import checks
from .ledger import markers, number_of
from .tools import Tools

RESULT_GRACE = 0.9
"""An orderly close waits a second for a result."""

_UNTRACED = {"phase_changed", "model_audio", "usage_updated", "handle_updated", "turn_amended"}


class Process:
    """One `async with connect(...)`, and what the application sees of it."""

    def __init__(self, number, ledger, network):
        self.number = number
        self.alive = True
        self.events = []
        """All of them. The first `lived` came before its death."""
        self.lived = 0
        self.session = None
        self.ending = asyncio.Event()
        self.closing_since = None
        self.disk_failed = False
        self.replying = set()
        """The ids of the open turns in which the model has spoken or called."""
        self.cut = {}
        """The ids of interrupted turns, with how many events had come by then."""
        self._ledger = ledger
        self._network = network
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
        match event.type:
            case "model_transcript":
                ledger.heard += markers(event.text)
                self.replying.add(event.turn_id)
            case "tool_requested":
                ledger.unseen_calls.discard(event.call.id.partition("#")[0])
                self.replying.add(event.turn_id)
            case "turn_completed" | "turn_amended":
                self._note_turn(event.turn)
                self._completed_at.setdefault(event.turn.id, ledger.moment)
                if event.type == "turn_completed" and event.turn.outcome == "answered":
                    ledger.unseen_calls.clear()
            case "turn_stored":
                ledger.make_durable(self._completed_at[event.turn.id])
            case "stalled":
                if not (ledger.unseen_calls or any(line.stalled for line in self._network.lines)):
                    ledger.breach("turns", f"turn {event.turn_id} stalled on a healthy connection")
            case "reconnected" if not event.resumed:
                ledger.unseen_calls.clear()

    def _note_turn(self, turn):
        self.replying.discard(turn.id)
        for marker in markers(turn.user_text):
            self._ledger.requests[number_of(marker)].in_a_turn = True
        for marker in markers(f"{turn.user_text} {turn.played_text}"):
            self._ledger.learn(marker)


class Application:
    def __init__(self, ledger, network, random, setting, endpoint, folder):
        self.processes = []
        self.stores = [Store(folder / "store-0" / "sessions.db")] if setting.stores else []
        self.session_id = None
        self._ledger, self._network, self._random = ledger, network, random
        self._agent, self._endpoint = setting.agent, endpoint
        self._folder, self._records = folder, setting.records
        self._machine = asyncio.get_running_loop()

    @property
    def session(self):
        """The one that can be used now, if any."""
        process = self.processes[-1]
        return None if process.ending.is_set() else process.session

    async def run(self, user):
        """Start one process after another, until the user has finished."""
        for number in itertools.count(1):
            self.processes.append(process := Process(number, self._ledger, self._network))
            self._ledger.process = number
            self._ledger.write("app", f"process {number} starts")
            try:
                await self._live(process, user)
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
            self._network.unplugged = False

    def close(self):
        process = self.processes[-1]
        process.closing_since = self._ledger.now
        process.disk_failed = not self._machine.disk_is_well
        self._ledger.abandon_open_requests()
        process.ending.set()

    def kill(self):
        process, old = self.processes[-1], self.stores[-1].path
        self.stores.append(new := Store(self._folder / f"store-{process.number}" / old.name))
        shutil.copytree(old.parent, new.path.parent, ignore=shutil.ignore_patterns("*-shm"))
        self._network.unplugged = True
        self._network.cut()
        self._ledger.abandon_open_requests()
        self._ledger.lose_what_is_not_durable()
        process.alive = False
        process.ending.set()

    async def _live(self, process, user):
        agent = replace(self._agent, tools=Tools(self._ledger, self._random, process).all)
        async with connect(
            agent,
            self._endpoint,
            store=self.stores[-1] if self.stores else None,
            session_id=self.session_id if self.stores else None,
            record=self._folder / f"recording-{process.number}" if self._records else None,
            on_event=process.see,
        ) as session:
            process.session, self.session_id = session, session.id
            self._ledger.cue("started")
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

    def _bury(self, process):
        if process.alive and process.session:
            if process.disk_failed:
                self._ledger.lose_what_is_not_durable()
            self._ledger.make_durable(self._ledger.moment)
        process.alive = False
        self._ledger.deaths[process.number] = self._ledger.moment


def _brief(event):
    if turn := getattr(event, "turn", None):
        what = f"{turn.outcome}: {turn.user_text!r} → {turn.text!r}, played {turn.played_text!r}"
    elif call := getattr(event, "call", None):
        what = f"{call.id} {call.name} {call.args.get('job')} {call.status} {call.error or ''}"
    else:
        names = ("text", "role", "reason", "resumed", "success", "code", "message")
        what = " ".join(repr(getattr(event, name)) for name in names if hasattr(event, name))
    return f"{event.type}{f' (turn {event.turn_id})' if event.turn_id else ''} {what}"
