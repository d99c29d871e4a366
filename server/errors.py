"""The server's errors, and the closes with which a service reports its own."""

from typing import Any


class ServerError(Exception):
    """The server cannot start, or cannot go on."""


class Refusal(Exception):
    """Ends one connection with a close frame, and before it any `last_words`."""

    def __init__(self, code: int, reason: str, last_words: dict[str, Any] | None = None) -> None:
        super().__init__(code, reason)
        self.code = code
        self.reason = reason
        self.last_words = last_words
