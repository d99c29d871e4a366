"""What each response is billed for, split as the service splits it. No I/O.

The input is the model's own count of the whole prompt, since a client compares that with the
window. The part that was spoken is called audio, and a prompt that only extends the last is cached.
"""

import math
from collections.abc import Sequence

from ..dialect import Json
from ..model import Model, Prompt
from .items import Item, history_of

_CACHE_BLOCK_TOKENS = 64
_MS_PER_AUDIO_TOKEN = 50
_TOKENS_A_MINUTE = 15_000_000


class Meter:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._last = Prompt("", (), ())
        self._last_tokens = 0

    def input_of(self, prompt: Prompt, items: Sequence[Item]) -> Json:
        total, last = self._model.count_tokens(prompt), self._last
        audio = min(self.tokens_in([item for item in items if item.hearing]), total)
        start = Prompt(prompt.instructions, prompt.tools, prompt.history[: len(last.history)])
        shared = min(self._last_tokens, total) if start == last else 0
        self._last, self._last_tokens = prompt, total
        cached = shared - shared % _CACHE_BLOCK_TOKENS
        cached_text = min(cached, total - audio)
        return _input(total - audio, audio, cached_text, cached - cached_text)

    def output_of(self, items: Sequence[Item]) -> Json:
        audio = math.ceil(sum(item.audio_ms for item in items) / _MS_PER_AUDIO_TOKEN)
        return {"text_tokens": self.tokens_in(items), "audio_tokens": audio}

    def tokens_in(self, items: Sequence[Item]) -> int:
        count = self._model.count_tokens
        return count(Prompt("", (), tuple(history_of(items)))) - count(Prompt("", (), ()))


def usage(given: Json | None, made: Json) -> Json:
    given = given or _input(0, 0, 0, 0)
    input_tokens, output_tokens = given["text_tokens"] + given["audio_tokens"], sum(made.values())
    return {
        "total_tokens": input_tokens + output_tokens,
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "input_token_details": given,
        "output_token_details": made,
    }


def rate_limits(tokens: int) -> list[Json]:
    limit = {"name": "tokens", "limit": _TOKENS_A_MINUTE, "remaining": _TOKENS_A_MINUTE - tokens}
    return [limit | {"reset_seconds": round(60 * tokens / _TOKENS_A_MINUTE, 3)}]


def _input(text: int, audio: int, cached_text: int, cached_audio: int) -> Json:
    cached = {"text_tokens": cached_text, "audio_tokens": cached_audio, "image_tokens": 0}
    return {
        "text_tokens": text,
        "audio_tokens": audio,
        "image_tokens": 0,
        "cached_tokens": cached_text + cached_audio,
        "cached_tokens_details": cached,
    }
