"""What has to be known of the wire by code that only passes it by, to mask it or to name it."""

import re
from collections.abc import Container

from .decode import UnreadableFrame, decode

SECRET_MESSAGES = ("setup", "sessionResumptionUpdate", "session_resumption_update")
"""The messages that can hold a handle or a key. All others hold only the conversation."""
AUDIO_BEGINS = re.compile(rb'"inline_?[dD]ata"\s*:\s*\{[^{}]*?"data"\s*:\s*"')


def opens_connection(client_message: Container[str]) -> bool:
    return "setup" in client_message


def kinds_in(frame: bytes) -> list[str]:
    try:
        return [type(message).__name__ for message in decode(frame)]
    except UnreadableFrame:
        return []
