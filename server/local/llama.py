"""Run the converted chat model, reading as little as possible twice.

Reading a prompt costs about 10 ms a token, so a full window takes 20 s. The attention caches of
recent prompts are kept, and a new prompt starts from the one that has most in common with it.
"""

import json
import mmap
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...models.onnx_session import onnxruntime, open_session
from ...models.weights import Floats
from ..errors import ServerError
from .convert_llama import Shape

CAPACITY = 2816  # a full prompt and the longest answer
IDLE_TOKENS = 2816  # kept for later, over all caches
STEP_TOKENS = 32  # read between two chances to cancel
MIN_MOVED_TOKENS = 48


def shared_length(a: list[int], b: list[int]) -> int:
    pairs = enumerate(zip(a, b, strict=False))
    return next((index for index, (x, y) in pairs if x != y), min(len(a), len(b)))


class Cache:
    """The keys and values that the model computed for `tokens`."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self.tokens: list[int] = []
        size = (shape.layers, 2, shape.kv_heads, CAPACITY, shape.head_size)
        # Mapped, so that only the positions in use take memory.
        memory = mmap.mmap(-1, 2 * int(np.prod(size)), access=mmap.ACCESS_COPY)
        self.layers = np.frombuffer(memory, np.float16).reshape(size)

    def find(self, tokens: list[int]) -> tuple[int, int, int]:
        """What can be used again: a shared start, and the start and length of a later run.

        The later run is what remains of a conversation whose oldest turns were dropped.
        """
        shared = shared_length(self.tokens, tokens)
        rest = tokens[shared:]
        runs = [
            (shared_length(self.tokens[start:], rest), start)
            for start in range(shared + 1, len(self.tokens) - MIN_MOVED_TOKENS + 1)
            if self.tokens[start : start + MIN_MOVED_TOKENS] == rest[:MIN_MOVED_TOKENS]
        ]
        length, start = max(runs, default=(0, shared))
        return shared, start, length

    def keep(self, shared: int, start: int, length: int) -> None:
        """Keep what `find` found, and close the gap."""
        self.tokens = self.tokens[:shared] + self.tokens[start : start + length]
        old, new = slice(start, start + length), slice(shared, shared + length)
        # A key holds its position as a rotation, so moving it means turning it back.
        cos, sin = self._shape.rotation([shared - start])
        for keys, values in self.layers:
            a, b = np.split(keys[:, old], 2, axis=-1)
            keys[:, new] = np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1)
            values[:, new] = values[:, old]

    def copy_start(self, length: int) -> "Cache":
        copy = Cache(self._shape)
        copy.tokens = self.tokens[:length]
        copy.layers[..., :length, :] = self.layers[..., :length, :]
        return copy


class Llama:
    def __init__(self, folder: Path, threads: int, pause: Callable[[], None]) -> None:
        self._shape = Shape.of(json.loads((folder / "config.json").read_bytes()))
        self._session = open_session(folder / "model.onnx", threads)
        self._pause = pause
        self._idle: list[Cache] = []  # the most recently used comes last

    @contextmanager
    def reading(self, prompt: list[int]) -> Generator[Callable[[list[int]], Floats]]:
        """A function from tokens, which start much like `prompt`, to the next token's logits."""
        cache = self._take_cache(prompt)
        binding = self._session.io_binding()
        for layer, pair in enumerate(cache.layers):
            for kind, array in zip("kv", pair, strict=True):
                value = onnxruntime.OrtValue.ortvalue_from_numpy(array[None])
                binding.bind_ortvalue_input(f"{kind}{layer}", value)
                binding.bind_ortvalue_output(f"{kind}{layer}.out", value)
        binding.bind_output("logits")

        def logits(tokens: list[int]) -> Floats:
            if len(tokens) > CAPACITY:
                raise ServerError(f"The local chat model holds at most {CAPACITY} tokens.")
            del cache.tokens[shared_length(cache.tokens, tokens[:-1]) :]
            while new := tokens[len(cache.tokens) :][:STEP_TOKENS]:
                self._pause()
                total = len(cache.tokens) + len(new)
                inputs = {
                    "ids": np.array([new], np.int64),
                    "last": np.array([total - 1], np.int32),
                    "total": np.array(total, np.int32),
                }
                for name, array in inputs.items():
                    binding.bind_ortvalue_input(
                        name, onnxruntime.OrtValue.ortvalue_from_numpy(array)
                    )
                self._session.run_with_iobinding(binding)
                cache.tokens += new
            return binding.get_outputs()[-1].numpy().flatten()

        try:
            yield logits
        finally:
            self._idle.append(cache)

    def _take_cache(self, prompt: list[int]) -> Cache:
        cache = Cache(self._shape)
        if self._idle:
            found = [(idle, *idle.find(prompt)) for idle in self._idle]
            best, shared, start, length = max(found, key=lambda f: f[1] + f[3])
            if length or 2 * shared > len(best.tokens):
                self._idle.remove(cache := best)
                cache.keep(shared, start, length)
            else:  # it is another conversation's, which may go on
                cache = best.copy_start(shared)
        while sum(len(idle.tokens) for idle in self._idle) + len(cache.tokens) > IDLE_TOKENS:
            del self._idle[0]
        return cache
