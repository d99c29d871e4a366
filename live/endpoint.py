"""Where to connect, and with what credential."""

import asyncio
import inspect
import os
import re
from base64 import b64encode
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from ssl import SSLContext
from typing import Any, Literal, TypeAlias, cast
from urllib.parse import unquote, urlsplit

from .errors import ConfigurationError, NoEndpoint
from .providers.gemini.profiles import Platform

Token: TypeAlias = str | Callable[[], str | Awaitable[str]]
"""A token, or a function that is asked for a fresh one before each connection."""

_GEMINI = "wss://generativelanguage.googleapis.com/ws/google.ai.generativelanguage"
_VERTEX_PATH = "/ws/google.cloud.aiplatform.v1beta1.LlmBidiService/BidiGenerateContent"
_TOKEN_PREFIX = "auth_tokens/"
_VERTEX_LOCATION = "us-central1"  # Google's own default, "global", lacks the Live models
_SECRET_PARAMETER = re.compile(r"(?:^|&)[^=&]*(?:key|token|secret|password)=([^&]+)", re.IGNORECASE)


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """A server that speaks the Live protocol. A credential goes only where it is passed."""

    url: str
    api_key: str | None = None
    _: KW_ONLY
    token: Token | None = None
    platform: Platform = "gemini"
    project: str | None = None
    location: str | None = None
    proxy: str | Literal[True] | None = True
    """True follows the system's settings, and None connects directly."""
    ssl: SSLContext | None = field(default=None, compare=False)
    """By default the system's authorities are trusted, or those in SSL_CERT_FILE or _DIR."""

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            valid = parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid:
            raise ConfigurationError("The URL must look like ws://host:port or wss://host/path.")
        if _is_token(self.api_key):
            object.__setattr__(self, "token", self.token or self.api_key)
            object.__setattr__(self, "api_key", None)

    @classmethod
    def gemini(
        cls, api_key: str | None = None, *, token: Token | None = None, api_version: str = "v1beta"
    ) -> "Endpoint":
        """The Gemini API, with a key (by default the environment's) or an ephemeral token."""
        url = f"{_GEMINI}.{api_version}.GenerativeService.BidiGenerateContent"
        if token:
            return cls(url + "Constrained", token=token)
        if not (api_key := api_key or _key_from_env()):
            raise ConfigurationError("No API key: set GEMINI_API_KEY, or pass `api_key`.")
        return cls(url + "Constrained" if _is_token(api_key) else url, api_key)

    @classmethod
    def vertex(
        cls,
        project: str | None = None,
        location: str | None = None,
        *,
        token: Token | None = None,
        api_key: str | None = None,
    ) -> "Endpoint":
        """Vertex AI, with a token, a key (express mode) or Google's default credentials."""
        if api_key:
            url = f"wss://{_vertex_host(location or 'global')}{_VERTEX_PATH}"
            return cls(url, api_key, platform="vertex", location=location)
        project = project or os.environ.get("GOOGLE_CLOUD_PROJECT")
        location = location or os.environ.get("GOOGLE_CLOUD_LOCATION") or _VERTEX_LOCATION
        if not project:
            raise ConfigurationError("No project: set GOOGLE_CLOUD_PROJECT, or pass `project`.")
        return cls(
            f"wss://{_vertex_host(location)}{_VERTEX_PATH}",
            token=token or _DefaultCredentials(),
            platform="vertex",
            project=project,
            location=location,
        )

    @classmethod
    def from_env(cls) -> "Endpoint":
        if url := os.environ.get("ANTIPHON_URL"):
            return cls(url)
        # As in Google's SDK: the switch outranks a key, and so does a project or a location.
        get = os.environ.get
        switch = get("GOOGLE_GENAI_USE_ENTERPRISE", get("GOOGLE_GENAI_USE_VERTEXAI", ""))
        if switch.lower() in ("1", "true"):
            if get("GOOGLE_CLOUD_PROJECT") or get("GOOGLE_CLOUD_LOCATION"):
                return cls.vertex()
            return cls.vertex(api_key=get("GOOGLE_API_KEY") or get("GEMINI_API_KEY"))
        if key := _key_from_env():
            return cls.gemini(key)
        raise NoEndpoint(
            "No endpoint: set GEMINI_API_KEY, or run `antiphon serve` and set ANTIPHON_URL."
        )

    def __repr__(self) -> str:
        return f"Endpoint({address_of(self)!r})"


