"""Every field that a client may send. Nothing here is shared with the client, on purpose.

A shape is a type (`bytes` is base64, `dict` any object), `None`, a set of strings, a list of one
shape, a tuple of alternatives, a dict of fields, or one of the classes below. A field whose name
ends in `!` is required. MCP tools and transcription sessions are left out, and so refused.
"""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Text:
    longest: int


@dataclass(frozen=True, slots=True)
class Number:
    least: float
    most: float = float("inf")
    whole: bool = True


@dataclass(frozen=True, slots=True)
class OneOf:
    """An object whose shape depends on one of its fields."""

    shapes: "dict[str, Shape]"
    by: str = "type"
    default: str | None = None


Shape: TypeAlias = (
    type
    | set[str]
    | list["Shape"]
    | tuple["Shape", ...]
    | dict[str, "Shape"]
    | Text
    | Number
    | OneOf
    | None
)


def _enum(names: str) -> set[str]:
    return set(names.split())


_ID = Text(32)
_TEXT = Text(256_000)
_EFFORT = _enum("minimal low medium high xhigh")
_FORMAT = OneOf(
    {"audio/pcm": {"rate": Number(24_000, 24_000)}, "audio/pcmu": {}, "audio/pcma": {}},
    default="audio/pcm",
)
_VOICE: Shape = (
    _enum("alloy ash ballad coral echo sage shimmer verse marin cedar"),
    {"id!": str},
)

_ANY_ITEM: dict[str, Shape] = {
    "id": _ID,
    "object": {"realtime.item"},
    "status": _enum("completed incomplete in_progress"),
}
_USER_PART = OneOf(
    {
        "input_text": {"text!": _TEXT},
        "input_audio": {"audio!": bytes, "transcript": (str, None)},
        "input_image": {"image_url!": str, "detail": _enum("auto low high")},
    }
)
_ITEMS: dict[str, Shape] = {
    "message": OneOf(
        {
            "user": {**_ANY_ITEM, "content!": [_USER_PART]},
            "system": {**_ANY_ITEM, "content!": [OneOf({"input_text": {"text!": _TEXT}})]},
            "assistant": {
                **_ANY_ITEM,
                "content!": [OneOf({"output_text": {"text!": _TEXT}})],
                "phase": _enum("commentary final_answer"),
            },
        },
        by="role",
    ),
    "function_call": {**_ANY_ITEM, "call_id": _ID, "name!": str, "arguments!": str},
    "function_call_output": {**_ANY_ITEM, "call_id!": _ID, "output!": str},
}

_REPLY_SETTINGS: dict[str, Shape] = {
    "instructions": str,
    "max_output_tokens": (Number(1, 4096), {"inf"}),
    "output_modalities": [_enum("text audio")],
    "parallel_tool_calls": bool,
    "prompt": (dict, None),
    "reasoning": {"effort": _EFFORT},
    "tool_choice": (_enum("auto none required"), OneOf({"function": {"name!": str}})),
    "tools": [OneOf({"function": {"name!": str, "description": str, "parameters": dict}})],
}
_ANY_DETECTION: dict[str, Shape] = {"create_response": bool, "interrupt_response": bool}
_DETECTION = OneOf(
    {
        "server_vad": {
            **_ANY_DETECTION,
            "idle_timeout_ms": (Number(0), None),
            "prefix_padding_ms": Number(0, 10_000),
            "silence_duration_ms": Number(0, 10_000),
            "threshold": Number(0, 1, whole=False),
        },
        "semantic_vad": {**_ANY_DETECTION, "eagerness": _enum("low medium high auto")},
    }
)
_TRANSCRIPTION: Shape = {
    "delay": _EFFORT,
    "keywords": [str],
    "language": (str, None),
    "languages": [str],
    "model": str,
    "prompt": (str, None),
}
_NOISE: Shape = {"type": _enum("near_field far_field"), "strength": Number(0, whole=False)}
_RETENTION: Shape = {
    "retention_ratio!": Number(0, 1, whole=False),
    "token_limits": {"post_instructions": Number(0)},
}
_SESSION: Shape = {
    **_REPLY_SETTINGS,
    "audio": {
        "input": {
            "format": _FORMAT,
            "noise_reduction": (_NOISE, None),
            "transcription": (_TRANSCRIPTION, None),
            "turn_detection": (_DETECTION, None),
        },
        "output": {"format": _FORMAT, "speed": Number(0.25, 1.5, whole=False), "voice": _VOICE},
    },
    "include": ([{"item.input_audio_transcription.logprobs"}], None),
    "model": str,
    "tracing": ({"auto"}, dict, None),
    "truncation": (_enum("auto disabled"), OneOf({"retention_ratio": _RETENTION})),
}
_RESPONSE: Shape = {
    **_REPLY_SETTINGS,
    "audio": {"output": {"format": _FORMAT, "voice": _VOICE}},
    "conversation": _enum("auto none"),
    "input": [OneOf({**_ITEMS, "item_reference": {"id!": str}})],
    "metadata": (dict, None),
}

_EVENTS: dict[str, dict[str, Shape]] = {
    "session.update": {"session!": OneOf({"realtime": _SESSION})},
    "input_audio_buffer.append": {"audio!": bytes},
    "input_audio_buffer.commit": {},
    "input_audio_buffer.clear": {},
    "conversation.item.create": {"item!": OneOf(_ITEMS), "previous_item_id": (str, None)},
    "conversation.item.delete": {"item_id!": str},
    "conversation.item.retrieve": {"item_id!": str},
    "conversation.item.truncate": {
        "item_id!": str,
        "content_index!": Number(0, 0),
        "audio_end_ms!": Number(0),
    },
    "response.create": {"response": _RESPONSE},
    "response.cancel": {"response_id": str},
}
EVENT = OneOf({kind: {"event_id": Text(512), **fields} for kind, fields in _EVENTS.items()})
