"""A server of both protocols with any model behind it, and the faults that it can inject."""

import asyncio
from collections import deque
from typing import Unpack
from weakref import WeakKeyDictionary

from .connection import Link
from .dialect import Json
from .errors import Refusal
from .faults import Failure, Faults, Quirk
from .gemini.conversation import Conversation as GeminiConversation
from .gemini.memory import Handles, Memory
from .gemini.refusals import failed
from .gemini.setup import Setup
from .host import Host, HostOptions
from .model import Model
from .openai.conversation import Conversation as OpenAIConversation

SESSION_SECONDS = 3600


class LiveServer(Host):
    """Serves a model on loopback, as awkwardly as the real services. Enter it with `async with`.

    On Gemini, `real_time` holds each `turnComplete` until playback would end, and `roll_back` makes
    a resumed connection forget what came after its handle. On OpenAI, a connection expires after
    `session_seconds`. Each may be changed for later connections.

    A fault strikes every open connection; to strike one, use its method in `connections`. One that
    a protocol has no counterpart for leaves its connections alone, so a test can run on both.
    """

    def __init__(
        self,
        model: Model,
        *,
        real_time: bool = True,
        roll_back: bool = False,
        session_seconds: float = SESSION_SECONDS,
        **options: Unpack[HostOptions],
    ) -> None:
        super().__init__(**options)
        self.real_time = real_time
        self.roll_back = roll_back
        self.session_seconds = session_seconds
        self._model = model
        self._handles = Handles()
        self._memories = WeakKeyDictionary[Link, Memory]()
        """What each Gemini socket holds, which no other may resume while it is open."""
        self._faults = Faults()
        self._conversations: list[GeminiConversation | OpenAIConversation] = []
        self._setup_faults: deque[Refusal | float] = deque()

    def send(self, message: Json | str | bytes) -> None:
        """Send a message as the service would, or a `str` or `bytes` frame just as it is."""
        for link in self._links:
            link.send(message)

    def interrupt(self) -> None:
        """Cut the reply as if the user had spoken. On Gemini, that cancels its blocking calls."""
        for conversation in self._active():
            conversation.interrupt()

    def cancel(self) -> None:
        """Cancel every open tool call. Nothing cancels one on OpenAI."""
        for conversation in self._active():
            if isinstance(conversation, GeminiConversation):
                conversation.cancel()

    def go_away(self, seconds: float = 50) -> None:
        """End the session in that time, as its limit would. Only Gemini gives notice."""
        for link in self._links:
            link.go_away(seconds)

    def drop(self, code: int | None = None, reason: str = "") -> None:
        """Close with a code and a reason. With no code, cut the socket with no close frame."""
        for link in self._links:
            link.drop(code, reason)

    def stall(self, *, half_open: bool = False) -> None:
        """Answer nothing more but pings. A half-open connection does not answer those either."""
        for link in self._links:
            link.stall(half_open=half_open)

    def refuse_handles(self) -> None:
        """Make every handle issued so far stale. OpenAI has no handles."""
        self._handles.clear()

    def refuse_setup(
        self,
        code: int = 1011,
        reason: str = "The service is currently unavailable.",
        *,
        times: int = 1,
    ) -> None:
        """Answer the next setups with a close."""
        self._setup_faults.extend(Refusal(code, reason) for _ in range(times))

    def delay_setup(self, seconds: float, *, times: int = 1) -> None:
        """Answer the next setups late; with `math.inf`, never."""
        self._setup_faults.extend([seconds] * times)

    def spend_quota(self) -> None:
        """Fail every reply from now on, as for an account with no credit."""
        self._faults.quota_spent = True

    def fail_reply(self, cause: Failure = "server_error", *, times: int = 1) -> None:
        """Fail the next replies before they reach the model: on Gemini, with a close."""
        self._faults.add_failure(cause, times)

    def misbehave(self, quirk: Quirk, *, times: int = 1) -> None:
        """Show one of OpenAI's rarer habits at the next chances. Gemini has none of them."""
        self._faults.add_quirk(quirk, times)

    def _active(self) -> list[GeminiConversation | OpenAIConversation]:
        return [each for each in self._conversations if not each.link.halted]

    async def _converse(self, link: Link, setup: Json | None) -> None:
        if setup is None:
            conversation = OpenAIConversation(
                link, self._model, self._faults, seconds=self.session_seconds
            )
            conversation.greet()
            first = await link.receive()
            await self._strike_setup(link)
            running = conversation.run(first)
        else:
            conversation = await self._open_gemini(link, setup)
            running = conversation.run()
        self._conversations.append(conversation)
        try:
            await running
        finally:
            self._conversations.remove(conversation)

    async def _open_gemini(self, link: Link, first: Json) -> GeminiConversation:
        setup = Setup(first, link.path)
        if self._faults.quota_spent:
            raise failed("quota")
        await self._strike_setup(link)
        # A client that counts consumed messages sends the rest again, so they must be forgotten.
        roll_back = self.roll_back or setup.transparent
        self._memories[link] = self._resume(setup.handle, roll_back) if setup.handle else Memory()
        return GeminiConversation(
            link,
            self._model,
            setup,
            self._memories[link],
            self._handles,
            self._faults,
            real_time=self.real_time,
            roll_back=roll_back,
        )

    async def _strike_setup(self, link: Link) -> None:
        if self._setup_faults:
            fault = self._setup_faults.popleft()
            if isinstance(fault, Refusal):
                raise fault
            await link.linger(fault)
        if not link.open:
            link.drop()
            await asyncio.sleep(0)  # The drop cancels this task, which ends here.

    def _resume(self, handle: str, roll_back: bool) -> Memory:
        memory = self._handles.find(handle)
        for link in self._links:
            if self._memories.get(link) is memory:
                if link.open:
                    raise Refusal(1011, "Internal error encountered.")
                link.drop(1000)  # Whatever it was still doing must not touch the memory.
        self._handles.resume(handle, roll_back=roll_back)
        return memory
