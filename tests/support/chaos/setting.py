"""What a conversation is held with. A short run must meet every kind, so the kinds take turns."""

from dataclasses import dataclass, replace
from random import Random

from antiphon.live import Agent, Profile, Recovery

from .ledger import AGENTS

EITHER = None
"""In the matrix: it alternates from one round to the next."""
MATRIX = [
    # services, detection, roll_back, fails_over
    (("gemini",), "manual", False, False),
    (("gemini",), "manual", True, False),
    (("vertex",), "manual", True, False),
    (("gemini",), "server", False, False),
    (("gemini",), "server", True, False),
    (("openai",), "manual", False, False),
    (("openai",), "server", False, False),
    (("gemini", "openai"), EITHER, EITHER, True),
    (("openai", "gemini"), EITHER, EITHER, True),
    (EITHER, EITHER, EITHER, True),
    (("gemini", "openai"), EITHER, EITHER, False),
]
GEMINI_MODELS = [
    "gemini-3.8-live",
    "gemini-3.1-flash-live-preview",
    "gemini-2.5-flash-native-audio",
]
OPENAI_MODEL = "gpt-realtime-2.1"


@dataclass(frozen=True)
class Setting:
    services: tuple[str, ...]
    detection: str
    roll_back: bool
    fails_over: bool
    """If not, a second service is there for a later process to continue at."""
    gemini_model: str
    reuses_ids: bool
    stores: bool
    records: bool
    directed: bool
    """The application also prompts, says exact words and hands off. Its run's name ends in d."""
    guarded_agents: tuple[str, ...]
    """Those with a guard on their replies."""
    guards_user: bool

    @classmethod
    def of(cls, seed):
        """Three rounds in a row go through the matrix with every model."""
        index, random = int(seed.rpartition(".")[2]), Random(seed)
        round, row = divmod(index, len(MATRIX))
        services, detection, roll_back, fails_over = MATRIX[row]
        services = services or (("openai", "gemini")[round // 2 % 2],) * 2
        # A fallback of another protocol takes no `profile`, and by its own 3.8 may decline.
        models = GEMINI_MODELS[1:] if fails_over and "openai" in services else GEMINI_MODELS
        reuses_ids, stores, records = (random.random() < chance for chance in (0.3, 0.9, 0.15))
        directed, guards = seed.partition(".")[0].endswith("d"), Random(f"{seed}/guards")
        return cls(
            services,
            detection or ("manual", "server")[index % 2],
            random.random() < 0.5 if roll_back is EITHER else roll_back,
            fails_over,
            models[index % 3 % len(models)],
            reuses_ids,
            stores or (len(services) > 1 and not fails_over),
            records,
            directed,
            tuple(name for name in AGENTS[:2] if directed and guards.random() < 0.5),
            directed and guards.random() < 0.4,
        )

    @property
    def can_talk_over(self):
        """On 2.5 a typed turn waits for the reply, which the scripted server does not imitate."""
        return not any("2.5" in self.model_at(service) for service in self.services)

    def model_at(self, service):
        return OPENAI_MODEL if service == "openai" else self.gemini_model

    def agent_at(self, service):
        model, recovery = self.model_at(service), Recovery(attempts=1000, seconds=3600)
        agent = Agent(model=model, turn_detection=self.detection, recovery=recovery)
        if service == "openai":
            return agent
        # A model that may decline to answer could not be told from a client that loses input.
        return replace(agent, profile=replace(Profile.of(model, service), proactive_audio="never"))
