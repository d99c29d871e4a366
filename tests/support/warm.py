"""Child processes that find the library imported already, which is most of a short one's work.

Each is forked from a template: this file, run as a program, which imports and then does nothing
else. The child has its own arguments, environment, folder, pipes and signals, and ends through the
interpreter's usual exit. `antiphon.cli` is not imported for it.

What this can hide is a fault in the order of imports, so CI also runs without it.
"""

import asyncio
import atexit
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

# Elsewhere the system's own libraries do not survive a fork.
ENABLED = sys.platform == "linux" and not os.environ.get("ANTIPHON_COLD_STARTS")
READ_AT_START = ("PYTHON", "LANG", "LC_")
IMPORTED = """
    antiphon.audio.device_audio antiphon.audio.file_audio antiphon.live antiphon.server.scripted
    antiphon.tools antiphon.vad.listener numpy.fft numpy.random platformdirs pydantic.fields
    pydantic.main pydantic.type_adapter pydantic.types rich.console rich.table typer
    websockets.asyncio.client
"""


def can_run(args):
    """Code, a script or our command. Other modules, such as pytest, start from nothing."""
    plain = not args[0].startswith("-")
    return ENABLED and (plain or args[0] == "-c" or args[:2] == ["-m", "antiphon.cli"])


class Process:
    """As much of `asyncio.subprocess.Process` as the tests use."""

    stdin = returncode = None

    @classmethod
    async def start(cls, args, *, env, cwd, stdin):
        self, loop = cls(), asyncio.get_running_loop()
        if stdin == subprocess.PIPE:
            source, sink = os.pipe()
            self.stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(sink, "wb"))
        else:
            assert stdin == subprocess.DEVNULL
            source = os.open(os.devnull, os.O_RDWR)
        (self.stdout, out), (self.stderr, err) = await _pipe(), await _pipe()

        settings = frozenset(item for item in env.items() if item[0].startswith(READ_AT_START))
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(_template(settings), [b"."], [theirs.fileno(), source, out, err])
        for descriptor in source, out, err:
            os.close(descriptor)
        news, line = await asyncio.open_connection(sock=ours)
        line.write(json.dumps([args, env, str(cwd or Path.cwd())]).encode() + b"\n")
        self.pid = int(await news.readline())
        self._ended = asyncio.create_task(self._await_status(news, line))
        return self

    async def _await_status(self, news, line):
        self.returncode = int(await news.readline())
        line.close()
        if self.stdin:
            self.stdin.close()

    def send_signal(self, number):
        if self.returncode is not None:
            raise ProcessLookupError
        os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    async def wait(self):
        await asyncio.shield(self._ended)
        return self.returncode

    async def communicate(self):
        out, err, _ = await asyncio.gather(self.stdout.read(), self.stderr.read(), self.wait())
        return out, err


async def _pipe():
    (source, sink), reader = os.pipe(), asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(source, "rb")
    )
    return reader, sink


@cache
def _template(settings):
    """The socket of a template. There is one for each value of what Python reads as it starts."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(READ_AT_START)}
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, __file__, str(theirs.fileno())],
            env=env | dict(settings),
            pass_fds=[theirs.fileno()],
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE),
        )
    atexit.register(lambda: (ours.close(), process.communicate()))
    assert ours.recv(1), process.communicate()[1].decode()
    return ours


def _serve(requests):
    """The template's life. It returns only in a child, with that child's arguments."""
    del sys.path[0]
    gc.disable()
    for name in IMPORTED.split():
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    requests.send(b".")
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            return _go_between(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    os._exit(0)


def _go_between(line, *streams):
    """Fork the child, and tell the test its id and then its status."""
    with socket.socket(fileno=line) as test, test.makefile("rb") as request:
        args, env, cwd = json.loads(request.readline())
        if child := os.fork():
            for descriptor in streams:
                os.close(descriptor)
            test.sendall(b"%d\n" % child)
            test.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    return args


def _run(args):
    """Do as `python` does with these arguments."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    match args:
        case ["-c", code, *rest]:
            sys.argv[:], sys.path[:0] = ["-c", *rest], [""]
            exec(code, vars(main))
        case ["-m", module, *rest]:
            sys.argv[:], sys.path[:0] = ["-m", *rest], [str(Path.cwd())]
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *_]:
            path = Path(script).resolve()
            sys.argv[:], sys.path[:0], main.__file__ = args, [str(path.parent)], str(path)
            exec(compile(path.read_bytes(), path, "exec"), vars(main))


if __name__ == "__main__":
    _run(_serve(socket.socket(fileno=int(sys.argv[1]))))
