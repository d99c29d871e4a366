"""What one OpenAI Realtime connection's events mean for the ledger, and for the trace.

An event gives the cue of the Gemini message that does the same job, so a fault can wait for either.
A quirk gives its name as a cue when it shows, since one that was only ordered has tested nothing.
"""

import asyncio
import re
from collections import defaultdict

import orjson

from . import checks
from .ledger import markers, number_of
from .network import ROUND_TRIP

CHARACTER_MS = 50
"""The scripted voice's pace."""

_CUES = {
    "session.updated": "setupComplete",
    "input_audio_buffer.append": "realtimeInput",
    "input_audio_buffer.commit": "realtimeInput",
    "response.create": "clientContent",
    "response.done": "turnComplete",
    "conversation.item.input_audio_transcription.failed": "failed_transcript",
}
_UNTRACED = (
    *("delta", ".added", "item.done", "part.done", "audio.done", "transcript.done"),
    *("arguments.done", "text.done", "rate_limits.updated", "session.created"),
)


class OpenAITraffic:
    def __init__(self, line):
        self._line, self._network, self._ledger = line, line.network, line.network.ledger
        self._given_ids = {}
        self._calls = {}
        """By the id that the client knows: the server's own id, the tool and the job."""
        self._commits = {}
        self._words = defaultdict(str)
        self._last_type = None

    def from_client(self, event, who):
        kind, self._last_type = self._last_type, event["type"]
        if not kind == event["type"] == "input_audio_buffer.append":
            self._note(event, who)
        match event:
            case {"type": "session.update"} if kind is None:
                self._line.set_up(str(event["session"].get("tools")), event["session"])
            case {"item": {"type": "function_call", "call_id": id} as call}:
                job = "job" in call["arguments"] and self._ledger.jobs[number_of(call["arguments"])]
                self._calls[id] = id, call["name"], job
            case {"item": {"type": "function_call_output"} as result}:
                self._take_result(result)
            case {"type": "conversation.item.truncate", "item_id": item, "audio_end_ms": end}:
                for word in re.finditer(r"\S+", self._words[item]):
                    if word.start() < end / CHARACTER_MS < word.end():
                        self._ledger.half_heard.add(word[0])

    def from_server(self, event, who):
        network = self._network
        for named in (event, event.get("item"), *event.get("response", {}).get("output", ())):
            if named and named.get("call_id") in self._given_ids:
                named["call_id"] = self._given_ids[named["call_id"]]
        if not event["type"].endswith(_UNTRACED):
            self._note(event, who)
        match event:
            case {"type": "session.updated"}:
                self._line.ready = True
            case {"type": "response.output_audio.delta"}:
                network.failing = False
            case {"type": "response.output_audio_transcript.delta"}:
                self._words[event["item_id"]] += event["delta"]
                if "so on" in event["delta"]:
                    self._ledger.cue("late_deltas")
            case {"type": "response.output_item.added", "item": {"phase": "commentary"}}:
                self._ledger.cue("split_reply")
            case {"type": "response.output_item.added", "item": {"call_id": own_id} as call}:
                call["call_id"] = self._given_ids[own_id] = self._line.next_call_id()
            case {"type": "response.output_item.done", "item": {"call_id": _} as call}:
                self._take_call(call, who)
            case {"type": "response.done", "response": {"status": "failed"}}:
                network.failing = True
            case {"type": "input_audio_buffer.committed", "item_id": item}:
                self._commits[item] = self._ledger.now
            case {"type": "conversation.item.input_audio_transcription.completed"}:
                self._take_transcript(event)
            case {"type": "error", "error": error} if not self._line.is_refused:
                checks.error_is_expected(self._ledger, error)
                if error["code"] == "conversation_already_has_active_response":
                    self._ledger.cue("late_refusal")

    def _take_call(self, call, who):
        ledger, id = self._ledger, call["call_id"]
        if not self._line.converses:
            return
        ledger.write(who, f"calls {id} {call['name']} {call['arguments']} {call['status']}")
        if call["status"] != "completed":
            ledger.cue("cut_call")
            ledger.calling_for.needs_answer = False
            return
        own_id = next(own for own, given in self._given_ids.items() if given == id)
        job = ledger.called(orjson.loads(call["arguments"]).get("job"))
        self._calls[id] = own_id, call["name"], job
        ledger.cue("toolCall")

    def _take_result(self, result):
        ledger, id = self._ledger, result["call_id"]
        if id not in self._calls:
            ledger.breach("effects", f"{id} got a result that it was not waiting for")
            return
        result["call_id"], name, job = self._calls.pop(id)
        retold = id == result["call_id"]
        response = {"name": name, "response": result["output"]}
        if job:
            checks.response_is_its_own(ledger, job, response, retold=retold)
        if not retold:
            ledger.cue("toolResponse")

    def _take_transcript(self, event):
        def arrived():
            for marker in markers(event["transcript"]):
                self._ledger.requests[number_of(marker)].transcripts_owed -= 1

        # One that is on time is ahead of the reply. If it is lost, the speech is sent again.
        if self._ledger.now - self._commits.get(event["item_id"], self._ledger.now) < 1e-3:
            arrived()
        else:
            self._ledger.cue("late_transcript")
            loop = asyncio.get_running_loop()
            loop.call_later(ROUND_TRIP, lambda: self._line.ended or arrived())

    def _note(self, event, who):
        self._ledger.write(who, _brief(event).replace("~", "").replace("\n", " "))
        self._ledger.cue(_CUES.get(event["type"], event["type"]))


def _brief(event):
    """An event for the trace, without its sound, its padding and its random ids."""
    kind = event["type"].removeprefix("conversation.").removeprefix("input_audio_buffer.")
    match event:
        case {"item": {"content": [part], "role": role}}:
            return f"adds, as {role}: {part.get('text', 'audio…')}"
        case {"item": item}:
            return f"adds {item['call_id']} {item.get('arguments') or item.get('output')}"
        case {"response": response}:
            details = response.get("status_details") or {}
            why = details.get("reason") or details.get("error", {}).get("type")
            label = next(iter((response.get("metadata") or {}).values()), None)
            return " ".join(filter(None, [kind, label, response.get("status"), why]))
        case {"error": error}:
            return f"{kind} {error['code']}"
        case _:
            return f"{kind} {event.get('transcript', event.get('audio_end_ms', ''))}"
