"""What an agent asks for that this protocol or its model lacks.

Nothing is dropped silently. What would change the agent's behaviour is refused, under the name of
its field. What only tunes it is reported, so that one agent can serve on both protocols.
"""

from collections.abc import Iterator

from ....tools.definition import GoogleSearch
from ....vad.settings import ServerDetection
from ...agent import Agent, detection_of
from ..gemini.profiles import LOCAL_MODEL, Profile
from .decode import object_at, objects_at
from .profiles import CUSTOM_VOICE, EFFORTS, MAX_OUTPUT_TOKENS, VOICES
from .setup import PCM, detects_by_meaning

_OTHERS_MODELS = ("gemini", "models/gemini", LOCAL_MODEL)
# Gemini takes its fields in camel case, which gives them away, and also like this.
_GEMINI_FIELDS = frozenset(
    {
        "context_window_compression",
        "generation_config",
        "history_config",
        "output_audio_transcription",
        "proactivity",
        "realtime_input_config",
        "safety_settings",
        "session_resumption",
        "system_instruction",
    }
)


def refusals(agent: Agent, model: str, profile: Profile, *, official: bool) -> dict[str, str]:
    """By field. A server that is not `official` may have any model and any voice."""
    found: dict[str, str] = {}
    if official and agent.model and agent.model.startswith(_OTHERS_MODELS):
        found["model"] = f"OpenAI does not serve {agent.model}. Leave `model` out."
    voice = agent.voice
    if official and voice and voice.lower() not in VOICES and not voice.startswith(CUSTOM_VOICE):
        found["voice"] = (
            f"OpenAI has no voice {voice!r}. Set `voice` to one of {', '.join(VOICES)}."
        )
    if not _takes_thinking(agent.thinking, profile):
        levels = ", ".join(profile.thinking_levels if profile.known else EFFORTS)
        cure = f"Give it {levels}." if levels else "Leave `thinking` out."
        found["thinking"] = f"{model} does not take thinking={agent.thinking!r}. {cure}"
    for name in ("affective_dialog", "proactive_audio"):
        if getattr(agent, name):
            found[name] = f"OpenAI Realtime has no {name.replace('_', ' ')}. Leave `{name}` out."
    if (agent.max_output_tokens or 0) > MAX_OUTPUT_TOKENS:
        most = f"OpenAI Realtime takes a `max_output_tokens` of at most {MAX_OUTPUT_TOKENS}."
        found["max_output_tokens"] = f"{most} Leave it out for no limit."
    if any(isinstance(tool, GoogleSearch) for tool in agent.tools):
        found["tools"] = "OpenAI Realtime has no GoogleSearch. Leave it out of `tools`."
    if faults := " ".join(_faults_in_setup(agent)):
        found["setup"] = faults
    return found


def unverified(agent: Agent, model: str, profile: Profile) -> Iterator[str]:
    if agent.thinking is not None and not profile.known:
        yield f"{model} is not a known model, and may not take thinking={agent.thinking!r}."


def ignored(agent: Agent) -> Iterator[str]:
    if agent.temperature is not None:
        yield f"OpenAI Realtime has no temperature, so temperature={agent.temperature} is not used."
    if not isinstance(detection := detection_of(agent), ServerDetection):
        return
    if detects_by_meaning(agent):
        kind, unused = "semantic_vad", ("silence", "prefix_padding", "start_sensitivity")
    else:
        kind, unused = "server_vad", ("end_sensitivity",)
    for name in unused:
        if getattr(detection, name) is not None:
            yield f"OpenAI Realtime's {kind} has nothing like `{name}`, so that is not used."


def _takes_thinking(thinking: str | int | None, profile: Profile) -> bool:
    if not isinstance(thinking, str):
        return thinking is None
    return thinking.lower() in (profile.thinking_levels if profile.known else EFFORTS)


def _faults_in_setup(agent: Agent) -> Iterator[str]:
    raw = dict(agent.setup)
    foreign = [name for name in raw if name != name.lower() or name in _GEMINI_FIELDS]
    foreign += [name for tool in objects_at(raw, "tools") if "type" not in tool for name in tool]
    if foreign:
        yield f"`setup` has fields of Gemini's, which OpenAI Realtime lacks: {', '.join(foreign)}."
    if "model" in raw:
        yield "`setup` cannot choose the model, which is part of the address. Set `model`."
    if raw.get("type", "realtime") != "realtime":
        yield "`setup` cannot change the session's `type`."
    if objects_at(raw, "tools") != (raw.get("tools") or []):
        yield "`tools` in `setup` must be a list of objects."
    for side in ("input", "output"):
        if PCM | object_at(raw, "audio", side, "format") != PCM:
            yield f"`setup` cannot change audio.{side}.format: Antiphon speaks 24 kHz PCM."
    heard = object_at(raw, "audio", "input")
    server_detects = isinstance(detection_of(agent), ServerDetection)
    if "turn_detection" in heard and bool(heard["turn_detection"]) != server_detects:
        yield (
            "audio.input.turn_detection in `setup` contradicts the agent's `turn_detection`,"
            ' which must be "server" for the server to detect turns, and only then.'
        )
