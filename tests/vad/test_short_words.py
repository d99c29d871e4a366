"""Words of one syllable, and the sounds that are most like them."""

import csv

import numpy as np
import pytest
import soundfile

from antiphon.vad import ClientDetection
from antiphon.vad.cues import SpeechStart
from antiphon.vad.listener import Listener
from support.room import echo_of, noise, place
from support.speech import RATE, silence, speech

REPLY = speech("reply")[: 4 * RATE]
# Formants, as (hertz, amplitude).
AH = ((220, 0.5), (700, 1), (1_150, 0.6), (2_500, 0.2))
AY = ((220, 0.7), (430, 1), (2_000, 0.4), (2_600, 0.2))


def starts_speech(mic, played=None, *, model_speaking=True):
    listener = Listener(ClientDetection(), echo_cancellation=played is not None)
    cues = listener.feed(mic, played, model_speaking=model_speaking).cues
    return any(isinstance(cue, SpeechStart) for cue in cues)


def alone(sound):
    return place(2.5, (1.2, sound)) + noise(2.5, -70)


def over_echo(onset, sound):
    return echo_of(REPLY, -10) + place(4, (onset, sound)) + noise(4, -80)


def sung(hertz, harmonics):
    """A tone that follows a pitch, given for each sample."""
    phase = 2 * np.pi * np.cumsum(hertz) / RATE
    return 0.1 * sum(np.sin(n * phase) / n for n in range(1, harmonics + 1))


def creak(formants, seconds, seed=0):
    """A vowel whose pulses come too unevenly to have a pitch."""
    time = np.arange(400) / RATE
    ring = np.exp(-300 * time) * sum(a * np.sin(2 * np.pi * hertz * time) for hertz, a in formants)
    pulses = np.cumsum(np.random.default_rng(seed).uniform(0.008, 0.018, 30)) - 0.008
    vowel = place(seconds, *((at, ring) for at in pulses))
    return vowel * 0.05 / vowel.std()


def after_hiss(vowel):
    return np.concatenate((np.diff(noise(0.1, -38), 3) / 4, silence(0.06), vowel))


@pytest.mark.parametrize("seconds", [0.26, 0.3])
def test_a_curt_stop_interrupts(seconds):
    assert starts_speech(alone(speech("stop")[: round(seconds * RATE)]))


@pytest.mark.parametrize("model_speaking", [True, False])
@pytest.mark.parametrize(("formants", "seconds", "seed"), [(AH, 0.1, 0), (AY, 0.2, 1)])
def test_a_creaky_syllable_is_speech(formants, seconds, seed, model_speaking):
    assert starts_speech(alone(creak(formants, seconds, seed)), model_speaking=model_speaking)


def test_a_hiss_under_the_echo_vouches_for_a_doubtful_vowel():
    vowel = creak(AH[1:], 0.08)  # With no fundamental, it could be a bark.
    assert not starts_speech(over_echo(2.66, vowel), REPLY)
    assert starts_speech(over_echo(2.5, after_hiss(vowel)), REPLY)


def test_a_grunt_after_the_burst_of_a_cough_does_not_interrupt():
    burst = np.convolve(noise(0.08, -32), np.ones(4) / 2)
    assert not starts_speech(alone(place(0.5, (0, burst), (0.32, creak(AH, 0.1)))))


def test_a_hiss_alone_does_not_interrupt():
    assert not starts_speech(alone(after_hiss(silence(0))))


def test_a_howl_above_the_pitch_of_speech_does_not_interrupt():
    howl = sung(550 + 110 * np.sin(np.linspace(0, np.pi, 6_400)), harmonics=4)
    assert not starts_speech(alone(np.tile(howl * np.hanning(6_400) ** 0.5, 2)))


@pytest.mark.parametrize("hertz", [100, 120, 200])
def test_a_buzz_that_sets_in_does_not_interrupt(hertz):
    assert not starts_speech(alone(sung(np.full(RATE, hertz), harmonics=11)))


@pytest.mark.parametrize("hertz", [130, 220])
def test_a_long_vowel_is_not_taken_for_an_echo_that_grew_louder(hertz):
    vowel = sung(hertz * np.linspace(1.1, 0.9, 6_400), harmonics=7)
    assert starts_speech(over_echo(2.9, vowel), REPLY)


@pytest.mark.long
@pytest.mark.parametrize("word", ["stop", "no"])
def test_real_commands_interrupt(test_data, word):
    folder = test_data / "audio" / "turns"
    labels = csv.DictReader((folder / "labels.csv").read_text().splitlines())
    files = [row["file"] for row in labels if (row["kind"], row["text"]) == ("command", word)]
    clips = [soundfile.read(folder / file, dtype="float32")[0] for file in files]
    assert clips
    assert sum(starts_speech(alone(clip * 0.03 / clip.std())) for clip in clips) >= 0.9 * len(clips)
