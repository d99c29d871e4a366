"""The events that a live call would have had, given recordings of its two sides."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from ..audio.echo import FRAME
from ..audio.file_reader import read_blocks
from ..audio.samples import MIC_RATE, Samples, silence
from .cues import Cue, Duck, Notice, Pause, Restore, Speech, SpeechEnd, SpeechStart
from .framer import Framer
from .listener import Listener
from .settings import ClientDetection
from .shared_judge import judge_for, unavailable

Event: TypeAlias = dict[str, str | float]

SOUND = 0.001  # -60 dBFS: above dither and a codec's murmur.
SECOND = MIC_RATE // FRAME
TYPES: dict[type[Cue], str] = {
    Duck: "playback_ducked",
    Pause: "playback_paused",
    SpeechEnd: "speech_ended",
}


def review(mic: Path, played: Path | None, *, language: str | None = None) -> Iterator[Event]:
    """Stream both files through a listener. `at` is the moment of each decision.

    The audio's clock stands still while the models work, so no verdict is late.
    """
    settings = ClientDetection()
    listener = Listener(settings, echo_cancellation=played is not None)
    reply, frames = _Reply(_frames(played) if played else iter(()), language), _frames(mic)
    first = [*islice(frames, 1)]  # a bad file is refused before any model is fetched
    shared = judge_for(settings)
    judge = shared and shared.loaded.result()
    if isinstance(judge, Exception):
        yield from _events(unavailable(judge), 0.0, cuts=False)
        judge = None

    at, latest = 0.0, cast(Cue | None, None)

    def tell(cues: Sequence[Cue]) -> Iterator[Event]:
        nonlocal latest
        for cue in cues:
            yield from _events(cue, at, cuts=reply.speaking or isinstance(latest, Pause))
            latest = latest if isinstance(cue, Notice | Speech) else cue

    for count, frame in enumerate(chain(first, frames), 1):
        at, sound = round(count * FRAME / MIC_RATE, 3), reply.advance()
        heard = listener.feed(frame, sound, model_speaking=reply.speaking, judged=judge and reply)
        yield from tell(heard.cues)
        while judge and (question := listener.question):
            yield from tell(listener.answer(question, judge.answer(question)))
    # The end of the file ends what was under way, as muting does in a call.
    yield from tell(listener.conclude())
    if isinstance(latest, Duck | SpeechStart):
        yield from tell([Restore() if isinstance(latest, Duck) else SpeechEnd(0)])


def _events(cue: Cue, at: float, *, cuts: bool) -> Iterator[Event]:
    match cue:
        case Notice(code, message):
            yield {"type": "problem", "at": at, "code": code, "message": message}
        case Restore(reason):
            yield {"type": "playback_restored", "at": at, "reason": reason}
        case SpeechStart():
            if cuts:
                yield {"type": "interrupted", "at": at, "cause": "speech"}
            yield {"type": "speech_started", "at": at}
        case Speech():
            pass
        case _:
            yield {"type": TYPES[type(cue)], "at": at}


class _Reply:
    """What was played, as a `Situation`. A session knows what it has queued, so this reads ahead.

    The model speaks from the first sound to the file's end, whatever is decided.
    """

    mid_reply = False

    def __init__(self, frames: Iterator[Samples], language: str | None) -> None:
        self.language = language
        self.speaking = False
        self._frames = chain(frames, repeat(None))
        self._ahead = deque(islice(self._frames, 3 * SECOND))
        self._quiet: int | None = None  # Frames since the latest sound.

    @property
    def answer_expected(self) -> bool:
        """Between replies, and in the last second of one."""
        later = islice(self._ahead, SECOND, None)
        return (self._quiet or 0) > SECOND or not any(map(_has_sound, later))

    def advance(self) -> Samples:
        self._ahead.append(next(self._frames))
        frame = self._ahead.popleft()
        if _has_sound(frame):
            self._quiet = 0
        elif self._quiet is not None:
            self._quiet += 1
        self.speaking = self._quiet is not None and frame is not None
        return silence(FRAME) if frame is None else frame


def _has_sound(frame: Samples | None) -> bool:
    return frame is not None and bool(np.abs(frame).max() > SOUND)


def _frames(path: Path) -> Iterator[Samples]:
    return chain.from_iterable(map(Framer().frames, read_blocks(path)))
