"""A `Line` that speaks OpenAI Realtime, with the events that the service puts round a reply.

It takes no notice of a truncation, or of a request to read an item back.
"""

import asyncio
import time
from time import monotonic

import orjson

from .line import HUM, QUESTION, WORDS, Line, new_id

_USAGE = {
    "total_tokens": 20,
    "input_tokens": 10,
    "output_tokens": 10,
    "input_token_details": {"text_tokens": 0, "audio_tokens": 10, "cached_tokens": 0},
    "output_token_details": {"text_tokens": 0, "audio_tokens": 10},
}
_WRITING_A_CALL = 0.01
"""Seconds from a call's first events to its last, so that a round trip starts at an idle client."""


class OpenAILine(Line):
    microphone_rate = 24_000
    text_frames = True

    def __init__(self, socket):
        super().__init__(socket)
        self._session = {
            "type": "realtime",
            "id": new_id("sess"),
            "expires_at": int(time.time()) + 3600,
        }
        self._requests = asyncio.Queue()
        self._heard_until = 0
        self._response = self._item = self._chunk = None
        self._transcript = ""

    async def set_up(self, delay):
        await self._event("session.created", session=self._session)
        update = orjson.loads(await self._socket.recv())
        self.setup_at = monotonic()
        await asyncio.sleep(delay)
        await self._update(update["session"])

    async def hear(self):
        id, since = new_id("item"), self._heard_until
        self._heard_until = until = round(self.microphone.seconds * 1000)
        await self._event("input_audio_buffer.speech_started", item_id=id, audio_start_ms=since)
        await self._event("input_audio_buffer.speech_stopped", item_id=id, audio_end_ms=until)
        await self._event("input_audio_buffer.committed", item_id=id)
        content = [{"type": "input_audio", "transcript": None}]
        await self._acknowledge({"id": id, "type": "message", "role": "user", "content": content})
        await self._begin_response()
        await self._event(
            "conversation.item.input_audio_transcription.completed",
            item_id=id,
            content_index=0,
            transcript=QUESTION,
            usage={"type": "duration", "seconds": (until - since) / 1000},
        )

    async def caption(self):
        self._transcript += WORDS
        await self._event("response.output_audio_transcript.delta", **self._part(), delta=WORDS)

    async def end_turn(self):
        place, words = self._part(), {"transcript": self._transcript}
        await self._event("response.output_audio.done", **place)
        await self._event("response.output_audio_transcript.done", **place, **words)
        await self._event("response.content_part.done", **place, part={"type": "audio", **words})
        await self._end_response(content=[{"type": "output_audio", **words}])

    async def call(self, tool, seconds=0.0, busy=False):
        call_id = new_id("call")
        arguments = orjson.dumps({"seconds": seconds, "busy": busy}).decode()
        await self._begin_item(type="function_call", name=tool, call_id=call_id, arguments="")
        call = {**self._place(), "call_id": call_id}
        await self._event("response.function_call_arguments.delta", **call, delta=arguments)
        await asyncio.sleep(_WRITING_A_CALL)
        start = monotonic()
        await self._event(
            "response.function_call_arguments.done", **call, name=tool, arguments=arguments
        )
        await self._end_response(arguments=arguments)
        arrived = await self._answer_to(call_id)
        await self._begin_response((await self._requests.get()).get("metadata"))
        return arrived - start

    async def _audio_frame(self):
        if not self._item:
            await self._begin_item(type="message", role="assistant", content=[])
            part = {"type": "audio", "transcript": ""}
            await self._event("response.content_part.added", **self._part(), part=part)
            head = {"type": "response.output_audio.delta", "event_id": new_id("event")}
            self._chunk = orjson.dumps({**head, **self._part(), "delta": HUM})
        return self._chunk

    async def _take(self, message, arrived):
        match message["type"]:
            case "input_audio_buffer.append":
                self._count_audio(message["audio"], arrived)
            case "conversation.item.create":
                item = message["item"]
                if item["type"] == "function_call_output":
                    self._answers.put_nowait((arrived, item["call_id"], item["output"]))
                self.history += [part.get("text", "") for part in item.get("content", ())]
                await self._acknowledge({"id": new_id("item"), **item})
            case "response.create":
                self._requests.put_nowait(message.get("response") or {})
            case "session.update":
                await self._update(message["session"])

    async def _update(self, settings):
        self._session |= settings
        await self._event("session.updated", session=self._session)

    async def _acknowledge(self, item):
        for stage in ("added", "done"):
            await self._event(f"conversation.item.{stage}", item={**item, "status": "completed"})

    async def _begin_response(self, metadata=None):
        self._response = {"object": "realtime.response", "id": new_id("resp"), "metadata": metadata}
        response = {**self._response, "status": "in_progress", "output": []}
        await self._event("response.created", response=response)

    async def _begin_item(self, **fields):
        self._item = item = {"id": new_id("item"), "status": "in_progress", **fields}
        await self._event("response.output_item.added", **self._output(), item=item)
        await self._event("conversation.item.added", item=item)

    async def _end_response(self, **fields):
        item = {**self._item, **fields, "status": "completed"}
        self._item, self._transcript = None, ""
        await self._event("conversation.item.done", item=item)
        await self._event("response.output_item.done", **self._output(), item=item)
        response = {**self._response, "status": "completed", "output": [item], "usage": _USAGE}
        await self._event("response.done", response=response)

    def _output(self):
        return {"response_id": self._response["id"], "output_index": 0}

    def _place(self):
        return {**self._output(), "item_id": self._item["id"]}

    def _part(self):
        return {**self._place(), "content_index": 0}

    async def _event(self, type, **fields):
        await self._send(type=type, event_id=new_id("event"), **fields)
