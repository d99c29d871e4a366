import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.audio.resample import Resampler
from antiphon.audio.samples import from_mulaw, from_pcm16, to_mulaw, to_pcm16
from support.host import lag, noise, tone

EVERY_PCM16 = np.arange(-32768, 32768).astype("<i2")
RATES = [(48_000, 16_000), (44_100, 16_000), (8_000, 16_000), (24_000, 44_100), (24_000, 8_000)]


def test_pcm16_comes_back_unchanged_and_overload_clips():
    assert to_pcm16(from_pcm16(EVERY_PCM16.tobytes())) == EVERY_PCM16.tobytes()
    assert to_pcm16(np.float32([2, -2])) == np.int16([32767, -32768]).tobytes()


def test_mulaw_agrees_with_libsndfile(tmp_path):
    path, values = tmp_path / "line.raw", EVERY_PCM16[1:]
    soundfile.write(path, values, 8000, "ULAW")
    decoded, _ = soundfile.read(path, dtype="float32", samplerate=8000, channels=1, subtype="ULAW")
    assert to_mulaw(from_pcm16(values.tobytes())) == path.read_bytes()
    assert np.array_equal(from_mulaw(path.read_bytes()), decoded)


@pytest.mark.parametrize(("source", "target"), RATES)
def test_resampling_keeps_a_tone_pure(source, target):
    out = Resampler(source, target)(tone(1.5, source, 3000))[-target:]
    spectrum = np.abs(np.fft.rfft(out)) * 2 / target
    assert spectrum[3000] == pytest.approx(0.5, rel=0.01)
    assert np.delete(spectrum, 3000).max() < 0.5 * 10 ** (-70 / 20)


def test_resampling_lets_no_alias_through():
    out = Resampler(48_000, 16_000)(tone(1, 48_000, 8500))[200:]
    assert np.abs(out).max() < 0.5 * 10 ** (-70 / 20)


@pytest.mark.parametrize(("source", "target"), RATES)
def test_resampling_holds_nothing_back(source, target):
    resample = Resampler(source, target)
    assert {len(resample(b)) for b in noise(0.1, source).reshape(10, -1)} == {target // 100}
    click = np.float32(np.arange(source // 10) == 0)
    assert lag(np.ones(1), Resampler(source, target)(click), target) <= 0.003


@settings(max_examples=30)
@given(st.sampled_from(RATES), st.lists(st.integers(0, 2400), max_size=8))
def test_resampling_does_not_depend_on_the_blocks(rates, cuts):
    sound, resample = noise(0.1), Resampler(*rates)
    pieces = np.concatenate([resample(piece) for piece in np.split(sound, sorted(cuts))])
    assert np.allclose(pieces, Resampler(*rates)(sound), atol=1e-6)


def test_importing_audio_loads_no_native_sound_library():
    code = "import antiphon.audio, sys; print({'sounddevice', 'soundfile'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_backlog_is_resampled_as_its_blocks_would_be_and_leaves_nothing_large_behind():
    sound = np.random.default_rng(1).normal(0, 0.1, 160_000).astype(np.float32)
    steady = Resampler(16_000, 24_000)
    expected = np.concatenate([steady(block) for block in np.split(sound, 500)])
    tracemalloc.start()
    whole = Resampler(16_000, 24_000)(sound)
    kept = tracemalloc.get_traced_memory()[0] - whole.nbytes
    tracemalloc.stop()
    assert np.allclose(whole, expected, atol=1e-6) and kept < 2**21
