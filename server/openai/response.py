"""One response, from `response.created` to `response.done`: a single round of the model.

It answers the items that were there when it was asked for, and nothing that comes later. It ends
when generation does, which is long before a listener has heard it all.
"""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing

from ..connection import Link, logger
from ..dialect import Json
from ..faults import Faults
from ..model import Entry, Model, Prompt, Said, Speech
from ..window import first_kept
from .events import FAILURES, event, new_id, problem
from .items import Item, Items, history_of
from .output import Output
from .settings import Request
from .usage import Meter, rate_limits, usage

_STRAGGLER = Speech(" and so on", b"\x00\x10\x00\xf0" * 6000)
_BAD_IMAGE = problem("input_image_safety_violation", "An input image was rejected.")
_TOO_LONG = problem("context_length_exceeded", "The input exceeds the model's context window.")
_OUT_OF_TOKENS: Json = {"type": "incomplete", "reason": "max_output_tokens"}


class Response:
    def __init__(
        self, link: Link, model: Model, request: Request, items: Items, meter: Meter, faults: Faults
    ) -> None:
        self.id = new_id("resp")
        self.request = request
        self.ended = asyncio.Event()
        self._link = link
        self._model = model
        self._items = items
        self._meter = meter
        self._faults = faults
        self._output = Output(link, self.id, request, items)
        self._given: Json | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def has_spoken(self) -> bool:
        return any(item.audio_ms for item in self._output.made)

    def start(self, context: list[Item]) -> None:
        self._link.send(event("response.created", response=self._body("in_progress", None, None)))
        self._task = self._link.spawn(self._run(context))

    def cancel(self, reason: str) -> None:
        assert self._task
        self._task.cancel()
        if self._output.speaking and self._faults.take("late_deltas"):
            for _ in self._output.say(_STRAGGLER):
                pass
        self._end({"type": "cancelled", "reason": reason})

    async def _run(self, context: list[Item]) -> None:
        self._end(await self._answer(context))

    async def _answer(self, context: list[Item]) -> Json | None:
        """Why the response is not complete, if it is not."""
        if cause := self._faults.take_failure():
            return _failed(FAILURES[cause])
        if any(item.bad_image for item in context):
            return _failed(_BAD_IMAGE)
        if hearing := [task for item in context for task in item.hearing if not task.done()]:
            await asyncio.wait(hearing)
        if _is_only_noise(context):
            return None
        context = self._fit(context)
        prompt = self._prompt(history_of(context))
        if self._model.count_tokens(prompt) > self._model.context_tokens:
            return _failed(_TOO_LONG)
        self._given = self._meter.input_of(prompt, context)
        return await self._generate(prompt)

    async def _generate(self, prompt: Prompt) -> Json | None:
        output, most = self._output, self.request.max_tokens
        splitting = False
        async with aclosing(self._model.reply(prompt)) as pieces:
            async for piece in pieces:
                if most and sum(self._meter.output_of(output.made).values()) >= most:
                    return _OUT_OF_TOKENS
                if isinstance(piece, Speech):
                    if splitting or not output.speaking:
                        splitting = not splitting and self._faults.take("split_reply")
                        output.begin_message("commentary" if splitting else "final_answer")
                    for _ in output.say(piece):
                        await self._link.drain()
                elif any(tool.name == piece.name for tool in prompt.tools):
                    cut_off = self._faults.take("cut_call")
                    output.call(piece, cut_off=cut_off)
                    if cut_off:
                        return _OUT_OF_TOKENS
                else:
                    logger.warning("The model called %r, which is not a declared tool", piece.name)
        return None

    def _fit(self, context: list[Item]) -> list[Item]:
        """The context without its oldest turns, if it has outgrown the window."""
        truncation, limit, share = self.request.truncation, self._model.context_tokens, 1.0
        if isinstance(truncation, dict):
            share = truncation["retention_ratio"]
            after_instructions = truncation.get("token_limits", {}).get("post_instructions", limit)
            limit = min(limit, self._count(()) + after_instructions)
        known = [item for item in context if item.entry()]
        history = history_of(known)
        if truncation == "disabled" or not known or self._count(history) <= limit:
            return context
        first = context.index(known[first_kept(history, self._count, int(limit * share))])
        if self.request.in_conversation:
            self._items.remove(context[:first])
        return context[first:]

    def _count(self, history: Sequence[Entry]) -> int:
        return self._model.count_tokens(self._prompt(history))

    def _prompt(self, history: Sequence[Entry]) -> Prompt:
        request = self.request
        return Prompt(request.instructions, request.tools, tuple(history), request.must_call)

    def _end(self, details: Json | None) -> None:
        if self.ended.is_set():
            return
        self.ended.set()
        self._output.close_messages("incomplete" if details else "completed")
        used = usage(self._given, self._meter.output_of(self._output.made))
        status = details["type"] if details else "completed"
        self._link.send(event("response.done", response=self._body(status, details, used)))
        if status == "completed":
            limits = rate_limits(used["total_tokens"])
            self._link.send(event("rate_limits.updated", rate_limits=limits))

    def _body(self, status: str, details: Json | None, used: Json | None) -> Json:
        return {
            "object": "realtime.response",
            "id": self.id,
            "status": status,
            "status_details": details,
            "output": [item.body for item in self._output.made],
            "usage": used,
            **self.request.echo,
        }


def _failed(error: Json) -> Json:
    return {"type": "failed", "error": error}


def _is_only_noise(context: Sequence[Item]) -> bool:
    """Whether the only thing to answer is audio with no words, which a model of text cannot."""
    if not context or not context[-1].hearing:
        return False
    history = history_of(context)
    return not history or (isinstance(history[-1], Said) and history[-1].role == "model")
