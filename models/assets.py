"""How a model reaches the cache: whole, or not at all.

Published weights are converted once, which takes long enough to be interrupted, or to be started by
two processes. So the work is done under a lock in a folder of its own, which is synced and then
renamed. That the final folder exists is then proof enough, and a later run contacts no host.
"""

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from .errors import ModelError

if TYPE_CHECKING:
    from .hub import HubFile

FORMAT = "v1"  # change it whenever a converter's output changes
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
        from filelock import FileLock

        partial = self.folder.with_name(f"{self.name}.partial")
        try:
            partial.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(partial.with_suffix(".lock")):
                if not self.folder.exists():  # another process may have just done it
                    self._build(partial)
        except OSError as error:
            raise ModelError(f"Could not prepare {self.source}: {error}") from error
        return self.folder

    @cached_property
    def hub_files(self) -> "list[HubFile]":
        from . import hub  # slow to load, and a model in the cache does not need it

        return hub.files(str(self.source), self.patterns)

    def _build(self, partial: Path) -> None:
        source = self.source
        if isinstance(source, str):
            from .hub import download

            if not self.hub_files:
                raise ModelError(f"{source} has no {self.patterns[-1]}.")
            # One by one and on this thread, so that an exit stops the download and tidies up.
            paths = [download(source, f.filename, f.commit_hash) for f in self.hub_files]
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


def cache_name(folder: Path) -> str:
    """For a model from a folder. New weights in the same folder are a new model."""
    stamps = [(path, path.stat().st_mtime_ns) for path in sorted(folder.glob("*.safetensors"))]
    return f"{folder.name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]}"
