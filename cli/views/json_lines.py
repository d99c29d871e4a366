"""The conversation as JSON, one event a line."""

import json
import sys
from typing import TextIO

from ...live import Event, Turn
from ...live.serial import to_json
from ..terminal import printable


class JsonView:
    def __init__(self, out: TextIO) -> None:
        self._out = out

    def begin(self, turn: Turn) -> None:
        """Only events are printed. `turn_completed` has the agent and the prompt."""

    def show(self, event: Event) -> None:
        print(json.dumps(to_json(event)), file=self._out, flush=True)

    def note(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)
