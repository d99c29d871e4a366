"""A receiver of OTLP over HTTP on loopback, and the manual's way to export to one."""

import contextlib
from collections import defaultdict

from .http_server import http_server
from .manual import programs


@contextlib.contextmanager
def receiver(status=200):
    """Yield its URL, and all that has been posted to each path."""
    bodies = defaultdict(bytes)

    def respond(request):
        # Messages of one type, end to end, decode as one with all of their entries.
        bodies[request.path] += request.rfile.read(int(request.headers["Content-Length"]))
        request.start(status, Content_Length=0)

    with http_server(respond) as url:
        yield url, bodies


def manuals_setup():
    """Run it only with OTEL_EXPORTER_OTLP_ENDPOINT set to a `receiver`."""
    return programs("docs/reference/tracing.md")["providers.py"]
