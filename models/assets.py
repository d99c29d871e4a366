"""How a model reaches the cache: whole, or not at all.

Published weights are downloaded and converted once, which takes long enough to be interrupted, or
to be started by two processes. So the work is done under a lock, in two folders beside the final
one. `NAME.download` outlives a break, so that the next run goes on from there. `NAME.partial` takes
the conversion, and is synced and then renamed. That the final folder exists is then proof enough,
and a later run contacts no host.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Generator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from .errors import ModelError, is_disk_full
from .progress import Progress, amount, say

if TYPE_CHECKING:
    from .hub import HubFile

FORMAT = "v1"  # A change refetches every model. One converter's version goes in its asset's name.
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
        """What is still to come."""
        return sum(file.size - file.bytes_in(self._downloads) for file in self._wanted())

    def download(self) -> None:
        """The part of `install` that leaves the processor to others."""
        with self._locked():
            self._download()

    def install(self) -> Path:
        """The converted model's folder. It comes into being by a rename, so it is never partial."""
        if not self.folder.exists():
            with self._locked():
                if not self.folder.exists():  # another process may have just done it
                    self._download()
                    self._build()
        return self.folder

    @cached_property
    def hub_files(self) -> "list[HubFile]":
        from . import hub  # slow to load, and a model in the cache does not need it

        return hub.files(str(self.source), self.patterns)

    @property
    def _downloads(self) -> Path:
        """By commit, so that two revisions are never spliced."""
        return self._beside("download") / self.hub_files[0].commit

    def _beside(self, suffix: str) -> Path:
        return self.folder.with_name(f"{self.name}.{suffix}")

    def _wanted(self) -> "list[HubFile]":
        if self.folder.exists() or isinstance(self.source, Path):
            return []
        if not self.hub_files:
            raise ModelError(f"{self.source} has no {self.patterns[-1]}.")
        return [] if all(file.in_hub_cache() for file in self.hub_files) else self.hub_files

    @property
    def _published(self) -> Path:
        """The folder of the files as they were published."""
        if isinstance(self.source, Path):
            return self.source
        path = None if self._wanted() else self.hub_files[0].in_hub_cache()
        return path.parent if path else self._downloads

    def _download(self) -> None:
        if not (files := self._wanted()):
            return
        self._downloads.mkdir(parents=True, exist_ok=True)
        for older in set(self._downloads.parent.iterdir()) - {self._downloads}:
            shutil.rmtree(older, ignore_errors=True)
        total, missing = sum(file.size for file in files), self.download_bytes()
        if (free := shutil.disk_usage(self._downloads).free) < missing:
            raise self._no_room(f"has {amount(free)} free, and {amount(missing)} are to come")
        progress = Progress(str(self.source), total, total - missing)
        with progress if missing else nullcontext():  # a file may lack only its check
            for file in files:  # One by one and on this thread, so that an exit stops them.
                file.download(self._downloads, progress.add)

    def _build(self) -> None:
        say(f"Preparing {self.source} (only this once).")
        partial = self._beside("partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            self.convert(self._published, partial)
            for path in partial.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(self._beside("download"), ignore_errors=True)

    @contextmanager
    def _locked(self) -> Generator[None]:
        from filelock import FileLock, Timeout

        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self._beside("lock"))
            try:
                held = lock.acquire(blocking=False)
            except Timeout:
                say(f"Waiting for {self.source}, which is already being fetched.")
                held = lock.acquire()
            with held:
                yield
        except OSError as error:
            if is_disk_full(error):
                raise self._no_room("is full") from error
            raise ModelError(f"Could not prepare {self.source}: {error}") from error

    def _no_room(self, state: str) -> ModelError:
        return ModelError(
            f"No room for {self.source}: the disk that holds {self.folder.parent} {state}. Free "
            "some space and run again, or set ANTIPHON_CACHE to a folder on another disk."
        )


def cache_name(folder: Path) -> str:
    """For a model from a folder. New weights in the same folder are a new model."""
    stamps = [(path, path.stat().st_mtime_ns) for path in sorted(folder.glob("*.safetensors"))]
    return f"{folder.name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]}"
