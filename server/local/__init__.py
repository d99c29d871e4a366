"""Real models on this machine: Whisper listens, SmolLM2 thinks and Piper speaks.

Importing this package needs no extra. Using it needs the `local` one.

`local_model.py` runs in the server's process, and asks the rest through `child.py`. At the other
end `worker.py` fetches the models (`assets.py`) and runs them (`chat.py`, `voice.py`, and Whisper
from `antiphon.models`).
"""

from .local_model import LocalModel, synthesize

__all__ = ["LocalModel", "synthesize"]
