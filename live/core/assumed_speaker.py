"""A raw session's guess at its application's speaker, of which it is told nothing.

It takes it that audio is played as it arrives, and stands still between `playback_paused` and
whatever ends that. The server's own estimate of playback knows of no pause, so it runs ahead by as
long as they have lasted.
"""

from collections.abc import Callable

from .ports import OUTPUT_RATE


class AssumedSpeaker:
    underruns = 0

    def __init__(self, now: Callable[[], float]) -> None:
        self.written = 0
        self.holding = False
        self._now = now
        self._dry_at = 0.0
        self._more_to_come = False
        self._paused_at: float | None = None
        self._delay = 0.0
        """Seconds lost to the pauses that have ended, since the sound began."""

    @property
    def audible(self) -> bool:
        return (
            self._more_to_come or self.holding or (self._dry_at > 0 and self._time < self._dry_at)
        )

    @property
    def heard(self) -> int:
        if not self.audible:
            return self.written
        return self.written - max(1, int((self._dry_at - self._time) * OUTPUT_RATE))

    def write(self, pcm: bytes) -> bool:
        if self._delay and not self.audible:
            self._delay = 0.0
        self._dry_at = max(self._dry_at, self._time) + len(pcm) / (2 * OUTPUT_RATE)
        self.written += len(pcm) // 2
        self._more_to_come, self.holding = True, self._paused_at is not None
        return True

    def finish(self, *, played: bool) -> None:
        """`played`: but for the pauses, everything would have been heard by now."""
        self._more_to_come = False
        if played:
            self._dry_at = min(self._dry_at, self._now() + self._delay)

    def cut(self) -> None:
        self.written = self.heard
        self._more_to_come = self.holding = False
        self._dry_at, self._paused_at = 0.0, None

    def end(self) -> None:
        """Nothing is held back here."""

    def duck(self) -> None:
        """The application does this, on `playback_ducked`."""

    def pause(self) -> None:
        self.holding, self._paused_at = self.audible, self._time

    def restore(self) -> None:
        if self.holding:
            lost = self._now() - self._time
            self._dry_at += lost
            self._delay += lost
        self.holding, self._paused_at = False, None

    @property
    def _time(self) -> float:
        return self._now() if self._paused_at is None else self._paused_at
