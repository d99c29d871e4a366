from types import SimpleNamespace

import numpy as np
import pytest

from antiphon.audio.alsa_duplex import AlsaDuplex
from antiphon.audio.devices import Device

MICROPHONE = Device("microphone", 0, "Laptop", "ALSA", 44_100, 1, 0.01, True)
SPEAKER = Device("speaker", 0, "Laptop", "ALSA", 44_100, 2, 0.01, True)


def to_both_ears(captured, to_play, frames, time, status):
    assert (frames, len(captured)) == (441, 4 * 441)
    to_play[:] = np.frombuffer(captured, np.float32).repeat(2).tobytes()


def call(duplex, samples, *, missing=False):
    leftovers = np.full(2 * len(samples), -1, np.float32)
    status = SimpleNamespace(input_underflow=missing)
    duplex(samples.tobytes(), leftovers.data.cast("B"), len(samples), None, status)
    return leftovers[::2]


@pytest.mark.parametrize("sizes", [[441], [1], [1024, 299], [15, 512, 370, 2000]])
def test_buffers_of_any_size_come_out_whole_and_one_block_later(sizes):
    duplex = AlsaDuplex(to_both_ears, MICROPHONE, SPEAKER)
    sound = np.arange(1, 10_000, dtype=np.float32)
    cuts = np.cumsum(np.resize(sizes, len(sound)))
    played = [call(duplex, piece) for piece in np.split(sound, cuts[cuts < len(sound)])]
    assert np.concatenate(played).tolist() == [0] * 441 + sound[:-441].tolist()


def test_while_the_microphone_has_nothing_the_speaker_is_silent_and_loses_nothing():
    duplex = AlsaDuplex(to_both_ears, MICROPHONE, SPEAKER)
    sound = np.arange(1, 442, dtype=np.float32)
    call(duplex, sound)
    assert not call(duplex, np.zeros(1024, np.float32), missing=True).any()
    assert call(duplex, -sound).tolist() == sound.tolist()
