"""The replies of a session that played nothing itself, rebuilt from the wire.

The wire has all that the server sent, and that goes on coming after a cut. The events say how much
of it the application was given. So each piece is matched to those, and laid where `playback.py`
played it. The rest was discarded: it is left out of the sound, and marked on the lane.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson
import soxr

from ...audio.samples import SPEAKER_RATE, from_pcm16
from ...live.core.inputs import ReplyAudio
from ...live.providers.gemini import decode as gemini
from ...live.providers.openai import decode as openai
from ...live.recording.files import RATE
from ...live.recording.log import json_lines
from ...live.recording.sound import Piece
from .playback import Slot
from .spans import Span
from .story import Story

_LONGEST_PIECE = 60
_ROUNDING = 0.002
_HANDLING = 0.05
"""Seconds that may pass between a frame's arrival and its being taken for a reply."""


class Received:
    def __init__(self, path: Path, story: Story) -> None:
        self._path = path
        self._story = story
        self._waiting = deque(story.playback.slots)
        self._filled = 0
        """Samples of the first slot that waits."""
        self._discarded: list[list[float]] = []
        """When each reply began to be discarded, and how many seconds of it were."""
        self._is_discarding = self._was_dropped = False
        """Of the reply on the wire: the rest is not let out, or a part was cut from the queue."""

    def pieces(self) -> Iterator[Piece]:
        start, joined = 0.0, bytearray()
        for at, pcm in self._played():
            length = len(joined) / 2 / SPEAKER_RATE
            if abs(at - start - length) > _ROUNDING or length > _LONGEST_PIECE:
                yield from _resampled(start, joined)
                start, joined = at, bytearray()
            joined += pcm
        yield from _resampled(start, joined)

    def discarded(self, end: float) -> Iterator[Span]:
        """Once the pieces have been read. Each ends early where another reply takes the lane."""
        first_starts: dict[object, float] = {}
        for slot in self._story.playback.slots:
            if slot.played:
                first_starts.setdefault(slot.run, slot.played[0][0])
        starts = sorted(first_starts.values())
        for at, seconds in self._discarded:
            following = bisect_right(starts, at - _ROUNDING)
            until = min(at + seconds, end, *starts[following : following + 1])
            detail = f"{seconds:.1f} s of sound that was received and never played"
            yield Span("played", "discarded", "Discarded", at, max(at, until), detail)

    def _played(self) -> Iterator[tuple[float, bytes]]:
        run = None
        for at, pcm in _reply_audio(self._path):
            if pcm is None:
                run, self._is_discarding, self._was_dropped = None, False, False
            while pcm:
                slot = None if self._is_discarding else self._slot_for(at)
                if slot is None or run not in (None, slot.run):
                    self._discard(at, len(pcm) // 2)
                    break
                run, room = slot.run, _samples(slot.piece.seconds) - self._filled
                yield from self._lay(slot, pcm[: 2 * room])
                self._filled += min(room, len(pcm) // 2)
                pcm = pcm[2 * room :]
                if self._filled >= _samples(slot.piece.seconds):
                    self._next_slot()

    def _slot_for(self, at: float) -> Slot | None:
        # Sound that was let out before this came, as for `say`, was not the server's.
        while self._waiting and self._waiting[0].piece.at < at - _ROUNDING:
            self._next_slot()
        if not self._waiting:
            return None
        slot = self._waiting[0]
        record = self._story.records.get(slot.piece.turn_id)
        began = record.timing.first_audio_received if record else None
        return slot if (began or 0) <= at + _HANDLING else None

    def _next_slot(self) -> None:
        self._waiting.popleft()
        self._filled = 0

    def _lay(self, slot: Slot, pcm: bytes) -> Iterator[tuple[float, bytes]]:
        skipped = self._filled
        for start, length in slot.played:
            if (room := _samples(length) - skipped) > 0 and pcm:
                yield start + skipped / SPEAKER_RATE, pcm[: 2 * room]
                pcm = pcm[2 * room :]
            skipped = max(0, -room)
        if pcm and slot.dropped_at is not None:
            self._discard(slot.dropped_at, len(pcm) // 2, is_queued=True)

    def _discard(self, at: float, samples: int, *, is_queued: bool = False) -> None:
        last = self._discarded[-1] if self._discarded else None
        if last and (at == last[0] or self._is_discarding or self._was_dropped):
            last[1] += samples / SPEAKER_RATE
        else:
            self._discarded.append([at, samples / SPEAKER_RATE])
        self._is_discarding, self._was_dropped = not is_queued, is_queued


def _samples(seconds: float) -> int:
    return round(seconds * SPEAKER_RATE)


def _resampled(start: float, pcm: bytearray) -> Iterator[Piece]:
    if len(pcm) > 1:
        samples = from_pcm16(pcm[: len(pcm) & ~1])
        yield round(start * RATE), soxr.resample(samples, SPEAKER_RATE, RATE)  # pyright: ignore


def _reply_audio(path: Path) -> Iterator[tuple[float, bytes | None]]:
    """Each piece with its time of arrival, and None between two replies."""
    connected_at = 0.0
    for line in json_lines(path):
        match line:
            case {"session_at": int(at) | float(at)}:
                connected_at = at
                yield at, None
            case {"from": "server", "at": int(at) | float(at), "message": message}:
                at = max(0, connected_at + at)
                with suppress(gemini.UnreadableFrame, orjson.JSONEncodeError):
                    yield from ((at, pcm) for pcm in _sound_in(orjson.dumps(message)))
                if _ends_a_reply(message):
                    yield at, None
            case _:
                pass


def _sound_in(frame: bytes) -> list[bytes]:
    """Of either protocol."""
    if isinstance(event := openai.decode(frame), openai.Audio):
        return [event.pcm]
    return [part.pcm for part in gemini.decode(frame) if isinstance(part, ReplyAudio)]


def _ends_a_reply(message: Any) -> bool:
    match message:
        case {"serverContent": {"turnComplete": True} | {"interrupted": True}}:
            return True
        case {"toolCall": _} | {"type": "response.done"}:
            return True
        case _:
            return False
