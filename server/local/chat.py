"""One answer of the chat model: a call to a declared tool, or words.

A small model cannot be left to choose between the two, nor to write a well-formed call. So
`router.py` first decides whether a tool is wanted, and which. Then either `grammar.py` leads the
model through that tool's arguments, or the model speaks and may not begin a call.
"""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..model import Call, Declaration, Prompt, Said
from . import router
from .decoding import CallTooLong, Decoder, Vocabulary
from .grammar import write_arguments
from .llama import Llama
from .template import APOLOGY, CALL, Template


class Chat:
    def __init__(self, folder: Path, threads: int, pause: Callable[[], None]) -> None:
        self._template = Template(folder / "tokenizer.json")
        self._vocabulary = Vocabulary(self._template)
        self._llama = Llama(folder, threads, pause)

    def warm(self, prompt: Prompt) -> None:
        """Read as far as where the user's next words will stand."""
        history = (*prompt.history, Said("user", ""))
        prompts = [self._template.conversation(replace(prompt, history=history))]
        if prompt.tools:
            prompts.append(self._template.turns(router.question(prompt, "")))
        for tokens in prompts:
            with self._llama.reading(tokens) as logits:
                logits(tokens)

    def reply(self, prompt: Prompt) -> Generator[str | Call]:
        if prompt.tools and (tool := self._wanted_tool(prompt)):
            yield self._call(prompt, tool)
        else:
            with self._decoder(self._template.conversation(prompt)) as decoder:
                yield from decoder.speech()

    def _wanted_tool(self, prompt: Prompt) -> Declaration | None:
        if prompt.must_call and len(prompt.tools) == 1:
            return prompt.tools[0]
        request = router.request(prompt) or ""
        if not (request or prompt.must_call):
            return None
        if tool := router.named_tool(request, prompt.tools):
            return tool
        with self._decoder(self._template.turns(router.question(prompt, request))) as decoder:
            chances = decoder.chances(router.labels(prompt))
        if prompt.must_call:
            return max(prompt.tools, key=lambda tool: chances[tool.name])
        return router.verdict(chances, prompt.tools)

    def _call(self, prompt: Prompt, tool: Declaration) -> Call | str:
        """The call as the model wrote it. With half of its arguments, it is not made at all."""
        with self._decoder(self._template.conversation(prompt)) as decoder:
            decoder.write(f"{CALL} {tool.name}")
            try:
                return Call(tool.name, write_arguments(decoder, tool.parameters))
            except CallTooLong:
                return APOLOGY

    @contextmanager
    def _decoder(self, tokens: list[int]) -> Generator[Decoder]:
        with self._llama.reading(tokens) as logits:
            yield Decoder(self._vocabulary, tokens, logits)
