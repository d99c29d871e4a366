"""Smart Turn: whether a speaker has finished, from the tune and pace of their last seconds."""

from pathlib import Path

import numpy as np

from .mel import RATE, log_mel
from .onnx_session import open_session
from .weights import Floats

WINDOW = 8 * RATE


class SmartTurn:
    def __init__(self, model: Path) -> None:
        self._session = open_session(model, threads=1)

    def finished(self, turn: Floats) -> float:
        """How likely that is. `turn` should end about 0.2 s after the voice did."""
        turn = np.pad(turn[-WINDOW:], (max(0, WINDOW - len(turn)), 0))
        features = log_mel((turn - turn.mean()) / np.sqrt(turn.var() + 1e-7))
        return self._session.run(None, {"input_features": features[None]})[0].item()
