import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from antiphon.models.errors import ModelError
from antiphon.server.errors import ServerError
from antiphon.server.local import assets
from support.http_server import http_server
from support.tiny_llama import write_tiny_llama

COMMIT = "a" * 40
INSTALL = """
import time
from antiphon.server.local import assets
time.sleep = lambda seconds: None  # between the hub client's retries
model = assets.chat_model("acme/tiny")
print(model.download_bytes(), model.install())
"""


class Hub:
    def __init__(self, folder):
        self.folder, self.cut, self.requests = folder, False, []

    def __call__(self, request):
        path = request.path.partition("?")[0]
        self.requests.append(path)
        headers = {}
        if "/resolve/" in path:
            body = (self.folder / path.rpartition("/")[2]).read_bytes()
            headers = {"X_Repo_Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}
        elif "/tree/" in path:
            files = [(file.name, file.stat().st_size) for file in self.folder.iterdir()]
            tree = [{"type": "file", "path": n, "size": size, "oid": COMMIT} for n, size in files]
            body = json.dumps(tree).encode()
        else:
            body = json.dumps({"id": "acme/tiny", "sha": COMMIT}).encode()
        request.start(Content_Length=len(body), **headers)
        if request.command == "GET":
            cut = self.cut and path.endswith(".safetensors")
            request.wfile.write(body[:1000] if cut else body)


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_CACHE", str(tmp_path / "cache"))
    write_tiny_llama(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.fixture
def hub(source, tmp_path, monkeypatch):
    hub = Hub(source)
    with http_server(hub) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hub


def install():
    # The hub's client reads its settings when it is imported.
    return subprocess.run([sys.executable, "-c", INSTALL], capture_output=True, text=True)


@pytest.mark.long
def test_a_cut_download_is_made_good_and_a_warm_start_asks_nobody(hub, source, tmp_path):
    hub.cut = True
    assert "Could not download acme/tiny" in install().stderr
    assert not list(tmp_path.glob("cache/**/model.onnx"))

    hub.cut = False
    size, folder = install().stdout.split()
    assert int(size) == (source / "model.safetensors").stat().st_size
    assert list(tmp_path.glob("cache/**/model.onnx"))

    hub.requests.clear()
    assert install().stdout.split() == ["0", folder]
    assert hub.requests == []


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, source):
    write_tiny_llama(source, model_type="qwen3")
    assert "its architecture is qwen3" in install().stderr
    assert not list(source.parent.glob("hub/**/*.safetensors"))


def test_a_cut_conversion_is_never_taken_for_a_model(source):
    model = assets.chat_model(str(source))

    def fill_the_disk(_, target):
        (target / "model.onnx").write_text("half")
        raise OSError("No space left on device")

    with pytest.raises(ModelError, match="No space left"):
        replace(model, convert=fill_the_disk).install()
    assert not model.folder.exists()

    killed = model.folder.with_name(f"{model.name}.partial")
    killed.mkdir()
    (killed / "stale").touch()
    assert "stale" not in [path.name for path in model.install().iterdir()]


def test_two_racing_installs_convert_once(source, capsys):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: assets.chat_model(str(source)).install(), range(2))
    assert first == second
    assert capsys.readouterr().err.count("Preparing") == 1


def test_cut_weights_in_a_folder_are_named(source):
    weights = source / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(ModelError, match=r"model\.safetensors is cut short"):
        assets.chat_model(str(source)).install()


def test_a_folder_without_weights_is_refused(source):
    (source / "model.safetensors").unlink()
    with pytest.raises(ServerError, match=r"has no model\*\.safetensors"):
        assets.chat_model(str(source))


def test_a_path_that_is_not_there_is_not_taken_for_a_hub_id(source):
    with pytest.raises(ServerError, match="neither a folder nor a hub id"):
        assets.chat_model(str(source / "missing"))
