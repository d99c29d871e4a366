"""Imports run one way, and a session loads only what it uses."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "audio": set(),
    "tools": set(),
    "vad": {"audio"},
    "live": {"vad", "audio", "tools"},
    "server": {"live", "vad", "audio", "tools"},
    "cli": {"server", "live", "vad", "audio", "tools"},
}


def imports_of(path):
    package = ".".join(["antiphon", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    names = {name for path in (ROOT / folder).rglob("*.py") for name in imports_of(path)}
    ours = {name.split(".")[1] for name in names if name.startswith("antiphon.")}
    assert ours - MAY_IMPORT[folder] == {folder}


def test_the_core_does_not_know_the_store_or_recordings():
    subscribers = ("antiphon.live.store", "antiphon.live.recording")
    knowing = {
        path.relative_to(ROOT / "live").parts[0]
        for path in (ROOT / "live").rglob("*.py")
        if any(name.startswith(subscribers) for name in imports_of(path))
    }
    assert knowing == {"__init__.py", "runtime", "store", "recording"}


def test_importing_the_client_loads_nothing_heavy():
    script = "import sys, antiphon.live, antiphon.tools; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    heavy = {"numpy", "pydantic", "sounddevice", "mcp", "textual", "onnxruntime", "rich", "google"}
    assert "antiphon.live" in loaded.split() and not heavy & set(loaded.split())
