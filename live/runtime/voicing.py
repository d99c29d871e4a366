"""The sound of exactly these words: a recording, the local voice, or the model's checked reading.

There is no fourth way. If none gives the very words, the result is an error and never a paraphrase.
"""

import asyncio
import contextlib
import os
from collections.abc import Callable
from typing import NamedTuple

from ..core.plan import Plan
from ..core.ports import OUTPUT_RATE
from ..directions import LONGEST_SAY, Say
from ..errors import LiveError
from ..values import Tokens
from .daemon import on_a_daemon
from .endpoints import Endpoints
from .local_voice import SharedVoice, script_for, shared_voice
from .reading import Reading
from .wording import seconds_to_say, wording

ATTEMPTS = 2
FILE_TIMEOUT = 30.0
KEPT_SOUNDS = 16
KEPT_BYTES = 120 * 2 * OUTPUT_RATE

_TOO_LONG = f"The text takes more than {LONGEST_SAY} s to say. Say it in parts."


class Voiced(NamedTuple):
    pcm: bytes
    """24 kHz mono PCM16."""
    tokens: Tokens


class Unvoiced(LiveError):
    """The model did not say the words. Its attempts are billed all the same."""

    def __init__(self, message: str, tokens: Tokens) -> None:
        super().__init__(message)
        self.tokens = tokens


class Voicer:
    def __init__(self, endpoints: Endpoints, problem: Callable[[str, str], None]) -> None:
        self._endpoints = endpoints
        self._problem = problem
        self._local: SharedVoice | None = None
        self._warned = False
        self._rendering = asyncio.Lock()
        self._kept: dict[tuple[object, ...], bytes] = {}
        """The one that was used longest ago comes first."""

    async def sound_of(self, say: Say, plan: Plan) -> Voiced:
        if isinstance(say.audio, bytes):
            return Voiced(say.audio, Tokens())
        if say.audio is not None:
            return Voiced(await _recording(say.audio), Tokens())
        key = say.text, plan.place, plan.settings.model, plan.settings.voice, plan.agent.language
        # One at a time, or a burst would open as many connections, and render a repeat again.
        async with contextlib.nullcontext() if key in self._kept else self._rendering:
            kept = self._kept.pop(key, None)
            voiced = Voiced(kept, Tokens()) if kept else await self._render(say.text, plan)
        if len(voiced.pcm) <= KEPT_BYTES:
            self._kept[key] = voiced.pcm
        while len(self._kept) > KEPT_SOUNDS or sum(map(len, self._kept.values())) > KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        return voiced

    async def _render(self, text: str, plan: Plan) -> Voiced:
        # A quick speaker needs two thirds of the usual time.
        if seconds_to_say(text) > 1.5 * LONGEST_SAY:
            raise LiveError(_TOO_LONG)
        if not wording(text, plan.agent.language):
            raise LiveError("The text has no words to say. For a sound, pass `audio`.")
        pcm = await self._locally(text, plan.agent.language)
        voiced = Voiced(pcm, Tokens()) if pcm else await self._by_the_model(text, plan)
        if len(voiced.pcm) > LONGEST_SAY * 2 * OUTPUT_RATE:
            raise Unvoiced(_TOO_LONG, voiced.tokens)
        return voiced

    async def _locally(self, text: str, language: str | None) -> bytes | None:
        if (script := script_for(text, language)) is None:
            return None
        self._local = self._local or shared_voice()  # so a session tries one download at most
        try:
            return await self._local.speak(script) if self._local else None
        except Exception as error:
            if not self._warned:
                self._warned = True
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                message = f"The local voice cannot be used, so the model reads for `say`. {reason}"
                self._problem("local_voice_unavailable", message)
            return None

    async def _by_the_model(self, text: str, plan: Plan) -> Voiced:
        tokens, faults = Tokens(), list[str]()
        for _ in range(ATTEMPTS):
            reading = Reading(text, plan, self._endpoints.provider(plan))
            await reading.run()
            tokens += reading.tokens
            if reading.fault is None:
                return Voiced(bytes(reading.pcm), tokens)
            faults.append(reading.fault)
        cure = "Pass a recording as `audio`"
        if script_for(text, plan.agent.language) and not self._local:
            cure += ", or use the local voice, which comes with the `local` extra"
        what = "The model was asked twice to say the exact words"
        raise Unvoiced(f"{what}, but {', and then '.join(dict.fromkeys(faults))}. {cure}.", tokens)


async def _recording(path: str | os.PathLike[str]) -> bytes:
    try:
        async with asyncio.timeout(FILE_TIMEOUT):
            return await on_a_daemon(_read, path)
    except TimeoutError:
        what = f"Reading {os.fspath(path)!r} took more than {FILE_TIMEOUT:g} s."
        raise LiveError(f"{what} Keep it on a local disk.") from None


def _read(path: str | os.PathLike[str]) -> bytes:
    from ...audio.errors import AudioError
    from ...audio.file_reader import read_whole

    try:
        return read_whole(path, OUTPUT_RATE, LONGEST_SAY)
    except AudioError as error:
        raise LiveError(str(error)) from error
