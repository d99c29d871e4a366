"""The events that a live call would have had, given recordings of its two sides."""

from collections.abc import Iterator
from itertools import chain, repeat
from pathlib import Path
from typing import TypeAlias

import numpy as np

from ..audio.echo import FRAME
from ..audio.file_reader import read_blocks
from ..audio.samples import MIC_RATE, Samples
from .cues import Cue, Duck, Notice, Restore, SpeechEnd, SpeechStart
from .framer import Framer
from .listener import Listener
from .settings import ClientDetection

Event: TypeAlias = dict[str, str | float]

SOUND = 0.001  # -60 dBFS: above dither and a codec's murmur.
TYPES: dict[type[Cue], str] = {
    Duck: "playback_ducked",
    Restore: "playback_restored",
    SpeechStart: "speech_started",
    SpeechEnd: "speech_ended",
}


def review(mic: Path, played: Path | None) -> Iterator[Event]:
    """Stream both files through a listener. `at` is the moment of each decision.

    The model speaks from the first sound in `played` to that file's end, whatever is decided.
    """
    listener = Listener(ClientDetection(), echo_cancellation=played is not None)
    speaker = chain(_frames(played) if played else (), repeat(None))
    begun, at = False, 0.0
    unfinished: Cue | None = None
    for count, (heard, sound) in enumerate(zip(_frames(mic), speaker, strict=False)):
        at = round((count + 1) * FRAME / MIC_RATE, 3)
        begun = begun or (sound is not None and bool(np.abs(sound).max() > SOUND))
        speaking = begun and sound is not None
        reference = np.zeros_like(heard) if sound is None else sound
        for cue in listener.feed(heard, reference, model_speaking=speaking).cues:
            if isinstance(cue, Notice):
                yield {"type": "problem", "at": at, "code": cue.code, "message": cue.message}
            elif type(cue) in TYPES:
                if speaking and isinstance(cue, SpeechStart):
                    yield {"type": "interrupted", "at": at}
                yield {"type": TYPES[type(cue)], "at": at}
                unfinished = cue
    # The end of the file ends what was under way, as muting does in a call.
    if isinstance(unfinished, Duck | SpeechStart):
        yield {"type": TYPES[Restore if isinstance(unfinished, Duck) else SpeechEnd], "at": at}


def _frames(path: Path) -> Iterator[Samples]:
    return chain.from_iterable(map(Framer().frames, read_blocks(path)))
