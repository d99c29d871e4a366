"""The frames that wait to go out, and what each of the latest was about.

The server refuses an event with an `error` that names only the event's id, and goes on. So each
event gets an id, under which its subject is kept for as long as a refusal could take.
"""

from typing import Any, NamedTuple

import pybase64

from ..fields import encode

REMEMBERED = 2000

_APPEND = b'{"type":"input_audio_buffer.append","audio":"%b"}'


class Sent(NamedTuple):
    type: str
    subject: object = None


class Sender:
    def __init__(self) -> None:
        self._frames: list[bytes] = []
        self._sent: dict[str, Sent] = {}
        self._count = 0

    def send(self, type: str, subject: object = None, *, id: str = "", **fields: Any) -> None:
        self._count += 1
        id = id or f"event_{self._count}"
        self._frames.append(encode({"type": type, "event_id": id, **fields}))
        self._sent[id] = Sent(type, subject)
        if len(self._sent) > REMEMBERED:
            del self._sent[next(iter(self._sent))]

    def audio(self, pcm: bytes) -> None:
        """It has no id: nothing could be done about one block, and this is most of the traffic."""
        self._frames.append(_APPEND % pybase64.b64encode(pcm))

    def find(self, id: str) -> Sent:
        return self._sent.get(id) or Sent("")

    def take(self) -> list[bytes]:
        frames, self._frames = self._frames, []
        return frames
