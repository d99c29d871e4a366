"""Which responses may run: one that writes to the conversation, and a few beside it that do not."""

import asyncio

from ..connection import Link
from ..dialect import Json
from ..faults import Faults
from ..model import Model
from .events import Rejection, already_active, new_id
from .items import Item, Items
from .response import Response
from .settings import Request
from .usage import Meter

MAX_RESPONSES = 8
_REFUSAL_DELAY = 0.85  # seconds after its rival's end, as the service once took


class Responses:
    def __init__(self, link: Link, model: Model, items: Items, faults: Faults) -> None:
        self._link = link
        self._model = model
        self._items = items
        self._faults = faults
        self._meter = Meter(model)
        self._started: list[Response] = []
        self._spoke_earlier = False
        self._next: asyncio.Future[Response] = asyncio.get_running_loop().create_future()

    @property
    def current(self) -> Response | None:
        """The one that is writing to the conversation."""
        return next((each for each in self._running() if each.request.in_conversation), None)

    @property
    def has_spoken(self) -> bool:
        return self._spoke_earlier or any(each.has_spoken for each in self._started)

    def check_room(self, request: Request) -> None:
        if request.in_conversation and self.current:
            raise already_active(self.current.id)
        if len(self._running()) >= MAX_RESPONSES:
            raise Rejection("rate_limit_exceeded", "Too many responses are running.")

    def start(self, request: Request, context: list[Item]) -> None:
        response = Response(
            self._link, self._model, request, self._items, self._meter, self._faults
        )
        self._spoke_earlier = self.has_spoken
        self._started = [*self._running(), response]
        response.start(context)
        if request.in_conversation:
            self._next.set_result(response)
            self._next = asyncio.get_running_loop().create_future()

    def cancel(self, event: Json) -> None:
        response = self.current
        if "response_id" in event:
            response = {each.id: each for each in self._running()}.get(event["response_id"])
        if not response:
            raise Rejection("response_cancel_not_active", "There is no active response to cancel.")
        response.cancel("client_cancelled")

    def refuse_late(self, event_id: str | None) -> None:
        self._link.spawn(self._refuse_after(self.current, event_id))

    def upcoming(self) -> asyncio.Future[Response]:
        """The next response to write to the conversation. Do not cancel it."""
        return self._next

    async def _refuse_after(self, rival: Response | None, event_id: str | None) -> None:
        if rival:
            await rival.ended.wait()
        await asyncio.sleep(_REFUSAL_DELAY)
        self._link.send(already_active(rival.id if rival else new_id("resp")).as_event(event_id))

    def _running(self) -> list[Response]:
        return [each for each in self._started if not each.ended.is_set()]
