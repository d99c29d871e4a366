"""A dispatcher with a host that writes down all that it is told."""

import asyncio

from antiphon.tools import as_tool
from antiphon.tools.dispatcher import Dispatcher


class Desk:
    def __init__(self, *tools, approve=None, state=None, on_record=None):
        self.dispatcher = Dispatcher(self, approve=approve, state=state, on_record=on_record)
        self.tools = {tool.name: tool for tool in map(as_tool, tools)}
        self.changes = []
        self.answers = []
        self.problems = []
        self.ended = 0
        self._changed = asyncio.Event()

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.dispatcher.aclose()

    def call_changed(self, call):
        self.changes.append(call)
        self._changed.set()

    def answer(self, answer):
        self.answers.append(answer)

    def problem(self, code, message):
        self.problems.append((code, message))

    def end_conversation(self, call, force):
        self.ended += 1

    def submit(self, id, name, /, turn=1, **args):
        return self.dispatcher.submit(self.tools, id, name, args, turn)

    async def call(self, id, name, /, turn=1, **args):
        """Submit a call, and return it once it has finished."""
        return await self.until(self.submit(id, name, turn, **args).id)

    async def until(self, id, condition=lambda call: call.status.finished):
        while not condition(self.latest(id)):
            self._changed.clear()
            await self._changed.wait()
        return self.latest(id)

    def latest(self, id):
        return next(call for call in reversed(self.changes) if call.id == id)

    def statuses(self, id):
        return [call.status for call in self.changes if call.id == id]

    def responses(self, id):
        return [answer.response for answer in self.answers if answer.call.id == id]
