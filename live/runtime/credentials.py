"""Fetches the credential for one connection, and lists every form in which it must stay hidden."""

import asyncio
import inspect
import re
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ..endpoint import Endpoint
from ..errors import ConfigurationError, LinkError, LiveError
from .daemon import on_a_daemon
from .provider import Provider

_SECRET_PARAMETER = re.compile(r"(?:^|&)[^=&]*(?:key|token|secret|password)=([^&]+)", re.IGNORECASE)


class Credentials(NamedTuple):
    headers: dict[str, str]
    secrets: list[str]
    """What must be kept out of events, logs and errors, the longest first."""


async def fetch(provider: Provider, endpoint: Endpoint, timeout: float) -> Credentials:
    try:
        async with asyncio.timeout(timeout):
            token = await _token(endpoint)
    except LiveError:
        raise
    except Exception as error:
        # Its text may hold a secret. The application finds the error itself in `__context__`.
        timed_out = type(error) is TimeoutError
        what = f"no answer within {timeout:g} s" if timed_out else type(error).__name__
        message = f"Could not get credentials: {what}. {provider.credential_cure(error)}"
        raise LinkError(message.strip(), stage="credentials") from None
    key = endpoint.api_key and endpoint.api_key.strip()
    headers = provider.headers(key, token)
    if not all(value.isascii() and value.isprintable() for value in headers.values()):
        raise ConfigurationError("The credential holds a line break or another stray character.")
    found = {secret for secret in (key, token, *_secrets_in(endpoint.url)) if secret}
    return Credentials(headers, sorted({*found, *map(provider.bare, found)}, key=len, reverse=True))


async def _token(endpoint: Endpoint) -> str | None:
    if callable(token := endpoint.token):
        fetched = await on_a_daemon(token)
        return (await fetched if inspect.isawaitable(fetched) else fetched).strip()
    return token and token.strip()


def _secrets_in(url: str) -> list[str]:
    parts = urlsplit(url)
    found = [*_SECRET_PARAMETER.findall(parts.query), parts.password or ""]
    basic = b64encode(unquote(f"{parts.username}:{parts.password}").encode()).decode()
    return [*found, *map(unquote, found), basic if parts.password else ""]
