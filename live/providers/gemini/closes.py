"""What a close means. The code alone does not say, so the reason is matched too."""

from typing import NamedTuple

from ...core.inputs import Cause


class Meaning(NamedTuple):
    cause: Cause
    cure: str = ""


_CHECK_KEY = "Check the key: it comes from `api_key`, GEMINI_API_KEY or GOOGLE_API_KEY."
_CHECK_OPTIONS = "Remove that option from the agent, or choose a model that takes it."
_NEW_TOKEN = "Pass a function as the token, so that a new one can be fetched."
_REPORT = "Check the agent's `setup` overrides; without any, this is a fault in Antiphon."
NO_MARKS = Meaning(Cause.BAD_INPUT, _REPORT)
"""The server takes no `activityStart`."""
_UNPAID = Meaning(Cause.QUOTA, "Check the project's plan and billing.")
_ELSEWHERE = Meaning(Cause.DENIED, "The service is not offered where this machine connects from.")
_SHUT_OUT = Meaning(Cause.DENIED, "Check the credential and what it is allowed to do.")

# Pieces of the reason, in lower case. The first match wins.
_REASONS: tuple[tuple[str, Meaning], ...] = (
    ("api key", Meaning(Cause.DENIED, _CHECK_KEY)),
    ("unregistered callers", Meaning(Cause.DENIED, "Set GEMINI_API_KEY, or pass `api_key`.")),
    ("invalid json payload", Meaning(Cause.REFUSED, _CHECK_OPTIONS)),
    ("requested voice", Meaning(Cause.REFUSED, "Choose another `voice`, such as Puck or Kore.")),
    ("session not found", Meaning(Cause.STALE_CHECKPOINT)),
    ("is not found", Meaning(Cause.REFUSED, "Choose a Live `model`, such as gemini-3.8-live.")),
    ("response modalities", Meaning(Cause.REFUSED, _CHECK_OPTIONS)),
    ("not supported for this model", Meaning(Cause.REFUSED, _CHECK_OPTIONS)),
    ("thinking level", Meaning(Cause.REFUSED, "Set `thinking` to a level that the model takes.")),
    ("explicit activity control", NO_MARKS),
    ("media_chunks is deprecated", Meaning(Cause.BAD_INPUT, _REPORT)),
    ("precondition check failed", Meaning(Cause.BAD_INPUT, _REPORT)),
    ("context window", Meaning(Cause.CONTEXT_FULL, "Turn compaction on.")),
    ("maximum number of tokens", Meaning(Cause.CONTEXT_FULL, "Turn compaction on.")),
    ("invalid argument", Meaning(Cause.BAD_INPUT, "Check the agent's options against its model.")),
    ("goaway", Meaning(Cause.DROPPED)),
    ("operation was aborted", Meaning(Cause.IDLE)),
    ("not implemented, or supported", Meaning(Cause.REFUSED, _CHECK_OPTIONS)),
    ("resource has been exhausted", Meaning(Cause.RATE_LIMIT, "Wait, or raise the rate limit.")),
    ("exceeded your current quota", _UNPAID),
    ("token has expired", Meaning(Cause.EXPIRED, _NEW_TOKEN)),
    ("token has been used", Meaning(Cause.EXPIRED, _NEW_TOKEN)),
    ("new_session_expire_time", Meaning(Cause.EXPIRED, _NEW_TOKEN)),
    *((word, _UNPAID) for word in ("credit", "billing", "payment", "spending", "spend cap")),
    *((words, _ELSEWHERE) for words in ("user location", "your country", "your region")),
    *((words, _SHUT_OUT) for words in ("denied", "suspended", "does not have permission")),
    *((words, _SHUT_OUT) for words in ("been disabled", "is disabled", "been deleted", "blocked")),
    ("has not been used in project", _SHUT_OUT),
    ("publisher model", Meaning(Cause.DENIED)),
)

# For a reason that is not in the table. Numbers under 1000 are the handshake's HTTP statuses.
_CODES = {
    400: Meaning(Cause.REFUSED, "Check the URL."),
    401: Meaning(Cause.EXPIRED, "Check the credential."),
    402: _UNPAID,
    403: _SHUT_OUT,
    404: Meaning(Cause.REFUSED, "Check the URL."),
    429: Meaning(Cause.RATE_LIMIT, "Wait, or raise the rate limit."),
    1007: Meaning(Cause.REFUSED, "Check the agent's options against its model."),
    1008: Meaning(Cause.REFUSED, "Check the credential and the model."),
    1009: Meaning(Cause.BAD_INPUT, "Send less at once."),
}


def classify(code: int | None, reason: str) -> Meaning:
    reason = reason.lower()
    by_code = _CODES.get(code or 0, Meaning(Cause.DROPPED))
    return next((meaning for piece, meaning in _REASONS if piece in reason), by_code)
