"""Text into speech, with Piper."""

import json
import re
from pathlib import Path

import numpy as np
import soxr
from piper import PiperConfig, PiperVoice, SynthesisConfig

from ...models.onnx_session import open_session

RATE = 24_000
# Piper scales to full range, and resampling overshoots a little. Without its noise, a text always
# sounds the same, and no word is slurred by chance.
SETTINGS = SynthesisConfig(volume=0.8, noise_scale=0.0, noise_w_scale=0.0)
# Markdown and emoji would be read out by name, and `[[` starts raw phonemes.
UNSPOKEN = re.compile(r"[*_#`~|<>\[\]{}\\\x00-\x1f\u2600-\u27bf\U0001f000-\U0001faff]")


class Voice:
    def __init__(self, folder: Path, threads: int) -> None:
        config = PiperConfig.from_dict(json.loads((folder / "voice.json").read_bytes()))
        self._piper = PiperVoice(open_session(folder / "voice.onnx", threads), config)
        self.speak("Ready.")  # the first use loads the phonemiser

    def speak(self, text: str) -> bytes:
        """24 kHz mono PCM16."""
        sentences = list(self._piper.synthesize(UNSPOKEN.sub(" ", text), SETTINGS))
        if not sentences:
            return b""
        samples = np.concatenate([sentence.audio_int16_array for sentence in sentences])
        return soxr.resample(samples, self._piper.config.sample_rate, RATE).tobytes()
