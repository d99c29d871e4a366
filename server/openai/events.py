"""The envelope of a server event, its ids, and the three ways in which the service says no.

A `Rejection` becomes an `error` event, and the call goes on. A fatal error is the same event and
then a close. A response that fails says so only in its `response.done`.
"""

import secrets

from ..dialect import Json
from ..errors import Refusal
from ..faults import Failure

INVALID_REQUEST = "invalid_request_error"


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def event(kind: str, /, **fields: object) -> Json:
    return {"type": kind, "event_id": new_id("event"), **fields}


def problem(code: str | None, message: str, kind: str = INVALID_REQUEST) -> Json:
    return {"type": kind, "code": code, "message": message}


FAILURES: dict[Failure, Json] = {
    "server_error": problem(
        None, "The server had an error while processing your request.", "server_error"
    ),
    "rate_limit": problem(
        "rate_limit_exceeded", "Rate limit reached on tokens. Please try again in 1s.", "tokens"
    ),
    "quota": problem(
        "insufficient_quota",
        "You exceeded your current quota, please check your plan and billing details.",
        "insufficient_quota",
    ),
}


class Rejection(Exception):
    """Refuses one client event, which then has no effect."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.param = param

    def as_event(self, event_id: object = None) -> Json:
        named = isinstance(event_id, str) and self.code != "invalid_tool_call_id"
        details = {"param": self.param, "event_id": event_id if named else None}
        return event("error", error=problem(self.code, self.message) | details)


def invalid_value(param: str, why: str) -> Rejection:
    return Rejection("invalid_value", f"Invalid value for '{param}': {why}", param)


def already_active(response_id: str) -> Rejection:
    return Rejection(
        "conversation_already_has_active_response",
        f"Conversation already has an active response in progress: {response_id}. "
        "Wait until the response is finished before creating a new one.",
    )


def fatal(close_code: int, code: str, message: str, reason: str | None = None) -> Refusal:
    last_words = Rejection(code, message).as_event()
    return Refusal(close_code, reason or f"{INVALID_REQUEST}.{code}", last_words)


def expired() -> Refusal:
    message = "Your session hit the maximum duration of 60 minutes."
    return fatal(1001, "session_expired", message, message)
