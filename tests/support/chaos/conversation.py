"""A long run fails far from its cause. So a run is many short conversations, each with a seed."""

import asyncio
import contextlib
import io
import itertools
import logging
import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from random import Random

from . import checks, direction_checks
from .application import Application
from .faults import Faults
from .ledger import ENDPOINT_KEYS, Ledger
from .machine import run_on_machine
from .setting import Setting
from .site import open_site
from .user import GaveUp, User

FAULTS_EACH = 10
IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None
"""Where syncing a file costs nothing."""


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


def converse(seed, length=FAULTS_EACH):
    """Hold the conversation of a seed such as "1.37": the 37th of run 1."""
    with tempfile.TemporaryDirectory(dir=IN_MEMORY) as folder, _whole_log() as log:
        return run_on_machine(_converse(seed, length, Path(folder), log), seed)


async def _converse(seed, length, folder, log):
    setting, ledger, tasks_before = Setting.of(seed), Ledger(), asyncio.all_tasks()
    # Apart, so that the order in which tasks happen to draw cannot change a seed's run.
    dice, sites = (Random(f"{seed}/{n}") for n in itertools.count()), []

    def start_afresh():
        ledger.write("FAULT", "refuse_handles, to see the last seed")
        for site in sites:
            site.server.refuse_handles()
            site.server.drop()

    async with contextlib.AsyncExitStack() as stack:
        for name, service in zip(ENDPOINT_KEYS, setting.services, strict=False):
            site = open_site(name, service, ledger, next(dice), setting)
            sites.append(await stack.enter_async_context(site))
        app = Application(ledger, sites, next(dice), setting, folder)
        user = User(ledger, next(dice), setting, start_afresh, app)
        faults = Faults(ledger, next(dice), setting, sites, app, user)
        try:
            async with asyncio.timeout(7200), asyncio.TaskGroup() as group:
                group.create_task(faults.strike(length))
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
    direction_checks.directions_add_up(ledger, app.processes)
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
