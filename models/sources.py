"""Where a model that is a single ONNX file comes from.

Its makers' package is found but never imported, since it needs far more than the file does.
"""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from .assets import Asset


class Source(NamedTuple):
    package: str
    in_package: str
    repo: str
    in_repo: str

    def packaged(self) -> Path | None:
        spec = find_spec(self.package)
        path = spec and spec.origin and Path(spec.origin).parent / self.in_package
        return path if path and path.is_file() else None

    def fetch(self) -> Path:
        """From the package if it is installed, and otherwise from the hub."""
        name = Path(self.in_repo).name

        def copy(source: Path, target: Path) -> None:
            shutil.copyfile(source / name, target / name)

        asset = Asset(f"{self.repo.replace('/', '--')}--{name}", self.repo, (self.in_repo,), copy)
        return self.packaged() or asset.install() / name


SILERO = Source(
    "silero_vad", "data/silero_vad.onnx", "onnx-community/silero-vad", "onnx/model.onnx"
)
SMART_TURN = Source(
    "pipecat",
    "audio/turn/smart_turn/data/smart-turn-v3.2-cpu.onnx",
    "pipecat-ai/smart-turn-v3",
    "smart-turn-v3.2-cpu.onnx",
)
