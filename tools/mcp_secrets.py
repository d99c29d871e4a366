"""Keeps what lets us into an MCP server out of errors and logs.

A key can stand in a header, a variable, an argument or the URL, and nothing says which value is
one. So all are hidden wherever the SDK, its HTTP client or the server quotes them.
"""

import contextlib
import logging
import re
import traceback
from collections.abc import Generator, Iterable, Iterator
from urllib.parse import quote, unquote, unquote_plus, urlsplit

SHORTEST = 5  # hiding a value of a few letters would garble every word
SHORTEST_IN_PATH = 12  # a shorter step of a URL's path is an ordinary word

# A filter sees only its own logger's records, so each one is named.
_LIBRARY_LOGGERS = (
    "client",
    "httpcore2.http11",
    "httpcore2.http2",
    "httpx2",
    "mcp.client.stdio",
    "mcp.client.streamable_http",
    "mcp.shared.jsonrpc_dispatcher",
)


class Secrets(logging.Filter):
    def __init__(self, values: Iterable[str]) -> None:
        super().__init__()
        parts = {part for value in values for part in _parts(value) if len(part) >= SHORTEST}
        spellings = {spelling for part in parts for spelling in _spellings(part)}
        longest_first = sorted(spellings, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def hide(self, text: str) -> str:
        return self._pattern.sub("[hidden]", text)

    @contextlib.contextmanager
    def hidden_from_logs(self) -> Generator[None]:
        with contextlib.ExitStack() as stack:
            for logger in map(logging.getLogger, _LIBRARY_LOGGERS):
                logger.addFilter(self)
                stack.callback(logger.removeFilter, self)
            yield

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        if record.exc_info and (error := record.exc_info[1]):
            text += "\n" + "".join(traceback.format_exception(error))
        if (hidden := self.hide(text)) != text:
            record.msg, record.args, record.exc_info = hidden, (), None
        return True


def _parts(value: str) -> Iterator[str]:
    """The value, and what may be quoted alone out of `Bearer KEY`, `--key=KEY` or a URL."""
    value = value.strip()
    if "://" in value:
        with contextlib.suppress(ValueError):
            yield from _parts_of_url(value)
    yield from (value, value.rpartition(" ")[2], value.partition("=")[2])


def _parts_of_url(url: str) -> Iterator[str]:
    parts = urlsplit(url)
    yield from (parts.netloc.rpartition("@")[0], parts.password or parts.username or "")
    yield from (step for step in parts.path.split("/") if len(step) >= SHORTEST_IN_PATH)
    for pair in parts.query.split("&"):
        yield from (pair, pair.partition("=")[2])


def _spellings(part: str) -> set[str]:
    escaped = quote(part, safe="", errors="replace")
    return {part, repr(part)[1:-1], escaped, unquote(part), unquote_plus(part)}
