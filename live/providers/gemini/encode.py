"""The messages that follow `setup`, as frames ready to send."""

import json
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import pybase64

from ....tools.image import Image
from ....tools.ledger import Answer
from ...core.ports import Line
from ..fields import encode
from .profiles import Profile

ACTIVITY_START = b'{"realtimeInput":{"activityStart":{}}}'
ACTIVITY_END = b'{"realtimeInput":{"activityEnd":{}}}'
AUDIO_STREAM_END = b'{"realtimeInput":{"audioStreamEnd":true}}'
_AUDIO = b'{"realtimeInput":{"audio":{"mimeType":"audio/pcm;rate=16000","data":"%b"}}}'


def audio(pcm: bytes) -> bytes:
    return _AUDIO % pybase64.b64encode(pcm)


def video(image: Image) -> bytes:
    return encode({"realtimeInput": {"video": _blob(image)}})


def prompt(text: str, image: Image | None = None) -> bytes:
    """A turn that draws a reply. The image is inside it, or the model would not see it in time."""
    parts = [{"inlineData": _blob(image)}, {"text": text}] if image else [{"text": text}]
    turns = [{"role": "user", "parts": parts}]
    return encode({"clientContent": {"turns": turns, "turnComplete": True}})


def history(lines: Iterable[Line], *, complete: bool = False) -> bytes:
    """Earlier turns. `complete` ends them, which draws a reply unless `historyConfig` was set."""
    turns = [
        {"role": role, "parts": [{"text": "\n".join(line.text for line in group)}]}
        for role, group in groupby(lines, key=lambda line: line.role)
    ]
    return encode({"clientContent": {"turns": turns, "turnComplete": complete}})


def tool_response(answer: Answer, profile: Profile) -> bytes:
    response: dict[str, Any] = {"name": answer.call.name, "response": _inert(answer.response)}
    if answer.wire_id:
        response["id"] = answer.wire_id
    if answer.images and profile.tool_images:
        response["parts"] = [{"inlineData": _blob(image)} for image in answer.images]
    if answer.scheduling and profile.tool_scheduling:
        response["scheduling"] = answer.scheduling.upper()
    if not answer.final:
        response["willContinue"] = True
    return encode({"toolResponse": {"functionResponses": [response]}})


def _inert(response: Mapping[str, Any]) -> Mapping[str, Any]:
    """Gemini takes a `$ref` key, at any depth, for the name of a media part."""
    text = json.dumps(response.get("output"), ensure_ascii=False)
    return {**response, "output": text} if '"$ref":' in text else response


def _blob(image: Image) -> dict[str, str]:
    return {"mimeType": image.mime_type, "data": pybase64.b64encode_as_string(image.data)}
