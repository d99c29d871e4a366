import numpy as np
import pytest

from antiphon.server.hearing import SpeechDetector, SpeechEnd, SpeechStart
from support.speech import RATE, pcm, silence, speech


@pytest.mark.parametrize("slope", [0.5, 1], ids=["a fan", "a rumble"])
def test_noise_that_has_gone_on_for_three_seconds_is_no_longer_speech(slope):
    voice = speech("question")
    samples = np.concatenate([silence(5), voice, silence(3)])
    pitches = np.fft.rfftfreq(len(samples), 1 / RATE)
    white = np.fft.rfft(np.random.default_rng(0).normal(size=len(samples)))
    noise = np.fft.irfft(white * (pitches > 60) / pitches.clip(60) ** slope, len(samples))
    samples += noise / noise.std() * voice.std() / 1.8  # 5 dB below the voice

    detector = SpeechDetector(start_ms=120, end_ms=800, look_back_ms=0, hard_to_start=False)
    *_, start, end = detector.feed(pcm(samples))
    assert isinstance(start, SpeechStart) and isinstance(end, SpeechEnd)
    assert start.at_ms == pytest.approx(5000, abs=100)
    assert end.at_ms == pytest.approx(5000 + 1000 * len(voice) / RATE + 800, abs=300)
