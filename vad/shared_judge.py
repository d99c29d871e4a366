"""One judge for all sessions of a process, loaded and run on threads of its own.

A download may take minutes, and must not keep the process alive, so its thread is a daemon. The
models' native code would crash a process that exits under it, so that runs in a pool which Python
waits for.
"""

import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.util import find_spec
from typing import TYPE_CHECKING

from .cues import Notice
from .settings import ClientDetection, TurnModels

if TYPE_CHECKING:
    from .judge import Judge

EXTRA = ("ctranslate2", "filelock", "huggingface_hub", "onnxruntime", "tokenizers")
THREADS = min(4, max(1, (os.cpu_count() or 1) // 2))
MOST_QUESTIONS = 3 * THREADS
"""A question behind these would be answered too late, and only have held up its session."""
PATIENCE = 30.0
"""Seconds after which models that have not come are reported."""


class SharedJudge:
    def __init__(self, models: TurnModels) -> None:
        self.pool = ThreadPoolExecutor(THREADS, "antiphon-judge")
        self.loaded: Future[Judge | Exception] = Future()
        self.loaded.set_running_or_notify_cancel()  # so that no session can cancel it for the rest
        self.open_questions: set[object] = set()
        self._expected_by = time.monotonic() + PATIENCE
        threading.Thread(None, self._load, "antiphon-models", [models], daemon=True).start()

    @property
    def busy(self) -> bool:
        return len(self.open_questions) >= MOST_QUESTIONS

    @property
    def patience_left(self) -> float:
        return max(self._expected_by - time.monotonic(), 0)

    @property
    def failed(self) -> bool:
        return self.loaded.done() and isinstance(self.loaded.result(), Exception)

    def _load(self, models: TurnModels) -> None:
        try:
            if not _installed():
                raise ImportError("Run: pip install '.[turns]' (or 'antiphon[turns] @ git+URL')")
            judge = self.pool.submit(_import_judge).result()
            files = judge.fetch(models)
            self.loaded.set_result(self.pool.submit(judge, files, callers=THREADS).result())
        except Exception as error:
            self.loaded.set_result(error)


_judges: dict[tuple[int, TurnModels], SharedJudge] = {}
"""By process too: a forked one lacks the threads of its parent's, and would hang in freeing it."""
_starting = threading.Lock()


def models_of(settings: ClientDetection) -> TurnModels | None:
    models = settings.models
    if models is None:
        models = os.environ.get("ANTIPHON_TURN_MODELS", "").lower() != "off" and _installed()
    return TurnModels() if models is True else models or None


def judge_for(settings: ClientDetection) -> SharedJudge | None:
    """Returns at once, having begun to load it if need be. One that failed is tried again."""
    if (models := models_of(settings)) is None:
        return None
    with _starting:
        if (key := (os.getpid(), models)) not in _judges or _judges[key].failed:
            _judges[key] = SharedJudge(models)
        return _judges[key]


def unavailable(error: Exception) -> Notice:
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    message = f"Listening without the turn models, so any voice interrupts. {reason}"
    return Notice("turn_models_unavailable", message)


def _installed() -> bool:
    return all(map(find_spec, EXTRA))


def _import_judge() -> "type[Judge]":
    from .judge import Judge

    return Judge
