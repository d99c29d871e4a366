"""Where the words and the sound are in the frames of either protocol.

The wire has words that no event has: those that a guard or a cut kept back, and a call's arguments
as they are written. So its pieces are gathered here, by themselves. Any other text in a frame is
redacted alone, unless it is of the protocol's own vocabulary, which a replay needs.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

from ...providers.openai.decode import LABEL, Object, object_at, objects_at
from ...redaction import WITHHELD, Redaction
from ...redaction.recent import NEIGHBOURS, SETTLE_SECONDS
from ...redaction.texts import REACH
from ..masking import MASK
from .passages import Moment, Passage, Piece

LONGEST_PASSAGE = 100_000
REPLY = "outputTranscription"

_VOCABULARY = re.compile(
    rf"(\w+_)?ids?|\w+Ids?|type|role|status|object|model|name|mimeType|{LABEL}"
    r"|voice(Name)?|\w*[mM]odalit(y|ies)|required|scheduling|behavior|timeLeft|audioOffset"
    r"|turnCompleteReason|vadSignalType|interactionStatus|lastConsumedClientMessageIndex"
)
_CODES = (("error", "code"), ("status_details", "reason"))
"""Elsewhere `code` is a program that the model wrote."""
_APPLICATION_DATA = ("args", "arguments", "default", "const", "enum", "examples")
_JSON_TEXT = ("arguments", "output")
_MEDIA = ("data", "audio", "image_url")
_TRANSCRIPTION = "conversation.item.input_audio_transcription"
_STREAMS = {
    "response.audio": REPLY,
    "response.audio_transcript": REPLY,
    "response.function_call_arguments": "arguments",
}

_Key: TypeAlias = tuple[str, str]
"""A kind of text, and on OpenAI Realtime, the item that it is of."""


@dataclass(eq=False, slots=True)
class WirePassage(Passage):
    kind: str = ""
    response: str = ""
    cut: bool = False

    @property
    def vouches_for_sound(self) -> bool:
        """Sound can run ahead of its transcript, which then lacks the last words of a cut reply."""
        return self.finished and bool(self.text.strip()) and not self.was_changed


@dataclass(frozen=True, slots=True)
class Sound:
    base64: str
    reply: WirePassage | None
    """None for the microphone's."""


