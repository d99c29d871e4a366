"""Puts a live client's own marks into recorded events, where the service would repeat them.

A client knows its response by its `metadata`, a refusal by its `event_id` and an item by its id.
The recorded client's would mean nothing to it, and nor would a session that expired long ago.
"""

import time
from collections import deque

from ..dialect import Json

_SESSION_SECONDS = 3600
_MAX_WAITING = 4096


class Echoes:
    def __init__(self) -> None:
        self._requests = deque[Json](maxlen=_MAX_WAITING)
        self._items = deque[Json](maxlen=_MAX_WAITING)
        self._metadata: dict[str, object] = {}
        self._item_ids: dict[str, str] = {}
        self._servers_own = set[str]()
        self._expires_at = int(time.time()) + _SESSION_SECONDS

    def client_sent(self, message: Json) -> None:
        match message:
            case {"type": "response.create"}:
                self._requests.append(message)
            case {"type": "conversation.item.create", "item": {"id": str()}}:
                self._items.append(message["item"])
            case _:
                pass

    def rewrite(self, event: Json, *, answers: bool) -> Json:
        """Change the event in place. `answers` is whether a response or refusal was asked for."""
        match event:
            case {"session": {"expires_at": _}}:
                event["session"]["expires_at"] = self._expires_at
            case {"type": "response.created", "response": {"id": str(response_id)}}:
                self._metadata[response_id] = _metadata_of(self._take_request(answers))
                event["response"]["metadata"] = self._metadata[response_id]
            case {"type": "response.done", "response": {"id": str(response_id)}}:
                event["response"]["metadata"] = self._metadata.pop(response_id, None)
            case {"type": "error", "error": {"code": "conversation_already_has_active_response"}}:
                event["error"]["event_id"] = self._take_request(answers).get("event_id")
            case {"type": "error", "error": {"event_id": _}}:
                event["error"]["event_id"] = None  # By chance, it could be one of this client's.
            case {"type": "input_audio_buffer.committed", "item_id": str(item_id)}:
                self._servers_own.add(item_id)
            case {"type": "response.output_item.added", "item": {"id": str(item_id)}}:
                self._servers_own.add(item_id)
            case {"type": "conversation.item.added", "item": {"id": str(item_id)}}:
                if item_id not in self._servers_own:
                    self._pair(event["item"])
            case _:
                pass
        self._rename(event, "item_id", "previous_item_id")
        if isinstance(event.get("item"), dict):
            self._rename(event["item"], "id")
        return event

    def _take_request(self, answers: bool) -> Json:
        return self._requests.popleft() if answers and self._requests else {}

    def _pair(self, recorded: Json) -> None:
        for item in self._items:
            if all(item.get(name) == recorded.get(name) for name in ("type", "role", "call_id")):
                self._item_ids[recorded["id"]] = item["id"]
                self._items.remove(item)
                return

    def _rename(self, holder: Json, *names: str) -> None:
        for name in names:
            if isinstance(holder.get(name), str):
                holder[name] = self._item_ids.get(holder[name], holder[name])


def _metadata_of(request: Json) -> object:
    match request:
        case {"response": {"metadata": _}}:
            return request["response"]["metadata"]
        case _:
            return None
