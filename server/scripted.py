"""The test kit: the same server, with a script in place of the models.

Only the `Model` is replaced, so a test meets the real turn-taking, refusals and handles. A failed
assertion in a script would reach the client as a mere 1011, from which it recovers. So the first
such error is kept, and raised when the server stops.
"""

import asyncio
import inspect
import math
import re
import struct
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, Unpack, cast

import orjson

from .host import HostOptions
from .live_server import SESSION_SECONDS, LiveServer
from .model import Call, Prompt, Result, Said, Speech

Step: TypeAlias = str | Speech | Call | Callable[[], object]
"""Words to say, a call to make, or a function to run (and await) at that point of a reply."""
Steps: TypeAlias = Step | Sequence[Step]
Responder: TypeAlias = Callable[[Prompt], Steps | Awaitable[Steps]]
Transcriber: TypeAlias = Callable[[bytes], str | Awaitable[str]]

T = TypeVar("T")

# 50 ms of a 200 Hz hum stands for each character, which is about the pace of speech.
_CHARACTER = (
    struct.pack("<120h", *(int(6000 * math.sin(i * math.tau / 120)) for i in range(120))) * 10
)


def _echo(prompt: Prompt) -> str:
    if not prompt.history:  # OpenAI lets a client ask for a reply to nothing.
        return "Hello."
    last = prompt.history[-1]
    return f"You said: {last.text}" if isinstance(last, Said) else "Done."


def _measure(pcm: bytes) -> str:
    return f"({len(pcm) / 32_000:.1f} s of speech)"


class ScriptedServer(LiveServer):
    """A `LiveServer` that needs no key and no models, and records what it is sent.

    Each user turn or tool result draws the next of `replies`, and when none is left, the result
    of `respond(prompt)`. Each utterance is heard as the next text given to `hear`, or else as
    `transcribe(pcm)`. An error in any function of the script is raised on leaving `async with`.
    """

    def __init__(
        self,
        *replies: Steps,
        respond: Responder = _echo,
        transcribe: Transcriber = _measure,
        context_tokens: int = 131_072,
        real_time: bool = True,
        roll_back: bool = False,
        session_seconds: float = SESSION_SECONDS,
        **options: Unpack[HostOptions],
    ) -> None:
        record = options.setdefault("record", True)
        self._script = _Script(respond, transcribe, context_tokens, record=record)
        self._script.replies.extend(replies)
        super().__init__(
            self._script,
            real_time=real_time,
            roll_back=roll_back,
            session_seconds=session_seconds,
            **options,
        )

    async def __aexit__(self, *exc_info: object) -> None:
        await super().__aexit__(*exc_info)
        if self._script.error:
            raise self._script.error

    @property
    def respond(self) -> Responder:
        """Gives the reply when the script has run out. It can be set."""
        return self._script.responder

    @respond.setter
    def respond(self, value: Responder) -> None:
        self._script.responder = value

    @property
    def transcribe(self) -> Transcriber:
        """Gives the user's words when `transcripts` has run out. It can be set."""
        return self._script.transcriber

    @transcribe.setter
    def transcribe(self, value: Transcriber) -> None:
        self._script.transcriber = value

    @property
    def prompts(self) -> list[Prompt]:
        """What the model knew at each reply."""
        return self._script.prompts

    @property
    def utterances(self) -> list[bytes]:
        """The audio of each utterance that reached the model, as 16 kHz mono PCM16."""
        return self._script.utterances

    def say(self, *steps: Step) -> None:
        """Queue one reply. With no steps, it is an empty turn."""
        self._script.replies.append(steps)

    def call(self, name: str, /, **args: Any) -> None:
        """Queue a reply that calls a tool. The tool's result draws the reply after it."""
        self.say(Call(name, args))

    def hear(self, *texts: str) -> None:
        """Queue the transcripts of the next utterances."""
        self._script.transcripts.extend(texts)


class _Script:
    """The `Model` behind a `ScriptedServer`."""

    def __init__(
        self, responder: Responder, transcriber: Transcriber, context_tokens: int, *, record: bool
    ) -> None:
        self.context_tokens = context_tokens
        self.replies: deque[Steps] = deque()
        self.transcripts: deque[str] = deque()
        self.error: Exception | None = None
        self.responder = responder
        self.transcriber = transcriber
        self.prompts: list[Prompt] = []
        self.utterances: list[bytes] = []
        self._record = record

    def count_tokens(self, prompt: Prompt) -> int:
        """Four characters to a token, and four tokens around each entry."""
        characters = len(prompt.instructions) + sum(len(repr(tool)) for tool in prompt.tools)
        for entry in prompt.history:
            if isinstance(entry, Said):
                characters += len(entry.text)
            else:
                data = entry.response if isinstance(entry, Result) else entry.args
                characters += len(entry.name) + len(orjson.dumps(dict(data)))
        return math.ceil(characters / 4) + 4 * len(prompt.history)

    async def transcribe(self, pcm: bytes) -> str:
        if self._record:
            self.utterances.append(pcm)
        if self.transcripts:
            return self.transcripts.popleft()
        with self._keeping_error():
            return await _settled(self.transcriber(pcm))

    async def reply(self, prompt: Prompt) -> AsyncGenerator[Speech | Call]:
        if self._record:
            self.prompts.append(prompt)
        with self._keeping_error():
            steps = self.replies.popleft() if self.replies else self.responder(prompt)
            steps = await _settled(steps)
            for step in [steps] if isinstance(steps, str | Speech | Call | Callable) else steps:
                if isinstance(step, str):
                    for words in re.findall(r"\s*\S+(?:\s+\S+){0,2}\s*", step):
                        yield Speech(words, _CHARACTER * len(words))
                elif isinstance(step, Speech | Call):
                    yield step
                else:
                    await asyncio.sleep(0)  # Calls made so far go out first.
                    await _settled(step())
                    await asyncio.sleep(0)  # If the step ended the reply, it ends here.

    @contextmanager
    def _keeping_error(self) -> Generator[None]:
        try:
            yield
        except Exception as error:
            self.error = self.error or error
            raise


async def _settled(value: T | Awaitable[T]) -> T:
    return cast(T, await value if inspect.isawaitable(value) else value)
