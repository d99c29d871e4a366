"""The server's messages, in the dialect of either platform."""

import uuid
from collections.abc import Iterator, Mapping

import pybase64

from ..dialect import Json
from ..model import Call, Speech

OUTPUT_BYTES_PER_SECOND = 48_000
_CHUNK_BYTES = 15_360

NOT_RESUMABLE: Json = {"sessionResumptionUpdate": {}}


def content(**fields: object) -> Json:
    return {"serverContent": fields}


def duration(seconds: float) -> str:
    return f"{seconds:.3f}".removesuffix(".000") + "s"


def setup_complete(vertex: bool) -> Json:
    return {"setupComplete": {"sessionId": str(uuid.uuid4())} if vertex else {}}


def new_handle(handle: str, consumed: int | None) -> Json:
    update: Json = {"newHandle": handle, "resumable": True}
    if consumed:  # Zero is left out, like every default value.
        update["lastConsumedClientMessageIndex"] = str(consumed)
    return {"sessionResumptionUpdate": update}


def voice_activity(kind: str, offset: float) -> Json:
    return {"voiceActivity": {"type": kind, "audioOffset": duration(offset)}}


def input_transcript(text: str, vertex: bool) -> Json:
    return content(inputTranscription={"text": text} | ({"finished": True} if vertex else {}))


def speech(piece: Speech, vertex: bool) -> Iterator[Json]:
    """The whole text rides on the first chunk, so it runs ahead of its audio."""
    mime_type = "audio/pcm" if vertex else "audio/pcm;rate=24000"
    text: Json = {"outputTranscription": {"text": piece.text}} if piece.text else {}
    for start in range(0, len(piece.pcm), _CHUNK_BYTES):
        data = pybase64.b64encode_as_string(piece.pcm[start : start + _CHUNK_BYTES])
        parts = [{"inlineData": {"mimeType": mime_type, "data": data}}]
        yield {}
        yield content(modelTurn={"parts": parts, "role": "model"}, **text)
        text = {}
    if text:
        yield content(**text)


def tool_call(calls: Mapping[str, Call]) -> Json:
    listed = [{"name": call.name, "args": dict(call.args), "id": id} for id, call in calls.items()]
    return {"toolCall": {"functionCalls": listed}}


def turn_complete(prompt: int, response: int, vertex: bool, reason: str | None = None) -> Json:
    usage: Json = {}
    output = "candidates" if vertex else "response"
    for name, modality, count in (("prompt", "TEXT", prompt), (output, "AUDIO", response)):
        if count:
            usage[f"{name}TokenCount"] = count
            usage[f"{name}TokensDetails"] = [{"modality": modality, "tokenCount": count}]
            usage["totalTokenCount"] = prompt + response
    why = {"turnCompleteReason": reason} if reason else {}
    return content(turnComplete=True, **why) | ({"usageMetadata": usage} if usage else {})
