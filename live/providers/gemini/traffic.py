"""What has to be known of the wire by code that only passes it by, to mask it or to name it."""

import re

from .decode import UnreadableFrame, decode

AUDIO_BEGINS = re.compile(rb'"inline_?[dD]ata"\s*:\s*\{[^{}]*?"data"\s*:\s*"')


def kinds_in(frame: bytes) -> list[str]:
    try:
        return [type(message).__name__ for message in decode(frame)]
    except UnreadableFrame:
        return []
