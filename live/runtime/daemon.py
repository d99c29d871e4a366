"""Calling what may never return, such as the application's function or a read of a remote disk.

A deadline ends only the wait for it. In the loop's own executor, which is joined at exit, it would
then keep the program from ending.
"""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from ...tools.threads import DaemonThreads

_T = TypeVar("_T")


async def on_a_daemon(function: Callable[..., _T], *args: Any) -> _T:
    with DaemonThreads() as threads:
        return await asyncio.get_running_loop().run_in_executor(threads, function, *args)
