"""What answers in the demo when there is no chat model: fixed replies, picked by a word.

Around that script, hearing and speaking are either the real models or recordings.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import soundfile

from ..live import Endpoint
from ..server import Call, LiveServer, Prompt, Said, Speech
from ..tools import tool
from . import demo_speech as lines

_REPLIES = {"light.?house": lines.STORY, "france": lines.CAPITAL}
_THREADS = 1  # The turn models must answer in time, while the story is being synthesised.

_soundfile: Any = soundfile


@tool
def miles_to_kilometers(miles: float) -> str:
    """Convert a distance in miles to kilometers."""
    return f"{miles * 1.609344:.1f} kilometers"


@dataclass(frozen=True)
class Script:
    """A `Model` for the server. `hear` and `speak` may block."""

    hear: Callable[[bytes], str]
    speak: Callable[[str], bytes]
    context_tokens: int = 131_072

    def count_tokens(self, prompt: Prompt) -> int:
        return len(prompt.history)  # It reads only the last entry, so all of them fit.

    async def transcribe(self, pcm: bytes) -> str:
        return await asyncio.to_thread(self.hear, pcm)

    async def reply(self, prompt: Prompt) -> AsyncGenerator[Speech | Call]:
        last = prompt.history[-1]
        if not isinstance(last, Said):
            reply = lines.ANSWER
        elif "miles" in (heard := last.text.lower()):
            yield Call(miles_to_kilometers.name, {"miles": 26})
            return
        else:
            known = (reply for word, reply in _REPLIES.items() if re.search(word, heard))
            reply = next(known, lines.NOT_UNDERSTOOD)
        for line in reply:
            yield Speech(line, await asyncio.to_thread(self.speak, line))


def with_recordings(unheard: list[str]) -> AbstractAsyncContextManager[Endpoint]:
    """Each utterance is taken to be the first of `unheard`, which the caller fills."""
    return _serving(
        Script(
            hear=lambda _: unheard.pop(0) if unheard else "(your own voice)",
            speak=lambda line: _soundfile.read(lines.clip_path(line), dtype="int16")[0].tobytes(),
        )
    )


@asynccontextmanager
async def with_speech_models(voice_folder: Path, whisper_folder: Path) -> AsyncGenerator[Endpoint]:
    from ..models.voice import Voice
    from ..models.whisper import Whisper

    voice = await asyncio.to_thread(Voice, voice_folder, _THREADS)
    whisper = await asyncio.to_thread(Whisper, whisper_folder, _THREADS)
    script = Script(
        hear=lambda pcm: whisper.transcribe(pcm, pause=lambda: None),
        speak=lambda line: b"".join(voice.sentences(line)),
    )
    async with _serving(script) as endpoint:
        yield endpoint


@asynccontextmanager
async def _serving(script: Script) -> AsyncGenerator[Endpoint]:
    async with LiveServer(script, api_key=secrets.token_urlsafe()) as server:
        yield server.endpoint
