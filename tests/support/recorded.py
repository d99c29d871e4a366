"""A recording of any length, written at once, in which everything happens at a known moment.

Each round of 20 s is a question, a tool call and a reply that the user pauses and cuts, then a
compaction and a reconnect. The microphone has room noise, and an echo that the clean track lacks.
"""

from dataclasses import replace

import numpy as np

from antiphon.live import Phase, Timing, events
from antiphon.live.recording.files import Files
from antiphon.tools import CallStatus, ToolCall
from support.speech import RATE, WORDS, pcm, silence, speech
from support.stored import TOKENS, TURN, USAGE

ROUND = 20
OFFSET = 0.5
"""The sound begins this long after the events' clock."""
QUESTION_AT, REPLY_AT, PAUSE_AT, CUT_AT = 1.0, 5.0, 9.0, 13.0
HEARD = WORDS["reply"].partition(" You will")[0]


def write_recording(folder, *, rounds=1, words=WORDS["question"]):
    files = Files(folder, 0)
    user, played = silence(ROUND), silence(ROUND)
    _lay(user, speech("question"), QUESTION_AT)
    _lay(user, speech("interruption"), CUT_AT - 0.3)
    _lay(played, speech("reply")[: round((CUT_AT - REPLY_AT) * RATE)], REPLY_AT)
    noise = np.random.default_rng(0)
    for number in range(rounds):
        clean = user + noise.normal(0, 0.001, len(user))
        mic = clean + 0.3 * np.roll(played, 800)
        files.sound(OFFSET + (number + 1) * ROUND, pcm(mic), pcm(clean), pcm(played))
        for event in _round(number + 1, number * ROUND, words):
            files.event(event)
    files.event(events.Closed("closed", None, at=OFFSET + rounds * ROUND))
    files.close()
    return folder


def _lay(track, clip, at):
    start = round((at - OFFSET) * RATE)
    track[start : start + len(clip)] += clip


def _round(turn_id, start, words):
    call = ToolCall(f"c{turn_id}", "weather", {"city": words}, turn_id=turn_id)
    done = replace(call, status=CallStatus.COMPLETED, result={"sky": words})
    timing = Timing(
        speech_ended=start + 3.5,
        sent=start + 4,
        first_audio_received=start + 4.9,
        first_audio_played=start + REPLY_AT,
    )
    turn = replace(
        TURN,
        id=turn_id,
        user_text=words,
        text=WORDS["reply"],
        played_text=HEARD,
        tool_calls=(done,),
        timing=timing,
        outcome="answered",
    )
    script = [
        (QUESTION_AT, events.SpeechStarted),
        (QUESTION_AT, events.PhaseChanged, Phase.USER_SPEAKING, Phase.ACTIVE),
        (4, events.SpeechEnded),
        (4, events.PhaseChanged, Phase.ACTIVE, Phase.USER_SPEAKING),
        (4.1, events.UserTranscript, words),
        (4.2, events.ToolRequested, call),
        (4.6, events.ToolFinished, done),
        *[(4.9, events.ModelAudio, bytes(1920))] * 250,
        *[(4.9, events.ModelTranscript, f"{word} ") for word in WORDS["reply"].split()],
        (REPLY_AT, events.PhaseChanged, Phase.MODEL_SPEAKING, Phase.ACTIVE),
        (PAUSE_AT - 0.25, events.PlaybackDucked),
        (PAUSE_AT, events.PlaybackPaused),
        (PAUSE_AT + 0.75, events.PlaybackRestored, "backchannel"),
        (CUT_AT - 0.2, events.PlaybackDucked),
        (CUT_AT, events.Interrupted, "speech"),
        (CUT_AT, events.PhaseChanged, Phase.INTERRUPTED, Phase.MODEL_SPEAKING),
        (CUT_AT, events.PhaseChanged, Phase.ACTIVE, Phase.INTERRUPTED),
        (13.1, events.UsageUpdated, USAGE),
        (13.2, events.TurnCompleted, turn),
        (16, events.CompactionStarted, 900),
        (17, events.CompactionCompleted, True, words, TOKENS),
        (18, events.Reconnecting, words),
        (18.25, events.Reconnected, True),
        (19, events.Problem, "example", words),
    ]
    return [
        kind(*fields, at=start + at, turn_id=None if kind is events.PhaseChanged else turn_id)
        for at, kind, *fields in script
    ]
