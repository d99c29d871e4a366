"""The service's turn-taking on one connection: what each client message sets off.

Messages are taken strictly in order, and at most one reply runs beside them. Input never goes
straight into the history, where it could land in the middle of a reply. It waits in the memory,
perhaps cuts the reply, and notes whether an answer is due. `_advance` follows every change, and is
the only place where a reply starts or a handle is offered.
"""

import asyncio
from collections.abc import Sequence

from ..connection import Link
from ..dialect import Json
from ..errors import Refusal
from ..faults import Faults
from ..head_start import HeadStart
from ..model import Entry, Model, Prompt, Result, Said
from ..window import first_kept
from . import writing
from .activity import DetectedActivity, Ended, Heard, MarkedActivity, Started
from .memory import Handles, Memory, entries
from .reading import read
from .refusals import exhausted, failed, invalid_argument
from .reply import Reply
from .setup import Setup

MAX_WAITING = 256


class Conversation:
    def __init__(
        self,
        link: Link,
        model: Model,
        setup: Setup,
        memory: Memory,
        handles: Handles,
        faults: Faults,
        *,
        real_time: bool,
        roll_back: bool,
    ) -> None:
        self.link = link
        self.memory = memory
        self._model = HeadStart(link, model)
        self._setup = setup
        self._handles = handles
        self._faults = faults
        self._real_time = real_time
        self._roll_back = roll_back
        manual = setup.detection.get("disabled")
        self._activity = MarkedActivity() if manual else DetectedActivity(setup.detection)
        self._seeding = setup.seeds
        self._turn: tuple[Reply, asyncio.Task[None]] | None = None
        self._transcribing = False
        self._reply_due = False
        self._handle_due = True
        self._consumed = 0

    async def run(self) -> None:
        self.link.send(writing.setup_complete(self._setup.vertex))
        self._warm()
        while True:
            self._advance()
            await asyncio.sleep(0)  # A reply begins before the next message can interrupt it.
            kind, body = read(await self.link.receive(), vertex=self._setup.vertex)
            match kind:
                case "realtimeInput":
                    await self._on_realtime(body)
                case "clientContent":
                    self._on_content(body)
                case "toolResponse":
                    for response in body.get("functionResponses", ()):
                        self._on_response(response)
                case "contextUpdate":
                    tools = body["tools"].get("tools", []) if "tools" in body else None
                    self._setup.update(body.get("systemInstruction"), tools)
                case _:
                    raise invalid_argument()
            self._consumed += 1

    def interrupt(self) -> None:
        """Act as if the user had cut in. After a turn, that is the service's late `interrupted`."""
        if self._turn:
            self._cut()
            self._advance()
        else:
            self.link.send(writing.content(interrupted=True))

    def cancel(self) -> None:
        """Withdraw every open call. A turn that waits for one is interrupted."""
        awaited = self._turn[0].awaited if self._turn else []
        self._withdraw([call_id for call_id in self.memory.calls if call_id not in awaited])
        if awaited:
            self._cut()
        self._advance()

    async def _on_realtime(self, message: Json) -> None:
        if "mediaChunks" in message:
            raise Refusal(
                1007,
                "realtime_input.media_chunks is deprecated. Use audio, video, or text instead.",
            )
        for edge in self._activity.feed(message):
            if isinstance(edge, Started):
                if edge.offset is not None:
                    self.link.send(writing.voice_activity("ACTIVITY_START", edge.offset))
                self._barge_in()
            elif isinstance(edge, Heard):
                self._model.hear(edge.pcm, self._activity.utterance, self._settled_prompt)
            else:
                await self._on_utterance(edge)
        if (text := message.get("text")) and not self._swallowed():
            self._barge_in()
            self._add([Said("user", text)], reply=True)

    async def _on_utterance(self, utterance: Ended) -> None:
        if swallowed := self._swallowed():
            self._model.forget_utterance()
        self._transcribing = True
        text = "" if swallowed else await self._model.transcribe(utterance.pcm)
        self._transcribing = False
        if text:
            self.link.send(writing.input_transcript(text, self._setup.vertex))
            self._add([Said("user", text)], reply=True)
        if utterance.offset is not None:
            self.link.send(writing.voice_activity("ACTIVITY_END", utterance.offset))
        if not (swallowed or self._reply_due or self._turn):
            self._send_empty_turn()

    def _on_content(self, content: Json) -> None:
        said: list[Entry] = []
        for turn in content.get("turns", ()):
            if turn.get("role") == "system" and self._setup.vertex:
                self._setup.update(instruction=turn)
            else:
                said += entries(turn)
        complete = content.get("turnComplete", False)
        if self._seeding or not complete:
            self._seeding &= not complete
            self._add(said, reply=False)
        elif not self._swallowed():
            self._cut()
            self._add(said, reply=True)

    def _on_response(self, response: Json) -> None:
        call_id = response.get("id", "")
        if call_id in self.memory.stale:  # The call was lost with its connection, and so is this.
            self.memory.stale.remove(call_id)
            if not self.memory.stale:
                self._send_empty_turn()
        if not (call := self.memory.calls.get(call_id)):
            return
        result = Result(call.name, response.get("response", {}))
        if self._turn and call_id in self._turn[0].awaited:
            del self.memory.calls[call_id]
            self.memory.history.append(result)
            self._turn[0].settle(call_id)
            return
        if not response.get("willContinue"):
            del self.memory.calls[call_id]
        if response.get("scheduling") == "INTERRUPT":
            self._cut()
        self._add([result], reply=response.get("scheduling") != "SILENT")

    def _swallowed(self) -> bool:
        """Whether a stale call takes this input for its answer."""
        stale = bool(self.memory.stale)
        self.memory.stale.clear()
        return stale

    def _add(self, said: Sequence[Entry], *, reply: bool) -> None:
        waiting = self.memory.waiting
        if waiting and (
            len(waiting) > MAX_WAITING or self._count(waiting) > self._model.context_tokens
        ):
            raise exhausted()
        waiting += said
        self._reply_due |= reply
        self._handle_due = True

    def _advance(self) -> None:
        """Between turns: take in what waited, then start a reply or offer a handle."""
        if self._turn:
            return
        if self.memory.waiting:
            self.memory.admit_waiting()
            self._fit()
            if not self._reply_due:
                self._warm()
        if self._activity.speaking or self._transcribing:
            return
        if self._reply_due:
            self._reply_due = False
            self._start_reply()
        elif self._handle_due and not (self._roll_back and self.memory.calls):
            self._handle_due = False
            consumed = self._consumed if self._setup.transparent else None
            self.link.send(writing.new_handle(self._handles.issue(self.memory), consumed))

    def _warm(self) -> None:
        if self._model.works_ahead:
            self._model.warm(self._fit())

    def _settled_prompt(self) -> Prompt | None:
        """What the open utterance will follow, unless a reply is still adding to that."""
        return None if self._turn else self._prompt([*self.memory.history, *self.memory.waiting])

    def _start_reply(self) -> None:
        if not self.memory.history:
            raise invalid_argument()
        if self._roll_back:
            self.link.send(writing.NOT_RESUMABLE)
        reply = Reply(self.link, self._model, self._setup, self.memory)
        self._turn = reply, self.link.spawn(self._play(reply))

    async def _play(self, reply: Reply) -> None:
        if failure := self._faults.take_failure():
            raise failed(failure)
        await reply.run(self._fit, real_time=self._real_time)
        self._turn = None
        reply.complete()
        self._advance()

    def _barge_in(self) -> None:
        if self._setup.interrupts:
            self._cut()

    def _cut(self) -> None:
        if self._turn:
            reply, task = self._turn
            task.cancel()
            self._withdraw(reply.awaited)
            self._turn = None
            self.link.send(writing.content(interrupted=True))
            reply.complete()

    def _withdraw(self, call_ids: list[str]) -> None:
        if self._turn:
            self._turn[0].send_calls()
        if call_ids:
            self.memory.forget_calls(call_ids)
            self.link.send({"toolCallCancellation": {"ids": call_ids}})

    def _send_empty_turn(self) -> None:
        self.link.send(writing.turn_complete(0, 0, self._setup.vertex))

    def _fit(self) -> Prompt:
        """The prompt, after dropping the oldest turns if it has outgrown the window."""
        setup, window = self._setup, self._model.context_tokens
        trigger = min(setup.trigger_tokens or window, window)
        if self._count(self.memory.history) > trigger:
            target = setup.target_tokens or trigger
            target = target if target < trigger else trigger // 2
            del self.memory.history[: first_kept(self.memory.history, self._count, target)]
            if self._count(self.memory.history) > window:
                self.memory.history.clear()  # Or every resumed connection would fail as well.
                raise invalid_argument()
        return self._prompt(self.memory.history)

    def _count(self, history: Sequence[Entry]) -> int:
        return self._model.count_tokens(self._prompt(history))

    def _prompt(self, history: Sequence[Entry]) -> Prompt:
        return Prompt(self._setup.instructions, self._setup.tools, tuple(history))
