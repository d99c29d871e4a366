"""The page to talk on: its files, and the gateway's end of its socket.

`files.py` serves what is in `web/`. `line.py` carries one call, `requests.py` reads what the page
sends, and `captions.py` chooses what its visitor is told. `docs/reference/page.md` has the
protocol.
"""

from .files import respond
from .line import SOCKET_ROUTE, PageLine

__all__ = ["SOCKET_ROUTE", "PageLine", "respond"]
