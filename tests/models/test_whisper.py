import numpy as np
import pytest

from antiphon.models.whisper import FULL_WINDOW, RATE, is_looping, windows, without_broken_repeat


def test_long_speech_is_cut_in_its_pauses_and_none_is_lost():
    samples = np.ones(70 * RATE, np.float32)
    samples[25 * RATE : 26 * RATE] = 0
    parts = list(windows(samples))
    assert 25 * RATE < len(parts[0]) < 26 * RATE
    assert max(map(len, parts)) <= FULL_WINDOW
    assert np.array_equal(np.concatenate(parts), samples)


def test_a_loop_is_told_from_speech():
    assert is_looping("Set a timer. " * 12)
    assert not is_looping("No, no, no. Set a timer for ten minutes, and then another for twenty.")


@pytest.mark.parametrize(
    ("text", "kept"),
    [("I see. I see. I", "I see. I see."), ("Yeah. But why", "Yeah. But why"), ("I", "I")],
)
def test_a_repeat_that_was_cut_short_is_dropped(text, kept):
    assert without_broken_repeat(text) == kept
