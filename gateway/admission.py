"""Who may come in. All of it is decided from the handshake, before anything costs money.

Every route is closed until it has a credential. The one exception is the page on a gateway that
only this machine can reach. But a tunnel or a proxy also connects from loopback, and so does any
site that is open in the user's browser, so a request must look local in every way.
"""

import base64
import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from ..live import ConfigurationError
from .carriers import CarrierName, carrier_named

PAGE_VARIABLE = "ANTIPHON_PAGE_TOKEN"
COOKIE = "antiphon_page"

_FORWARDING = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_HASHES = {"HMAC_SHA1": "sha1", "HMAC_SHA256": "sha256"}


def is_from_carrier(
    carrier: CarrierName, url: str, headers: Mapping[str, str], credential: str | None
) -> bool:
    """Whether a handshake proves that it comes from the carrier. With no credential, none does.

    `url` is the one that the carrier dialled, with `wss://`, and not what a proxy made of it.
    """
    rules, given = carrier_named(carrier), {name.lower(): value for name, value in headers.items()}
    proof = given.get(rules.header.lower(), "")
    if not credential:
        return False
    if rules.proof == "token":
        return _same(proof or _token_in(url), credential)
    settings = given.get("x-twilio-webhooks-signature-settings", "").replace(" ", "")
    if not (hash := _HASHES.get(_value_in(settings, "algorithm", ",").upper() or "HMAC_SHA1")):
        return False
    # Twilio may sign it with or without a last slash, and with or without the port.
    parts = urlsplit(url)
    host, path = re.sub(r":\d+$", "", parts.netloc), parts.path.rstrip("/")
    forms = [
        parts._replace(netloc=netloc, path=path + slash).geturl()
        for netloc in (host, f"{host}:443" if host == parts.netloc else parts.netloc)
        for slash in ("", "/")
    ]
    return sum(_same(proof, _signed(credential, form, hash)) for form in forms) > 0


@dataclass(frozen=True, kw_only=True)
class PageAccess:
    token: str | None = field(repr=False)
    public_url: str | None
    listens_on_loopback: bool

    @property
    def is_open(self) -> bool:
        return bool(self.token) or (self.listens_on_loopback and not self.public_url)

    def admits(self, target: str, headers: Mapping[str, str]) -> bool:
        """`headers` have their names in lower case."""
        if self.token:
            cookie = _value_in(headers.get("cookie", "").replace(" ", ""), COOKIE, ";")
            return _same(_token_in(target), self.token) | _same(cookie, self.cookie)
        forwarded = any(name in headers for name in _FORWARDING)
        return self.is_open and not forwarded and is_loopback(_host_of(headers.get("host", "")))

    def is_own_origin(self, headers: Mapping[str, str]) -> bool:
        own = [headers.get("host", "").lower()]
        if self.public_url:
            own.append(urlsplit(self.public_url).netloc.lower().removesuffix(":443"))
        scheme, _, host = headers.get("origin", "").lower().partition("://")
        return scheme in ("http", "https") and host in own

    @property
    def cookie(self) -> str:
        """Stands for the token, which can then leave the address bar."""
        return hmac.new(_bytes(self.token or ""), COOKIE.encode(), "sha256").hexdigest()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def checked_public_url(url: str) -> str:
    """As a carrier dials it. The `https://` that a tunnel prints means the same."""
    try:
        parts = urlsplit(url.strip())
        scheme = {"https": "wss", "http": "ws"}.get(parts.scheme, parts.scheme)
        plain = not (parts.query or parts.fragment or parts.username) and parts.port != 0
        if scheme in ("ws", "wss") and parts.hostname and plain:
            return f"{scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise ConfigurationError("The public URL must look like wss://voice.example, with no query.")


def _host_of(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _token_in(url: str) -> str:
    """A plus stays one, since tokens in base64 get pasted as they are."""
    return unquote(_value_in(url.partition("?")[2], "token", "&"))


def _value_in(pairs: str, name: str, separator: str) -> str:
    named = (pair.partition("=") for pair in pairs.split(separator))
    return next((value for key, _, value in named if key == name), "")


def _signed(key: str, url: str, hash: str) -> str:
    return base64.b64encode(hmac.digest(_bytes(key), _bytes(url), hash)).decode()


def _same(given: str, secret: str) -> bool:
    """In a time that tells nothing of the secret, not even its length."""
    return hmac.compare_digest(*(hashlib.sha256(_bytes(text)).digest() for text in (given, secret)))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
