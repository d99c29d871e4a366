"""Silero VAD as the detector that confirms a voice. Nothing heavy loads until one is made."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..audio.samples import Samples


class Silero:
    """Better than earshot at telling a dog from a person, for more CPU and a larger install.

    `model` is the path of `silero_vad.onnx`. By default it is the file in the makers'
    `silero-vad` package. It is never downloaded, since a detector is made on the event loop.
    """

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        from ..models.sources import SILERO

        path = Path(model) if model else SILERO.packaged()
        if path is None:
            raise ImportError(
                "Silero needs its model: run `pip install --no-deps silero-vad`, "
                "or pass the path of silero_vad.onnx"
            )
        if find_spec("onnxruntime") is None:
            raise ImportError(
                "Silero needs an extra."
                " Run: pip install '.[silero]' (or 'antiphon[silero] @ git+URL')"
            )
        from ..models.silero import VoiceScores

        self._scores = VoiceScores(path.resolve(strict=True))
        self._latest = 0.0

    def score(self, frame: "Samples", /) -> float:
        """How likely the latest 32 ms are to be speech, from 0 to 1."""
        for score in self._scores.add(frame):
            self._latest = score
        return self._latest
