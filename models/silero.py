"""Silero VAD: how likely each 32 ms of sound is a person's voice."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .mel import RATE
from .onnx_session import open_session
from .weights import Floats

WINDOW = 512
CONTEXT = 64  # The model wants each window preceded by the end of the last.


class VoiceScores:
    """Follows one stream of sound. All streams share one copy of the model."""

    def __init__(self, model: Path) -> None:
        self._session = _shared_session(model)
        self._state = np.zeros((2, 1, 128), np.float32)
        self._unscored = np.zeros(CONTEXT, np.float32)

    def add(self, sound: Floats) -> list[float]:
        """A score for each window that this sound completes."""
        sound, scores = np.concatenate((self._unscored, sound), dtype=np.float32), list[float]()
        while len(sound) >= CONTEXT + WINDOW:
            window = sound[None, : CONTEXT + WINDOW]
            inputs = {"input": window, "state": self._state, "sr": np.array(RATE, np.int64)}
            output, self._state = self._session.run(None, inputs)
            scores.append(float(output[0, 0]))
            sound = sound[WINDOW:]
        self._unscored = sound
        return scores


@cache
def _shared_session(model: Path) -> Any:
    return open_session(model, threads=1)
