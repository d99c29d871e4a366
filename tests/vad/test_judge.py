"""The real turn models. `benchmarks/barge_in` measures them in full."""

import csv
import json

import pytest
import soundfile

from antiphon.audio import FileAudio
from antiphon.live import Agent, Phase, connect
from antiphon.models import sources
from antiphon.models.errors import ModelError
from antiphon.server import Speech
from antiphon.vad import ENGLISH, ClientDetection, TurnModels, Words
from antiphon.vad.cues import SpeechEnd, SpeechStart
from antiphon.vad.questions import HaveTheyFinished, WhatWasThat
from antiphon.vad.shared_judge import judge_for
from antiphon.vad.utterance import SURE
from support.command import antiphon, python, write_wav
from support.listening import Call
from support.room import echo_of, noise, place
from support.speech import RATE, WORDS, pcm, reply_pcm, silence, speech

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]  # The first run downloads Whisper.


def load(models=True):
    return judge_for(ClientDetection(models=models)).loaded.result()


@pytest.fixture(scope="module")
def judge():
    if isinstance(loaded := load(), Exception):
        raise loaded
    return loaded


def meaning(judge, sound, words=ENGLISH):
    return judge.answer(WhatWasThat(pcm(silence(0.4), sound, silence(0.2)), words))


@pytest.mark.parametrize("gain", [1, 0.03])
@pytest.mark.parametrize(
    ("name", "expected"),
    [("murmur", "backchannel"), ("yes", "backchannel"), ("stop", "command"), ("question", "words")],
)
def test_it_tells_what_was_said_at_any_level(judge, name, expected, gain):
    assert meaning(judge, speech(name) * gain) == expected


def test_a_faint_yeah_is_heard_when_an_answer_is_expected(judge, test_data):
    sound = soundfile.read(test_data / "audio/turns/backchannel_ami_002.flac")[0]
    question = WhatWasThat(pcm(silence(0.4), sound), ENGLISH, may_be_an_answer=True)
    assert judge.answer(question) == "backchannel"


def test_an_applications_lists_decide(judge):
    assert meaning(judge, speech("yes"), Words(language="en", commands=["yes"])) == "command"
    assert meaning(judge, speech("yes"), Words(language="en")) == "words"


def test_a_language_that_whisper_lacks_is_named(judge):
    with pytest.raises(ModelError, match="'tlh'"):
        meaning(judge, speech("yes"), Words(language="tlh"))


def test_real_laughs_coughs_and_dogs_are_seldom_words(judge, test_data):
    for kind in ("laugh", "cough", "dog"):
        clips = [soundfile.read(path)[0] for path in test_data.glob(f"audio/noise/{kind}_*.flac")]
        meanings = [meaning(judge, clip[: 2 * RATE]) for clip in clips]
        assert clips and meanings.count("words") + meanings.count("command") <= 0.2 * len(clips)


def test_real_commands_are_seldom_passed_over(judge, test_data):
    with (test_data / "audio/turns/labels.csv").open(encoding="utf-8") as labels:
        names = [row["file"] for row in csv.DictReader(labels) if row["kind"] == "command"]
    meanings = [meaning(judge, soundfile.read(test_data / "audio/turns" / n)[0]) for n in names]
    assert names and meanings.count("words") + meanings.count("command") >= 0.95 * len(names)


def test_a_finished_sentence_is_told_from_one_that_trails_off(judge):
    asked, stated, trailing = (
        judge.answer(HaveTheyFinished(pcm(speech(name), silence(0.2)), ENGLISH))
        for name in ("question", "interruption", "unfinished")
    )
    # The model is 8-bit, and its score for this question moves by some hundredths with the CPU.
    assert asked.finished > SURE and stated.finished > 0.95
    assert trailing.dangling and not (asked.dangling or stated.dangling)


def test_a_pause_after_um_does_not_end_the_turn(judge):
    mic = place(9, (0.5, speech("unfinished")), (3.7, speech("number"))) + noise(9)
    assert Call().judged_by(judge.answer).hear(mic).kinds == [SpeechStart, SpeechEnd]
    assert Call().hear(mic).kinds == [SpeechStart, SpeechEnd] * 2


def test_models_come_from_paths_that_the_user_names(tmp_path):
    files = {"smart_turn": sources.SMART_TURN.packaged(), "silero": sources.SILERO.packaged()}
    named = {role: tmp_path / f"{role}.onnx" for role in files}
    assert f"Silero does not load from {named['silero']}" in str(load(TurnModels(**named)))
    for path in named.values():
        path.write_bytes(files["silero"].read_bytes())
    assert "Smart Turn does not load" in str(load(TurnModels(**named)))
    for role, path in named.items():
        path.write_bytes(files[role].read_bytes())
    assert meaning(load(TurnModels(**named)), speech("stop")) == "command"


async def test_listen_and_a_session_decide_alike(scripted_server, tmp_path):
    sounds = (3, speech("murmur")), (6, speech("stop"))
    played = place(12, (0, speech("reply")))
    mic = write_wav(tmp_path / "mic.wav", place(12, *sounds) + echo_of(played, -15) + noise(12))
    played = write_wav(tmp_path / "played.wav", played)
    result = await antiphon("listen", mic, "--played", played, "--json")
    listed = [json.loads(line) for line in result.out.splitlines()]

    scripted_server.say(Speech(WORDS["reply"], reply_pcm()))
    events, sound = [], FileAudio()
    async with connect(Agent(), scripted_server.endpoint, audio=sound) as session:
        await session.send_text("What will the weather be?")
        await session.wait_for(Phase.MODEL_SPEAKING)
        session.on(events.append)
        sound.speak(place(7, *sounds))
        await session.wait_for(Phase.USER_SPEAKING)
        await session.wait_quiet()

    expected = [
        *("playback_ducked", "playback_paused", "playback_restored"),
        *("playback_ducked", "playback_paused", "interrupted", "speech_started", "speech_ended"),
    ]
    assert [event["type"] for event in listed] == expected
    assert [event.type for event in events if event.type in expected] == expected
    assert listed[2]["reason"] == "backchannel"
    assert listed[2]["at"] > 3 + len(speech("murmur")) / RATE
    assert len(scripted_server.utterances) == 1


async def test_a_forked_process_gets_a_judge_of_its_own():
    script = """
import os
from antiphon.vad import ClientDetection, shared_judge
shared_judge.judge_for(ClientDetection()).loaded.result()
if os.fork() == 0:
    shared = shared_judge.judge_for(ClientDetection())
    print(shared.pool.submit(type, shared.loaded.result()).result(60).__name__, flush=True)
    os._exit(0)
os.wait()
"""
    async with python("-c", script) as child:
        assert (await child.finish()).out == "Judge\n"


@pytest.mark.parametrize("delay", [0, 0.1, 0.3, 0.6])
async def test_a_process_may_end_while_they_load(delay):
    script = f"""
import time
from antiphon.vad import ClientDetection, shared_judge
shared_judge.judge_for(ClientDetection())
time.sleep({delay})
"""
    async with python("-c", script) as child:
        result = await child.finish()
    assert (result.status, result.err) == (0, "")
