"""How the service frames its messages, checks its callers and ends a session."""

from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import parse_qs

import orjson

from ..dialect import Json, ProtocolName, is_key
from ..errors import Refusal
from .reading import camel, invalid_payload
from .refusals import exhausted
from .writing import duration


class GeminiDialect:
    name: ProtocolName = "gemini"

    def encode(self, message: Json) -> bytes:
        return orjson.dumps(message, option=orjson.OPT_INDENT_2)

    def unreadable(self, problem: str) -> Json:
        raise invalid_payload(problem)

    def check_caller(self, path: str, headers: Mapping[str, str], api_key: str | None) -> None:
        if not api_key:
            return
        query = parse_qs(path.partition("?")[2])
        key = (
            headers.get("x-goog-api-key")
            or headers.get("authorization", "").partition(" ")[2]
            or (query.get("key") or query.get("access_token") or [""])[0]
        )
        if not key:
            raise Refusal(
                1008,
                "Method doesn't allow unregistered callers (callers without established identity). "
                "Please use API Key or other form of API consumer identity to call this API.",
            )
        if not is_key(key, api_key):
            raise Refusal(1007, "API key not valid. Please pass a valid API key.")

    def full(self) -> Refusal:
        return exhausted()

    def notice(self, seconds: float) -> Json:
        return {"goAway": {"timeLeft": duration(seconds)}}

    def out_of_time(self) -> Refusal:
        return Refusal(
            1008,
            "Connection aborted because the client failed to close the connection "
            "after receiving a GoAway signal once the session duration limit was reached",
        )

    def setup_in(self, message: Json) -> Json:
        return message["setup"] if isinstance(message.get("setup"), dict) else {}

    def find(self, field: str, received: Sequence[Json]) -> Iterator[Json]:
        return (message for message in received if _has(message, field))


def _has(message: Json, field: str) -> bool:
    names = list(message)
    for body in message.values():
        if isinstance(body, dict):
            names += body  # pyright: ignore[reportUnknownVariableType]
    return field in map(camel, names)
