"""Where to connect, and with what credential."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field
from ssl import SSLContext
from typing import Literal, TypeAlias, get_args
from urllib.parse import urlsplit

from .errors import ConfigurationError, NoEndpoint
from .providers.gemini import auth
from .providers.gemini.profiles import Platform

Token: TypeAlias = str | Callable[[], str | Awaitable[str]]
"""A token, or a function that is asked for a fresh one before each connection."""
WireProtocol: TypeAlias = Literal["gemini", "openai"]
PROTOCOLS: tuple[WireProtocol, ...] = get_args(WireProtocol)

OPENAI_URL = "wss://api.openai.com/v1/realtime"
_AZURE_PATH = "/openai/v1/realtime"
_AZURE_HOSTS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """A server of Gemini Live or OpenAI Realtime. A credential goes only where it is passed."""

    url: str
    api_key: str | None = None
    _: KW_ONLY
    protocol: WireProtocol = "gemini"
    token: Token | None = None
    platform: Platform = "gemini"
    project: str | None = None
    location: str | None = None
    deployment: str | None = None
    """On Azure OpenAI. It is what gets dialled, and `Agent.model` only says what runs there."""
    transcriber: str | None = None
    """On OpenAI Realtime: the model, or on Azure the deployment, that writes the user's words."""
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
        _checked(self.protocol, "protocol")
        if self.protocol == "gemini" and (self.deployment or self.transcriber):
            raise ConfigurationError('`deployment` and `transcriber` need protocol="openai".')
        if self.protocol == "gemini" and auth.is_token(self.api_key):
            object.__setattr__(self, "token", self.token or self.api_key)
            object.__setattr__(self, "api_key", None)

    @classmethod
    def gemini(
        cls, api_key: str | None = None, *, token: Token | None = None, api_version: str = "v1beta"
    ) -> "Endpoint":
        """The Gemini API, with a key (by default the environment's) or an ephemeral token."""
        if token:
            return cls(auth.gemini_url(api_version, for_token=True), token=token)
        if not (api_key := api_key or _key_from_env()):
            raise ConfigurationError("No API key: set GEMINI_API_KEY, or pass `api_key`.")
        return cls(auth.gemini_url(api_version, for_token=auth.is_token(api_key)), api_key)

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
            url = auth.vertex_url(location or "global")
            return cls(url, api_key, platform="vertex", location=location)
        project = project or os.environ.get("GOOGLE_CLOUD_PROJECT")
        location = location or os.environ.get("GOOGLE_CLOUD_LOCATION") or auth.VERTEX_LOCATION
        if not project:
            raise ConfigurationError("No project: set GOOGLE_CLOUD_PROJECT, or pass `project`.")
        return cls(
            auth.vertex_url(location),
            token=token or auth.DefaultCredentials(),
            platform="vertex",
            project=project,
            location=location,
        )

    @classmethod
    def openai(cls, api_key: str | None = None, *, token: Token | None = None) -> "Endpoint":
        """OpenAI Realtime, with a key (by default the environment's) or a client secret."""
        if token:
            return cls(OPENAI_URL, token=token, protocol="openai")
        if not (api_key := api_key or os.environ.get("OPENAI_API_KEY")):
            raise ConfigurationError("No API key: set OPENAI_API_KEY, or pass `api_key`.")
        return cls(OPENAI_URL, api_key, protocol="openai")

    @classmethod
    def azure_openai(
        cls,
        url: str | None = None,
        deployment: str | None = None,
        *,
        api_key: str | None = None,
        token: Token | None = None,
        transcriber: str | None = None,
    ) -> "Endpoint":
        """A deployment of the Azure OpenAI resource at `url`, with a key or an Entra token."""
        configured = os.environ.get("AZURE_OPENAI_ENDPOINT")
        if not (url := url or configured):
            raise ConfigurationError("No resource: set AZURE_OPENAI_ENDPOINT, or pass `url`.")
        if not deployment:
            raise ConfigurationError("No deployment: pass `deployment`, the model's name on Azure.")
        url = _azure_url(url)
        if not (api_key or token):
            is_azure = (urlsplit(url).hostname or "").endswith(_AZURE_HOSTS)
            if not (is_azure or (configured and url == _azure_url(configured))):
                raise ConfigurationError(
                    "A key from the environment goes only to Azure or to AZURE_OPENAI_ENDPOINT."
                    " Pass `api_key` or `token`."
                )
            if not (api_key := os.environ.get("AZURE_OPENAI_API_KEY")):
                raise ConfigurationError(
                    "No API key: set AZURE_OPENAI_API_KEY, or pass `api_key` or `token`."
                )
        return cls(
            url,
            None if token else api_key,
            protocol="openai",
            token=token,
            deployment=deployment,
            transcriber=transcriber,
        )

    @classmethod
    def from_env(
        cls, *, url: str | None = None, protocol: WireProtocol | None = None
    ) -> "Endpoint":
        """What the environment names. `url` outranks ANTIPHON_URL.

        With no URL, `protocol` chooses among the credentials.
        """
        get = os.environ.get
        if url is not None or (url := get("ANTIPHON_URL") or None):
            spoken = protocol or _checked(get("ANTIPHON_PROTOCOL") or "gemini", "ANTIPHON_PROTOCOL")
            return cls(url, protocol=spoken)
        allowed = [_checked(protocol, "protocol")] if protocol else PROTOCOLS
        # As in Google's SDK: the switch outranks a key, and so does a project or a location.
        switch = get("GOOGLE_GENAI_USE_ENTERPRISE", get("GOOGLE_GENAI_USE_VERTEXAI", ""))
        if "gemini" in allowed and switch.lower() in ("1", "true"):
            if get("GOOGLE_CLOUD_PROJECT") or get("GOOGLE_CLOUD_LOCATION"):
                return cls.vertex()
            return cls.vertex(api_key=get("GOOGLE_API_KEY") or get("GEMINI_API_KEY"))
        if "gemini" in allowed and (key := _key_from_env()):
            return cls.gemini(key)
        if "openai" in allowed and get("OPENAI_API_KEY"):
            return cls.openai()
        raise NoEndpoint(
            "No endpoint: set GEMINI_API_KEY or OPENAI_API_KEY,"
            " or run `antiphon serve` and set ANTIPHON_URL."
        )

    def __repr__(self) -> str:
        return f"Endpoint({address_of(self)!r})"


def address_of(endpoint: Endpoint) -> str:
    """The URL without the parts that can hold a credential."""
    parts = urlsplit(endpoint.url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _key_from_env() -> str | None:
    return os.environ.get("GEMINI_API_KEY") or os.environ.get("GOOGLE_API_KEY")


def _checked(protocol: str, name: str) -> WireProtocol:
    if protocol not in PROTOCOLS:
        raise ConfigurationError(f"{name} must be {' or '.join(PROTOCOLS)}, not {protocol!r}.")
    return protocol


def _azure_url(resource: str) -> str:
    """The portal shows a resource with several paths. What comes before them is a gateway's."""
    try:
        parts = urlsplit(resource.strip() if "://" in resource else f"https://{resource.strip()}")
    except ValueError:
        raise ConfigurationError("The URL must look like https://name.openai.azure.com.") from None
    scheme = {"https": "wss", "http": "ws"}.get(parts.scheme, parts.scheme)
    prefix = f"{parts.path}/".partition("/openai/")[0].rstrip("/")
    return f"{scheme}://{parts.netloc}{prefix}{_AZURE_PATH}"
