"""One virtual environment for each client, under `.bench/`, with its bytecode compiled."""

import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

from ..rig.trial import ROOT

HOME = ROOT / ".bench"
PEERS = {
    "floor": ["websockets==17.4"],
    "genai": ["google-genai==3.12.0"],
    "livekit": ["livekit-agents==1.8.10", "livekit-plugins-google==1.8.9"],
    "pipecat": ["pipecat-ai[google]==1.15.0"],
    "openai": ["openai[realtime]==3.77.0"],
    "agents": ["openai-agents==0.30.0", "openai[realtime]==3.77.0"],
}


def python(client):
    return HOME / client / "bin" / "python"


def prepare(clients):
    for peer, requirements in PEERS.items():
        if peer in clients:
            install(peer, *requirements)
    # Afresh each time, so that a dependency that has been dropped is not counted.
    _run("uv", "venv", "--clear", "--python", sys.executable, HOME / "antiphon")
    with tempfile.TemporaryDirectory() as folder:
        _run("build", "--no-isolation", "--outdir", folder, ROOT)
        install("antiphon", "--only-binary", ":all:", *Path(folder).glob("*.whl"))


def installed_megabytes(client):
    """Without bytecode, which depends on the installer."""
    folders = [str(folder) for folder in (HOME / client).glob("lib/*/site-packages")]
    files = (file.locate() for package in distributions(path=folders) for file in package.files)
    return sum(file.stat().st_size for file in files if file.suffix != ".pyc") / 2**20


def install(client, *arguments):
    print(f"Preparing the environment of {client}", flush=True)
    if not python(client).exists():
        _run("uv", "venv", "--python", sys.executable, HOME / client)
    _run("uv", "pip", "install", "--python", python(client), "--compile-bytecode", *arguments)


def _run(module, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", module, *arguments], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
