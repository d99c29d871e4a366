"""How long the user waited for each reply, and in which stage.

A number here gets compared and quoted, so there is a whole delay only if both of its moments are
true ones: the voice stopped or the text was sent, and a sound was played.
"""

from dataclasses import dataclass, replace

from ...live import SpeechEnded, Timing
from ...live.recording.log import Log
from .story import Story

STAGES = {"detect": "Detecting and sending", "model": "Model and tools", "play": "Playback"}
_SAME_MOMENT = 0.005


@dataclass(frozen=True, slots=True)
class Delay:
    stages: dict[str, float]
    """Seconds in each, as far as they are known."""
    whole: float | None


def delays_in(story: Story, log: Log, *, is_raw: bool) -> dict[int, Delay]:
    """By turn, for those in which the user asked and a reply was played."""
    told = {event.turn_id: event.at for event in log.events if isinstance(event, SpeechEnded)}
    delays: dict[int, Delay] = {}
    for id, exchange in story.exchanges.items():
        timing = exchange.record.timing if exchange.record else Timing()
        if not exchange.is_the_users or timing.first_audio_played is None:
            continue
        if exchange.spoken_at and (ended := timing.speech_ended) is not None:
            # Version 0.1.0 took either of these for the moment at which the voice stopped.
            by_server = log.server_detects and abs(ended - told.get(id, 0)) < _SAME_MOMENT
            pushed_at_once = is_raw and ended < exchange.spoken_at[-1]
            if by_server or pushed_at_once:
                timing = replace(timing, speech_ended=None)
        stages = _stages(timing)
        delays[id] = Delay(stages, None if timing.delay is None else sum(stages.values()))
    return delays


def _stages(timing: Timing) -> dict[str, float]:
    stages: dict[str, float] = {}
    reached = timing.speech_ended
    moments = timing.sent, timing.first_audio_received, timing.first_audio_played
    for stage, moment in zip(STAGES, moments, strict=True):
        if moment is not None:
            if reached is not None:
                moment = max(moment, reached)
                stages[stage] = moment - reached
            reached = moment
    return stages