class Frames:
    def __init__(self, redaction: Redaction) -> None:
        self._redaction = redaction
        self._passages: list[WirePassage] = []
        self._open: dict[_Key, WirePassage] = {}
        self._now = Moment(0)
        self.sounding: WirePassage | None = None
        """The reply whose sound came last."""

    def take(self, now: Moment, sender: str, message: Object) -> None:
        """Put a `Piece` or a `Sound` in the place of each."""
        self._now = now
        if sender == "server":
            self._from_gemini(object_at(message, "serverContent"))
            self._from_openai(message)
        elif message.get("type") == "input_audio_buffer.append":
            _mark_sound(message, "audio", None)
        elif realtime := object_at(message, "realtimeInput"):
            _mark_sound(object_at(realtime, "audio"), "data", None)
            if "activityStart" in realtime:
                self._open.pop(("inputTranscription", ""), None)

    def disconnected(self) -> None:
        self._open.clear()

    def unsettled_since(self, now: float) -> list[Moment]:
        unsettled = (each for each in self._passages if now - each.changed_at < SETTLE_SECONDS)
        return [Moment(each.began.at) for each in unsettled]

    def judge(self, until: Moment, settled_until: Moment, now: float) -> None:
        """All that began by the first moment, and the settled ones that began by the second."""
        for passage in self._passages:
            settled = now - passage.changed_at >= SETTLE_SECONDS
            due = passage.began <= until or (settled and passage.began <= settled_until)
            if passage.is_judged or not due:
                continue
            cut = not (passage.finished and settled)
            if passage.kind == "arguments":
                passage.judge(self._redaction.json_text(passage.text, cut=cut))
                continue
            alike = [each for each in self._passages if each.kind == passage.kind]
            place = alike.index(passage)
            before = _joined(alike[max(0, place - NEIGHBOURS) : place])
            after = _joined(alike[place + 1 : place + 1 + NEIGHBOURS])
            passage.judge(self._redaction.text(passage.text, before=before, after=after, cut=cut))

    def forget(self, before: float) -> None:
        """Those that are written, short of a few that may be the next one's neighbours."""
        old = {each for each in self._passages[: -4 * NEIGHBOURS] if each.changed_at < before}
        self._passages = [each for each in self._passages if each not in old]
        self._open = {key: each for key, each in self._open.items() if each not in old}

    def redacted(self, message: Object, keeps: Callable[[Sound], bool]) -> Object:
        def walk(value: Any, key: str, parent: str) -> Any:
            if isinstance(value, Piece):
                return value.redacted
            if isinstance(value, Sound):
                return value.base64 if keeps(value) else _silence(value.base64)
            if isinstance(value, str) and key in _JSON_TEXT:
                return self._redaction.json_text(value, cut=key == "arguments")
            if key in _APPLICATION_DATA or (parent, key) == ("functionResponses", "response"):
                return self._redaction.data(value)
            if isinstance(value, dict):
                items = cast(Object, value).items()
                # Log probabilities spell out a transcript, token by token.
                return {name: walk(item, name, key) for name, item in items if name != "logprobs"}
            if isinstance(value, list):
                return [walk(item, key, parent) for item in cast("list[Any]", value)]
            if not isinstance(value, str) or _VOCABULARY.fullmatch(key) or (parent, key) in _CODES:
                return value
            safe = "" if key in _MEDIA else self._redaction.text(value)
            # Or the masker would take our own word for a handle, and hide it wherever it stands.
            return MASK if safe == WITHHELD and key.lower().endswith("handle") else safe

        return walk(message, "", "")

    def _from_gemini(self, content: Object) -> None:
        for name in [name for name in content if name.lower().endswith("transcription")]:
            self._mark_piece(object_at(content, name), "text", (name, ""))
        for part in objects_at(object_at(content, "modelTurn"), "parts"):
            self._mark_piece(part, "text", ("thought" if part.get("thought") else "text", ""))
            blob = object_at(part, "inlineData")
            if blob and str(blob.get("mimeType", "audio/")).startswith("audio/"):
                _mark_sound(blob, "data", self._sound_of((REPLY, "")))
        for passage in self._open.values() if content else ():
            is_reply = "input" not in passage.kind.lower()
            if is_reply and content.get("interrupted") and not passage.finished:
                passage.cut = True
            if content.get("turnComplete") or (is_reply and content.get("generationComplete")):
                passage.finished = not passage.cut
        if content.get("turnComplete"):
            self._open.clear()

    def _from_openai(self, event: Object) -> None:
        stream, _, step = str(event.get("type", "")).replace(".output_", ".").rpartition(".")
        key = _STREAMS.get(stream, stream), str(event.get("item_id", ""))
        if (stream, step) == ("response", "done"):
            self._response_done(object_at(event, "response"))
        elif (stream, step) == ("response.audio", "delta"):
            _mark_sound(event, "delta", self._sound_of(key))
        elif stream == _TRANSCRIPTION and step in ("updated", "completed"):
            self._mark_whole(event, "transcript", key)
            final = step == "completed" and event.get("status") != "in_progress"
            self._passage(key).finished = final
        elif (stream, step) == ("response.audio_transcript", "done"):
            self._mark_whole(event, "transcript", key)
        elif step in ("delta", "segment"):
            self._mark_piece(event, "delta" if "delta" in event else "text", key)
        if passage := self._open.get(key):
            passage.response = str(event.get("response_id", ""))

    def _response_done(self, response: Object) -> None:
        for key, passage in [*self._open.items()]:
            if key[0] != _TRANSCRIPTION and passage.response in ("", response.get("id")):
                passage.finished = response.get("status", "completed") == "completed"
                del self._open[key]

    def _mark_piece(self, holder: Object, name: str, key: _Key) -> None:
        if isinstance(text := holder.get(name), str):
            holder[name] = self._passage(key).add(text, self._now.at)

    def _mark_whole(self, holder: Object, name: str, key: _Key) -> None:
        """The text so far, once more. If it is another text, the first was never finished."""
        if not isinstance(text := holder.get(name), str):
            return
        passage = self._passage(key)
        if not text.startswith(passage.text):
            del self._open[key]
            earlier, passage = passage, self._passage(key)
            earlier.finished = earlier.text.strip() == text.strip()
        passage.add(text[len(passage.text) :], self._now.at)
        holder[name] = Piece(passage, 0, len(text))

    def _sound_of(self, key: _Key) -> WirePassage:
        passage = self.sounding = self._passage(key)
        passage.add("", self._now.at)
        passage.finished = False
        return passage

    def _passage(self, key: _Key) -> WirePassage:
        if key not in self._open or len(self._open[key].text) > LONGEST_PASSAGE:
            self._open[key] = WirePassage(self._now, changed_at=self._now.at, kind=key[0])
            self._passages.append(self._open[key])
        return self._open[key]


def _mark_sound(holder: Object, name: str, reply: WirePassage | None) -> None:
    if isinstance(base64 := holder.get(name), str):
        holder[name] = Sound(base64, reply)


def _joined(passages: list[WirePassage]) -> str:
    texts = (each.text.strip(" .,") for each in passages)
    return " ".join(t if len(t) < 2 * REACH else f"{t[:REACH]} {t[-REACH:]}" for t in texts if t)


def _silence(base64: str) -> str:
    """Of the same length, so that a replay and a report keep their time."""
    length = len(base64.rstrip("="))
    return "A" * length + base64[length:]
