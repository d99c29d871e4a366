import errno
import os
import random
import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from queue import SimpleQueue
from types import SimpleNamespace

import pytest
from filelock import FileLock
from huggingface_hub import constants, file_download

from antiphon.models import progress
from antiphon.models.assets import Asset
from antiphon.models.errors import ModelError
from antiphon.models.hub import HubFile
from support.command import python
from support.hub import point_at, serving

CHUNK = 256 * 1024
WEIGHTS = random.Random(0).randbytes(4 * CHUNK)
GIVES_UP = [CHUNK] + [0] * 5
INSTALL = """
from antiphon.models import progress
from antiphon.models.assets import Asset
add = progress.Progress.add
def tell(self, size):
    add(self, size)
    print(self.done)
progress.Progress.add = tell
Asset("tiny", "acme/tiny", ("*.safetensors",), None).install()
"""


def copy(source, target):
    shutil.copyfile(source / "model.safetensors", target / "model")


def asset():
    """Anew, as the next run would make it."""
    return Asset("tiny", "acme/tiny", ("*.safetensors",), copy)


def installed():
    return (asset().install() / "model").read_bytes()


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(file_download, "time", SimpleNamespace(sleep=lambda _: None))
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/model.safetensors").write_bytes(WEIGHTS)
    with serving(tmp_path / "repo", tmp_path / "hub", monkeypatch) as hub:
        yield hub


def break_off(hub):
    hub.breaks = GIVES_UP.copy()
    with pytest.raises(ModelError, match=r"no connection to 127\.0\.0\.1"):
        asset().install()
    hub.starts.clear()


def test_a_broken_connection_is_resumed_within_the_run(hub, capsys, caplog):
    hub.breaks = [CHUNK, CHUNK + 100]
    assert installed() == WEIGHTS
    assert hub.starts == [0, CHUNK, 2 * CHUNK]
    out, err = capsys.readouterr()
    assert (out, err.count("The connection broke"), caplog.text) == ("", 1, "")


def test_the_next_run_asks_only_for_the_rest(hub, capsys):
    break_off(hub)
    assert not asset().folder.exists()
    assert asset().download_bytes() == 3 * CHUNK
    assert installed() == WEIGHTS
    assert hub.starts == [CHUNK]
    assert "Resuming the download of acme/tiny at 262 kB of 1 MB." in capsys.readouterr().err


@pytest.mark.long
@pytest.mark.parametrize("end", [signal.SIGINT, signal.SIGKILL])
async def test_a_process_that_is_stopped_leaves_a_download_that_resumes(hub, end):
    hub.breaks = [2 * CHUNK]
    hub.may_break.clear()
    async with python("-c", INSTALL, cold=True) as child:
        await child.expect(str(2 * CHUNK))
        await child.finish(end)
    assert installed() == WEIGHTS
    assert hub.starts[1] in (CHUNK, 2 * CHUNK)  # A chunk is counted just before it is written.


def test_a_server_that_will_not_resume_is_not_spliced_or_counted_twice(hub, tmp_path):
    hub.breaks, hub.resumes, counted = [2 * CHUNK], False, []
    (file,) = asset().hub_files
    file.download(tmp_path, counted.append)
    assert (tmp_path / "model.safetensors").read_bytes() == WEIGHTS
    assert sum(counted) == len(WEIGHTS)


def test_half_of_an_older_revision_is_not_resumed(hub):
    break_off(hub)
    hub.commit = "b" * 40
    (hub.folder / "model.safetensors").write_bytes(WEIGHTS[::-1])
    assert installed() == WEIGHTS[::-1]
    assert hub.starts == [0]


def test_half_of_an_older_revision_takes_no_room_from_the_new(hub):
    break_off(hub)
    hub.commit = "b" * 40
    (newer := asset()).download()
    assert [each.name for each in newer.folder.parent.glob("*.download/*")] == [hub.commit]


def test_a_damaged_file_is_never_converted_and_is_fetched_anew(hub):
    break_off(hub)
    hub.damages = True
    with pytest.raises(ModelError, match=r"model\.safetensors arrived damaged"):
        asset().install()
    hub.damages = False
    assert installed() == WEIGHTS
    assert hub.starts == [CHUNK, 0]


def test_half_a_file_with_no_checksum_is_begun_again(tmp_path):
    (tmp_path / "model.safetensors.incomplete").write_bytes(bytes(100))
    file = HubFile("acme/tiny", "a" * 40, "model.safetensors", len(WEIGHTS), None)
    file.download(tmp_path, lambda _: None)
    assert (tmp_path / "model.safetensors").read_bytes() == WEIGHTS


def test_a_download_is_kept_until_it_has_been_converted_and_no_longer(hub, tmp_path):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(ModelError, match="is full"):
        replace(asset(), convert=fill_the_disk).install()
    assert installed() == WEIGHTS
    assert hub.starts == [0]
    assert not list(tmp_path.glob("cache/**/*.safetensors*"))


def test_what_the_hubs_own_cache_holds_is_used_and_left_there(hub, tmp_path):
    snapshot = tmp_path / "hub/models--acme--tiny/snapshots" / hub.commit
    shutil.copytree(hub.folder, snapshot)
    assert asset().download_bytes() == 0
    assert installed() == WEIGHTS
    assert hub.starts == []
    assert (snapshot / "model.safetensors").exists()


def test_a_wait_for_another_download_is_explained():
    asset().folder.parent.mkdir(parents=True)
    lines = SimpleQueue()
    with progress.told_to(lines.put), ThreadPoolExecutor() as pool:
        with FileLock(asset().folder.with_name("tiny.lock")):
            result = pool.submit(installed)
            assert lines.get(timeout=60).startswith("Waiting for acme/tiny")
        assert result.result() == WEIGHTS


def test_a_disk_with_too_little_room_is_named_before_the_download(hub, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5000))
    with pytest.raises(ModelError, match=r"disk that holds .*cache.* has 5 kB free, and 1 MB are"):
        asset().install()
    assert hub.starts == []


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_disk_that_fills_meanwhile_is_not_blamed_on_the_network(monkeypatch):
    get = HubFile._get
    with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        monkeypatch.setattr(HubFile, "_get", lambda self, _, advance: get(self, full, advance))
        with pytest.raises(ModelError, match=r"No room for acme/tiny: .* is full.*ANTIPHON_CACHE"):
            asset().install()


def test_no_network_is_named(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        point_at(f"http://127.0.0.1:{deaf.getsockname()[1]}", monkeypatch)
        with pytest.raises(ModelError, match=r"no connection to 127\.0\.0\.1 \(.*refused"):
            asset().install()


def test_offline_mode_is_named(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="HF_HUB_OFFLINE is set"):
        asset().install()


def test_a_name_that_the_hub_does_not_know_is_not_blamed_on_the_network(hub):
    hub.status = 404
    with pytest.raises(ModelError, match=r"does not have it.*HTTP 404"):
        asset().install()


def test_the_hub_cannot_choose_where_files_go(hub):
    hub.commit = "../../elsewhere"
    with pytest.raises(ModelError, match="named no commit"):
        asset().install()
