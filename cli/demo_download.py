"""What the demo downloads on a new machine, in the order that lets it speak soonest.

The voice and the smallest Whisper come first, and the turn models need that Whisper anyway. The
rest comes on a daemon thread, which ends with the process and leaves a download that resumes.
"""

import os
import sys
import threading
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from ..models.assets import Asset
from ..models.progress import amount, say
from ..server.local.child import ASK_ABOVE_BYTES, EXTRA
from ..server.local.local_model import DEFAULT_CHAT_MODEL, VOICES
from ..vad import TurnModels

_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait.


@dataclass(frozen=True)
class Downloads:
    voice: Asset
    whisper: Asset
    rest: tuple[Asset, ...]
    _arrived: Future[None] = field(default_factory=Future[None])

    @classmethod
    def for_a_missing_chat_model(cls) -> Self | None:
        """None also without the extra, which the local server then asks for."""
        if not all(map(find_spec, EXTRA)):
            return None
        from ..models import voice, whisper
        from ..server.local import assets

        chat = assets.chat_model(DEFAULT_CHAT_MODEL)
        if not chat.download_bytes():
            return None
        rest = whisper.asset(assets.RECOGNISER), chat
        return cls(voice.asset(VOICES["model"]), whisper.asset(TurnModels().whisper), rest)

    def agree(self) -> bool:
        """State the sizes, and say whether the rest is wanted."""
        first = self.voice.download_bytes() + self.whisper.download_bytes()
        rest = sum(asset.download_bytes() for asset in self.rest)
        needs = f"needs {amount(first)}" if first else "can begin now"
        say(f"The full demo needs a one-time download of {amount(first + rest)}.")
        say(f"A first call, with scripted replies, {needs}. The rest comes while it plays.")
        if rest <= ASK_ABOVE_BYTES or not (os.isatty(0) and sys.stderr.isatty()):
            return True
        print("Download the rest too? [Y/n] ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        return bool(line) and line.strip().lower() in ("", "y", "yes")

    def install_speech_models(self) -> tuple[Path, Path]:
        return self.voice.install(), self.whisper.install()

    def begin_the_rest(self) -> None:
        threading.Thread(target=self._download, name="antiphon-download", daemon=True).start()

    def wait_for_the_rest(self) -> None:
        while not self._arrived.done():
            wait([self._arrived], _POLL_SECONDS)
        self._arrived.result()

    def _download(self) -> None:
        try:
            for asset in self.rest:
                asset.download()  # Converting it now would make the call stutter.
            self._arrived.set_result(None)
        except Exception as error:
            self._arrived.set_exception(error)
