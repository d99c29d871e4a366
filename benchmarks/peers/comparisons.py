"""Which clients meet on each protocol, what is compared, and against what target."""

from dataclasses import dataclass, field, replace

from .measures import SESSIONS

NAMES = {
    "antiphon": "Antiphon",
    "floor": "Floor",
    "genai": "google-genai",
    "livekit": "LiveKit",
    "pipecat": "Pipecat",
    "openai": "openai",
    "agents": "OpenAI Agents",
}


@dataclass(frozen=True)
class Cost:
    title: str
    scale: float
    """From seconds or megabytes to the title's unit."""
    most: float | None
    """The target, if there is one, as a multiple of the cheapest of `rivals`."""
    rivals: tuple[str, ...]


@dataclass(frozen=True)
class Capacity:
    title: str
    clients: tuple[str, ...]
    options: tuple[str, ...] = ()
    least: int | None = None
    """The target, if there is one."""


@dataclass(frozen=True)
class Comparison:
    protocol: str
    peers: tuple[str, ...]
    costs: dict[str, Cost]
    capacities: dict[str, Capacity] = field(default_factory=dict)

    @property
    def clients(self):
        return ("antiphon", "floor", *self.peers)


_COSTS = {
    "speech": Cost("CPU for a message in, µs", 1e6, 1.25, ("floor",)),
    "microphone": Cost("CPU for a message out, µs", 1e6, 1.25, ("floor",)),
    "session_cpu": Cost(f"CPU for each of {SESSIONS} sessions, ms/s", 1e3, 1.25, ("floor",)),
    "start": Cost("Process start to setup sent, ms", 1e3, 0.5, ("genai",)),
    "memory": Cost("Memory with one session, MB", 1, 1, ("genai",)),
    "further_memory": Cost("Memory for each further one, MB", 1, 1, ("genai",)),
    "async_tool": Cost("Round trip of an async tool, ms", 1e3, 1, ("genai",)),
    "sync_tool": Cost("Round trip of a sync tool, ms", 1e3, 1, ("genai",)),
    "size": Cost("Base install, MB", 1, 0.25, ("livekit", "pipecat")),
}


def _without_target(rivals, *names):
    return {name: replace(_COSTS[name], most=None, rivals=rivals) for name in names}


GEMINI = Comparison(
    "gemini",
    ("genai", "livekit", "pipecat"),
    _COSTS,
    {
        "capacity": Capacity(
            "Sessions on one core", ("antiphon", "floor", "genai", "livekit", "pipecat"), least=100
        ),
        "capacity_vad": Capacity(
            "… with a local VAD", ("antiphon", "livekit", "pipecat"), ("vad",), least=100
        ),
        "capacity_echo": Capacity(
            "… and echo cancellation", ("antiphon",), ("vad", "echo"), least=60
        ),
    },
)
OPENAI = Comparison(
    "openai",
    ("openai", "agents"),
    {
        "speech": _COSTS["speech"],
        **_without_target(("floor",), "microphone"),
        "unresampled": replace(_COSTS["microphone"], title="… resampling apart"),
        **_without_target(("floor",), "session_cpu"),
        **_without_target(
            ("openai", "agents"),
            "start",
            "memory",
            "further_memory",
            "async_tool",
            "sync_tool",
            "size",
        ),
    },
)
COMPARISONS = {each.protocol: each for each in (GEMINI, OPENAI)}
