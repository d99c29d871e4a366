"""A sample of what `benchmarks/barge_in` measures in full."""

import pytest
import soundfile

from antiphon.vad import ClientDetection
from antiphon.vad.cues import SpeechStart
from antiphon.vad.listener import Listener
from antiphon.vad.review import review


def interruptions(mic):
    played = mic.with_name(mic.name.replace("_mic", "_lpb"))
    return [event for event in review(mic, played) if event["type"] == "interrupted"]


def interrupts(path):
    listener = Listener(ClientDetection(), echo_cancellation=False)
    heard = listener.feed(soundfile.read(path, dtype="float32")[0], None, model_speaking=True)
    return any(isinstance(cue, SpeechStart) for cue in heard.cues)


def test_a_real_speakers_echo_does_not_interrupt(test_data):
    (mic,) = test_data.glob("audio/echo/*farend_singletalk_mic.wav")
    assert interruptions(mic) == []


@pytest.mark.long
def test_real_people_interrupt_over_real_echo(test_data):
    recordings = sorted(test_data.glob("audio/echo/*doubletalk_mic.wav"))
    assert recordings
    assert [mic.name for mic in recordings if not interruptions(mic)] == []


@pytest.mark.long
def test_real_speech_interrupts_and_real_noises_seldom_do(test_data):
    voices = sorted(test_data.glob("audio/speech/*.wav"))
    noises = [
        path
        for kind in ("cough", "knock", "clap", "keyboard")
        for path in test_data.glob(f"audio/noise/{kind}_*.flac")
    ]
    assert voices and noises
    assert [path.name for path in voices if not interrupts(path)] == []
    assert sum(map(interrupts, noises)) <= 0.05 * len(noises)


@pytest.mark.parametrize(("number", "end"), [(48, 3.37), (49, 2.54)])
def test_a_voice_that_turns_creaky_is_heard_to_its_end(test_data, number, end):
    events = list(review(test_data / f"audio/turns/turn_wuw_{number:03}.flac", None))
    assert [event["type"] for event in events] == ["speech_started", "speech_ended"]
    assert events[-1]["at"] > end