def address_of(endpoint: Endpoint) -> str:
    """The URL without the parts that can hold a credential."""
    parts = urlsplit(endpoint.url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def with_alpha_api(endpoint: Endpoint) -> Endpoint:
    """The Gemini API knows `proactivity` only in its alpha version."""
    return replace(endpoint, url=endpoint.url.replace(f"{_GEMINI}.v1beta.", f"{_GEMINI}.v1alpha."))


def model_path(endpoint: Endpoint, model: str) -> str:
    if model.startswith(("projects/", "publishers/")):
        return model
    path = "models/" + model.removeprefix("models/")
    if endpoint.platform == "vertex":
        path = "publishers/google/" + path
        if endpoint.project:
            path = f"projects/{endpoint.project}/locations/{endpoint.location or 'global'}/{path}"
    return path


async def headers_for(endpoint: Endpoint) -> dict[str, str]:
    headers: dict[str, str] = {}
    if endpoint.api_key:
        headers["x-goog-api-key"] = endpoint.api_key.strip()
    if token := endpoint.token:
        if isinstance(token, _DefaultCredentials):
            headers |= await asyncio.to_thread(token.quota_header)
        if callable(token):
            fetched = await asyncio.to_thread(token)
            token = await fetched if inspect.isawaitable(fetched) else fetched
        scheme = "Bearer" if endpoint.platform == "vertex" else "Token"
        headers["Authorization"] = f"{scheme} {token.strip()}"
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise ConfigurationError("The credential holds a line break or another stray character.")
    return headers


def secrets_in(endpoint: Endpoint, headers: dict[str, str]) -> list[str]:
    """Every string that must be kept out of events, logs and errors, the longest first."""
    parts = urlsplit(endpoint.url)
    in_url = [*_SECRET_PARAMETER.findall(parts.query), parts.password or ""]
    in_headers = [headers.get("x-goog-api-key"), headers.get("Authorization", "").partition(" ")[2]]
    found = {*in_url, *map(unquote, in_url), *in_headers}
    if parts.password:  # as it goes in the Authorization header
        found.add(b64encode(unquote(f"{parts.username}:{parts.password}").encode()).decode())
    found |= {secret.removeprefix(_TOKEN_PREFIX) for secret in found if secret}
    return sorted(filter(None, found), key=len, reverse=True)


def _is_token(api_key: str | None) -> bool:
    return (api_key or "").lstrip().startswith(_TOKEN_PREFIX)


def _key_from_env() -> str | None:
    return os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY")


def _vertex_host(location: str) -> str:
    if not location.replace("-", "").isalnum():
        raise ConfigurationError(f"{location!r} is not a Vertex location, such as us-central1.")
    if location == "global":
        return "aiplatform.googleapis.com"
    if location in ("us", "eu"):
        return f"aiplatform.{location}.rep.googleapis.com"
    return f"{location}-aiplatform.googleapis.com"


class _DefaultCredentials:
    """Google's application default credentials, refreshed when they have expired."""

    def __init__(self) -> None:
        self._credentials: Any = None

    def __call__(self) -> str:
        return self._valid().token

    def quota_header(self) -> dict[str, str]:
        project = self._valid().quota_project_id
        return {"x-goog-user-project": project} if project else {}

    def _valid(self) -> Any:
        try:
            import google.auth
            from google.auth.transport.requests import Request
        except ImportError:
            raise ConfigurationError(
                "Vertex's default credentials need an extra."
                " In Antiphon's folder, run: pip install '.[vertex]'"
            ) from None
        if self._credentials is None:
            scopes = ["https://www.googleapis.com/auth/cloud-platform"]
            self._credentials, _ = cast(Any, google.auth).default(scopes=scopes)
        if not self._credentials.valid:
            self._credentials.refresh(Request())
        return self._credentials
