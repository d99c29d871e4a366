"""Where each model comes from, and how it reaches the cache whole or not at all.

Published weights are converted once, which takes long enough to be interrupted, or to be started by
two processes. So the work is done under a lock in a folder of its own, which is synced and then
renamed. That the final folder exists is then proof enough, and a later run contacts no host.
"""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import huggingface_hub as hub
from filelock import FileLock
from huggingface_hub.utils.tqdm import disable_progress_bars
from platformdirs import user_cache_path

from ..errors import ServerError
from . import convert_llama, convert_whisper

FORMAT = "v1"  # change it whenever a converter's output changes
CHAT_FILES = ("config.json", "tokenizer.json", "model*.safetensors")
HUB_ID = re.compile(r"\w[\w.-]*/[\w.-]+")


@dataclass(frozen=True)
class Asset:
    name: str
    source: str | Path
    """A hub id, or a folder."""
    patterns: tuple[str, ...]
    convert: Callable[[Path, Path], None]

    @property
    def folder(self) -> Path:
        cache = os.environ.get("ANTIPHON_CACHE") or user_cache_path("antiphon", appauthor=False)
        return Path(cache, "models", FORMAT, self.name)

    def download_bytes(self) -> int:
        if self.folder.exists() or isinstance(self.source, Path):
            return 0
        return sum(file.file_size or 0 for file in self.hub_files if file.will_download)

    def install(self) -> Path:
        """The converted model's folder. It comes into being by a rename, so it is never partial."""
        if self.folder.exists():
            return self.folder
        partial = self.folder.with_name(f"{self.name}.partial")
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(partial.with_suffix(".lock")):
                if not self.folder.exists():  # another process may have just done it
                    self._build(partial)
        except OSError as error:
            raise ServerError(f"Could not prepare {self.source}: {error}") from error
        return self.folder

    @cached_property
    def hub_files(self) -> list[hub.DryRunFileInfo]:
        with _hub_errors(self.source), disable_progress_bars():
            return hub.snapshot_download(  # pyright: ignore[reportUnknownMemberType]
                str(self.source), allow_patterns=list(self.patterns), dry_run=True
            )

    def _build(self, partial: Path) -> None:
        source = self.source
        if isinstance(source, str):
            # One by one and on this thread, so that an exit stops the download and tidies up.
            paths = [_download(source, f.filename, f.commit_hash) for f in self.hub_files]
            source = paths[0].parent
        print(f"Preparing {self.source} (only this once).", file=sys.stderr)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            self.convert(source, partial)
            for path in partial.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def voice(speaker: str) -> Asset:
    name = f"en_US-{speaker}-medium"

    def copy(source: Path, target: Path) -> None:
        shutil.copyfile(source / f"{name}.onnx", target / "voice.onnx")
        shutil.copyfile(source / f"{name}.onnx.json", target / "voice.json")

    return Asset(name, "rhasspy/piper-voices", (f"en/en_US/{speaker}/medium/{name}.onnx*",), copy)


def whisper() -> Asset:
    files = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
    return Asset("whisper-base", "openai/whisper-base", files, convert_whisper.convert)


def chat_model(name: str) -> Asset:
    """A folder or a hub id. One that cannot run here is refused before its weights are fetched."""
    folder = Path(name).expanduser().resolve()
    if folder.is_dir():
        _check_files(name, [path.name for path in folder.iterdir()])
        _check_model(name, folder)
        # New weights in the same folder are a new model.
        stamps = [(path, path.stat().st_mtime_ns) for path in sorted(folder.glob("*.safetensors"))]
        digest = hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]
        return Asset(f"{folder.name}-{digest}", folder, CHAT_FILES, convert_llama.convert)
    if not HUB_ID.fullmatch(name):
        raise ServerError(f"{name} is neither a folder nor a hub id. For Ollama, add a chat URL.")
    asset = Asset(name.replace("/", "--"), name, CHAT_FILES, convert_llama.convert)
    if not asset.folder.is_dir():
        files = asset.hub_files
        _check_files(name, [file.filename for file in files])
        _download(name, "tokenizer.json", files[0].commit_hash)
        _check_model(name, _download(name, "config.json", files[0].commit_hash).parent)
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


def _download(repo: str, filename: str, revision: str) -> Path:
    with _hub_errors(repo):
        return Path(hub.hf_hub_download(repo, filename, revision=revision))  # pyright: ignore[reportUnknownMemberType]


@contextmanager
def _hub_errors(repo: object) -> Generator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the OS's
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ServerError(
            f"Could not download {repo}: {reason} (check the name and the network, then run again)."
        ) from error
