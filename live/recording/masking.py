"""Keeping resume handles and keys out of a recording."""

import re
from collections import deque
from typing import Any, cast

from ..providers.traffic import SECRET_PARTS

MASK = "masked"
# A raw `setup` override can give a built-in tool a key of its own, or a URL with one in it.
_NAME = (
    r"(?:new_?)?handle|[\w-]{0,20}api[_-]?key(?:_?string)?|access_?token|authorization"
    r"|client_secret|server_url"
)
_HOLDERS = ("headers", "client_secret")
"""Objects in which every text is a secret, whatever its name."""
_SECRET_NAME = re.compile(_NAME, re.IGNORECASE)
_SECRET_FIELD = re.compile(rf'("(?:{_NAME})"\s*:\s*")[^"]*', re.IGNORECASE)
_SECRET_HOLDER = re.compile(rf'("(?:{"|".join(_HOLDERS)})"\s*:\s*\{{)[^}}]*')
_SHORTEST_SECRET = 8
"""Anything shorter would also be found inside ordinary words."""


class Masker:
    def __init__(self) -> None:
        self._seen: deque[str] = deque(maxlen=32)

    def message(self, message: dict[str, Any]) -> None:
        """Mask in place. A tool's arguments and results are the user's own, and stay."""
        nested = [(key, message[key]) for key in SECRET_PARTS if key in message]
        while nested:
            holder, value = nested.pop()
            if isinstance(value, list):
                nested += ((holder, each) for each in cast("list[Any]", value))
            elif isinstance(value, dict):
                fields = cast("dict[str, Any]", value)
                for name, item in fields.items():
                    secret = holder in _HOLDERS or _SECRET_NAME.fullmatch(name)
                    if item and isinstance(item, str) and secret:
                        fields[name] = MASK
                        self._remember(item)
                    # In a schema these are the names of a tool's parameters.
                    nested.append(("" if holder == "properties" else name, item))
        # A server that refuses a setting may quote it.
        if isinstance(error := message.get("error"), dict):
            error = cast("dict[str, Any]", error)
            if isinstance(said := error.get("message"), str):
                error["message"] = self.text(said)

    def text(self, text: str) -> str:
        """A close reason or a broken frame, either of which may quote a secret."""
        for secret in self._seen:
            text = text.replace(secret, MASK)
        return _SECRET_HOLDER.sub(rf"\g<1>{MASK}", _SECRET_FIELD.sub(rf"\g<1>{MASK}", text))

    def _remember(self, secret: str) -> None:
        if len(secret) >= _SHORTEST_SECRET and secret not in self._seen:
            self._seen.append(secret)
