"""The `Model` that the local server runs, and its voices on their own."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING, Literal, Self

from ..errors import ServerError
from ..model import Call, Prompt, Speech
from .child import Child
from .clauses import Clauses
from .template import CONTEXT_TOKENS, Template

if TYPE_CHECKING:
    from .remote_chat import RemoteChat

DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
VOICES = {"model": "ljspeech", "user": "john"}
MAX_REPLIES = 2  # at once: each holds up to 0.5 GB of attention cache


class LocalModel:
    """Speech to text, a chat model with tools, and speech, for any number of connections.

    Entering it downloads what is missing and loads the models in a child process.

    Args:
        chat_model: A hub id or a folder of SmolLM2's architecture. With `chat_url`, the name
            under which that endpoint knows its model.
        chat_url: An OpenAI-compatible endpoint, such as Ollama's `http://localhost:11434/v1`.
    """

    context_tokens = CONTEXT_TOKENS

    def __init__(self, chat_model: str | None = None, chat_url: str | None = None) -> None:
        self._chat_model = chat_model
        self._chat_url = chat_url
        self._child = Child()
        self._started: _ChildChat | _EndpointChat | None = None
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._child)
            if self._chat_url is None:
                chat_model = self._chat_model or DEFAULT_CHAT_MODEL
                tokenizer = await self._child.load(VOICES["model"], listen=True, chat=chat_model)
                self._started = _ChildChat(self._child, Template(tokenizer))
            else:
                from .remote_chat import RemoteChat

                remote = RemoteChat(self._chat_url, self._chat_model)
                self._started = _EndpointChat(self._child, await stack.enter_async_context(remote))
                await self._child.load(VOICES["model"], listen=True)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._started = None
        await self._stack.aclose()

    @property
    def drafts_replies(self) -> bool:
        """An endpoint may charge for each request, so it is asked only about finished turns."""
        return self._chat_url is None

    def count_tokens(self, prompt: Prompt) -> int:
        return self._chat.count_tokens(prompt)

    async def warm(self, prompt: Prompt) -> None:
        """Read a prompt ahead of time, so that its first reply starts sooner.

        It gives way to any reply, which keeps what has been read so far.
        """
        await self._chat.warm(prompt)

    async def transcribe(self, pcm: bytes) -> str:
        return await self._child.call("transcribe", pcm)

    def reply(self, prompt: Prompt) -> AsyncGenerator[Speech | Call]:
        return self._chat.reply(prompt)

    @property
    def _chat(self) -> "_ChildChat | _EndpointChat":
        if self._started is None:
            raise ServerError("The local models are not running. Use `async with LocalModel()`.")
        return self._started


async def synthesize(texts: Iterable[str], voice: Literal["user", "model"] = "user") -> list[bytes]:
    """Speak each text, as 24 kHz mono PCM16, without the chat model or Whisper.

    "model" is the local server's own voice and "user" is a second one. Each is a 64 MB download
    on first use. A call starts a child process, which takes a second or two, so pass all the
    texts at once. Raises `ServerError` if the `local` extra is missing or the download fails.
    """
    async with Child() as child:
        await child.load(VOICES[voice])
        return [await child.call("speak", text) for text in texts]


class _ChildChat:
    def __init__(self, child: Child, template: Template) -> None:
        self._child = child
        self._template = template
        self._replies = asyncio.Semaphore(MAX_REPLIES)

    def count_tokens(self, prompt: Prompt) -> int:
        return len(self._template.conversation(prompt))

    async def warm(self, prompt: Prompt) -> None:
        if not self._replies.locked():
            await self._child.call("warm", prompt)

    async def reply(self, prompt: Prompt) -> AsyncGenerator[Speech | Call]:
        async with self._replies, aclosing(self._child.stream("reply", prompt)) as pieces:
            async for piece in pieces:
                yield piece


class _EndpointChat:
    """An endpoint's words, in the child's voice."""

    def __init__(self, child: Child, remote: "RemoteChat") -> None:
        self._child = child
        self._remote = remote

    def count_tokens(self, prompt: Prompt) -> int:
        return self._remote.count_tokens(prompt)

    async def warm(self, prompt: Prompt) -> None:
        """The endpoint looks after its own cache."""

    async def reply(self, prompt: Prompt) -> AsyncGenerator[Speech | Call]:
        clauses = Clauses()
        async with aclosing(self._remote.reply(prompt)) as pieces:
            async for piece in pieces:
                for part in clauses.add(piece):
                    yield await self._voiced(part)
        for part in clauses.flush():
            yield await self._voiced(part)

    async def _voiced(self, part: str | Call) -> Speech | Call:
        if isinstance(part, Call):
            return part
        return Speech(part, await self._child.call("speak", part))
