import asyncio
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from antiphon.server.errors import ServerError
from antiphon.server.local import LocalModel, child, synthesize
from antiphon.server.local.child import Child

PARENT = """
import asyncio
from antiphon.server.local.child import Child

async def main():
    async with Child() as child:
        print(await child.call("plan", "john", False, None), flush=True)
        await asyncio.Event().wait()

try:
    asyncio.run(main())
except KeyboardInterrupt:
    pass
"""
ASK = """
import asyncio
from antiphon.server.local.child import _announce_download
asyncio.run(_announce_download(3_800_000_000))
"""


@pytest.fixture(autouse=True)
def voice_in_cache(tmp_path, monkeypatch):
    """With its folder there, planning to load a voice involves no hub."""
    monkeypatch.setenv("ANTIPHON_CACHE", str(tmp_path))
    (tmp_path / "models/v1/en_US-john-medium").mkdir(parents=True)


def workers():
    return [p for p in psutil.Process().children() if "local.worker" in " ".join(p.cmdline())]


async def test_a_missing_extra_names_the_command_that_fixes_it(monkeypatch):
    monkeypatch.setattr(child, "EXTRA", ("not_installed",))
    with pytest.raises(ServerError, match=r"pip install '\.\[local\]'.*GEMINI_API_KEY"):
        await LocalModel().__aenter__()


async def test_the_applications_modules_do_not_shadow_the_childs(tmp_path, monkeypatch):
    for name in "tools", "audio", "numpy":
        (tmp_path / f"{name}.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    async with Child() as running:
        assert await running.call("plan", "john", False, None) == 0
        with pytest.raises(ServerError, match="failed to load"):
            await running.call("load")
    assert workers() == []


async def test_libraries_load_with_no_pipe_on_standard_input(tmp_path, monkeypatch):
    """On Windows, one that looks at standard input would wait for the thread that reads it."""
    (tmp_path / "piper.py").write_text(
        "import os\n"
        "empty = os.path.samestat(os.fstat(0), os.stat(os.devnull))\n"
        "raise RuntimeError('no input' if empty else 'a pipe')"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(ServerError, match="no input"):
        await synthesize(["Hello."])


async def test_the_childs_death_is_an_error_and_not_a_hang():
    async with Child() as running:
        waiting = asyncio.create_task(running.call("plan", "john", False, None))
        (worker,) = workers()
        worker.kill()
        with pytest.raises(ServerError, match="process ended"):
            await waiting
        with pytest.raises(ServerError, match="process ended"):
            await running.call("speak", "Hello.")


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGINT])
def test_the_child_ends_quietly_with_its_parent(end):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], start_new_session=True, **pipes
    ) as parent:
        assert parent.stdout.readline() == b"0\n"
        (worker,) = psutil.Process(parent.pid).children()
        os.killpg(parent.pid, end)  # as a terminal sends Ctrl-C
        assert parent.stderr.read() == b""  # returns once the child has let go of the pipe too
    with suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            pass


@pytest.mark.parametrize(("typed", "status"), [(b"\n", 0), (b"n\n", 1), (b"\x04", 1)])
def test_a_large_download_is_asked_about_in_a_terminal(typed, status):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    done = subprocess.run([sys.executable, "-c", ASK], stdin=terminal, stderr=terminal)
    shown = os.read(keyboard, 4096)
    os.close(keyboard)
    os.close(terminal)
    assert b"3.8 GB" in shown
    assert b"[Y/n]" in shown
    assert done.returncode == status
