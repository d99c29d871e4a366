"""The way from a reply to the user's ears, and how far along it each turn has come.

A reply arrives much faster than it is spoken, so what the model has said and what the user has
heard are two different things. Only this part writes to the speaker and releases `model_audio` and
`model_transcript`, so only it knows the second.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from ..events import ModelAudio, ModelTranscript, PlaybackDucked, PlaybackRestored
from .heard_text import HeardText
from .ports import OUTPUT_RATE, Speaker
from .reporter import Reporter


class Playout:
    def __init__(self, report: Reporter, speaker: Speaker | None) -> None:
        """Without a speaker the session is raw, and the application plays the audio."""
        self.is_raw = speaker is None
        self._report = report
        self._speaker: Speaker = speaker or _AssumedSpeaker(report.now)
        self._heard: defaultdict[int, HeardText] = defaultdict(HeardText)
        """Of each open turn that has had a reply, by its id."""
        self._ducked = False
        self._overflowed: int | None = None

    @property
    def audible(self) -> bool:
        return self._speaker.audible

    @property
    def underruns(self) -> int:
        return self._speaker.underruns

    @property
    def position(self) -> int:
        """Samples that have been heard."""
        return self._speaker.heard

    @property
    def has_unheard(self) -> bool:
        return self._speaker.heard < self._speaker.written

    def has_begun(self, turn: int) -> bool:
        return turn in self._heard and self._heard[turn].has_begun(self.position)

    def is_playing(self, turn: int) -> bool:
        return turn in self._heard and self._heard[turn].is_unfinished(self.position)

    def is_whole(self, turn: int) -> bool:
        return turn in self._heard and self._heard[turn].whole

    def heard_text(self, turn: int, *, once_played: bool = False) -> str:
        position = self._speaker.written if once_played else self.position
        return self._heard[turn].text_at(position) if turn in self._heard else ""

    def play(self, turn: int, pcm: bytes, now: float) -> int | None:
        """Return the position at which it will be heard, unless it had to be dropped."""
        report, position = self._report, self._speaker.written
        if self._speaker.write(pcm):
            self._heard[turn].add_audio(position, len(pcm) // 2)
            report.emit(ModelAudio(pcm, at=now, turn_id=turn))
            return position
        if self._overflowed != turn:
            self._overflowed = turn
            report.problem("playback_full", "Some of a very long reply was dropped.", turn)
        return None

    def show(self, turn: int, text: str) -> None:
        self._heard[turn].add_text(text)
        self._report.emit(ModelTranscript(text, at=self._report.now(), turn_id=turn))

    def end_speech(self, turn: int, *, whole: bool) -> None:
        """No more audio is coming for the text so far. `whole` says that none is missing."""
        self._heard[turn].end_audio(whole=whole)
        self.flush()

    def flush(self) -> None:
        """Hold nothing back in the hope of more."""
        self._speaker.end()

    def reply_over(self, *, played: bool) -> None:
        """`played` is a raw session's only sign that its application has played everything."""
        self.flush()
        if isinstance(self._speaker, _AssumedSpeaker):
            self._speaker.finish(played=played)

    def cut(self, turns: Iterable[int] = ()) -> None:
        """Drop all that is unheard. For these turns, so are words that ran ahead of their audio."""
        for turn in turns:
            self._heard[turn].cut(self.position)
        self._speaker.cut()

    def release(self, turn: int) -> str:
        """Forget a turn's reply, and return what was heard of it."""
        text = self.heard_text(turn)
        self._heard.pop(turn, None)
        return text

    def duck(self, turn: int | None) -> None:
        self._ducked = True
        self._speaker.duck()
        self._report.emit(PlaybackDucked(at=self._report.now(), turn_id=turn))

    def restore(self, turn: int | None) -> None:
        if self._ducked:
            self._ducked = False
            self._speaker.restore()
            self._report.emit(PlaybackRestored(at=self._report.now(), turn_id=turn))

    def forget_duck(self) -> None:
        """The sound was speech, so a cut follows in place of `playback_restored`."""
        self._ducked = False


class _AssumedSpeaker:
    """Takes it that the application plays audio as it arrives."""

    underruns = 0

    def __init__(self, now: Callable[[], float]) -> None:
        self.written = 0
        self._now = now
        self._dry_at = 0.0
        self._more_to_come = False

    @property
    def audible(self) -> bool:
        return self._more_to_come or (self._dry_at > 0 and self._now() < self._dry_at)

    @property
    def heard(self) -> int:
        if not self.audible:
            return self.written
        return self.written - max(1, int((self._dry_at - self._now()) * OUTPUT_RATE))

    def write(self, pcm: bytes) -> bool:
        self._dry_at = max(self._dry_at, self._now()) + len(pcm) / (2 * OUTPUT_RATE)
        self.written += len(pcm) // 2
        self._more_to_come = True
        return True

    def finish(self, *, played: bool) -> None:
        self._more_to_come, self._dry_at = False, 0.0 if played else self._dry_at

    def cut(self) -> None:
        self.written = self.heard
        self.finish(played=True)

    def end(self) -> None:
        """Nothing is held back here."""

    def duck(self) -> None:
        """The application does this, on `playback_ducked`."""

    def restore(self) -> None:
        """The application does this, on `playback_restored`."""
