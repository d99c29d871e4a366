"""One connection to the server, on which neither end waits for the other without a deadline.

TCP can take many minutes to notice that the other end has gone, and never notices one that is only
frozen. So we give up on a server that is silent, and have the server give up on us.
"""

import selectors
import time
from functools import lru_cache
from typing import Any, LiteralString, TypeVar, cast

import psycopg
from psycopg.abc import PQGen

from ...errors import StoreError
from ..engine import Unreachable
from .url import name_of

ANSWER_SECONDS = 5.0
"""For a connection, and for each statement."""

_SETTINGS = {
    "search_path": "antiphon",
    "default_transaction_isolation": "read committed",
    "extra_float_digits": "3",
    "jit": "off",  # compiling the listing takes longer than running it
    "lock_timeout": "1s",
    # These free the locks of a process that froze, and of a computer that is lost.
    "idle_in_transaction_session_timeout": "8s",
    "tcp_keepalives_idle": "10",
    "tcp_keepalives_interval": "2",
    "tcp_keepalives_count": "3",
}
_DURABLE = (
    "SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)

T = TypeVar("T")


class Locked(StoreError):
    """Another transaction has what a statement needs."""


class _Impatient(psycopg.Connection[Any]):
    seconds = ANSWER_SECONDS

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        """psycopg gives a statement no deadline. Its steps wait for events of `selectors`."""
        deadline = time.monotonic() + self.seconds
        try:
            wanted = next(gen)
            while True:
                with selectors.DefaultSelector() as selector:
                    selector.register(self.fileno(), wanted)
                    if not (ready := selector.select(deadline - time.monotonic())):
                        raise TimeoutError
                wanted = gen.send(ready[0][1])
        except StopIteration as done:
            return done.value


class Connection:
    """A `Database`, once the caller has begun a transaction. Any failure closes it."""

    def __init__(self, parameters: dict[str, str]) -> None:
        self._store = name_of(parameters)
        self._server = self._connect(parameters)
        settings = {**_SETTINGS, "statement_timeout": _milliseconds(ANSWER_SECONDS)}
        calls = ", ".join(["set_config(?, ?, false)"] * len(settings))
        self.run(f"SELECT {calls}", *(part for setting in settings.items() for part in setting))
        self.run(_DURABLE)

    @property
    def closed(self) -> bool:
        return self._server.closed

    def run(self, statement: str, *values: object) -> list[Any]:
        try:
            cursor = self._server.execute(_translated(statement), values or None)
            return cursor.fetchall() if cursor.description else []
        except TimeoutError:
            kind, cause = Unreachable, f"no answer in {self._server.seconds:g} s"
        except (psycopg.Error, OSError) as error:
            kind = Locked if isinstance(error, psycopg.errors.LockNotAvailable) else StoreError
            cause = _cause_of(error)
        self.close()
        raise kind(self._unusable(cause))

    def allow(self, seconds: float) -> None:
        """More time for each step of this transaction."""
        self._server.seconds = seconds
        for name in ("statement_timeout", "idle_in_transaction_session_timeout"):
            self.run("SELECT set_config(?, ?, true)", name, _milliseconds(seconds))

    def end(self, how: str) -> None:
        """`how` is COMMIT or ROLLBACK."""
        self._server.seconds = ANSWER_SECONDS
        self.run(how)

    def close(self) -> None:
        self._server.close()

    def _connect(self, parameters: dict[str, str]) -> _Impatient:
        options: dict[str, Any] = {
            "connect_timeout": round(ANSWER_SECONDS),
            "fallback_application_name": "antiphon",
            **parameters,
            "client_encoding": "UTF8",
        }
        try:
            server = _Impatient.connect(autocommit=True, **options)
        except (psycopg.Error, UnicodeError) as error:
            cause = _cause_of(error)  # The error itself holds the password, so it is not chained.
        else:
            server.seconds = ANSWER_SECONDS
            return server
        raise Unreachable(self._unusable(cause))

    def _unusable(self, cause: str) -> str:
        return f"The store {self._store} cannot be used: {cause}."


@lru_cache(256)
def _translated(statement: str) -> LiteralString:
    ours = statement.replace("?", "%s").replace("{", "key_of(").replace("}", ")")
    return cast("LiteralString", ours)


def _cause_of(error: Exception) -> str:
    """The first line only: the rest may quote a row."""
    return (str(error) or type(error).__name__).partition("\n")[0].rstrip(".")


def _milliseconds(seconds: float) -> str:
    return str(round(seconds * 1000))
