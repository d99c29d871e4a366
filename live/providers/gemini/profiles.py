"""How the models differ, as data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

Platform: TypeAlias = Literal["gemini", "vertex"]

DEFAULT_MODEL = "gemini-3.8-live"
"""Gemini's, for an agent that names none."""
LOCAL_MODEL = "antiphon-local"
"""The name under which the local server offers its models."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """What a model accepts and how it behaves. The defaults describe `gemini-3.8-live`."""

    known: bool = True
    """If false, an option that the profile rules out gets a warning in place of a refusal."""
    context_tokens: int = 131_072

    tool_modes: tuple[Literal["blocking", "background"], ...] = ("blocking", "background")
    states_tool_mode: bool = True
    tool_scheduling: bool = True
    tool_progress: bool = True
    tool_images: bool = True
    schema_field: Literal["parameters", "parametersJsonSchema"] = "parameters"

    thinking_levels: tuple[str, ...] = ()
    thinking_budget: bool = False
    background_levels: tuple[str, ...] = ()
    """At these levels it thinks while it speaks, and takes neither blocking nor scheduling."""
    default_thinking: str | None = None
    """The level to send to a model that demands one, or whose tool modes depend on it."""
    proactive_audio: Literal["always", "optional", "never"] = "always"
    affective_dialog: bool = False
    language_code: bool = False
    """It takes a language in `speechConfig`, which native-audio models do not."""
    typed_turn_interrupts: bool = True
    whole_transcripts: bool = True
    """The user's words come once the utterance is over, not piece by piece during it."""

    seeding: Literal["history", "open_turn", "closed_turn"] = "history"
    """With `historyConfig`; as a turn left open; or as a whole turn, whose reply is discarded."""
    context_update: bool = False
    consumed_index: bool = False
    resumable: bool = True

    connect_timeout: float = 10.0
    setup_timeout: float = 10.0
    reply_timeout: float = 20.0
    """Seconds after which a reply that is owed counts as stalled."""
    decline_timeout: float = 8.0
    """Seconds after which a reply that the model may withhold is no longer awaited."""
    summary_timeout: float = 60.0

    @staticmethod
    def of(model: str, platform: Platform = "gemini") -> "Profile":
        """What is known of a model. One that is not known gets the defaults."""
        name = model.rpartition("/")[2]
        matches = [prefix for prefix in _PROFILES if name.startswith(prefix)]
        profile = _PROFILES[max(matches, key=len)] if matches else Profile(known=False)
        return _on_vertex(profile, name) if platform == "vertex" else profile


def at_level(profile: Profile, thinking: str | int | None) -> Profile:
    if (thinking or profile.default_thinking) in profile.background_levels:
        return replace(profile, tool_modes=("background",), tool_scheduling=False)
    return profile


_ALL_LEVELS = ("minimal", "low", "medium", "high")

_V2_5 = Profile(
    tool_images=False,
    thinking_budget=True,
    proactive_audio="optional",
    affective_dialog=True,
    typed_turn_interrupts=False,
    whole_transcripts=False,
    seeding="closed_turn",  # it is reported to overlook an open turn when speech follows
)

# By the start of the model's id. The longest match wins.
_PROFILES: Mapping[str, Profile] = {
    DEFAULT_MODEL: Profile(),
    "gemini-3.8-live-extended-thinking": Profile(
        thinking_levels=_ALL_LEVELS[1:],
        background_levels=_ALL_LEVELS[1:],
        default_thinking="low",
        reply_timeout=120.0,
    ),
    # Whether it may decline to answer is not known, so it is given the benefit of the doubt.
    "gemini-4-live": Profile(
        thinking_levels=_ALL_LEVELS, background_levels=_ALL_LEVELS[1:], default_thinking="minimal"
    ),
    "gemini-3.1-flash-live": Profile(
        tool_modes=("blocking",),
        states_tool_mode=False,
        tool_scheduling=False,
        thinking_levels=_ALL_LEVELS,
        proactive_audio="never",
    ),
    "gemini-2.5-flash-native-audio": _V2_5,
    "gemini-live-2.5-flash-native-audio": _V2_5,
    "gemini-live-2.5-flash": replace(
        _V2_5, proactive_audio="never", affective_dialog=False, language_code=True
    ),
    "gemini-3.5-transcribe-live": Profile(seeding="open_turn", resumable=False),
    LOCAL_MODEL: Profile(
        context_tokens=2048,
        tool_images=False,
        proactive_audio="never",
        context_update=True,
        setup_timeout=60.0,
        reply_timeout=90.0,
        decline_timeout=30.0,
        summary_timeout=240.0,
    ),
}


def _on_vertex(profile: Profile, name: str) -> Profile:
    documented = name.startswith(DEFAULT_MODEL) or not profile.known
    return replace(
        profile,
        tool_modes=profile.tool_modes if documented else ("blocking",),
        states_tool_mode=documented,
        tool_scheduling=False,
        tool_progress=False,
        seeding="open_turn" if profile.seeding == "history" else profile.seeding,
        context_update=documented and profile.known,
        consumed_index=True,
    )
