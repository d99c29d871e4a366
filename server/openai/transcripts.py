"""The words in the user's audio, which the model always needs and the client gets only if it asks.

Transcription runs beside the conversation, so its events keep no order with those of a response.
"""

import asyncio
import math
import re
from contextlib import suppress

from ..connection import Link
from ..faults import Faults
from ..hearing import BYTES_PER_MS
from ..model import Model
from .events import event, problem
from .items import Item
from .response import Response
from .responses import Responses

MAX_PENDING = 16
_MAX_LATE_SECONDS = 5


class Transcripts:
    def __init__(self, link: Link, model: Model, responses: Responses, faults: Faults) -> None:
        self._link = link
        self._model = model
        self._responses = responses
        self._faults = faults
        self._pending = set[asyncio.Task[str]]()

    async def catch_up(self) -> None:
        """Hold back a client that sends utterances faster than the model can hear them."""
        while len(self._pending) >= MAX_PENDING:
            await asyncio.wait(self._pending, return_when=asyncio.FIRST_COMPLETED)

    def hear(self, item: Item, pcm: bytes, part: int = 0, *, report: bool) -> None:
        item.hearing.append(words := self._link.spawn(self._model.transcribe(pcm)))
        self._pending.add(words)
        words.add_done_callback(self._pending.discard)
        if report:
            seconds = math.ceil(len(pcm) / BYTES_PER_MS / 1000)
            answer = self._responses.upcoming() if self._faults.take("late_transcript") else None
            self._link.spawn(self._report(item, part, words, seconds, answer))

    async def _report(
        self,
        item: Item,
        part: int,
        words: asyncio.Task[str],
        seconds: int,
        after: asyncio.Future[Response] | None,
    ) -> None:
        await asyncio.wait([words])  # If it fails, that ends the connection and this task.
        if after:
            with suppress(TimeoutError):
                async with asyncio.timeout(_MAX_LATE_SECONDS):
                    await (await asyncio.shield(after)).ended.wait()
        if self._faults.take("failed_transcript"):
            error = problem(None, f"Transcription failed for item '{item.id}'.", "server_error")
            self._send("failed", item, part, error=error | {"param": None})
            return
        text, content = words.result(), list(item.body["content"])
        content[part] = {"type": "input_audio", "transcript": text}
        item.body = item.body | {"content": content}
        for word in re.findall(r"\s*\S+", text):
            self._send("delta", item, part, delta=word)
        used = {"type": "duration", "seconds": seconds}
        self._send("completed", item, part, transcript=text, usage=used)

    def _send(self, step: str, item: Item, part: int, **fields: object) -> None:
        kind = f"conversation.item.input_audio_transcription.{step}"
        self._link.send(event(kind, item_id=item.id, content_index=part, **fields))
