"""The service's turn-taking on one connection: what each client event sets off.

Events are taken strictly in order, and the model works beside them. Unlike on Gemini, input joins
the conversation at once and draws no reply: only `response.create` does, or the end of speech that
the server detected. Nothing outlives the socket.
"""

import asyncio
import time

from ..connection import Link, logger
from ..dialect import Json
from ..faults import Faults
from ..head_start import HeadStart
from ..model import Model, Prompt
from .buffer import InputBuffer, Started, Utterance
from .dialect import model_in
from .events import Rejection, event, expired
from .items import Item, Items, from_client, history_of
from .reading import read
from .responses import Responses
from .settings import Settings
from .transcripts import Transcripts


class Conversation:
    def __init__(self, link: Link, model: Model, faults: Faults, *, seconds: float) -> None:
        self.link = link
        self._model = model = HeadStart(link, model)
        self._faults = faults
        self._seconds = seconds
        # Rounded down, so that the session never ends before the time that it gave.
        self._settings = Settings(model_in(link.path), expires_at=int(time.time() + seconds))
        self._buffer = InputBuffer(self._settings.input_format, self._settings.detection)
        self._items = Items()
        self._responses = Responses(link, model, self._items, faults)
        self._transcripts = Transcripts(link, model, self._responses, faults)

    def greet(self) -> None:
        self._send("session.created", session=self._settings.session)
        self.link.spawn(self._expire())

    async def run(self, message: Json) -> None:
        """Take the client's events, from this first one on."""
        while True:
            try:
                self._on_event(read(message))
            except Rejection as rejection:
                self._reject(rejection, message.get("event_id"))
            await asyncio.sleep(0)  # A response begins before the next event can cancel it.
            await self._transcripts.catch_up()
            message = await self.link.receive()

    def interrupt(self) -> None:
        """Act as if the user had cut in. Once a response is done, there is nothing to cut."""
        if response := self._responses.current:
            response.cancel("turn_detected")

    async def _expire(self) -> None:
        await asyncio.sleep(self._seconds)
        raise expired()

    def _on_event(self, sent: Json) -> None:
        match sent["type"]:
            case "input_audio_buffer.append":
                self._append(sent["audio"])
            case "input_audio_buffer.commit":
                self._commit(self._buffer.commit())
            case "input_audio_buffer.clear":
                self._buffer.clear()
                self._model.forget_utterance()
                self._send("input_audio_buffer.cleared")
            case "session.update":
                self._update(sent["session"])
            case "conversation.item.create":
                self._create(sent["item"], sent.get("previous_item_id"))
            case "conversation.item.delete":
                self._items.remove([self._items.find(sent["item_id"])])
                self._send("conversation.item.deleted", item_id=sent["item_id"])
            case "conversation.item.retrieve":
                item = self._items.find(sent["item_id"])
                self._send("conversation.item.retrieved", item=item.retrieved())
            case "conversation.item.truncate":
                self._items.find(sent["item_id"]).truncate(sent["audio_end_ms"])
                cut = {name: sent[name] for name in ("item_id", "content_index", "audio_end_ms")}
                self._send("conversation.item.truncated", **cut)
            case "response.cancel":
                self._responses.cancel(sent)
            case _:
                self._on_request(sent)

    def _update(self, changes: Json) -> None:
        settings, responses = self._settings, self._responses
        settings.update(changes, has_spoken=responses.has_spoken, replying=bool(responses.current))
        self._buffer.configure(settings.input_format, settings.detection)
        self._send("session.updated", session=settings.session)
        self._warm()

    def _append(self, audio: bytes) -> None:
        for edge in self._buffer.append(audio):
            self._on_edge(edge)
        if self._model.works_ahead and self._buffer.in_utterance:
            pcm = self._settings.input_format.for_hearing(audio)
            self._model.hear(pcm, self._buffer.so_far, self._settled_prompt)

    def _on_edge(self, edge: Started | Utterance) -> None:
        detection = self._settings.detection or {}
        if isinstance(edge, Started):
            place = {"audio_start_ms": edge.at_ms, "item_id": edge.item_id}
            self._send("input_audio_buffer.speech_started", **place)
            if detection["interrupt_response"]:
                self.interrupt()
            return
        place = {"audio_end_ms": edge.end_ms, "item_id": edge.item_id}
        self._send("input_audio_buffer.speech_stopped", **place)
        try:
            self._commit(edge)
            if detection["create_response"]:
                self._respond({})
        except Rejection as rejection:  # It is not the fault of the event that brought the audio.
            self._reject(rejection, None)

    def _commit(self, utterance: Utterance) -> None:
        content = [{"type": "input_audio", "audio": utterance.pcm}]
        message = {"id": utterance.item_id, "type": "message", "role": "user", "content": content}
        self._items.add(item := from_client(message, ()))
        before = self._items.id_before(item)
        self._send("input_audio_buffer.committed", previous_item_id=before, item_id=item.id)
        self._announce(item)
        self._transcripts.hear(item, utterance.pcm, report=self._settings.transcribes)

    def _create(self, sent: Json, after: str | None) -> None:
        self._items.add(item := from_client(sent, self._items.all), after)
        self._announce(item)
        self._hear_parts(item, sent, report=self._settings.transcribes)
        self._warm()

    def _hear_parts(self, item: Item, sent: Json, *, report: bool) -> None:
        for index, part in enumerate(sent.get("content", ())):
            if "audio" in part:
                pcm = self._settings.input_format.for_hearing(part["audio"])
                self._transcripts.hear(item, pcm, index, report=report)

    def _announce(self, item: Item) -> None:
        before = self._items.id_before(item)
        for step in ("added", "done"):
            self._send(f"conversation.item.{step}", previous_item_id=before, item=item.body)

    def _on_request(self, sent: Json) -> None:
        overrides = sent.get("response", {})
        if overrides.get("conversation") != "none" and self._faults.take("late_refusal"):
            self._responses.refuse_late(sent.get("event_id"))
        else:
            self._respond(overrides)

    def _respond(self, overrides: Json) -> None:
        request = self._settings.request(overrides, has_spoken=self._responses.has_spoken)
        self._responses.check_room(request)
        context = self._read(overrides["input"]) if "input" in overrides else [*self._items.all]
        self._responses.start(request, context)

    def _read(self, own_input: list[Json]) -> list[Item]:
        context: list[Item] = []
        for sent in own_input:
            if sent["type"] == "item_reference":
                context.append(self._items.find(sent["id"], "response.input"))
            else:
                context.append(from_client(sent, context))
        for item, sent in zip(context, own_input, strict=True):
            self._hear_parts(item, sent, report=False)
        return context

    def _warm(self) -> None:
        if self._model.works_ahead and (prompt := self._settled_prompt()):
            self._model.warm(prompt)

    def _settled_prompt(self) -> Prompt | None:
        """What the user's next turn will follow, unless a response is still adding to that."""
        if self._responses.current:
            return None
        return Prompt(*self._settings.briefing, tuple(history_of(self._items.all)))

    def _reject(self, rejection: Rejection, event_id: object) -> None:
        logger.info("Refused an event with %s: %r", rejection.code, rejection.message)
        self.link.send(rejection.as_event(event_id))

    def _send(self, kind: str, /, **fields: object) -> None:
        self.link.send(event(kind, **fields))
