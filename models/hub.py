"""The model hub's client, with every way in which it can fail as one error."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.utils.tqdm import disable_progress_bars

from .errors import ModelError

HubFile = hub.DryRunFileInfo


def files(repo: str, patterns: Sequence[str]) -> list[HubFile]:
    with _errors(repo), disable_progress_bars():
        return hub.snapshot_download(repo, allow_patterns=list(patterns), dry_run=True)  # pyright: ignore[reportUnknownMemberType]


def download(repo: str, filename: str, revision: str) -> Path:
    with _errors(repo):
        return Path(hub.hf_hub_download(repo, filename, revision=revision))  # pyright: ignore[reportUnknownMemberType]


@contextmanager
def _errors(repo: str) -> Generator[None]:
    try:
        yield
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the OS's
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise ModelError(
            f"Could not download {repo}: {reason} (check the name and the network, then run again)."
        ) from error
