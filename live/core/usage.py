"""The ledger: what the session has been billed, and how large its context is."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from ..values import Prices, Tokens, Usage

CHARACTERS_PER_TOKEN = 4
AUDIO_TOKENS_PER_SECOND = 25


def estimate_tokens(text: str) -> int:
    # Bytes, not characters: scripts that need more bytes need more tokens too.
    return -(-len(text.encode(errors="replace")) // CHARACTERS_PER_TOKEN)


class Ledger:
    def __init__(self, usage: Usage, prices: Prices | None) -> None:
        self.usage = usage
        self._prices = prices

    def bill(self, tokens: Tokens) -> None:
        total = self.usage + tokens
        counts: Mapping[str, int] = asdict(total)
        cost = self._prices.cost_of(total) if self._prices else None
        self.usage = replace(self.usage, **counts, last_response=tokens, cost=cost)

    def resize(self, context_tokens: int, context_window: int) -> None:
        self.usage = replace(
            self.usage, context_tokens=context_tokens, context_window=context_window
        )

    def notify(self, notice: str) -> None:
        self.usage = replace(self.usage, notice=notice)
