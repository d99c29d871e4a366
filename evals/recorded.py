"""The caller's side of a recorded call, as the steps that would make it again.

A complaint is often that the agent did not hear something. So the caller's speech is found in the
sound, by its loudness, and not in what the session made of it. The events say only what the agent
was doing at the time. A new agent's replies will be of other lengths, so each step is tied to the
reply before it, and none fails for missing its cue.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from types import UnionType

import numpy as np

from ..audio.errors import AudioFileError
from ..audio.samples import Samples
from ..live import events
from ..live.errors import ConfigurationError, require
from ..live.phases import Phase
from ..live.recording.files import RATE
from ..live.recording.log import Log, read_log
from ..live.recording.sound import Marks, read_track
from .caller import BEAT, PATIENCE
from .record import was_left_open
from .sayable import sayable
from .steps import HangUp, Interrupt, Keys, Murmur, Noise, Silence, Speak, Step

LONGEST_MINUTES = 20
LONG_SILENCE = 3.0
"""Seconds. A shorter wait before the caller speaks is left to the new caller."""

_FRAME = RATE // 50
_SAME_SOUND, _SHORTEST, _MARGIN = 0.8, 0.1, 0.2
_SAME_KEYING = 3.0
_SLOWEST_START = 2.0
"""Seconds within which a turn belongs to the speech before it, or is the greeting."""
_LOUDER_THAN_ECHO = -35.0
"""In dBFS: more than the canceller leaves of the agent's own voice."""


@dataclass(frozen=True, slots=True)
class _Act:
    """Something that the caller did, on the events' clock: a sound, unless it has a `step`."""

    start: float
    end: float
    step: Step | None = None


def steps_of(directory: str | os.PathLike[str], keys: Sequence[str]) -> list[Step]:
    log = read_log(folder := Path(directory).expanduser())
    agent, sound = _AgentsSide(log), _CallersSound(folder, log.marks)
    texts = ((e.at, sayable(e.text)) for e in log.events if isinstance(e, events.TextSent))
    typed = [_Act(at, at, Speak(text)) for at, text in texts if text]
    sounds = [each for each in sound.stretches() if _is_the_callers(each, agent, sound)]
    for at in agent.times(events.SpeechStarted):
        require(
            sound.is_kept(at),
            f"{folder} lacks the sound of what was said at {at:.0f} s. Was it redacted or cut?",
        )
    acts = sorted([*sounds, *typed, *_keyings(agent, keys)], key=lambda act: act.start)
    steps, since = list[Step](), 0.0
    for act in _joined(acts, agent):
        steps += (made := _steps_for(act, since, agent, sound))
        since = since if isinstance(made[-1], Murmur) else act.end
    if agent.ended == "no_input":
        steps += agent.silence_before(agent.end + LONG_SILENCE, since)
    elif agent.was_hung_up_on:
        into = agent.seconds_into_reply(agent.end - 0.05, since)
        after = round(agent.end - since, 2) if into is None else into
        steps.append(HangUp(after, required=False, regardless=into is None))
    require(steps, f"The caller says nothing in {folder}.")
    return steps


def _steps_for(act: _Act, since: float, agent: "_AgentsSide", sound: "_CallersSound") -> list[Step]:
    """`since` is when the caller last did something that drew a reply."""
    waiting = agent.silence_before(act.start, since)
    if act.step:
        return [*waiting, act.step]
    spoken_over = agent.speaks_between(act.start, act.start)
    samples = sound.of(act, "clean.wav" if spoken_over else "mic.wav")
    heard = agent.times(events.SpeechStarted | events.Interrupted | events.UserTranscript, act)
    if not agent.is_answering(act.start, since):
        if spoken_over:  # a nudge, which the same silence will draw again
            return [*waiting, Interrupt(samples, 0, regardless=True)]
        return [*waiting, Speak(samples) if heard else Noise(samples)]
    if (into := agent.seconds_into_reply(act.start, since)) is None:  # a tool runs, or it thinks
        return [Interrupt(samples, round(act.start - since, 2), regardless=True)]
    return [
        Interrupt(samples, into, required=False) if heard else Murmur(into, samples, required=False)
    ]


