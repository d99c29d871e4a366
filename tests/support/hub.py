"""A model hub on loopback, whose every repository holds one folder's files."""

import hashlib
import json
from contextlib import contextmanager

from .http_server import http_server

COMMIT = "a" * 40


class Hub:
    def __init__(self, folder):
        self.folder, self.cut, self.requests = folder, False, []

    def __call__(self, request):
        path = request.path.partition("?")[0]
        self.requests.append(path)
        headers = {}
        if "/resolve/" in path:
            body = (self.folder / path.partition("/resolve/")[2].partition("/")[2]).read_bytes()
            headers = {"X_Repo_Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
        elif "/tree/" in path:
            paths = [file for file in self.folder.rglob("*") if file.is_file()]
            files = [(p.relative_to(self.folder).as_posix(), p.stat().st_size) for p in paths]
            tree = [{"type": "file", "path": n, "size": size, "oid": COMMIT} for n, size in files]
            body = json.dumps(tree).encode()
        else:
            body = json.dumps({"id": "acme/tiny", "sha": COMMIT}).encode()
        request.start(Content_Length=len(body), **headers)
        if request.command == "GET":
            cut = self.cut and path.endswith(".safetensors")
            request.wfile.write(body[:1000] if cut else body)


@contextmanager
def serving(folder, cache, monkeypatch):
    """For child processes only, since the hub's client reads its settings when it is imported."""
    hub = Hub(folder)
    with http_server(hub) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_CACHE", str(cache))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hub
