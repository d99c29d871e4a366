"""Where the local server's chat models come from, and which of them can run here."""

import json
from pathlib import Path

from ...models.assets import HUB_ID, Asset, cache_name
from ...models.hub import download
from ..errors import ServerError
from . import convert_llama

CHAT_FILES = ("config.json", "tokenizer.json", "model*.safetensors")


def chat_model(name: str) -> Asset:
    """A folder or a hub id. One that cannot run here is refused before its weights are fetched."""
    folder = Path(name).expanduser().resolve()
    if folder.is_dir():
        _check_files(name, [path.name for path in folder.iterdir()])
        _check_model(name, folder)
        return Asset(cache_name(folder), folder, CHAT_FILES, convert_llama.convert)
    if not HUB_ID.fullmatch(name):
        raise ServerError(f"{name} is neither a folder nor a hub id. For Ollama, add a chat URL.")
    asset = Asset(name.replace("/", "--"), name, CHAT_FILES, convert_llama.convert)
    if not asset.folder.is_dir():
        files = asset.hub_files
        _check_files(name, [file.filename for file in files])
        download(name, "tokenizer.json", files[0].commit_hash)
        _check_model(name, download(name, "config.json", files[0].commit_hash).parent)
    return asset


def _check_files(name: str, files: list[str]) -> None:
    for pattern in CHAT_FILES:
        if not any(Path(file).match(pattern) for file in files):
            raise _refusal(name, f"it has no {pattern}")


def _check_model(name: str, folder: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    if reason := convert_llama.objection(config):
        raise _refusal(name, reason)
    if b"<|im_start|>" not in (folder / "tokenizer.json").read_bytes():
        raise _refusal(name, "it does not use the ChatML template")


def _refusal(name: str, reason: str) -> ServerError:
    return ServerError(
        f"{name} cannot run here: {reason}. Name a model of SmolLM2's kind, or serve this one "
        "with Ollama or the like and pass its address as the chat URL."
    )
