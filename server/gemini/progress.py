"""How far a client of a replay has got, in typed turns, utterances and results."""

from dataclasses import dataclass, replace
from typing import Self

from ..dialect import Json
from .reading import read


@dataclass(slots=True)
class GeminiProgress:
    """How much a client has said, in measures that do not depend on how it splits its messages."""

    typed: int = 0
    results: int = 0
    started: int = 0
    ended: int = 0
    audio_bytes: int = 0
    manual: bool = False
    seeding: bool = False
    called: bool = False

    @property
    def streaming(self) -> bool:
        return not self.manual and self.started > self.ended

    def client_sent(self, message: Json) -> None:
        kind, body = read(message, vertex=None)
        if kind == "setup":
            detection = body.get("realtimeInputConfig", {}).get("automaticActivityDetection", {})
            self.manual = detection.get("disabled", False)
            self.seeding = body.get("historyConfig", {}).get("initialHistoryInClientContent", False)
        elif kind == "toolResponse" and self.called:
            self.results += len(body.get("functionResponses", ()))
        elif kind == "toolResponse" or body.get("text") or body.get("turnComplete"):
            self.typed += not self.seeding
            self.seeding = False
        elif kind == "realtimeInput":
            self._realtime(body)

    def recorded(self, message: Json) -> Self:
        due = replace(self)
        self.called |= "toolCall" in message
        if not self.manual and _completes_turn(message):
            self.end_speech()
        return due

    def play(self, message: Json, due: Self) -> Json:
        self.called |= "toolCall" in message
        return message

    def end_speech(self) -> None:
        self.ended = self.started

    def reaches(self, due: Self) -> bool:
        # Without marks, the recorded client may have finished speaking with any of its audio.
        ended = due.ended if due.manual else due.started
        spoke = self.started >= due.started and self.ended >= ended
        streamed = not self.manual and self.audio_bytes >= due.audio_bytes > 0
        return (spoke or streamed) and self.typed >= due.typed and self.results >= due.results

    def _realtime(self, body: Json) -> None:
        blobs = [body.get("audio", {}), *body.get("mediaChunks", ())]
        audio = [blob for blob in blobs if blob.get("mimeType", "").startswith("audio/")]
        self.audio_bytes += sum(len(blob.get("data", b"")) for blob in audio)
        if "activityStart" in body or (audio and not self.manual):
            self.started = self.ended + 1
        if "activityEnd" in body or body.get("audioStreamEnd"):
            self.end_speech()


def _completes_turn(message: Json) -> bool:
    match message:
        case {"serverContent": {"turnComplete": True}}:
            return True
        case _:
            return False
