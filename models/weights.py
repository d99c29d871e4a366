"""Read safetensors files one tensor at a time, so that a whole model is never in memory."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import ModelError

Floats = NDArray[np.float32]

STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Weights:
    def __init__(self, folder: Path) -> None:
        self._tensors: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in folder.glob("model*.safetensors"):
            damaged = ModelError(f"{path} is cut short or damaged. Delete it and fetch it again.")
            with path.open("rb") as file:
                size = os.fstat(file.fileno()).st_size
                start = 8 + int.from_bytes(file.read(8), "little")
                if start > size:
                    raise damaged
                header = json.loads(file.read(start - 8))
            header.pop("__metadata__", None)
            for name, tensor in header.items():
                if start + tensor["data_offsets"][1] > size:
                    raise damaged
                self._tensors[name] = path, start, tensor

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def __getitem__(self, name: str) -> Floats:
        path, start, tensor = self._tensors[name]
        dtype = np.dtype(STORED_AS[tensor["dtype"]])
        first, last = tensor["data_offsets"]
        stored = np.fromfile(path, dtype, (last - first) // dtype.itemsize, offset=start + first)
        if tensor["dtype"] == "BF16":  # numpy lacks it, but it is the upper half of a float32
            stored = (stored.astype(np.uint32) << 16).view(np.float32)
        return stored.astype(np.float32, copy=False).reshape(tensor["shape"])
