"""The server's end of one connection. It costs little, so that it is never what is measured.

This is what a measure can ask of it on either protocol. A subclass has the protocol's frames.
"""

import asyncio
import itertools
import math
import struct
from abc import ABC, abstractmethod
from time import monotonic

import orjson
import pybase64

from .flow import Flow

CHUNK_SECONDS = 0.04
LEAD_SECONDS = 0.2
"""The service speaks faster than real time, so a paced reply keeps this far ahead."""
HUM = pybase64.b64encode_as_string(
    struct.pack("<960h", *(int(6000 * math.sin(i * math.tau / 120)) for i in range(960)))
)
QUESTION, WORDS = "Tell me more.", "Some words. "

_ids = itertools.count()


def new_id(kind):
    """As long as the services' own."""
    return f"{kind}_{next(_ids):021}"


class Line(ABC):
    microphone_rate: int
    text_frames: bool

    def __init__(self, socket):
        self.setup_at = None
        self.microphone = Flow()
        self.first_heard = asyncio.get_running_loop().create_future()
        self.spoken = 0.0
        self.history = []
        """Each text that the client has put into the conversation."""
        self._socket = socket
        self._answers = asyncio.Queue()

    @abstractmethod
    async def set_up(self, delay):
        """Take the client's setup, and accept it `delay` seconds later."""

    @abstractmethod
    async def hear(self):
        """The user has asked a question."""

    @abstractmethod
    async def caption(self):
        """A piece of the reply's transcript."""

    @abstractmethod
    async def end_turn(self): ...

    @abstractmethod
    async def call(self, tool, seconds=0.0, busy=False):
        """Seconds until the tool's result is back."""

    @abstractmethod
    async def _audio_frame(self):
        """One chunk of the present reply."""

    @abstractmethod
    async def _take(self, message, arrived): ...

    async def listen(self):
        async for frame in self._socket:
            arrived = monotonic()
            await self._take(orjson.loads(frame), arrived)

    async def pour(self, chunks):
        """Audio alone, as fast as the client takes it."""
        frame = await self._audio_frame()
        for _ in range(chunks):
            await self._socket.send(frame, text=self.text_frames)
        self.spoken += chunks * CHUNK_SECONDS

    async def speak(self, seconds, start=None):
        """Audio and its transcript, paced for a reply that is to be heard from `start`."""
        start = start or monotonic()
        for index in range(round(seconds / CHUNK_SECONDS)):
            await asyncio.sleep(start + index * CHUNK_SECONDS - LEAD_SECONDS - monotonic())
            await self.pour(1)
            if index % 10 == 0:
                await self.caption()

    def drop(self):
        self._socket.transport.abort()

    async def _send(self, **message):
        await self._socket.send(orjson.dumps(message), text=self.text_frames)

    def _count_audio(self, encoded, arrived):
        self.microphone.add(len(encoded.rstrip("=")) * 3 // 4 / (2 * self.microphone_rate))
        if not self.first_heard.done():
            self.first_heard.set_result(arrived)

    async def _answer_to(self, call_id):
        """When it arrived."""
        arrived, answered_id, result = await self._answers.get()
        if answered_id != call_id or "done" not in str(result):
            raise RuntimeError(f"{call_id} was answered with {result}, for {answered_id}.")
        return arrived
