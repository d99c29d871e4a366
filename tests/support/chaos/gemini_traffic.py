"""What one Gemini Live connection's messages mean for the ledger, and for the trace."""

from . import checks
from .ledger import UNSENT


class GeminiTraffic:
    def __init__(self, line):
        self._line, self._network, self._ledger = line, line.network, line.network.ledger
        self._sending_audio = False

    def from_client(self, message, who):
        ledger, calls = self._ledger, self._network.calls
        was_sending = self._sending_audio
        self._sending_audio = "audio" in message.get("realtimeInput", ())
        if not (was_sending and self._sending_audio):
            ledger.write(who, _brief(message))
            ledger.cue(next(iter(message)))
        if "setup" in message:
            self._line.set_up(str(message["setup"].get("tools")), message["setup"])
        for response in message.get("toolResponse", {}).get("functionResponses", ()):
            ledger.unseen_calls.discard(response.get("id"))
            if response.get("id") in calls:
                response["id"], job = calls[response["id"]]
                if job:
                    checks.response_is_its_own(ledger, job, response)

    def from_server(self, message, who):
        ledger, calls = self._ledger, self._network.calls
        self._line.ready |= "setupComplete" in message
        if handle := message.get("sessionResumptionUpdate", {}).get("newHandle"):
            ledger.handles[handle] = self._network.name
        for call in message.get("toolCall", {}).get("functionCalls", ()):
            if self._line.converses and call["args"]:
                own_id, call["id"] = call["id"], self._line.next_call_id()
                calls[call["id"]] = own_id, ledger.called(call["args"].get("job"))
                ledger.unseen_calls.discard(UNSENT)
                ledger.unseen_calls.add(call["id"])
        if cancelled := message.get("toolCallCancellation"):
            known = {own_id: (id, job) for id, (own_id, job) in calls.items()}
            for index, own_id in enumerate(cancelled["ids"]):
                if own_id in known:
                    cancelled["ids"][index], job = known[own_id]
                    if job:
                        job.withdrawn = True
                    else:  # a transfer, and with it the reply that it was part of
                        ledger.calling_for.needs_answer = False
        content = message.get("serverContent", message)
        if "modelTurn" in content:
            self._network.failing = False
        if content.keys() - {"modelTurn"}:
            ledger.cue(next(name for name in content if name != "modelTurn"))
            ledger.write(who, _brief(message))


def _brief(message):
    """A message for the trace, without its sound and its padding."""
    match message:
        case {"setup": setup}:
            handle = setup.get("sessionResumption", {}).get("handle")
            return f"setup, resuming {handle[:4]}" if handle else "setup, fresh"
        case {"sessionResumptionUpdate": {"newHandle": handle} as update}:
            index = update.get("lastConsumedClientMessageIndex")
            return f"handle {handle[:4]}" + (f", up to message {index}" if index else "")
        case {"sessionResumptionUpdate": _}:
            return "not resumable"
        case {"realtimeInput": {"audio": _}}:
            return "audio…"
        case {"clientContent": content}:
            turns = content.get("turns", ())
            said = " | ".join(part.get("text", "") for turn in turns for part in turn["parts"])
            text = f"{'says' if content.get('turnComplete') else 'adds'}: {said}"
        case {"serverContent": content}:
            text = str({name: value for name, value in content.items() if name != "modelTurn"})
        case _:
            text = str(message)
    return text.replace("~", "").replace("\n", " ").replace("'", "")
