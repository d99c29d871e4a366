"""How the models of this protocol differ, as data.

Of a `Profile`, only the window, the timeouts, `thinking_levels`, `tool_images` and `known` mean
anything here. The other fields describe choices that this protocol does not leave to a model.
"""

from collections.abc import Mapping

from ..gemini.profiles import LOCAL_MODEL, Profile

DEFAULT_MODEL = "gpt-realtime-2.1"
DEFAULT_TRANSCRIBER = "gpt-realtime-whisper"
"""Recorded with server detection, and documented to work without it."""
TAKE_SEVERAL_LANGUAGES = ("gpt-live-transcribe", "gpt-transcribe")
VOICES = ("alloy", "ash", "ballad", "cedar", "coral", "echo", "marin", "sage", "shimmer", "verse")
CUSTOM_VOICE = "voice_"
"""The start of the id of a voice that an account has made."""
EFFORTS = ("minimal", "low", "medium", "high", "xhigh")
IMAGE_TYPES = ("image/jpeg", "image/png")
MAX_OUTPUT_TOKENS = 4096

# The service keeps room for the longest reply: 4,096 of 32,000 tokens, and 32,000 of 128,000.
_FIRST = Profile(context_tokens=28_000)
_REASONING = Profile(context_tokens=96_000, thinking_levels=EFFORTS)
# The service drops old turns without a word, so too small a window is the safer guess.
_UNKNOWN = Profile(known=False, context_tokens=_FIRST.context_tokens)

# By the start of the model's id. The longest match wins.
_PROFILES: Mapping[str, Profile] = {
    "gpt-realtime-1": _FIRST,
    "gpt-realtime-2": _REASONING,
    "gpt-realtime-2025": _FIRST,
    "gpt-realtime-mini": _FIRST,
    LOCAL_MODEL: Profile.of(LOCAL_MODEL),
}


def profile_of(model: str) -> Profile:
    if model == "gpt-realtime":  # as a prefix it would claim every model to come
        return _FIRST
    matches = [prefix for prefix in _PROFILES if model.startswith(prefix)]
    return _PROFILES[max(matches, key=len)] if matches else _UNKNOWN
