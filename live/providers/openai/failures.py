"""What an error or a close means. The same names come as either, and in a failed response."""

from typing import NamedTuple

from ...core.inputs import Cause, Lost
from ...errors import LinkError, Stage
from .decode import Fault


class Meaning(NamedTuple):
    cause: Cause
    cure: str = ""


EXPIRY = Meaning(Cause.DROPPED, "The session has lasted as long as the service allows.")
SERVER_FAULT = Meaning(Cause.DROPPED, "The fault is the service's.")
RATE_LIMITED = Meaning(Cause.RATE_LIMIT, "Wait, or raise the rate limit.")
PASSING = (SERVER_FAULT, RATE_LIMITED)
"""The same request may well work in a moment."""

_UNPAID = Meaning(Cause.QUOTA, "The account's quota is spent: check its plan and billing.")
_SHUT_OUT = Meaning(Cause.DENIED, "Check the credential and what it is allowed to do.")
_BAD_KEY = Meaning(
    Cause.DENIED, "Check the key: it comes from `api_key`, OPENAI_API_KEY or AZURE_OPENAI_API_KEY."
)
_NO_MODEL = Meaning(Cause.REFUSED, "Choose a Realtime `model`, or on Azure check the deployment.")
_BAD_OPTION = Meaning(Cause.REFUSED, "Check the agent's options and `setup` against its model.")

# Pieces of a code, a type or a close's reason, in lower case. The first match wins.
_NAMES: tuple[tuple[str, Meaning], ...] = (
    *((piece, _UNPAID) for piece in ("quota", "credit_balance", "billing_")),
    ("rate_limit", RATE_LIMITED),
    ("invalid_api_key", _BAD_KEY),
    *((piece, _SHUT_OUT) for piece in ("deactivated", "authentication_", "permission_")),
    ("unsupported_country", Meaning(Cause.DENIED, "The service is not offered in this place.")),
    *((piece, _NO_MODEL) for piece in ("invalid_model", "model_not_found", "deploymentnotfound")),
    ("beta_api_shape_disabled", Meaning(Cause.REFUSED, "Remove the OpenAI-Beta header.")),
    *((piece, EXPIRY) for piece in ("session_expired", "maximum duration")),
    ("context_length", Meaning(Cause.CONTEXT_FULL, "Turn compaction on.")),
    *((piece, SERVER_FAULT) for piece in ("server_error", "overloaded")),
)

_ABOUT_THE_REQUEST = ("invalid", "content", "policy", "safety", "moderation", "image")

# For a reason that is not in the table. Numbers under 1000 are the handshake's HTTP statuses.
_CODES = {
    400: Meaning(Cause.REFUSED, "Check the URL and the model."),
    401: Meaning(Cause.EXPIRED, "Check the credential."),
    402: _UNPAID,
    403: _SHUT_OUT,
    404: Meaning(Cause.REFUSED, "Check the URL, and on Azure the deployment."),
    429: RATE_LIMITED,
    1007: _BAD_OPTION,
    1008: Meaning(Cause.REFUSED, "Check the credential and the model."),
    1009: Meaning(Cause.BAD_INPUT, "Send less at once."),
    3000: _BAD_KEY,
    4000: _BAD_OPTION,
    4004: _NO_MODEL,
}


def of_close(code: int | None, reason: str) -> Meaning:
    return _named(reason) or _CODES.get(code or 0, Meaning(Cause.DROPPED))


def of_fault(fault: Fault) -> Meaning | None:
    """None if it concerns only one event. Its message is prose, in which any word may turn up."""
    unpaid = _UNPAID if "exceeded your current quota" in fault.message else None
    return _named(f"{fault.type}.{fault.code}") or unpaid


def is_the_services(fault: Fault) -> bool:
    """For a fault of no known meaning: whether nothing in it blames the request."""
    return not any(piece in f"{fault.type}.{fault.code}" for piece in _ABOUT_THE_REQUEST)


def lost_to(fault: Fault, stage: Stage) -> Lost:
    meaning = of_fault(fault) or _BAD_OPTION
    what = "refused the setup" if stage == "setup" else "cannot go on"
    about = f" It is about {fault.param}." if fault.param else ""
    message = f"The server {what}: {fault}{about} {meaning.cure}"
    return lost(LinkError(message, stage=stage, reason=fault.name), meaning)


def lost(error: LinkError, meaning: Meaning) -> Lost:
    """A spent quota goes by several names, and an application should need to look for only one."""
    if meaning.cause is Cause.QUOTA and "quota" not in error.reason:
        error.reason = f"quota: {error.reason}" if error.reason else "quota"
    return Lost(error, meaning.cause)


def _named(words: str) -> Meaning | None:
    words = words.lower()
    return next((meaning for piece, meaning in _NAMES if piece in words), None)
