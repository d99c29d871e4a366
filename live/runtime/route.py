"""The way to an endpoint: through which proxy, and trusting which authorities."""

import os
import ssl
import sys
from functools import cache
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from ..endpoint import Endpoint

# The system's settings in order of choice. `websockets` would put SOCKS first, but that needs an
# extra, and desktops fill it in beside an HTTP proxy whether or not anything serves it.
_SETTINGS = {"wss": ("wss", "https", "socks", "all"), "ws": ("ws", "https", "http", "socks")}


def proxy_for(endpoint: Endpoint) -> str | None:
    if endpoint.proxy is not True:
        return endpoint.proxy
    url = urlsplit(endpoint.url)
    if proxy_bypass(f"{url.hostname}:{url.port or (443 if url.scheme == 'wss' else 80)}"):
        return None
    proxies = getproxies()
    if (name := next(filter(proxies.get, _SETTINGS[url.scheme]), None)) is None:
        return None
    scheme, _, address = proxies[name].partition("://")
    # How GNOME and Windows write a SOCKS proxy, and how macOS does.
    if scheme == "socks" or (name, scheme) == ("socks", "http"):
        return f"socks5h://{address}"
    return proxies[name]


def trusted_authorities() -> ssl.SSLContext:
    return _trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _trusting(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loading the authorities takes longer than a reconnect may, so it is done once."""
    # On Linux the system's store is OpenSSL's, and truststore would load it for each connection.
    if file or folder or sys.platform == "linux":
        return ssl.create_default_context()
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
