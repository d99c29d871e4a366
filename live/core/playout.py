"""The way from a reply to the user's ears, and how far along it each turn has come.

A reply arrives much faster than it is spoken, so what the model has said and what the user has
heard are two different things. Only this part writes to the speaker and releases `model_audio` and
`model_transcript`, so only it knows the second.

A reply gives way to a sound by ducking, and then by pausing. A raw session's application does both
itself, so it must always learn that they are over: by `interrupted`, or else `playback_restored`.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from ..events import (
    ModelAudio,
    ModelTranscript,
    PlaybackDucked,
    PlaybackPaused,
    PlaybackRestored,
    RestoreReason,
)
from .assumed_speaker import AssumedSpeaker
from .heard_text import HeardText
from .ports import Speaker
from .reporter import Reporter


@dataclass(eq=False, slots=True)
class Hold:
    """One pause, for whatever has to wait and see how it ends."""

    outcome: Literal["resumed", "cut"] | None = None


class Playout:
    def __init__(self, report: Reporter, speaker: Speaker | None) -> None:
        """Without a speaker the session is raw, and the application plays the audio."""
        self.is_raw = speaker is None
        self.hold: Hold | None = None
        """The pause that is in force."""
        self._report = report
        self._speaker: Speaker = speaker or AssumedSpeaker(report.now)
        self._heard: defaultdict[int, HeardText] = defaultdict(HeardText)
        """Of each open turn that has had a reply, by its id."""
        self._giving_way = False
        self._overflowed: int | None = None

    @property
    def audible(self) -> bool:
        return self._speaker.audible

    @property
    def busy(self) -> bool:
        """A pause is no quiet moment, even with no reply in it: someone may be speaking."""
        return self.audible or self.hold is not None

    @property
    def underruns(self) -> int:
        return self._speaker.underruns

    @property
    def position(self) -> int:
        """Samples that have been heard."""
        return self._speaker.heard

    @property
    def unheard(self) -> int:
        return self._speaker.written - self.position

    @property
    def has_unheard(self) -> bool:
        return self._finished < self._speaker.written

    def has_begun(self, turn: int) -> bool:
        return turn in self._heard and self._heard[turn].has_begun(self.position)

    def is_playing(self, turn: int) -> bool:
        return turn in self._heard and self._heard[turn].is_unfinished(self._finished)

    def is_whole(self, turn: int) -> bool:
        return turn in self._heard and self._heard[turn].whole

    def heard_text(self, turn: int, *, once_played: bool = False) -> str:
        position = self._speaker.written if once_played else self.position
        return self._heard[turn].text_at(position) if turn in self._heard else ""

    def latest_words(self, samples: int) -> str:
        """Those heard within so many samples, and the next word or two, which may have been."""
        now = self.position
        return " ".join(heard.text_around(now - samples, now) for heard in self._heard.values())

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
        if isinstance(self._speaker, AssumedSpeaker):
            self._speaker.finish(played=played)

    def announce_cut(self) -> None:
        """The application is told of the coming cut by `interrupted`, so it needs no other word."""
        self._giving_way = False
        self._end_hold("cut")

    def cut(self, turns: Iterable[int] = ()) -> None:
        """Drop all that is unheard. For these turns, so are words that ran ahead of their audio."""
        for turn in turns:
            self._heard[turn].cut(self.position)
        self._speaker.cut()
        self._end_hold("cut")
        self.restore(None)

    def release(self, turn: int) -> str:
        """Forget a turn's reply, and return what was heard of it."""
        text = self.heard_text(turn)
        self._heard.pop(turn, None)
        return text

    def duck(self, turn: int | None) -> None:
        self._giving_way = True
        self._speaker.duck()
        self._report.emit(PlaybackDucked(at=self._report.now(), turn_id=turn))

    def pause(self, turn: int | None) -> None:
        if not self.hold:
            self._giving_way, self.hold = True, Hold()
            self._speaker.pause()
            self._report.emit(PlaybackPaused(at=self._report.now(), turn_id=turn))

    def restore(self, turn: int | None, reason: RestoreReason | None = None) -> None:
        self._end_hold("resumed")
        if self._giving_way:
            self._giving_way = False
            self._speaker.restore()
            self._report.emit(PlaybackRestored(reason, at=self._report.now(), turn_id=turn))

    def _end_hold(self, outcome: Literal["resumed", "cut"]) -> None:
        if self.hold:
            self.hold.outcome, self.hold = outcome, None

    @property
    def _finished(self) -> int:
        """Samples that are done with. A paused reply is not, even if all of it has been heard."""
        return min(self.position, self._speaker.written - self._speaker.holding)
