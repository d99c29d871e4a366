"""The model's voice on its way to a speaker: what is queued, how loud, and how much was heard.

Playback has no clock but the speaker's, which pulls blocks at its own pace. Each pull moves an
immutable cursor on, and only counts once the speaker says that it has been heard. So a speaker
may pull far ahead, to ride out a busy event loop, and still rewind to act on a cut at once.

A pause stops in the middle of a word, so the reply resumes from a little earlier. The cursor then
goes back, but what counts as heard does not.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .samples import SPEAKER_RATE, Samples, from_pcm16, silence

MAX_QUEUED_SECONDS = 600
DUCK_GAIN = 0.25

_MS = SPEAKER_RATE // 1000
_FADE = 10 * _MS
_PREBUFFER_MARGIN = 20 * _MS
_MAX_PREBUFFER = 300 * _MS
_LONGEST_AUDIBLE_GAP = 1000 * _MS
_LEAST_REPEATED, _MOST_REPEATED = 150 * _MS, 400 * _MS


class _Cursor(NamedTuple):
    """Where the speaker stands after a pull."""

    position: int
    gain: float = 0.0
    flowing: bool = False  # the next block follows on without prebuffering
    waited: int = 0  # silence played while sound was held in the prebuffer
    gap: int | None = None  # silence played since an unfinished reply ran dry
    held: bool = False  # it has faded out for a pause
    repeating: int = 0  # how far it is behind the furthest that it has been

    @property
    def furthest(self) -> int:
        return self.position + self.repeating

    @property
    def set_back(self) -> bool:
        return self.held or self.repeating > 0


class _Pull(NamedTuple):
    size: int
    before: _Cursor
    after: _Cursor


class Playback:
    """A queue of 24 kHz speech between a session and a speaker. Use it on the event loop only.

    `on_change` is called when `audible` or `holding` flips by itself, or the last queued sample
    has been heard.
    """

    def __init__(self, on_change: Callable[[], None]) -> None:
        self.on_cut: Callable[[], object] = lambda: None
        """For the speaker to set: sound was cut, so whatever it has buffered should go."""
        self.on_stale: Callable[[], object] = lambda: None
        """For the speaker to set: its latest pulls would now come out differently."""

        self._on_change = on_change
        self._pcm = bytearray()
        # Positions count samples, those of a cut's fade included: `_skipped` takes them out.
        self._start = self._end = self._heard = self._cut_at = self._skipped = 0
        self._reply_starts: deque[int] = deque()
        self._cursor = _Cursor(0)
        self._unheard: deque[_Pull] = deque()
        self._unheard_count = 0
        self._gain = 1.0
        self._ended = True
        self._audible = self._paused = self._holding = False
        self._prebuffer = 0
        self._underruns = 0

    @property
    def written(self) -> int:
        """Samples written so far, less those that were cut."""
        return self._end - self._skipped

    @property
    def heard(self) -> int:
        """How many of the written samples have left the speaker."""
        return self._heard - self._skipped

    @property
    def audible(self) -> bool:
        """Whether a reply is sounding. It stays true across a pause, or a gap of up to a second."""
        return self._audible

    @property
    def paused(self) -> bool:
        return self._paused

    @property
    def holding(self) -> bool:
        """Whether an audible reply is paused, or has yet to come back to where it was paused."""
        return self._holding and self._audible

    @property
    def underruns(self) -> int:
        """How often a reply has had a gap because its sound came late."""
        return self._underruns

    # The session's side

    def write(self, pcm: bytes) -> bool:
        """Queue mono PCM16. False if it was refused, as more than ten minutes would be waiting."""
        count = len(pcm) // 2
        if self._end - self._heard + count > MAX_QUEUED_SECONDS * SPEAKER_RATE:
            return False
        starved = not (self._paused or (self._cursor.flowing and self.has(0)))
        if self._ended and count:
            self._reply_starts.append(self._end)
        self._pcm += pcm[: 2 * count]
        self._end += count
        self._ended = False
        if starved:
            self.on_stale()
        return True

    def end(self) -> None:
        """No more is coming for now: hold nothing back, and running dry is no underrun."""
        if not self._ended:
            self._ended = True
            self.on_stale()

    def cut(self) -> None:
        """Fade out, drop all that is unheard, and end any duck or pause for the next reply."""
        heard, sounding = self.heard, self._audible or self._heard < self._end
        self._end = max(self._cut_at, min(self._end, self._cursor.furthest + _FADE))
        del self._pcm[2 * (self._end - self._start) :]
        self._heard = self._cut_at = self._end
        self._skipped = self._end - heard
        self._ended, self._audible, self._gain = True, False, 1.0
        self._paused = self._holding = False
        self._reply_starts.clear()
        if sounding:
            self.on_cut()
            self.on_stale()

    def duck(self) -> None:
        """Speak on, 12 dB more quietly."""
        self._gain = DUCK_GAIN
        self.on_stale()

    def pause(self) -> None:
        """Fade out, and keep all that is unheard until `restore` or `cut`."""
        self._paused = self._holding = True
        self.on_stale()

    def restore(self) -> None:
        """Return to full volume. After a pause, go on from just before it."""
        self._gain, self._paused = 1.0, False
        self.on_stale()

    # The speaker's side

    @property
    def at_rest(self) -> bool:
        """Whether a pull would give silence and change nothing, so that it can be left out."""
        busy = self._audible or self._paused or self._holding or not self._ended
        return not busy and self._heard == self._end and self._cursor == _Cursor(self._end)

    def has(self, count: int) -> bool:
        """Whether there is sound for a pull of `count`, so that pulling early makes no gap."""
        at = self._cursor
        if self._paused:
            return at.flowing and at.position < self._end  # only the fade
        ready = self._end - max(self._resumed(at).position, self._cut_at)
        return ready > 0 if self._ended else ready >= count + _FADE

    def pull(self, count: int, *, ahead: int = 0) -> Samples:
        """The next `count` samples to play, with silence where there is nothing to say.

        `ahead` is how many samples of earlier pulls have yet to be heard: the speaker's latency.
        """
        before = self._cursor
        block, self._cursor = self._render(before, count)
        self._unheard.append(_Pull(count, before, self._cursor))
        self._unheard_count += count
        self._hear_all_but(ahead + count)
        return block

    def rewind(self, pulls: int) -> None:
        """Take back the latest pulls, which the speaker has thrown away unplayed."""
        for _ in range(min(pulls, len(self._unheard))):
            count, self._cursor, _ = self._unheard.pop()
            self._unheard_count -= count

    def _render(self, at: _Cursor, count: int) -> tuple[Samples, _Cursor]:
        if at.position < self._cut_at:
            return _padded(self._fade(at, count, self._cut_at), count), _Cursor(self._cut_at)
        if self._paused:
            sound = self._fade(at, count, self._end) if at.flowing else silence(0)
            repeating = max(0, at.repeating - len(sound))
            after = _Cursor(at.position + len(sound), held=True, repeating=repeating)
            return (_padded(sound, count) if len(sound) else silence(count)), after

        at = self._resumed(at)
        ready = self._end - at.position
        gap = None if at.position == self._cut_at else at.gap
        if not ready or not (at.flowing or self._has_prebuffered(ready, at.waited, count)):
            waited = at.waited + count if ready > _FADE else 0
            gap = None if gap is None or self._ended else gap + count
            return silence(count), _Cursor(at.position, waited=waited, gap=gap)

        sound = self._read(at.position, min(count, ready))
        gain = at.gain if at.flowing or gap is not None else self._gain
        running_dry = not self._ended and ready < count + _FADE
        if gain != 1 or self._gain != 1 or running_dry:
            steps = np.arange(1, len(sound) + 1) / _FADE
            envelope = np.clip(self._gain, gain - steps, gain + steps)
            if running_dry:
                envelope = np.minimum(envelope, self._gain * (ready / _FADE - steps))
            sound *= envelope
            gain = float(envelope[-1])
        gap = count - ready if running_dry and ready <= count else None
        position, repeating = at.position + len(sound), max(0, at.repeating - len(sound))
        after = _Cursor(position, gain, flowing=ready >= count, gap=gap, repeating=repeating)
        return _padded(sound, count), after

    def _fade(self, at: _Cursor, count: int, end: int) -> Samples:
        sound = self._read(at.position, min(count, _FADE, end - at.position))
        sound *= np.linspace(at.gain, 0, len(sound))
        return sound

    def _resumed(self, at: _Cursor) -> _Cursor:
        """Where a held cursor fades in. A second pause while it repeats goes no further back."""
        if not at.held:
            return at
        reached = at.furthest
        start = max([self._cut_at, *(each for each in self._reply_starts if each <= reached)])
        if start >= reached:
            return _Cursor(start)
        if not self._audible:
            position = at.position
        elif start >= reached - _MOST_REPEATED:
            position = start
        else:
            earliest = reached - _MOST_REPEATED
            position = earliest + _quietest(self._read(earliest, _MOST_REPEATED - _LEAST_REPEATED))
        return _Cursor(position, flowing=True, repeating=reached - position)

    def _has_prebuffered(self, ready: int, waited: int, count: int) -> bool:
        """Sound that trickles in waits out the prebuffer; sound that pours in need not."""
        plenty = count + _FADE + 3 * self._prebuffer
        return self._ended or ready >= plenty or waited > self._prebuffer

    def _read(self, position: int, count: int) -> Samples:
        offset = 2 * (position - self._start)
        return from_pcm16(self._pcm[offset : offset + 2 * count])

    def _hear_all_but(self, count: int) -> None:
        if self._unheard_count < count:
            return  # the speaker's very first block is still on its way
        was = self._audible, self._holding, self._heard == self._end
        while self._unheard_count - self._unheard[0].size >= count:
            self._hear(self._unheard.popleft())

        _, before, after = self._unheard[0]  # the block that is sounding now
        drained = self._heard == self._end
        if self._holding and not self._paused:
            self._holding = any(p.before.set_back or p.after.set_back for p in self._unheard)
        if self._cut_at <= before.position < after.position:
            self._audible = True
        elif self._holding:
            pass
        elif self._audible and drained and self._ended:
            self._audible = False
            self._prebuffer = self._prebuffer * 7 // 8
        elif (after.gap or 0) > _LONGEST_AUDIBLE_GAP:
            self._audible = False
        if (self._audible, self._holding, drained) != was:
            self._on_change()

    def _hear(self, pull: _Pull) -> None:
        count, before, after = pull
        self._unheard_count -= count
        if before.gap and self._cut_at < before.position < after.position:
            self._underruns += 1
            needed = max(self._prebuffer, before.gap) + _PREBUFFER_MARGIN
            self._prebuffer = min(needed, _MAX_PREBUFFER)
        start = max(self._start, after.furthest - _MOST_REPEATED)
        del self._pcm[: 2 * (start - self._start)]
        self._start = start
        while self._reply_starts and self._reply_starts[0] < start:
            self._reply_starts.popleft()
        self._heard = max(self._heard, after.position)


def _quietest(sound: Samples) -> int:
    """The middle of the quietest 30 ms, which is most likely between words. The latest, if tied."""
    power = np.square(sound).reshape(-1, _FADE).sum(axis=1)
    stretches = power[:-2] + power[1:-1] + power[2:]
    return (len(stretches) - int(stretches[::-1].argmin())) * _FADE


def _padded(sound: Samples, count: int) -> Samples:
    return sound if len(sound) == count else np.concatenate((sound, silence(count)))[:count]
