"""A `Line` that speaks Gemini Live."""

import asyncio
from time import monotonic

import orjson

from .line import HUM, QUESTION, WORDS, Line, new_id

_BLOB = {"mimeType": "audio/pcm;rate=24000", "data": HUM}
_CHUNK = orjson.dumps({"serverContent": {"modelTurn": {"parts": [{"inlineData": _BLOB}]}}})
_USAGE = {"promptTokenCount": 10, "responseTokenCount": 10, "totalTokenCount": 20}


class GeminiLine(Line):
    microphone_rate = 16_000
    text_frames = False

    async def set_up(self, delay):
        setup = orjson.loads(await self._socket.recv())["setup"]
        self.setup_at = monotonic()
        self.resumption = _field(setup, "sessionResumption", "session_resumption")
        await asyncio.sleep(delay)
        await self._send(setupComplete={})

    async def hear(self):
        await self._send(serverContent={"inputTranscription": {"text": QUESTION}})

    async def caption(self):
        await self._send(serverContent={"outputTranscription": {"text": WORDS}})

    async def end_turn(self):
        await self._send(serverContent={"generationComplete": True})
        await self._send(serverContent={"turnComplete": True}, usageMetadata=_USAGE)
        if self.resumption is not None:
            update = {"newHandle": new_id("handle"), "resumable": True}
            await self._send(sessionResumptionUpdate=update)

    async def call(self, tool, seconds=0.0, busy=False):
        call = {"id": new_id("call"), "name": tool, "args": {"seconds": seconds, "busy": busy}}
        start = monotonic()
        await self._send(toolCall={"functionCalls": [call]})
        return await self._answer_to(call["id"]) - start

    async def _audio_frame(self):
        return _CHUNK

    async def _take(self, message, arrived):
        realtime = _field(message, "realtimeInput", "realtime_input")
        if realtime and "audio" in realtime:
            self._count_audio(realtime["audio"]["data"], arrived)
        elif response := _field(message, "toolResponse", "tool_response"):
            for answer in _field(response, "functionResponses", "function_responses"):
                self._answers.put_nowait((arrived, answer["id"], answer["response"]))
        elif content := message.get("clientContent"):
            turns = content.get("turns", ())
            self.history += [part.get("text", "") for turn in turns for part in turn["parts"]]


def _field(message, camel, snake):
    """Google's SDK writes some names in snake case, which the service takes too."""
    return message.get(camel, message.get(snake))
