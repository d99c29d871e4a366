"""The other end of the wire: a server of Gemini Live and OpenAI Realtime, on one port.

A forgiving server would hide a client's faults, so this one copies each service's refusals and
quirks, and shares no protocol code with the client.

`host.py` listens, and `connection.py` holds each socket. `LiveServer` gives each a conversation,
from `gemini/` or `openai/`, which takes turns with a `Model`: the real ones of `local/`, or the
script of `scripted.py`. `head_start.py` starts a slow one in the user's pauses. `replay.py` has no
model, and plays a recording. `carrier/` is the test kit's telephone, for calling a gateway, and
`clock.py` its virtual time.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import ServerError

if TYPE_CHECKING:
    from .carrier import SimulatedCarrier
    from .clock import on_virtual_time, real_time, run_virtual
    from .connection import Connection
    from .live_server import LiveServer
    from .model import Call, Declaration, Prompt, Result, Said, Speech
    from .replay import ReplayServer
    from .scripted import ScriptedServer

__all__ = [
    "Call",
    "Connection",
    "Declaration",
    "LiveServer",
    "Prompt",
    "ReplayServer",
    "Result",
    "Said",
    "ScriptedServer",
    "ServerError",
    "SimulatedCarrier",
    "Speech",
    "on_virtual_time",
    "real_time",
    "run_virtual",
]

_HOMES = {
    "Connection": "connection",
    "LiveServer": "live_server",
    "ReplayServer": "replay",
    "ScriptedServer": "scripted",
    "SimulatedCarrier": "carrier",
    "on_virtual_time": "clock",
    "real_time": "clock",
    "run_virtual": "clock",
}


def __getattr__(name: str) -> object:
    """Import on first use: pytest loads this package for its plugin in every run."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES.get(name, 'model')}", __name__), name)
