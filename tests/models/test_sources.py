import subprocess
import sys

import pytest

from antiphon.models import sources
from support.hub import serving

FETCH = """
import sys
from antiphon.models import sources
source = getattr(sources, sys.argv[1])._replace(package="makers")
print(source.fetch().read_text())
"""


@pytest.fixture(params=["SILERO", "SMART_TURN"])
def name(request):
    return request.param


@pytest.fixture
def hub(name, tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_CACHE", str(tmp_path / "cache"))
    write(tmp_path / "repo" / getattr(sources, name).in_repo, "from the hub")
    with serving(tmp_path / "repo", tmp_path / "hub", monkeypatch) as hub:
        yield hub


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def fetch(name, folder):
    command = [sys.executable, "-c", FETCH, name]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder)


def test_the_makers_package_comes_first_and_is_never_imported(name, hub, tmp_path):
    write(tmp_path / "makers/__init__.py", "raise ImportError('needs torch')")
    write(tmp_path / "makers" / getattr(sources, name).in_package, "from the package")
    assert fetch(name, tmp_path).stdout == "from the package\n"
    assert hub.requests == []


def test_a_package_without_the_file_leaves_it_to_the_hub_which_is_asked_once(name, hub, tmp_path):
    write(tmp_path / "makers/__init__.py", "")
    assert fetch(name, tmp_path).stdout == "from the hub\n"
    hub.requests.clear()
    assert fetch(name, tmp_path).stdout == "from the hub\n"
    assert hub.requests == []


def test_a_repository_without_the_file_is_named(name, hub, tmp_path):
    (hub.folder / getattr(sources, name).in_repo).unlink()
    assert f"ModelError: {getattr(sources, name).repo} has no" in fetch(name, tmp_path).stderr
