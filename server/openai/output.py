"""The items of one response on the wire: each is announced, streamed and closed, in a fixed order.

An item is in the conversation from its first event, and holds just what has been sent. So the
client can truncate it in mid-stream, and a response can be closed at any point without waiting.
"""

from collections.abc import Iterator

import orjson
import pybase64

from ..connection import Link
from ..dialect import Json
from ..model import Call, Speech
from .events import event, new_id
from .items import Item, Items
from .settings import Request

_CHUNK_MS = 250
_ARGUMENT_CHARACTERS = 16


class Output:
    def __init__(self, link: Link, response_id: str, request: Request, items: Items) -> None:
        self.made: list[Item] = []
        self._link = link
        self._response_id = response_id
        self._request = request
        self._items = items
        self._open: dict[Item, str] = {}
        """The messages that have yet to be closed, with their text so far."""

    @property
    def speaking(self) -> bool:
        return bool(self._open)

    def begin_message(self, phase: str = "final_answer") -> None:
        item = self._add(type="message", role="assistant", content=[], phase=phase)
        self._open[item] = ""
        self._send_about(item, "content_part.added", content_index=0, part=self._part(""))

    def say(self, piece: Speech) -> Iterator[None]:
        """Add to the newest message, and yield after each delta. Text runs ahead of its audio."""
        item = next(reversed(self._open))
        self._open[item] += piece.text
        if not self._request.spoken:
            item.body = item.body | {"content": [{"type": "output_text", "text": self._open[item]}]}
            self._send_about(item, "output_text.delta", content_index=0, delta=piece.text)
            yield
            return
        audio = self._request.format.from_speech(piece.pcm)
        per_ms = self._request.format.bytes_per_ms
        item.phrases.append((piece.text, len(audio) / per_ms))
        if piece.text:
            self._send_about(
                item, "output_audio_transcript.delta", content_index=0, delta=piece.text
            )
        for start in range(0, len(audio), _CHUNK_MS * per_ms):
            chunk = audio[start : start + _CHUNK_MS * per_ms]
            item.audio_ms = round(item.audio_ms * per_ms + len(chunk)) / per_ms
            delta = pybase64.b64encode_as_string(chunk)
            self._send_about(item, "output_audio.delta", content_index=0, delta=delta)
            yield

    def call(self, call: Call, *, cut_off: bool) -> None:
        arguments = orjson.dumps(dict(call.args)).decode()
        arguments = arguments[: len(arguments) // 2] if cut_off else arguments
        named = {"call_id": new_id("call"), "name": call.name}
        item = self._add(type="function_call", arguments="", **named)
        for start in range(0, len(arguments), _ARGUMENT_CHARACTERS):
            delta = arguments[start : start + _ARGUMENT_CHARACTERS]
            self._send_about(
                item, "function_call_arguments.delta", call_id=named["call_id"], delta=delta
            )
        self.close_messages("completed")
        self._send_about(item, "function_call_arguments.done", arguments=arguments, **named)
        self._close(item, status="incomplete" if cut_off else "completed", arguments=arguments)

    def close_messages(self, status: str) -> None:
        for item, text in self._open.items():
            if self._request.spoken:
                content = {"type": "output_audio", "transcript": text}
                self._send_about(item, "output_audio.done", content_index=0)
                self._send_about(
                    item, "output_audio_transcript.done", content_index=0, transcript=text
                )
            else:
                content = {"type": "output_text", "text": text}
                self._send_about(item, "output_text.done", content_index=0, text=text)
            self._send_about(item, "content_part.done", content_index=0, part=self._part(text))
            self._close(item, status=status, content=[content])
        self._open.clear()

    def _part(self, text: str) -> Json:
        if self._request.spoken:
            return {"type": "audio", "transcript": text}
        return {"type": "text", "text": text}

    def _add(self, **fields: object) -> Item:
        item = Item({"id": new_id("item"), "status": "in_progress", **fields})
        self.made.append(item)
        self._send(item, "output_item.added", item=item.body)
        if self._request.in_conversation:
            self._items.add(item)
            self._tell_conversation("added", item)
        return item

    def _close(self, item: Item, **fields: object) -> None:
        item.body = item.body | fields
        if self._request.in_conversation:
            self._tell_conversation("done", item)
        self._send(item, "output_item.done", item=item.body)

    def _tell_conversation(self, step: str, item: Item) -> None:
        before = self._items.id_before(item)
        self._link.send(event(f"conversation.item.{step}", previous_item_id=before, item=item.body))

    def _send_about(self, item: Item, kind: str, /, **fields: object) -> None:
        self._send(item, kind, item_id=item.id, **fields)

    def _send(self, item: Item, kind: str, /, **fields: object) -> None:
        place = {"response_id": self._response_id, "output_index": self.made.index(item)}
        self._link.send(event(f"response.{kind}", **place, **fields))
