"""What we put into the server's conversation: messages, history, images and tools' results.

Every item stays there, and is billed again with each response. So what comes as a stream, such as
video or a tool's progress, has one place, in which the newest replaces the last.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import pybase64

from ....tools.call import CallStatus, ToolCall
from ....tools.image import Image
from ....tools.ledger import MAX_IDS, Answer
from ....tools.outcome import Outcome
from ...core.inputs import Trouble
from ...core.ports import Line
from ...core.retelling import describe, note
from .decode import Call, Object
from .functions import alias_of
from .profiles import IMAGE_TYPES
from .sender import Sender
from .speech import Untranscribed

LONGEST_TEXT = 128_000
"""The service takes 256,000 characters in one part, and may count some of ours as two."""
STREAM_INTERVAL = 1.0

_VIDEO = object()
_LOST_SPEECH = note("The user said something here, of which there is no transcript.").text


@dataclass(slots=True)
class _Place:
    item: str | None = None
    filled_at: float = -math.inf
    waiting: Object | None = None


class Items:
    def __init__(
        self, sender: Sender, now: Callable[[], float], report: Callable[[Trouble], None]
    ) -> None:
        self._sender, self._now, self._report = sender, now, report
        self._count = 0
        self._places: dict[Hashable, _Place] = {}
        self._doubtful_images: deque[str] = deque(maxlen=100)
        """No response has shown that the model takes them."""
        self._calls: dict[int, None] = {}
        self._unanswered: dict[str, None] = {}

    # Messages.

    def say(self, text: str, role: str = "user") -> None:
        kind = "input_text" if role == "user" else "output_text"
        for start in range(0, len(text), LONGEST_TEXT):
            self._create(_message({"type": kind, "text": text[start : start + LONGEST_TEXT]}, role))

    def show(self, image: Image) -> None:
        if part := self._picture(image):
            self._add_named(part)

    def tell(self, lines: Iterable[Line], untranscribed: Untranscribed) -> None:
        for line in lines:
            if line.speech_of is not None:
                self._retell_speech(untranscribed.at_24_khz(line.speech_of))
            elif line.call and (response := _response_in(line, line.call)):
                self._retell_call(line.call, response)
            else:
                self.say(line.text, "assistant" if line.role == "model" else "user")

    # Streams.

    def show_frame(self, image: Image) -> None:
        if part := self._picture(image):
            self._replace(_VIDEO, part)

    def catch_up(self, *, at_once: bool = False) -> None:
        """Send what waits in each place: when its time has come, or ahead of a reply."""
        for place in self._places.values():
            if place.waiting and (at_once or self._now() >= place.filled_at + STREAM_INTERVAL):
                earlier, place.item = place.item, self._add_named(place.waiting)
                place.waiting, place.filled_at = None, self._now()
                self._delete(earlier)

    # A bad image is accepted, and then fails a response, and perhaps every later one.

    def trust_images(self) -> None:
        self._doubtful_images.clear()

    def withdraw_images(self) -> None:
        if (video := self._places.get(_VIDEO)) and video.item in self._doubtful_images:
            video.item = None
        for item in [*self._doubtful_images]:
            self._delete(item)

    # Calls.

    def is_new(self, call: Call) -> bool:
        """The same call shows up in several events. From now on it waits for one answer."""
        if (key := hash((call.id, call.name, call.arguments.strip()))) in self._calls:
            return False
        self._calls[key] = self._unanswered[call.id] = None
        if len(self._calls) > MAX_IDS:
            del self._calls[next(iter(self._calls))]
        if len(self._unanswered) > MAX_IDS:
            del self._unanswered[next(iter(self._unanswered))]
        return True

    def answer(self, answer: Answer, *, with_images: bool) -> None:
        id = answer.wire_id or answer.call.id
        if id not in self._unanswered:
            return
        if not answer.final:  # a call takes one result, so progress goes in words
            progress = _json(answer.response.get("output", answer.response))
            text = note(f"The call of {answer.call.name} is still running: {progress}").text
            self._replace(id, {"type": "input_text", "text": text})
            return
        self.close_call(id, dict(answer.response))
        for image in answer.images if with_images else ():
            self.show(image)

    def close_call(self, id: str, response: Object) -> None:
        self._unanswered.pop(id, None)
        self._create({"type": "function_call_output", "call_id": id, "output": _json(response)})
        self._delete(self._places.pop(id, _Place()).item)

    def _retell_call(self, call: ToolCall, response: Object) -> None:
        # Its own id may be too long, or have stood for another call, or be one still to come.
        id = self._new_id("call")
        asked = {"name": alias_of(call.name), "arguments": _json(dict(call.args))}
        self._create({"type": "function_call", "call_id": id, **asked})
        self.close_call(id, response)

    def _retell_speech(self, pcm: bytes | None) -> None:
        if pcm:
            self._create(
                _message({"type": "input_audio", "audio": pybase64.b64encode_as_string(pcm)})
            )
        else:
            self.say(_LOST_SPEECH)

    def _picture(self, image: Image) -> Object | None:
        if image.mime_type not in IMAGE_TYPES:
            message = f"OpenAI Realtime takes JPEG and PNG, so an {image.mime_type} was left out."
            self._report(Trouble("image_unsupported", message))
            return None
        data = pybase64.b64encode_as_string(image.data)
        return {"type": "input_image", "image_url": f"data:{image.mime_type};base64,{data}"}

    def _replace(self, key: Hashable, part: Object) -> None:
        self._places.setdefault(key, _Place()).waiting = part
        self.catch_up()

    def _add_named(self, part: Object) -> str:
        id = self._new_id("item")
        self._create({"id": id, **_message(part)})
        if part["type"] == "input_image":
            self._doubtful_images.append(id)
        return id

    def _new_id(self, kind: str) -> str:
        self._count += 1
        return f"{kind}_antiphon_{self._count}"

    def _create(self, item: Object) -> None:
        self._sender.send("conversation.item.create", item=item)

    def _delete(self, item: str | None) -> None:
        if item:
            self._sender.send("conversation.item.delete", item_id=item)
            if item in self._doubtful_images:
                self._doubtful_images.remove(item)


def _message(part: Object, role: str = "user") -> Object:
    return {"type": "message", "role": role, "content": [part]}


def _response_in(line: Line, call: ToolCall) -> Object | None:
    """None if only the words will do: it has no result, or they were shortened to fit."""
    if line.text != note(describe(call)).text:
        return None
    if call.finished_anyway or call.status is CallStatus.COMPLETED:
        return Outcome(call.result).response
    failed = call.status in (CallStatus.FAILED, CallStatus.REFUSED, CallStatus.TIMED_OUT)
    return {"error": call.error} if failed and not call.still_running else None


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
