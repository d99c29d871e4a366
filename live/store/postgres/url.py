"""A database's URL, whose password must never be shown.

A password with a bare `@` or `/` in it is read as part of the host or the database's name, which
messages do show. So a URL that can be read in two ways is refused, and no refusal quotes any of it.
"""

import re
from importlib import import_module

from ...errors import StoreError

_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::[0-9]{1,5})?"
_SHAPE = re.compile(
    rf"""
    (?: [^:@/?=]* (?: : (?![0-9]*\?\w+=) [^@/]* )? @ )?  # a user and password, not a port and query
    (?![^/]*@) {_HOST} (?:,{_HOST})*                     # libpq ends those at any @ before a /
    (?: /[^:@?=]* )? (?: \?.* )?
    """,
    re.VERBOSE,
)


def parameters_of(after_scheme: str) -> dict[str, str]:
    """As libpq reads them, the password among them."""
    _require_psycopg()
    from psycopg import Error
    from psycopg.conninfo import conninfo_to_dict

    if after_scheme.isprintable() and _SHAPE.fullmatch(after_scheme):
        try:
            parameters = conninfo_to_dict(f"postgresql://{after_scheme}")
            return {key: str(value) for key, value in parameters.items()}
        except (Error, ValueError):
            pass  # It quotes the URL, so it must not even be the context of ours.
    raise StoreError(
        "The store's URL is malformed, or has a parameter that libpq does not know. Write "
        "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, and percent-encode any "
        "of @ / : ? & = % within a part."
    )


def name_of(parameters: dict[str, str]) -> str:
    """Enough of the URL to tell which store is meant."""
    user = f"{parameters['user']}@" if "user" in parameters else ""
    hosts = parameters.get("host", parameters.get("hostaddr", "")).split(",")
    ports = parameters.get("port", "").split(",")
    places = (
        (f"[{host}]" if ":" in host else host) + (port and f":{port}")
        for host, port in zip(hosts, ports * len(hosts), strict=False)
    )
    return f"postgresql://{user}{','.join(places)}/{parameters.get('dbname', '')}"


def _require_psycopg() -> None:
    try:
        import_module("psycopg")
    except ImportError as error:
        raise StoreError(
            "A PostgreSQL store needs the extra `postgres`. "
            "Run: pip install '.[postgres]' (or 'antiphon[postgres] @ git+URL')"
        ) from error
