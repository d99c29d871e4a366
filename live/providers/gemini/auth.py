"""Google's addresses, and how a credential is presented at them."""

from typing import Any, cast

from ...errors import ConfigurationError
from .profiles import Platform

TOKEN_PREFIX = "auth_tokens/"
VERTEX_LOCATION = "us-central1"  # Google's own default, "global", lacks the Live models

_GEMINI = "wss://generativelanguage.googleapis.com/ws/google.ai.generativelanguage"
_VERTEX_PATH = "/ws/google.cloud.aiplatform.v1beta1.LlmBidiService/BidiGenerateContent"


def is_token(api_key: str | None) -> bool:
    return (api_key or "").lstrip().startswith(TOKEN_PREFIX)


def gemini_url(api_version: str, *, for_token: bool) -> str:
    url = f"{_GEMINI}.{api_version}.GenerativeService.BidiGenerateContent"
    return url + "Constrained" if for_token else url


def alpha_url(url: str) -> str:
    """The Gemini API knows `proactivity` only in its alpha version."""
    return url.replace(f"{_GEMINI}.v1beta.", f"{_GEMINI}.v1alpha.")


def vertex_url(location: str) -> str:
    if not location.replace("-", "").isalnum():
        raise ConfigurationError(f"{location!r} is not a Vertex location, such as us-central1.")
    host = f"{location}-aiplatform"
    if location in ("global", "us", "eu"):
        host = "aiplatform" if location == "global" else f"aiplatform.{location}.rep"
    return f"wss://{host}.googleapis.com{_VERTEX_PATH}"


def headers(platform: Platform, api_key: str | None, token: str | None) -> dict[str, str]:
    found = {"x-goog-api-key": api_key} if api_key else {}
    if token:
        found["Authorization"] = f"{'Bearer' if platform == 'vertex' else 'Token'} {token}"
    return found


class DefaultCredentials:
    """Google's application default credentials. The runtime calls them in a thread."""

    def __init__(self) -> None:
        self._credentials: Any = None

    def __call__(self) -> str:
        try:
            import google.auth
            from google.auth.transport.requests import Request
        except ImportError:
            raise ConfigurationError(
                "Vertex's default credentials need an extra."
                " Run: pip install '.[vertex]' (or 'antiphon[vertex] @ git+URL')"
            ) from None
        if self._credentials is None:
            scopes = ["https://www.googleapis.com/auth/cloud-platform"]
            self._credentials, _ = cast(Any, google.auth).default(scopes=scopes)
        if not self._credentials.valid:
            self._credentials.refresh(Request())
        return self._credentials.token

    @property
    def quota_header(self) -> dict[str, str]:
        """Known once a token has been fetched."""
        project = self._credentials and self._credentials.quota_project_id
        return {"x-goog-user-project": project} if project else {}
