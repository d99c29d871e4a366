"""Just enough of OpenAI Realtime to hold the core to a second protocol.

There is no resampling, credential or full setup. Unlike Gemini, this server names the response or
item that each event is of, runs one response at a time, and starts one only when asked, or when it
has itself found the end of some speech.
"""

import json
import math
from base64 import b64decode, b64encode
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field

from antiphon.live import LinkError, Tokens
from antiphon.live.core import inputs
from antiphon.live.core.inputs import Cause
from antiphon.live.core.ports import OUTPUT_RATE, Due
from antiphon.tools import Image

LEAVE_EARLY, LAST_MOMENT = 300.0, 5.0
"""Seconds before `expires_at`."""


@dataclass(eq=False)
class Reply:
    id: int
    turn: int | None
    state: str
    """From `wanted` through `asked` and `running` to `over`. An `idle` one is never asked for."""
    response: str | None = None
    samples: Counter = field(default_factory=Counter)
    """Of each item, in the order in which they are played."""
    heard: int | None = None
    """Set once it has been cut."""


class OpenAIWire:
    takes_input = True

    def __init__(self, opening, clock, untranscribed):
        """`untranscribed` outlives the connection: each turn's speech until it has words."""
        self._untranscribed, self._audio = untranscribed, b""
        self._opening, self._plan, self._clock = opening, opening.plan, clock
        self._ready, self._expires_at = False, math.inf
        self._frames, self._news = [], deque()
        self._replies = {}
        self._last_spoke_in = None
        self._speech = self._unasked = None
        self._commits, self._turn_of, self._words = deque(), {}, defaultdict(dict)
        self.update(opening.plan)

    # Sending.

    def start_speech(self, turn):
        if self._speech:
            self._turn_of[self._speech] = turn

    def audio(self, pcm):
        self._audio += pcm
        self._send("input_audio_buffer.append", audio=b64encode(pcm).decode())

    def end_speech(self, turn):
        self._untranscribed[turn], self._audio = self._audio, b""
        if self._plan.server_detects:
            return self._owe(turn, "asked")
        self._send("input_audio_buffer.commit")
        self._commits.append(turn)
        return self._owe(turn)

    def prompt(self, turn, text, image):
        if image:
            self.tell(image)
        self._message("user", type="input_text", text=text)
        return self._owe(turn)

    def tell(self, note):
        if isinstance(note, Image):
            url = f"data:{note.mime_type};base64,{b64encode(note.data).decode()}"
            self._message("user", type="input_image", image_url=url)
            return
        for role, text, call, speech_of in note:
            if speech_of:
                audio = b64encode(self._untranscribed[speech_of]).decode()
                self._message("user", type="input_audio", audio=audio)
            elif call and call.status == "completed":
                id, arguments = call.id[-32:], json.dumps(call.args)
                self._item(type="function_call", call_id=id, name=call.name, arguments=arguments)
                self._result(id, {"output": call.result})
            elif role == "model":
                self._message("assistant", type="output_text", text=text)
            else:
                self._message("user", type="input_text", text=text)

    def update(self, plan):
        old, new = self._plan.settings, plan.settings
        if possible := (old.model, old.voice) == (new.model, new.voice):
            detection = {"type": "server_vad"} if plan.server_detects else None
            session = {"type": "realtime", "instructions": new.instructions}
            session["audio"] = {"input": {"turn_detection": detection}}
            self._send("session.update", event_id=f"update {plan.origin}", session=session)
            self._plan = plan
        return possible

    def answer(self, answer, turn):
        if not answer.final:
            return None
        self._result(answer.wire_id, answer.response)
        return turn and self._owe(turn)

    def expect(self, turn, *, optional):
        if reply := self._unasked:
            reply.turn = turn
            return Due(reply.id)
        return self._owe(turn, "idle", optional)

    def ask(self, turn):
        return self._owe(turn)

    def overtake(self):
        for reply in self._in("idle", "wanted", "asked", "running"):
            if reply.heard is None:
                self.cut(reply.id, 0)

    def cut(self, reply, heard_samples):
        reply = self._replies[reply]
        reply.heard = heard_samples
        if reply.turn is not None and not heard_samples:
            self._last_spoke_in = None
        if reply.state == "running":
            self._send("response.cancel", response_id=reply.response)
        elif reply.state == "over":
            self._truncate(reply)
        elif reply.state != "asked":
            reply.state = "over"
            self._news += inputs.CutOff(reply.id), inputs.Ended(reply.id)

    def forget(self, reply):
        self._replies[reply].state = "over"

    def release_calls(self):
        return ()

    def pause_audio(self):
        pass

    def transcribed(self, turn):
        pass

    def take_frames(self):
        if (free := self._in("wanted")) and not self._in("asked", "running"):
            free[0].state, id = "asked", str(free[0].id)
            self._send("response.create", event_id=id, response={"metadata": {"reply": id}})
        frames, self._frames = self._frames, []
        return frames

    def _in(self, *states):
        return [reply for reply in self._replies.values() if reply.state in states]

    def _owe(self, turn, state="wanted", optional=False):
        id = len(self._replies) + 1
        self._replies[id] = Reply(id, turn, state)
        return Due(id, optional)

    def _truncate(self, reply):
        """Only once a response is over are all its items known, and how long each is."""
        left = reply.heard
        for item, samples in reply.samples.items():
            if left < samples:
                end = {"content_index": 0, "audio_end_ms": max(left, 0) * 1000 // OUTPUT_RATE}
                self._send("conversation.item.truncate", item_id=item, **end)
            left -= samples

    def _message(self, role, **part):
        self._item(type="message", role=role, content=[part])

    def _result(self, id, response):
        self._item(type="function_call_output", call_id=id, output=json.dumps(response))

    def _item(self, **item):
        self._send("conversation.item.create", item=item)

    def _send(self, type, **fields):
        self._frames.append(json.dumps({"type": type, **fields}).encode())

    # Receiving.

    def tick(self):
        while self._news:
            yield self._news.popleft()
        if (left := self._expires_at - self._clock.wall_time()) < LEAVE_EARLY:
            self._expires_at = math.inf
            yield inputs.Leaving(self._clock.now() + left - LAST_MOMENT)

    def receive(self, frame):
        yield from self.tick()
        event = json.loads(frame)
        item = event.get("item_id")
        match event["type"].removeprefix("conversation.item.input_audio_").split("."):
            case "session", "created":
                self._expires_at = event["session"]["expires_at"]
            case "session", "updated" if not self._ready:
                self._ready = True
                self.tell(self._opening.history)
                yield inputs.Ready()
            case "input_audio_buffer", "speech_started":
                self._speech = item
                yield inputs.SpeechBegan()
            case "input_audio_buffer", "speech_stopped":
                yield inputs.SpeechOver(event["audio_end_ms"] / 1000)
                self._speech = None
            case "input_audio_buffer", "committed" if self._commits:
                self._turn_of[item] = self._commits.popleft()
            case "transcription", kind:
                yield from self._transcribed(item, kind, event)
            case "response", "created":
                yield from self._created(event["response"])
            case "response", *kind:
                id = event.get("response_id") or event["response"]["id"]
                for reply in self._in("running"):
                    if reply.response == id:
                        yield from self._part(reply, item, kind, event)
            case ["error"]:
                yield from self._error(event["error"])

    def _transcribed(self, item, kind, event):
        """A turn that the user paused in has several items, and `whole` is of the turn."""
        words = self._words[turn := self._turn_of.get(item)]
        if kind == "delta":
            piece = event["delta"] if words else event["delta"].lstrip()
            yield inputs.UserText(piece, turn, provisional=True)
            words[item] = words.get(item, "") + event["delta"]
            return
        if kind == "failed":
            yield inputs.Trouble("transcription_failed", event["error"]["message"])
        words[item] = event.get("transcript", "")
        self._untranscribed.pop(turn, None)
        items = [item] if turn is None else [i for i in self._turn_of if i in words]
        yield inputs.UserText(" ".join(words[i].strip() for i in items), turn, whole=True)

    def _created(self, response):
        named = (response.get("metadata") or {}).get("reply")
        reply = self._replies[int(named)] if named else next(iter(self._in("asked")), None)
        if reply is None:
            reply = self._unasked = self._replies[self._owe(None).reply]
            yield inputs.Unasked()
            self._unasked = None
        reply.state, reply.response = "running", response["id"]
        if reply.turn is None or reply.heard is not None:
            self.cut(reply.id, 0)

    def _part(self, reply, item, kind, event):
        match kind:
            case "output_audio", "delta":
                pcm = b64decode(event["delta"])
                reply.samples[item] += len(pcm) // 2
                yield inputs.ReplyAudio(pcm, reply.id)
            case "output_audio_transcript" | "output_text", "delta":
                turn, last_item = self._last_spoke_in or (None, None)
                gap = " " if turn == reply.turn and last_item != item else ""
                self._last_spoke_in = reply.turn, item
                yield inputs.ReplyText(gap + event["delta"], reply.id)
            case "output_item", "done":
                call = event["item"]
                if (call["type"], call["status"]) == ("function_call", "completed"):
                    id, name = call["call_id"], call["name"]
                    yield inputs.FunctionCall(id, name, json.loads(call["arguments"]), reply.id)
            case "function_call_arguments", "delta":
                yield inputs.Working(reply.id)
            case ["done"]:
                yield from self._done(reply, event["response"])

    def _done(self, reply, response):
        reply.state = "over"
        if reply.heard is not None:
            self._truncate(reply)
        if usage := response.get("usage"):
            yield inputs.Billed(_tokens(usage), reply.id, one_round=True)
        status, details = response["status"], response.get("status_details") or {}
        if status == "incomplete":
            yield inputs.Ended(reply.id, "incomplete", details["reason"])
        elif status == "failed" and details["error"]["code"] == "insufficient_quota":
            yield self._lost(details["error"], Cause.QUOTA)
        elif status == "failed":
            yield inputs.Ended(reply.id, "rejected", details["error"]["code"])
        else:
            yield (inputs.CutOff if status == "cancelled" else inputs.Generated)(reply.id)
            yield inputs.Ended(reply.id)

    def _error(self, error):
        if not self._ready:
            yield self._lost(error, Cause.REFUSED)
        elif error["code"] == "conversation_already_has_active_response":
            for reply in self._in("asked"):
                reply.state = "wanted"
                if reply.heard is not None:
                    self.cut(reply.id, 0)
        elif (error.get("event_id") or "").startswith("update "):
            yield inputs.UpdateRefused(error["event_id"].removeprefix("update "), error["message"])
        elif error["code"] != "response_cancel_not_active":
            yield inputs.Trouble("server_error", error["message"])

    def _lost(self, error, cause):
        stage = "active" if self._ready else "setup"
        return inputs.Lost(LinkError(error["message"], stage=stage, reason=error["code"]), cause)


def _tokens(usage):
    """The service counts thoughts as a part of the text output, and `Tokens` apart from it."""
    read, said = usage["input_token_details"], usage["output_token_details"]
    thoughts = said.get("reasoning_tokens", 0)
    return Tokens(
        input_tokens=usage["input_tokens"],
        output_tokens=usage["output_tokens"] - thoughts,
        thought_tokens=thoughts,
        cached_tokens=read["cached_tokens"],
        input_by_modality={kind: read[f"{kind}_tokens"] for kind in ("text", "audio")},
        output_by_modality={"text": said["text_tokens"] - thoughts, "audio": said["audio_tokens"]},
    )
