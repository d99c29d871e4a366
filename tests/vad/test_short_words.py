"""Words of one syllable, and the sounds that are most like them."""

import numpy as np
import pytest

from antiphon.vad import ClientDetection
from antiphon.vad.cues import SpeechStart
from antiphon.vad.listener import Listener
from support.room import echo_of, noise, place
from support.speech import RATE, speech

REPLY = speech("reply")[: 4 * RATE]


def starts_speech(mic, played=None, *, model_speaking=True):
    listener = Listener(ClientDetection(), echo_cancellation=played is not None)
    cues = listener.feed(mic, played, model_speaking=model_speaking).cues
    return any(isinstance(cue, SpeechStart) for cue in cues)


def over_echo(onset, sound):
    return echo_of(REPLY, -10) + place(4, (onset, sound)) + noise(4, -80)


def sung(hertz, harmonics):
    """A tone that follows a pitch, given for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return 0.1 * sum(np.sin(n * phase) / n for n in range(1, harmonics + 1))


@pytest.mark.parametrize("hertz", [130, 220])
def test_a_long_vowel_is_not_taken_for_an_echo_that_grew_louder(hertz):
    vowel = sung(hertz * np.linspace(1.1, 0.9, 6_400), harmonics=7)
    assert starts_speech(over_echo(2.9, vowel), REPLY)
