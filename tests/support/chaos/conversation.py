"""A long run fails far from its cause. So a run is many short conversations, each with a seed."""

import asyncio
import contextlib
import io
import logging
import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from antiphon.live import Agent, Endpoint, Profile, Recovery
from antiphon.server import ScriptedServer

from . import checks
from .application import Application
from .faults import Faults
from .ledger import ENDPOINT_KEY, Ledger
from .machine import run_on_machine
from .model import Model
from .network import Network
from .user import GaveUp, User

FAULTS_EACH = 10
MATRIX = [
    ("manual", "gemini", False),
    ("manual", "gemini", True),
    ("manual", "vertex", True),
    ("server", "gemini", False),
    ("server", "gemini", True),
]
MODELS = ["gemini-3.8-live", "gemini-3.1-flash-live-preview", "gemini-2.5-flash-native-audio"]
IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None
"""Where syncing a file costs nothing."""


@dataclass(frozen=True)
class Setting:
    detection: str
    platform: str
    roll_back: bool
    model: str
    reuses_ids: bool
    stores: bool
    records: bool

    @classmethod
    def of(cls, seed):
        """Fifteen conversations in a row go through the matrix with every model."""
        index, random = int(seed.rpartition(".")[2]), Random(seed)
        chances = (random.random() < chance for chance in (0.3, 0.9, 0.15))
        return cls(*MATRIX[index % len(MATRIX)], MODELS[index % len(MODELS)], *chances)

    @property
    def can_talk_over(self):
        """On 2.5 a typed turn waits for the reply, which the scripted server does not imitate."""
        return "2.5" not in self.model

    @property
    def agent(self):
        # A model that may decline to answer could not be told from a client that loses input.
        profile = replace(Profile.of(self.model, self.platform), proactive_audio="never")
        recovery = Recovery(attempts=1000, seconds=3600)
        return Agent(
            model=self.model, profile=profile, turn_detection=self.detection, recovery=recovery
        )


@dataclass
class Report:
    seed: str
    setting: Setting
    trace: list[str]
    breaches: list[tuple[str, str, int]]
    happened: Counter

    def story(self, until=None, lines=0):
        """The trace, or its last `lines` before a breach."""
        heading = f"Conversation {self.seed}: {self.setting}"
        return "\n".join([heading, *self.trace[:until][-lines:]])


def converse(seed):
    """Hold the conversation of a seed such as "1.37": the 37th of run 1."""
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder, _whole_log() as log:
        return run_on_machine(_converse(seed, Path(folder), log), seed)


async def _converse(seed, folder, log):
    setting, ledger, tasks_before = Setting.of(seed), Ledger(), asyncio.all_tasks()
    # Apart, so that the order in which tasks happen to draw cannot change a seed's run.
    dice = (Random(f"{seed}/{n}") for n in range(4))
    model, network = Model(ledger, next(dice)), Network(ledger, reuses_ids=setting.reuses_ids)
    server = ScriptedServer(
        respond=model.respond,
        transcribe=model.transcribe,
        roll_back=setting.roll_back,
        api_key=ENDPOINT_KEY,
        record=False,
    )

    def start_afresh():
        ledger.write("FAULT", "refuse_handles, to see the last seed")
        server.refuse_handles()
        server.drop()

    async with server, network.leading_to(int(server.url.rpartition(":")[2])) as url:
        endpoint = Endpoint(url, ENDPOINT_KEY, platform=setting.platform, proxy=None)
        app = Application(ledger, network, next(dice), setting, endpoint, folder)
        user = User(ledger, next(dice), setting, start_afresh)
        faults = Faults(ledger, next(dice), server, network, app, user)
        try:
            async with asyncio.timeout(7200), asyncio.TaskGroup() as group:
                group.create_task(faults.strike(FAULTS_EACH))
                group.create_task(app.run(user))
        except* GaveUp as errors:
            ledger.breach("turns", str(errors.exceptions[0]))
        except* Exception as errors:
            ledger.write("app", "".join(traceback.format_exception(errors.exceptions[0])))
            ledger.breach("turns", f"the conversation ended with {errors.exceptions[0]!r}")
        asyncio.get_running_loop().mend_disk()
    await asyncio.sleep(20)

    if left := asyncio.all_tasks() - tasks_before:
        ledger.breach("turns", f"tasks are left: {[task.get_coro() for task in left]}")
    checks.turns_add_up(ledger, app.processes)
    checks.nothing_kept_has_a_secret(ledger, app, folder, log.getvalue())
    return Report(seed, setting, ledger.trace, ledger.breaches, ledger.seen + faults.struck)


@contextlib.contextmanager
def _whole_log():
    """All that the client and its libraries log, at every level. The server's log is its own."""
    root, handler = logging.getLogger(), logging.StreamHandler(log := io.StringIO())
    handler.addFilter(lambda record: not record.name.startswith("antiphon.server"))
    level, handlers, root.handlers = root.level, root.handlers, [handler]
    root.setLevel(logging.DEBUG)
    try:
        yield log
    finally:
        root.setLevel(level)
        root.handlers = handlers
