"""What the socket must know of a protocol, whether a model or a recording stands behind it.

The two services frame their messages, check their callers and end a session differently. Each
says how in a `Dialect`, which keeps the wire's words out of `host.py` and `connection.py`.
"""

import hmac
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from .errors import Refusal

Json: TypeAlias = dict[str, Any]
ProtocolName: TypeAlias = Literal["gemini", "openai"]


class Dialect(Protocol):
    name: ProtocolName

    def encode(self, message: Json) -> str | bytes: ...

    def unreadable(self, problem: str) -> Json:
        """The answer to a frame that is not a JSON object. Or it raises a `Refusal`."""
        ...

    def check_caller(self, path: str, headers: Mapping[str, str], api_key: str | None) -> None:
        """Raise a `Refusal` if the service would not take this handshake."""
        ...

    def full(self) -> Refusal:
        """The refusal of one session too many."""
        ...

    def notice(self, seconds: float) -> Json | None:
        """The warning, if there is one, that the session has this long left."""
        ...

    def out_of_time(self) -> Refusal: ...

    def setup_in(self, message: Json) -> Json:
        """The settings in a client's message, if it is of the kind that sets a session up."""
        ...

    def find(self, field: str, received: Sequence[Json]) -> Iterator[Json]:
        """Those of one connection's messages that a test means by `field`."""
        ...


def is_key(offered: str, api_key: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), api_key.encode())
