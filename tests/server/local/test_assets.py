import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from antiphon.models.errors import ModelError
from antiphon.server.errors import ServerError
from antiphon.server.local import assets
from support.hub import serving
from support.tiny_llama import write_tiny_llama

CUT_OFF = ("model.safetensors", "tokenizer.json")
INSTALL = """
import time
from antiphon.server.local import assets
time.sleep = lambda seconds: None  # between the hub client's retries
model = assets.chat_model("acme/tiny")
print(model.download_bytes(), model.install())
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_CACHE", str(tmp_path / "cache"))
    write_tiny_llama(tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.fixture
def hub(source, tmp_path, monkeypatch):
    with serving(source, tmp_path / "hub", monkeypatch) as hub:
        yield hub


def install():
    return subprocess.run([sys.executable, "-c", INSTALL], capture_output=True, text=True)


@pytest.mark.long
def test_a_cut_download_is_made_good_and_a_warm_start_asks_nobody(hub, source, tmp_path):
    hub.breaks = [1000] * 6
    assert "Could not download acme/tiny" in install().stderr
    assert not list(tmp_path.glob("cache/**/model.onnx"))

    size, folder = install().stdout.split()
    assert int(size) == sum((source / name).stat().st_size for name in CUT_OFF)
    assert list(tmp_path.glob("cache/**/model.onnx"))

    hub.requests.clear()
    assert install().stdout.split() == ["0", folder]
    assert hub.requests == []


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, source):
    write_tiny_llama(source, model_type="qwen3")
    assert "its architecture is qwen3" in install().stderr
    assert hub.starts == []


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
