"""Synthesised speech for tests, at 16 kHz, trimmed so that each clip begins and ends with voice.

The user is Piper's `en_US-ljspeech-medium` voice. The last four are its `en_US-john-medium`.
"""

from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16_000
FIXTURES = Path(__file__).parents[1] / "fixtures"
WORDS = {
    "question": "What is the weather like in Paris today?",
    "interruption": "Wait a moment, I have another question.",
    "yes": "Yes.",
    "stop": "Stop!",
    "murmur": "Uh-hmm.",
    "unfinished": "My phone number is, um,",
    "number": "five five five, one two three four.",
    "reply": (
        "The morning will be cool and cloudy, with a light wind from the west. By noon the sky "
        "should clear, and the afternoon looks warm and dry. You will not need an umbrella until "
        "late on Thursday evening."
    ),
}


def speech_path(name="question"):
    return FIXTURES / f"{name}.flac"


def speech(name="question"):
    """One of `WORDS` as float32 samples."""
    return soundfile.read(speech_path(name), dtype="float32")[0]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def pcm(*parts):
    """Float32 clips, one after another, as PCM16."""
    return np.rint(np.concatenate(parts) * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def speech_pcm(name="question", *, then_silence=0.0):
    return pcm(speech(name), silence(then_silence))


def reply_pcm(seconds=60):
    """The reply, or its start, as a model sends it: 24 kHz PCM16."""
    return pcm(soxr.resample(speech("reply")[: seconds * RATE], RATE, 24_000))
