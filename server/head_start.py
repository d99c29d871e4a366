"""Does a slow model's work before it is asked for, while the user speaks and pauses.

A turn ends only after more than half a second of silence, and all its words have come before that.
So at each pause the utterance so far is transcribed and answered, as a draft of which nothing is
sent. It is used only if it turns out to be the very work that is asked for: the utterance added
nothing but silence, and the prompt is equal. A wrong guess costs time, and never changes a reply.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace

import numpy as np

from .connection import Link
from .hearing import BYTES_PER_MS, FRAME_BYTES, REMEMBERED_MS, levels, pause_level
from .model import Call, Entry, Model, Prompt, Said, Speech, WorksAhead

# Each draft transcribes from the start, which would keep the processor busy through a long speech.
_MAX_DRAFTED_BYTES = 30_000 * BYTES_PER_MS
# Resampling a longer sound rounds a little differently, and changes what was the last frame.
_ROUNDING = 2


class HeadStart:
    """The model, as one connection sees it. It adds nothing to one that does not work ahead."""

    def __init__(self, link: Link, model: Model) -> None:
        self._link = link
        self._model = model
        self._ahead = model if isinstance(model, WorksAhead) else None
        self._warming: asyncio.Task[None] | None = None
        self._recent = bytearray()
        self._heard_bytes = 0
        self._draft: _Draft | None = None
        """Of the utterance that is still open."""
        self._confirmed: _Draft | None = None
        """Of the utterance that has ended, until its reply is asked for."""

    @property
    def works_ahead(self) -> bool:
        return self._ahead is not None

    @property
    def context_tokens(self) -> int:
        return self._model.context_tokens

    def count_tokens(self, prompt: Prompt) -> int:
        return self._model.count_tokens(prompt)

    def warm(self, prompt: Prompt) -> None:
        """Have the model read what the next turn will follow."""
        if self._warming:
            self._warming.cancel()
        if self._ahead and self._fits(prompt):
            self._warming = self._link.spawn(self._ahead.warm(prompt))

    def hear(
        self, pcm: bytes, utterance: Callable[[], bytes], prompt: Callable[[], Prompt | None]
    ) -> None:
        """Take the latest 16 kHz audio of an open utterance.

        At a pause, `utterance` gives all of it so far, and `prompt` what it would follow, if known.
        """
        if not self._ahead:
            return
        self._recent += pcm
        self._heard_bytes += len(pcm)
        if self._draft and not self._draft.is_silent(self._recent[-len(pcm) - FRAME_BYTES :]):
            self._draft.abandon()
            self._draft = None
        del self._recent[: -REMEMBERED_MS * BYTES_PER_MS]
        if self._draft or self._heard_bytes > _MAX_DRAFTED_BYTES:
            return
        if level := pause_level(self._recent):
            self._take_confirmed(None)
            self._draft = draft = _Draft(utterance(), level, self._link, self._model)
            if self._ahead.drafts_replies and (before := prompt()) and self._fits(before):
                draft.answering = self._link.spawn(self._answer(draft, before))

    def forget_utterance(self) -> None:
        if self._draft:
            self._draft.abandon()
        self._draft, self._heard_bytes = None, 0
        self._recent.clear()

    async def transcribe(self, pcm: bytes) -> str:
        self._take_confirmed(None)
        if self._draft and self._draft.covers(pcm):
            self._confirmed, self._draft = self._draft, None
        self.forget_utterance()
        return await (self._confirmed.words if self._confirmed else self._model.transcribe(pcm))

    async def reply(self, prompt: Prompt) -> AsyncGenerator[Speech | Call]:
        draft = self._take_confirmed(prompt)
        text, called = "", False
        async with aclosing(draft.reply() if draft else self._model.reply(prompt)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Speech):
                    text += piece.text
                else:
                    called = True
                yield piece
        if text and not called:
            self.warm(_followed_by(prompt, Said("model", text)))

    async def _answer(self, draft: "_Draft", before: Prompt) -> None:
        """It runs to the end unread, or an utterance that never ends would hold the model."""
        text = await asyncio.shield(draft.words)
        if text and self._fits(prompt := _followed_by(before, Said("user", text))):
            draft.prompt = prompt
            async with aclosing(self._model.reply(prompt)) as pieces:
                async for piece in pieces:
                    draft.pieces.put_nowait(piece)
            draft.pieces.put_nowait(None)

    def _take_confirmed(self, prompt: Prompt | None) -> "_Draft | None":
        """The draft of the last utterance, if it answers `prompt`. If not, it is given up."""
        draft, self._confirmed = self._confirmed, None
        if draft and not (prompt and prompt == draft.prompt):
            draft.stop_answering()
            return None
        return draft

    def _fits(self, prompt: Prompt) -> bool:
        return self.count_tokens(prompt) <= self.context_tokens


class _Draft:
    """The work on an utterance as it was at a pause."""

    def __init__(self, pcm: bytes, silence: float, link: Link, model: Model) -> None:
        self._pcm = pcm
        self._silence = silence
        self.words = link.spawn(model.transcribe(pcm))
        self.answering: asyncio.Task[None] | None = None
        self.prompt: Prompt | None = None
        self.pieces = asyncio.Queue[Speech | Call | None]()  # bounded by the length of a reply

    def is_silent(self, pcm: bytes | bytearray) -> bool:
        return bool((levels(pcm) < self._silence).all())

    def covers(self, whole: bytes) -> bool:
        """Whether `whole` is this sound, and then only silence."""
        shared = len(self._pcm) - FRAME_BYTES
        if not 0 < shared <= len(whole):
            return False
        own, other = (np.frombuffer(pcm, "<i2", shared // 2) for pcm in (self._pcm, whole))
        return np.allclose(own, other, rtol=0, atol=_ROUNDING) and self.is_silent(whole[shared:])

    async def reply(self) -> AsyncGenerator[Speech | Call]:
        try:
            while piece := await self.pieces.get():
                yield piece
        finally:
            self.stop_answering()

    def stop_answering(self) -> None:
        if self.answering and not self.answering.cancelling():
            self.answering.cancel()

    def abandon(self) -> None:
        self.stop_answering()
        self.words.cancel()


def _followed_by(prompt: Prompt, entry: Entry) -> Prompt:
    return replace(prompt, history=(*prompt.history, entry))
