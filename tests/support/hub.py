"""A model hub on loopback, whose every repository holds one folder's files."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress

from huggingface_hub import constants
from huggingface_hub.hf_api import api

from .http_server import http_server

WEIGHTS = ".safetensors"


class Hub:
    def __init__(self, folder):
        self.folder, self.commit, self.requests = folder, "a" * 40, []
        self.starts = []
        """Where each request for weights asked them to begin."""
        self.breaks = []
        """For each of the next requests for weights, the bytes after which it is cut."""
        self.may_break = threading.Event()
        """While this is clear, such a request stalls there instead."""
        self.may_break.set()
        self.resumes, self.damages, self.status = True, False, 200

    def __call__(self, request):
        path = request.path.partition("?")[0]
        self.requests.append(path)
        if self.status != 200:
            request.start(self.status, Content_Length=0)
        elif "/resolve/" in path:  # The real one, too, sends a client elsewhere for the bytes.
            name = path.partition("/resolve/")[2].partition("/")[2]
            request.start(302, Location=f"/files/{name}", Content_Length=0)
        elif path.startswith("/files/"):
            self._send_file(request, self.folder / path.removeprefix("/files/"))
        else:
            answer = self._tree() if "/tree/" in path else {"id": "acme/tiny", "sha": self.commit}
            body = json.dumps(answer).encode()
            request.start(Content_Length=len(body))
            request.wfile.write(body)

    def _tree(self):
        return [self._entry(path) for path in sorted(self.folder.rglob("*")) if path.is_file()]

    def _entry(self, path):
        name, size = path.relative_to(self.folder).as_posix(), path.stat().st_size
        entry = {"type": "file", "path": name, "size": size, "oid": self.commit}
        if path.suffix == WEIGHTS:
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            entry["lfs"] = {"oid": digest, "size": size, "pointerSize": 134}
        return entry

    def _send_file(self, request, path):
        body, cut = path.read_bytes(), None
        start = int(request.headers.get("Range", "0").removeprefix("bytes=").rstrip("-"))
        if path.suffix == WEIGHTS:
            self.starts.append(start)
            cut = self.breaks.pop(0) if self.breaks else None
            body = body[::-1] if self.damages else body
        if start and self.resumes:
            span, body = f"bytes {start}-{len(body) - 1}/{len(body)}", body[start:]
            request.start(206, Content_Length=len(body), Content_Range=span)
        else:
            request.start(Content_Length=len(body))
        with suppress(ConnectionError):  # The client has been stopped.
            request.wfile.write(body[:cut])
        if cut is not None:
            self.may_break.wait()


@contextmanager
def serving(folder, cache, monkeypatch):
    """For child processes and for this one, whose hub client has already read its settings."""
    hub = Hub(folder)
    with http_server(hub) as url:
        monkeypatch.setenv("HF_HUB_CACHE", str(cache))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        point_at(url, monkeypatch)
        try:
            yield hub
        finally:
            hub.may_break.set()


def point_at(url, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", url)
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(api, "endpoint", url)
