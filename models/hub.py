"""The model hub's client, made to resume, and with each way in which it can fail put into words.

Its `hf_hub_download` survives a broken connection, but deletes the partial file when it gives up or
is stopped. So the file is kept here, and `http_get`, on which that function rests, fills it. It
gets its real name only once its checksum is right.
"""

import hashlib
import io
import logging
import os
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, nullcontext
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import urlsplit

import httpx2
import huggingface_hub as hub
from huggingface_hub import constants, file_download, utils
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

from .errors import ModelError, is_disk_full
from .progress import say

# A break loses the chunk that was arriving, and progress moves by chunks. The default is 10 MB.
# The client has only this one setting for the whole process. Smaller chunks harm no other download.
constants.DOWNLOAD_CHUNK_SIZE = 256 * 1024


class HubFile(NamedTuple):
    repo: str
    commit: str
    filename: str
    size: int
    sha256: str | None
    """The hub gives it for large files only."""

    @property
    def name(self) -> str:
        return Path(self.filename).name

    def in_hub_cache(self) -> Path | None:
        """Where another program has left it, if one has."""
        path = hub.try_to_load_from_cache(self.repo, self.filename, revision=self.commit)
        return Path(path) if isinstance(path, str) else None

    def read(self) -> bytes:
        """For a small file, which is not kept."""
        if path := self.in_hub_cache():
            return path.read_bytes()
        self._get(content := io.BytesIO(), lambda _: None)
        return content.getvalue()

    def bytes_in(self, folder: Path) -> int:
        """How much of it need not be downloaded again. That is only what can be checked."""
        if (folder / self.name).exists():
            return self.size
        try:
            size = self._incomplete(folder).stat().st_size
        except OSError:
            return 0
        return size if self.sha256 and size <= self.size else 0

    def download(self, folder: Path, advance: Callable[[int], None]) -> None:
        """Fetch the rest of it. The caller keeps other processes out of the folder."""
        if (folder / self.name).exists():
            return
        incomplete = self._incomplete(folder)
        with incomplete.open("a+b") as file:
            file.seek(file.truncate(self.bytes_in(folder)))
            self._get(file, advance)
            file.flush()
            os.fsync(file.fileno())
            file.seek(0)
            intact = (
                not self.sha256 or self.sha256 == hashlib.file_digest(file, "sha256").hexdigest()
            )
        if not intact:
            incomplete.unlink()
            raise ModelError(
                f"Could not download {self.repo}: {self.name} arrived damaged, and has been "
                "deleted. Run again."
            )
        incomplete.rename(folder / self.name)

    def _incomplete(self, folder: Path) -> Path:
        return folder / f"{self.name}.incomplete"

    def _get(self, file: BinaryIO, advance: Callable[[int], None]) -> None:
        counted = file.tell()

        def update(arriving: int) -> None:
            # By the file's position, which goes back if the server will not resume.
            nonlocal counted
            before, counted = counted, file.tell() + max(arriving, 0)
            advance(counted - before)

        def bar(**_: object) -> Any:
            return nullcontext(SimpleNamespace(update=update))

        with _errors(self.repo), _retries_told(self.repo):
            file_download.http_get(  # pyright: ignore[reportUnknownMemberType]
                hub.hf_hub_url(self.repo, self.filename, revision=self.commit),
                file,
                resume_size=counted,
                headers=utils.build_hf_headers(),  # pyright: ignore[reportUnknownMemberType, reportPrivateImportUsage]
                expected_size=self.size,
                tqdm_class=bar,  # pyright: ignore[reportArgumentType]
            )


def files(repo: str, patterns: Sequence[str]) -> list[HubFile]:
    """Those that match, all of the newest commit."""
    with _errors(repo):
        commit = hub.model_info(repo, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT).sha or ""
        if not file_download.REGEX_COMMIT_HASH.fullmatch(commit):  # it will name a folder
            raise ValueError("the hub named no commit")
        return [
            HubFile(repo, commit, file.path, file.size, file.lfs.sha256 if file.lfs else None)
            for file in hub.list_repo_tree(repo, recursive=True, revision=commit)
            if isinstance(file, hub.RepoFile)
            and any(fnmatchcase(file.path, pattern) for pattern in patterns)
        ]


@contextmanager
def _retries_told(repo: str) -> Generator[None]:
    """The client logs two lines for each attempt, which would land in the bar or the live view."""
    thread, told = threading.get_ident(), False

    def keep(record: logging.LogRecord) -> bool:
        nonlocal told
        if record.thread != thread or record.levelno != logging.WARNING:
            return True
        if not told:
            say(f"The connection broke while downloading {repo}. Trying to resume.")
        told = True
        return False

    log = logging.getLogger(file_download.__name__)
    log.addFilter(keep)
    try:
        yield
    finally:
        log.removeFilter(keep)


@contextmanager
def _errors(repo: str) -> Generator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the OS's
        if is_disk_full(error):
            raise  # The caller knows which disk.
        raise ModelError(f"Could not download {repo}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    host = urlsplit(constants.ENDPOINT).hostname
    reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    match error:
        case OfflineModeIsEnabled():
            return "HF_HUB_OFFLINE is set."
        case httpx2.TransportError():
            return (
                f"no connection to {host} ({reason}). Check the network, and run again: what has "
                "arrived is kept."
            )
        case HfHubHTTPError() if (status := error.response.status_code) in (401, 403, 404):
            return f"{host} does not have it, or not for you (HTTP {status}). Check the name."
        case _:
            return f"{reason}. Run again: what has arrived is kept."
