"""The protocol has no error message: the service reports every failure with a close frame."""

from ..errors import Refusal
from ..faults import Failure

_REASONS: dict[Failure, str] = {
    "server_error": "Internal error encountered.",
    "rate_limit": "Resource has been exhausted (e.g. check quota).",
    "quota": "You exceeded your current quota, please check your plan and billing details.",
}


def invalid_argument() -> Refusal:
    return Refusal(1007, "Request contains an invalid argument.")


def exhausted() -> Refusal:
    return failed("rate_limit")


def failed(cause: Failure) -> Refusal:
    return Refusal(1011, _REASONS[cause])
