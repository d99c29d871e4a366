"""How the service frames its events, checks its callers and ends a session."""

from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import parse_qs

import orjson

from ..dialect import Json, ProtocolName, is_key
from ..errors import Refusal
from .events import Rejection, expired, fatal

_BROWSER_KEY = "openai-insecure-api-key."


class OpenAIDialect:
    name: ProtocolName = "openai"

    def encode(self, message: Json) -> str:
        return orjson.dumps(message).decode()

    def unreadable(self, problem: str) -> Json:
        return Rejection("invalid_json", f"The event is not a JSON object: {problem}").as_event()

    def check_caller(self, path: str, headers: Mapping[str, str], api_key: str | None) -> None:
        if api_key and not is_key(_offered_key(path, headers), api_key):
            raise fatal(3000, "invalid_api_key", "Incorrect API key provided.")
        if "openai-beta" in headers:
            raise fatal(4000, "beta_api_shape_disabled", "The beta API is no longer served.")
        if not model_in(path):
            raise fatal(4000, "invalid_model", "The URL must name a model, as ?model=.")

    def full(self) -> Refusal:
        return fatal(1013, "rate_limit_exceeded", "Too many sessions are open.")

    def notice(self, seconds: float) -> None:
        return None

    def out_of_time(self) -> Refusal:
        return expired()

    def setup_in(self, message: Json) -> Json:
        is_update = message.get("type") == "session.update"
        return message["session"] if is_update and isinstance(message.get("session"), dict) else {}

    def find(self, field: str, received: Sequence[Json]) -> Iterator[Json]:
        """By its type, or by the name of the Gemini field that does the same job."""
        set_up = speaking = False
        for message in received:
            names = [message.get("type")]
            match message:
                case {"type": "session.update"}:
                    names.append("contextUpdate" if set_up else "setup")
                    set_up = True
                case {"type": "input_audio_buffer.append"}:
                    names += ["realtimeInput", "audio", None if speaking else "activityStart"]
                    speaking = True
                case {"type": "input_audio_buffer.commit"}:
                    names += ["realtimeInput", "activityEnd"]
                    speaking = False
                case {"type": "input_audio_buffer.clear"}:
                    speaking = False
                case {"type": "conversation.item.create", "item": {"type": "function_call_output"}}:
                    names.append("toolResponse")
                case {"type": "conversation.item.create"}:
                    names.append("clientContent")
                case _:
                    pass
            if field in names:
                yield message


def model_in(path: str) -> str:
    return _parameter(path, "model")


def _parameter(path: str, name: str) -> str:
    return parse_qs(path.partition("?")[2]).get(name, [""])[0]


def _offered_key(path: str, headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    subprotocols = headers.get("sec-websocket-protocol", "")
    return (
        (token if scheme.lower() == "bearer" else "")
        or headers.get("api-key")
        or subprotocols.partition(_BROWSER_KEY)[2].partition(",")[0].strip()
        or _parameter(path, "key")  # Not the service's, but one URL must serve both protocols.
    )
