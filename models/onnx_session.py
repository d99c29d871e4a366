"""onnxruntime, set up to share a small machine."""

from importlib import import_module
from pathlib import Path
from typing import Any

onnxruntime: Any = import_module("onnxruntime")  # it has no type information


def open_session(path: Path, threads: int) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # An arena would keep the memory of the longest input for ever.
    options.enable_cpu_mem_arena = False
    # Threads that spin between steps would take the processor from the audio.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
