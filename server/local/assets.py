"""Where the local server's chat models come from, and which of them can run here."""

import json
from collections.abc import Callable
from pathlib import Path

from ...models.assets import HUB_ID, Asset, cache_name
from ..errors import ServerError
from . import convert_llama

RECOGNISER = "openai/whisper-base"
CHAT_FILES = ("config.json", "tokenizer.json", "model*.safetensors")


def chat_model(name: str) -> Asset:
    """A folder or a hub id. One that cannot run here is refused before its weights are fetched."""
    folder = Path(name).expanduser().resolve()
    if folder.is_dir():
        _check_files(name, [path.name for path in folder.iterdir()])
        _check_model(name, lambda file: (folder / file).read_bytes())
        return _converted(cache_name(folder), folder)
    if not HUB_ID.fullmatch(name):
        raise ServerError(f"{name} is neither a folder nor a hub id. For Ollama, add a chat URL.")
    asset = _converted(name.replace("/", "--"), name)
    if not asset.folder.is_dir():
        files = {file.filename: file for file in asset.hub_files}
        _check_files(name, list(files))
        _check_model(name, lambda file: files[file].read())
    return asset


def _converted(name: str, source: str | Path) -> Asset:
    return Asset(f"{name}-{convert_llama.FORMAT}", source, CHAT_FILES, convert_llama.convert)


def _check_files(name: str, files: list[str]) -> None:
    for pattern in CHAT_FILES:
        if not any(Path(file).match(pattern) for file in files):
            raise _refusal(name, f"it has no {pattern}")


def _check_model(name: str, read: Callable[[str], bytes]) -> None:
    if reason := convert_llama.objection(json.loads(read("config.json"))):
        raise _refusal(name, reason)
    if b"<|im_start|>" not in read("tokenizer.json"):
        raise _refusal(name, "it does not use the ChatML template")


def _refusal(name: str, reason: str) -> ServerError:
    return ServerError(
        f"{name} cannot run here: {reason}. Name a model of SmolLM2's kind, or serve this one "
        "with Ollama or the like and pass its address as the chat URL."
    )
