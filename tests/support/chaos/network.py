"""On loopback nothing is ever in flight, and so nothing is lost. This relay takes its time.

It passes WebSocket frames on without answering any, so a half-open server looks half open. On the
way it shows them to a reader of their protocol, which may number each connection's calls from `c1`
again. It is also where an endpoint goes down, or takes connections and says nothing.
"""

import asyncio
import contextlib
import itertools

import orjson
from websockets.frames import DATA_OPCODES, Close, Frame, Opcode
from websockets.streams import StreamReader

from . import checks, direction_checks
from .tools import TOOLS

DELAY = 0.04
ROUND_TRIP = 2 * DELAY


class Network:
    def __init__(self, name, ledger, traffic, *, reuses_ids):
        self.name, self.ledger, self.traffic = name, ledger, traffic
        self.reuses_ids = reuses_ids
        self.calls = {}
        """That outlive a connection, by the id that the client was given: its own, and the job."""
        self.lines = []
        self.unplugged = False
        self.down_until = self.hangs_until = 0.0
        self.failing = False
        """The endpoint has let the client down since it last spoke."""

    @contextlib.asynccontextmanager
    async def leading_to(self, port):
        """Gives the URL for the client."""
        tasks = []

        async def relay(*near):
            tasks.append(asyncio.current_task())
            if self.ledger.now < max(self.down_until, self.hangs_until):
                await self._turn_away(*near)
                return
            name = f"{self.name}{len(tasks)}"
            line = Line(self, name, near, await asyncio.open_connection("127.0.0.1", port))
            self.lines.append(line)
            if self.unplugged:
                line.cut()
            await line.carry()
            self.lines.remove(line)

        async with await asyncio.start_server(relay, "127.0.0.1") as listener:
            yield f"ws://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        await asyncio.gather(*tasks)

    def cut(self):
        for line in self.lines:
            line.cut()

    async def _turn_away(self, reader, writer):
        hangs, self.failing = self.ledger.now >= self.down_until, True
        self.ledger.write(f"line {self.name}", "hangs" if hangs else "is refused")
        with contextlib.suppress(ConnectionError):
            sent = await (reader.read() if hangs else reader.read(2**16))
            checks.nothing_crosses(self.ledger, self.name, sent)
        writer.transport.abort()


class Line:
    """One connection."""

    def __init__(self, network, name, near, far):
        self.network = network
        self.stalled = self.ready = self.ended = False
        self.is_refused = False
        self.converses = False
        """It is for the conversation, and not for a summary."""
        self._ledger = network.ledger
        self._name, self._near, self._far = name, near, far
        self._call_numbers = itertools.count(1) if network.reuses_ids else self._ledger.call_numbers
        self._order = (n * 1e-9 for n in itertools.count())
        self._traffic = network.traffic(self)
        self._opened_at = self._ledger.now

    def cut(self):
        self._end(by_client=False)
        for _, writer in (self._near, self._far):
            writer.transport.abort()

    def set_up(self, tools, setup):
        if "only_closed" in tools:
            setup["closed_for_today"] = self.is_refused = True  # which no server knows
        self.converses = all(name in tools for name in TOOLS)
        if self.converses:
            self._ledger.set_up_at = self.network.name

    def next_call_id(self):
        return f"c{next(self._call_numbers)}"

    async def carry(self):
        await asyncio.gather(
            self._carry(self._near[0], self._far[1], from_client=True),
            self._carry(self._far[0], self._near[1], from_client=False),
        )
        self._ledger.write(f"line {self._name}", "is gone")

    def _end(self, *, by_client):
        if not self.ended:
            kept_waiting = not self.ready and self._ledger.now > self._opened_at + 3 * ROUND_TRIP
            self.network.failing |= not by_client or self.stalled or kept_waiting
        self.ended = True

    async def _carry(self, source, sink, *, from_client):
        loop, stream, passed = asyncio.get_running_loop(), StreamReader(), []
        parser = self._parse(stream, passed, from_client)

        def deliver(data):
            if not sink.is_closing():
                sink.write(data)

        try:
            while data := await source.read(2**20):
                stream.feed_data(data)
                next(parser)
                loop.call_later(DELAY + next(self._order), deliver, b"".join(passed))
                passed.clear()
            self._end(by_client=from_client)
            await asyncio.sleep(ROUND_TRIP)
        except ConnectionError:
            self._end(by_client=from_client)
        finally:
            sink.close()

    def _parse(self, stream, passed, from_client):
        ledger, endpoint = self._ledger, self.network.name
        while passed[-1:] != [b"\r\n"]:  # the handshake
            passed.append(bytes((yield from stream.read_line(2**16))))
            if from_client:
                checks.nothing_crosses(ledger, endpoint, passed[-1])
        who = f"{'client' if from_client else 'server'} {self._name}"
        look = self._traffic.from_client if from_client else self._traffic.from_server
        while True:
            frame = yield from Frame.parse(stream.read_exact, mask=from_client)
            if from_client:
                checks.nothing_crosses(ledger, endpoint, bytes(frame.data))
            if frame.opcode in DATA_OPCODES:
                if from_client:
                    checks.no_secret(ledger, "a frame", bytes(frame.data))
                if from_client and self.converses:
                    direction_checks.prompt_waits_for_calls(ledger, bytes(frame.data))
                look(message := orjson.loads(frame.data), who)
                frame = Frame(frame.opcode, orjson.dumps(message))
            elif frame.opcode is Opcode.CLOSE:
                self._end(by_client=from_client)
                ledger.write(who, f"closes: {Close.parse(frame.data)}")
            passed.append(frame.serialize(mask=from_client))
