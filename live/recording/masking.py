"""Keeping resume handles and keys out of a recording."""

import re
from collections import deque
from typing import Any, cast

from ..providers.gemini.traffic import SECRET_MESSAGES

MASK = "masked"
# A raw `setup` override can give a built-in tool a key of its own.
_NAME = r"(?:new_?)?handle|[\w-]{0,20}api[_-]?key(?:_?string)?|access_?token|authorization"
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
_SECRET_FIELD = re.compile(rf'("(?:{_NAME})"\s*:\s*")[^"]*', re.IGNORECASE)
_SHORTEST_SECRET = 8
"""Anything shorter would also be found inside ordinary words."""


class Masker:
    def __init__(self) -> None:
        self._seen: deque[str] = deque(maxlen=32)

    def message(self, message: dict[str, Any]) -> None:
        """Mask in place. A tool's arguments and results are the user's own, and stay."""
        nested = [message[key] for key in SECRET_MESSAGES if key in message]
        while nested:
            value = nested.pop()
            if isinstance(value, list):
                nested += cast("list[Any]", value)
            elif isinstance(value, dict):
                fields = cast("dict[str, Any]", value)
                for name, item in fields.items():
                    if item and isinstance(item, str) and _SECRET_NAME.fullmatch(name):
                        fields[name] = MASK
                        if len(item) >= _SHORTEST_SECRET:
                            self._seen.append(item)
                nested += fields.values()

    def text(self, text: str) -> str:
        """A close reason or a broken frame, either of which may quote a secret."""
        for secret in self._seen:
            text = text.replace(secret, MASK)
        return _SECRET_FIELD.sub(rf"\g<1>{MASK}", text)
