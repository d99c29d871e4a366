"""English text into speech, with Piper."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .assets import Asset

RATE = 24_000


def asset(speaker: str) -> Asset:
    name = f"en_US-{speaker}-medium"

    def copy(source: Path, target: Path) -> None:
        shutil.copyfile(source / f"{name}.onnx", target / "voice.onnx")
        shutil.copyfile(source / f"{name}.onnx.json", target / "voice.json")

    return Asset(name, "rhasspy/piper-voices", (f"en/en_US/{speaker}/medium/{name}.onnx*",), copy)


class Voice:
    def __init__(self, folder: Path, threads: int) -> None:
        from piper import PiperConfig, PiperVoice, SynthesisConfig

        from .onnx_session import open_session

        config = PiperConfig.from_dict(json.loads((folder / "voice.json").read_bytes()))
        self._piper = PiperVoice(open_session(folder / "voice.onnx", threads), config)
        # Piper scales to full range, and resampling overshoots a little. Without its noise, a text
        # always sounds the same, and no word is slurred by chance.
        self._settings = SynthesisConfig(volume=0.8, noise_scale=0.0, noise_w_scale=0.0)
        next(self.sentences("Ready."))  # the first use loads the phonemiser

    def sentences(self, text: str) -> Iterator[bytes]:
        """Each as 24 kHz mono PCM16. Symbols are read out by name, and `[[` starts raw phonemes."""
        import soxr

        for sentence in self._piper.synthesize(text, self._settings):
            samples: Any = soxr.resample(sentence.audio_int16_array, sentence.sample_rate, RATE)  # pyright: ignore[reportUnknownMemberType]
            yield samples.tobytes()
