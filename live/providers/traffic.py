"""What a recording has to know of each protocol: where secrets can be, and where a link begins.

It goes by a message's shape, since one recording can hold connections of both protocols.
"""

from collections.abc import Mapping
from typing import Any

SECRET_PARTS = ("setup", "sessionResumptionUpdate", "session_resumption_update", "session")
"""The parts of a message that can hold a handle or a key. All others hold only the conversation."""
FIRST_EVENT = "setup"
"""On OpenAI Realtime, this `event_id` tells a connection's setup from a later update."""


def opens_connection(client_message: Mapping[str, Any]) -> bool:
    return "setup" in client_message or client_message.get("event_id") == FIRST_EVENT
