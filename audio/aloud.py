"""Letting a person listen in on a conversation that is held between files."""

from contextlib import suppress

from .card import SPEAKER_BLOCK, Block, Card
from .devices import BLOCKS_PER_SECOND, find_device
from .driver import call_driver, release
from .errors import AudioError
from .resample import Resampler
from .samples import MIC_RATE, SPEAKER_RATE, Samples, silence

_CUSHION_BLOCKS = 8  # the speaker's clock is not the event loop's


class Aloud:
    """Plays both sides on the default speaker. With no speaker, it does nothing."""

    def __init__(self) -> None:
        self._card = Card()
        self._resample_mic = Resampler(MIC_RATE, SPEAKER_RATE)
        self._resample: Resampler | None = None

    async def open(self) -> None:
        with suppress(AudioError):
            await call_driver(lambda: self._card.open(find_device("speaker")))
            self._resample = Resampler(SPEAKER_BLOCK, self._card.speaker.block_frames)

    def play(self, mic: Samples, played: Samples) -> None:
        """Queue 10 ms of each side."""
        queue = self._card.to_play
        if not self._resample or len(queue) >= BLOCKS_PER_SECOND:
            return
        cushion = [] if queue else [silence(SPEAKER_BLOCK)] * _CUSHION_BLOCKS
        for sound in (*cushion, played + self._resample_mic(mic)):
            queue.append(Block(sound, self._card.encode(self._resample(sound)), self._resample))

    async def close(self) -> None:
        await release(self._card.close)
