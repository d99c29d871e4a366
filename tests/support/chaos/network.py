"""On loopback nothing is ever in flight, and so nothing is lost. This relay takes its time.

It passes WebSocket frames on without answering any, so a half-open server looks half open. On the
way it writes them into the trace, and can number each connection's calls from `c1` again.
"""

import asyncio
import contextlib
import itertools

import orjson
from websockets.frames import DATA_OPCODES, Close, Frame, Opcode
from websockets.streams import StreamReader

from . import checks
from .ledger import UNSENT, number_of

DELAY = 0.04
ROUND_TRIP = 2 * DELAY


class Network:
    def __init__(self, ledger, *, reuses_ids):
        self.ledger = ledger
        self.reuses_ids = reuses_ids
        self.calls = {}
        """By the id that the client was given: the server's own id, and the job."""
        self.lines = []
        self.unplugged = False
        self._numbers = itertools.count(1)

    @contextlib.asynccontextmanager
    async def leading_to(self, port):
        """Gives the URL for the client."""
        tasks = []

        async def relay(*near):
            tasks.append(asyncio.current_task())
            line = Line(self, len(tasks), near, await asyncio.open_connection("127.0.0.1", port))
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

    def name_call(self, line, call):
        own_id, job = call["id"], self.ledger.jobs[number_of(call["args"]["job"])]
        call["id"] = f"c{next(line.numbers if self.reuses_ids else self._numbers)}"
        self.calls[call["id"]] = own_id, job
        self.ledger.unseen_calls.discard(UNSENT)
        self.ledger.unseen_calls.add(call["id"])
        job.calls += 1
        job.asked_at = self.ledger.moment


class Line:
    """One connection."""

    def __init__(self, network, number, near, far):
        self.numbers = itertools.count(1)
        self.stalled = False
        self._network, self._ledger = network, network.ledger
        self._number, self._near, self._far = number, near, far
        self._order = (n * 1e-9 for n in itertools.count())
        self._sending_audio = False

    def cut(self):
        for _, writer in (self._near, self._far):
            writer.transport.abort()

    async def carry(self):
        await asyncio.gather(
            self._carry(self._near[0], self._far[1], from_client=True),
            self._carry(self._far[0], self._near[1], from_client=False),
        )
        self._ledger.write(f"line {self._number}", "is gone")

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
            await asyncio.sleep(ROUND_TRIP)
        except ConnectionError:
            pass
        finally:
            sink.close()

    def _parse(self, stream, passed, from_client):
        while passed[-1:] != [b"\r\n"]:  # the handshake
            passed.append(bytes((yield from stream.read_line(2**16))))
        who = f"{'client' if from_client else 'server'} {self._number}"
        look = self._from_client if from_client else self._from_server
        while True:
            frame = yield from Frame.parse(stream.read_exact, mask=from_client)
            if frame.opcode in DATA_OPCODES:
                if from_client:
                    checks.no_secret(self._ledger, "a frame", bytes(frame.data))
                look(message := orjson.loads(frame.data), who)
                frame = Frame(frame.opcode, orjson.dumps(message))
            elif frame.opcode is Opcode.CLOSE:
                self._ledger.write(who, f"closes: {Close.parse(frame.data)}")
            passed.append(frame.serialize(mask=from_client))

    def _from_client(self, message, who):
        was_sending, self._sending_audio = (
            self._sending_audio,
            "audio" in message.get("realtimeInput", ()),
        )
        if not (was_sending and self._sending_audio):
            self._ledger.write(who, _brief(message))
            self._ledger.cue(next(iter(message)))
        for response in message.get("toolResponse", {}).get("functionResponses", ()):
            self._ledger.unseen_calls.discard(response.get("id"))
            if response.get("id") in self._network.calls:
                response["id"], job = self._network.calls[response["id"]]
                checks.response_is_its_own(self._ledger, job, response)

    def _from_server(self, message, who):
        network = self._network
        for call in message.get("toolCall", {}).get("functionCalls", ()):
            if "job" in call["args"]:
                network.name_call(self, call)
        if cancelled := message.get("toolCallCancellation"):
            known = {own_id: (id, job) for id, (own_id, job) in network.calls.items()}
            for index, own_id in enumerate(cancelled["ids"]):
                if own_id in known:
                    cancelled["ids"][index], job = known[own_id]
                    job.withdrawn = True
        content = message.get("serverContent", message)
        if content.keys() - {"modelTurn"}:
            self._ledger.cue(next(name for name in content if name != "modelTurn"))
            self._ledger.write(who, _brief(message))


def _brief(message):
    """A message for the trace, without its sound and its padding."""
    match message:
        case {"setup": setup}:
            handle = setup.get("sessionResumption", {}).get("handle")
            return f"setup, resuming {handle[:4]}" if handle else "setup, fresh"
        case {"sessionResumptionUpdate": {"newHandle": handle} as update}:
            index = update.get("lastConsumedClientMessageIndex")
            return f"handle {handle[:4]}" + (f", up to message {index}" if index else "")
        case {"sessionResumptionUpdate": _}:
            return "not resumable"
        case {"realtimeInput": {"audio": _}}:
            return "audio…"
        case {"clientContent": content}:
            turns = content.get("turns", ())
            said = " | ".join(part.get("text", "") for turn in turns for part in turn["parts"])
            text = f"{'says' if content.get('turnComplete') else 'adds'}: {said}"
        case {"serverContent": content}:
            text = str({name: value for name, value in content.items() if name != "modelTurn"})
        case _:
            text = str(message)
    return text.replace("~", "").replace("\n", " ").replace("'", "")
