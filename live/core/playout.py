"""Where a reply's audio goes: to a real playback, or in a raw session, to the application."""

from collections.abc import Callable
from typing import Protocol

from ..providers.gemini.decode import OUTPUT_RATE


class Speaker(Protocol):
    """The session's side of `antiphon.audio.Playback`."""

    @property
    def written(self) -> int: ...
    @property
    def heard(self) -> int: ...
    @property
    def audible(self) -> bool: ...
    @property
    def underruns(self) -> int: ...
    def write(self, pcm: bytes) -> bool: ...
    def end(self) -> None: ...
    def cut(self) -> None: ...
    def duck(self) -> None: ...
    def restore(self) -> None: ...


class AssumedSpeaker:
    """Takes it that the application plays audio as it arrives, until `finish` says it is done."""

    underruns = 0

    def __init__(self, now: Callable[[], float]) -> None:
        self.written = 0
        self.audible = False
        self._now = now
        self._dry_at = 0.0

    @property
    def heard(self) -> int:
        if not self.audible:
            return self.written
        return self.written - max(1, int((self._dry_at - self._now()) * OUTPUT_RATE))

    def write(self, pcm: bytes) -> bool:
        self._dry_at = max(self._dry_at, self._now()) + len(pcm) / (2 * OUTPUT_RATE)
        self.written += len(pcm) // 2
        self.audible = True
        return True

    def finish(self) -> None:
        self.audible, self._dry_at = False, 0.0

    def cut(self) -> None:
        self.written = self.heard
        self.finish()

    def end(self) -> None:
        """Nothing is held back here."""

    def duck(self) -> None:
        """The application does this, on `playback_ducked`."""

    def restore(self) -> None:
        """The application does this, on `playback_restored`."""
