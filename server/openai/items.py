"""The conversation as the client sees it, a list of items, and the model's history in them.

The client may insert, delete and truncate, so the history is not kept: it is read from the items
for each response. No I/O.
"""

import asyncio
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import cast

import orjson
import pybase64

from ..dialect import Json
from ..model import Call, Entry, Result, Said
from .events import Rejection, invalid_value, new_id

MAX_ITEMS = 4096

_IMAGE_URL = re.compile(r"data:image/(?:png|jpeg);base64,")
_IMAGE_MAGIC = (b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff")


@dataclass(eq=False)
class Item:
    body: Json
    """As on the wire, without audio. Replace it to change it: a test may hold the old one."""
    tool: str = ""
    """For a result, the name in its call."""
    bad_image: bool = False
    hearing: list[asyncio.Task[str]] = field(default_factory=list[asyncio.Task[str]])
    """The transcription of each of the user's audio parts."""
    phrases: list[tuple[str, float]] = field(default_factory=list[tuple[str, float]])
    """The model's spoken words, each run with its length in milliseconds."""
    audio_ms: float = 0
    """How much of their audio has been sent."""
    cut_ms: int | None = None

    @property
    def id(self) -> str:
        return self.body["id"]

    def entry(self) -> Entry | None:
        """What the model knows of this, if anything. It does not see images."""
        body = self.body
        if body["type"] == "function_call":
            whole = body["status"] == "completed"
            return Call(body["name"], _object_in(body["arguments"]) or {}) if whole else None
        if body["type"] == "function_call_output":
            response = _object_in(body["output"])
            return Result(self.tool, {"output": body["output"]} if response is None else response)
        typed = [part["text"] for part in body["content"] if "text" in part]
        heard = [task.result() for task in self.hearing if task.done()]
        text = "\n".join(filter(None, [*typed, *heard, self._spoken()]))
        return Said("model" if body["role"] == "assistant" else "user", text) if text else None

    def truncate(self, end_ms: int) -> None:
        if not self.phrases:
            message = "Only the model's audio messages can be truncated."
            raise Rejection("unsupported_content_type", message)
        length = int(self.audio_ms if self.cut_ms is None else self.cut_ms)
        if end_ms > length:
            message = f"Audio content of {length}ms is already shorter than {end_ms}ms"
            raise Rejection("invalid_value", message)
        self.cut_ms = end_ms

    def retrieved(self) -> Json:
        if self.cut_ms is None:
            return self.body
        return self.body | {"content": [{"type": "output_audio", "transcript": ""}]}

    def _spoken(self) -> str:
        """Up to the last word that was heard whole, taking each phrase at an even pace."""
        whole = "".join(text for text, _ in self.phrases)
        if self.cut_ms is None:
            return whole
        left, characters = self.cut_ms + 1.0, 0  # A cut is rounded down to the millisecond.
        for text, length in self.phrases:
            if left < length:
                characters += int(len(text) * left / length)
                break
            left, characters = left - length, characters + len(text)
        ends = [word.end() for word in re.finditer(r"\S+", whole) if word.end() <= characters]
        return whole[: max(ends, default=0)]


class Items:
    def __init__(self) -> None:
        self.all: list[Item] = []

    def find(self, item_id: str, param: str = "item_id") -> Item:
        for item in reversed(self.all):
            if item.id == item_id:
                return item
        raise Rejection("item_not_found", "The conversation has no item with that id.", param)

    def add(self, item: Item, after: str | None = None) -> None:
        if any(other.id == item.id for other in self.all):
            message = f"An item with the id '{item.id}' is already in the conversation."
            raise Rejection("item_create_duplicate_item_id", message, "item.id")
        if after is None:
            self.all.append(item)
        elif after == "root":
            self.all.insert(0, item)
        else:
            self.all.insert(self.all.index(self.find(after, "previous_item_id")) + 1, item)
        del self.all[:-MAX_ITEMS]

    def remove(self, items: Iterable[Item]) -> None:
        gone = set(items)
        self.all = [item for item in self.all if item not in gone]

    def id_before(self, item: Item) -> str | None:
        index = self.all.index(item) if item in self.all else 0
        return self.all[index - 1].id if index else None


def history_of(items: Iterable[Item]) -> list[Entry]:
    return [entry for item in items if (entry := item.entry())]


def from_client(sent: Json, earlier: Sequence[Item]) -> Item:
    """An item that a client made. A result must answer a call among the `earlier` ones."""
    body = sent | {"id": sent.get("id") or new_id("item")}
    if sent["type"] == "function_call_output":
        return Item(body, tool=_called(sent["call_id"], earlier))
    body["status"] = "completed"
    if sent["type"] == "function_call":
        return Item(body | {"call_id": sent.get("call_id") or new_id("call")})
    parts: list[Json] = sent["content"]
    body["content"] = [
        {"type": "input_audio", "transcript": None} if "audio" in part else part for part in parts
    ]
    readable = [_is_image(part["image_url"]) for part in parts if "image_url" in part]
    return Item(body, bad_image=not all(readable))


def _called(call_id: str, earlier: Sequence[Item]) -> str:
    for item in reversed(earlier):
        if item.body["type"] == "function_call" and item.body["call_id"] == call_id:
            return item.body["name"]
    message = f"Tool call ID '{call_id}' not found in conversation."
    raise Rejection("invalid_tool_call_id", message, "item.call_id")


def _is_image(url: str) -> bool:
    if not (prefix := _IMAGE_URL.match(url)):
        raise invalid_value("item.content.image_url", "expected a PNG or JPEG as a data URL.")
    try:
        return pybase64.b64decode(url[prefix.end() :], validate=True).startswith(_IMAGE_MAGIC)
    except ValueError:
        return False


def _object_in(text: str) -> Json | None:
    try:
        value = orjson.loads(text)
        orjson.dumps(value)  # It writes less deeply than it reads.
    except (orjson.JSONDecodeError, TypeError):
        return None
    return cast(Json, value) if isinstance(value, dict) else None
