"""Which devices the system prefers just now.

PortAudio asks once, when it starts, and on macOS and Windows a stream then stays on its device.
So there the system is asked directly. On Linux there is no need: PulseAudio and PipeWire move a
stream to the new default by themselves, and plain ALSA's default does not change.
"""

import sys
from contextlib import suppress
from importlib import import_module

from .devices import Kind, portaudio


def system_defaults(kinds: set[Kind]) -> dict[Kind, object]:
    """An id for each kind of which the system tells. It belongs on the driver's thread."""
    ids: dict[Kind, object] = {}
    if sys.platform in ("darwin", "win32"):
        portaudio()  # first, so that it chooses how this thread uses COM
        for kind in kinds:
            # It has no error class of its own, and no call should end because it cannot tell.
            with suppress(Exception):
                ids[kind] = getattr(import_module("soundcard"), f"default_{kind}")().id
    return ids