class _AgentsSide:
    def __init__(self, log: Log) -> None:
        self._events = [event for event in log.events if isinstance(event, events.Event)]
        self.end = max((event.at for event in self._events), default=0.0)
        self.ended = next((e.reason for e in self._events if isinstance(e, events.Closed)), None)
        turns = [event.turn for event in self._events if isinstance(event, events.TurnCompleted)]
        left_open = any(map(was_left_open, turns[-1:]))
        self.was_hung_up_on = left_open and self.ended in ("hung_up", "closed")
        phases = [(e.at, e.phase) for e in self._events if isinstance(e, events.PhaseChanged)]
        self._speaking = [
            (start, end)
            for (start, phase), (end, _) in pairwise([*phases, (self.end, Phase.DISCONNECTED)])
            if phase is Phase.MODEL_SPEAKING
        ]
        began = {event.turn_id: event.at for event in reversed(self._events) if event.turn_id}
        ended = {e.turn_id: e.at for e in self._events if isinstance(e, events.TurnCompleted)}
        self._turns = sorted((at, ended.get(turn, self.end)) for turn, at in began.items())

    def times(self, kind: type | UnionType, during: _Act | None = None) -> list[float]:
        times = (event.at for event in self._events if isinstance(event, kind))
        return [at for at in times if not during or during.start <= at <= during.end + 0.5]

    def speaks_between(self, start: float, end: float) -> bool:
        return any(began < end and start < ended for began, ended in self._speaking)

    def is_answering(self, at: float, since: float) -> bool:
        return at < self._finished(since, by=at)

    def _finished(self, since: float, *, by: float) -> float:
        """When it had done with what the caller did then, or with its greeting."""
        finished, leeway = since, _SLOWEST_START
        for began, ended in self._turns:
            if began < min(finished + leeway, by) and ended > finished:
                finished, leeway = ended, BEAT
        return finished

    def seconds_into_reply(self, at: float, since: float) -> float | None:
        """If it is speaking then: from its first sound after `since`, as a caller counts."""
        began = next((start for start, _ in self._speaking if since <= start <= at), None)
        return round(at - began, 2) if began is not None and self.speaks_between(at, at) else None

    def silence_before(self, at: float, since: float) -> list[Step]:
        seconds = at - self._finished(since, by=at) - BEAT
        return [Silence(round(seconds, 1))] if seconds > LONG_SILENCE else []


class _CallersSound:
    def __init__(self, folder: Path, marks: Marks) -> None:
        self._tracks = {name: _track(folder / name, marks) for name in ("mic.wav", "clean.wav")}
        self._levels = _levels(self._tracks["clean.wav"])

    def stretches(self) -> Iterator[_Act]:
        room = _levels(self._tracks["mic.wav"])  # the canceller takes some of its noise away
        if not len(live := room[room > -90]):
            return
        floor, peak = np.percentile(live, (10, 99))
        loud = np.flatnonzero(self._levels > max(min(floor + 12, peak - 20), floor + 6, -60))
        times = loud * _FRAME / RATE
        for stretch in np.split(times, np.flatnonzero(np.diff(times) > _SAME_SOUND) + 1):
            if len(stretch) * _FRAME / RATE >= _SHORTEST:
                yield _Act(float(stretch[0]), float(stretch[-1]))

    def is_kept(self, at: float) -> bool:
        """Speech is noticed a little after it has begun."""
        return bool(self.of(_Act(at - 1, at), "mic.wav").any())

    def peak(self, act: _Act) -> float:
        first, last = (round(at * RATE / _FRAME) for at in (act.start, act.end))
        return float(self._levels[first : last + 1].max())

    def of(self, act: _Act, track: str) -> Samples:
        start, end = max(0, act.start - _MARGIN), act.end + _MARGIN
        return self._tracks[track][round(start * RATE) : round(end * RATE)].copy()


def _track(path: Path, marks: Marks) -> Samples:
    """On the events' clock. A call without sound has none."""
    longest = LONGEST_MINUTES * 60 * RATE
    require(
        not path.is_file() or path.stat().st_size < 2 * longest,
        f"{path.parent} is longer than {LONGEST_MINUTES} minutes, which is too long to replay.",
    )
    try:
        pieces = [*read_track(path, marks, 2 * longest)]  # with room for its gaps
    except AudioFileError as error:
        raise ConfigurationError(f"{path.parent}: {error}") from None
    track = np.zeros(max((at + len(samples) for at, samples in pieces), default=0), np.float32)
    for at, samples in pieces:
        track[at : at + len(samples)] = samples
    return track


def _levels(sound: Samples) -> Samples:
    frames = sound[: len(sound) // _FRAME * _FRAME].reshape(-1, _FRAME)
    return 10 * np.log10(frames.var(axis=1) + 1e-12)


def _is_the_callers(act: _Act, agent: _AgentsSide, sound: _CallersSound) -> bool:
    noticed = agent.times(events.SpeechStarted | events.PlaybackDucked, act)
    may_be_echo = agent.speaks_between(act.start - 0.5, act.start)
    is_a_tone = agent.times(events.KeyPressed, replace(act, start=act.start - 0.5))
    return bool(noticed) or not (is_a_tone or (may_be_echo and sound.peak(act) < _LOUDER_THAN_ECHO))


def _joined(acts: Sequence[_Act], agent: _AgentsSide) -> list[_Act]:
    """Speech with a pause in it is one step, so that the pause is made again."""
    joined: list[_Act] = []
    for act in acts:
        last = joined[-1] if joined and not (joined[-1].step or act.step) else None
        if (
            last
            and act.start - last.end < PATIENCE
            and not agent.speaks_between(last.end, act.start)
        ):
            joined[-1] = replace(last, end=act.end)
        else:
            joined.append(act)
    return joined


def _keyings(agent: _AgentsSide, keys: Sequence[str]) -> list[_Act]:
    times = np.array(agent.times(events.KeyPressed))
    bursts = (
        np.split(times, np.flatnonzero(np.diff(times) > _SAME_KEYING) + 1) if len(times) else []
    )
    require(
        len(keys) == len(bursts),
        "No recording holds which keys were pressed, so `keys` needs a text for each time that the"
        f" caller keyed: {len(bursts)}, of {[*map(len, bursts)]} keys.",
    )
    return [_Act(at[0], at[-1], Keys(text)) for at, text in zip(bursts, keys, strict=True)]
