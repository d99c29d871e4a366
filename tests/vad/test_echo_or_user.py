"""A late echo is not the user, and the user is not the echo of a tone."""

import asyncio

import numpy as np
import pytest
import soundfile
import soxr

from antiphon.audio import FileAudio
from antiphon.audio.echo import FRAME, EchoCanceller
from antiphon.audio.samples import from_mulaw, to_mulaw
from antiphon.live import Agent, connect
from antiphon.server import ScriptedServer
from antiphon.server.clock import on_virtual_time
from antiphon.vad import ClientDetection
from antiphon.vad.cues import SpeechStart
from antiphon.vad.listener import Listener
from support.room import echo_of, noise, place
from support.speech import RATE, silence, speech

REPLY = speech("reply")


def starts(mic, played):
    """The seconds at which speech is confirmed. The model speaks until its last sound."""
    listener = Listener(ClientDetection(), echo_cancellation=True)
    end = np.flatnonzero(played)[-1]
    return [
        (at + FRAME) / RATE
        for at in range(0, len(mic) - FRAME, FRAME)
        for cue in listener.feed(
            mic[at : at + FRAME], played[at : at + FRAME], model_speaking=at < end
        ).cues
        if isinstance(cue, SpeechStart)
    ]


def phone_line(sound):
    return soxr.resample(from_mulaw(to_mulaw(soxr.resample(sound, RATE, 8_000))), 8_000, RATE)


def tone(seconds, *hertz):
    time = np.arange(round(seconds * RATE)) / RATE
    return sum(0.18 / len(hertz) * np.sin(2 * np.pi * each * time) for each in hertz)


def music(seconds):
    notes = [tone(0.6, *(hertz * np.arange(1, 5))) for hertz in (196, 262, 220, 330, 294)]
    fading = np.exp(-5 * np.arange(len(notes[0])) / RATE)
    return place(seconds, *((0.3 * n, notes[n % 5] * fading) for n in range(int(seconds / 0.3))))


TONES = {"hum": tone(2, 200), "ringing": tone(2, 440, 480), "music": music(2)}


def echo_in_a_hall(played, level, delay):
    """Its reflections are louder than the direct sound, which makes it hard to find."""
    response = noise(0.5, -20) * 10 ** np.linspace(0, -3, RATE // 2)
    response[0] = 1
    response = np.pad(response / np.linalg.norm(response), (round(delay * RATE), 0))
    size = 1 << (len(played) + len(response)).bit_length()
    echo = np.fft.irfft(np.fft.rfft(played, size) * np.fft.rfft(response, size))[: len(played)]
    return (echo * 10 ** (level / 20)).astype(np.float32)


@pytest.mark.parametrize("line", [np.asarray, phone_line])
@pytest.mark.parametrize("greeting", [0.5, 1.5])
@pytest.mark.parametrize(("echo_db", "delay"), [(0, 0.35), (-20, 0.45), (6, 0.6), (-6, 0.7)])
def test_a_late_echo_interrupts_neither_the_greeting_nor_the_next_reply(
    line, greeting, echo_db, delay
):
    played = place(5, (0.5, REPLY[RATE:][: round(greeting * RATE)]), (3, REPLY[: 3 * RATE // 2]))
    assert starts(line(echo_in_a_hall(line(played), echo_db, delay) + noise(5, -55)), played) == []


@pytest.mark.parametrize(("number", "second"), [(19, 4), (29, 1)])
def test_a_late_echo_that_is_barely_above_the_noise_does_not_interrupt(test_data, number, second):
    voice = soundfile.read(test_data / f"audio/speech/testset-audio-{number}.wav", dtype="float32")[
        0
    ]
    played = place(1.6, (0.5, voice[second * RATE :] * 0.08 / voice.std()))
    assert starts(echo_in_a_hall(played, -26, 0.45) + noise(1.6), played) == []


def test_a_real_speakers_echo_does_not_interrupt_when_it_comes_late(test_data):
    (path,) = test_data.glob("audio/echo/*farend_singletalk_mic.wav")
    mic = soundfile.read(path, dtype="float32")[0]
    played = soundfile.read(str(path).replace("_mic.wav", "_lpb.wav"), dtype="float32")[0]
    room = np.tile(mic[4_000:12_000], 3)
    cuts = {}
    for start in (0.9, 4.7, 6.7):  # In pauses, or the microphone would hold what was not played.
        part = slice(round(start * RATE), round((start + 2.5) * RATE))
        for delay in (0.35, 0.5, 0.65):
            late = np.concatenate((room[: round((0.5 + delay) * RATE)], mic[part]))
            cuts[start, delay] = starts(late, place(4, (0.5, played[part])))
    assert {case: times for case, times in cuts.items() if times} == {}


@pytest.mark.parametrize(("words", "onset"), [("stop", 0.1), ("stop", 0.5), ("interruption", 0.1)])
def test_on_headphones_a_word_early_in_the_greeting_counts(words, onset):
    mic = place(3, (0.5 + onset, speech(words))) + noise(3)
    assert 0 < starts(mic, place(3, (0.5, REPLY)))[0] - 0.5 - onset < 0.45


def test_the_user_interrupts_over_a_late_echo():
    played = place(5, (0.5, REPLY))
    mic = echo_of(played, -12, 0.6) + place(5, (3.5, speech("interruption"))) + noise(5)
    assert 3.5 < starts(mic, played)[0] < 4


def test_the_user_is_heard_after_a_greeting_too_short_to_learn_its_echo_from():
    played = place(3, (0.5, REPLY[: RATE // 3]))
    mic = echo_of(played, -6) + place(3, (1.6, speech("yes"))) + noise(3)
    assert 1.6 < starts(mic, played)[0] < 1.9


@pytest.mark.parametrize("hiss", [0, 1])
@pytest.mark.parametrize("kind", TONES)
def test_no_edge_of_a_word_is_taken_for_the_echo_of_a_tone(kind, hiss):
    played = place(3.2, (0.3, TONES[kind]))
    for words, onset in (("question", 0.5), ("yes", 1.27), ("interruption", 2.42), ("yes", 2.55)):
        mic = place(3.2, (onset, speech(words))) + hiss * noise(3.2)
        canceller = EchoCanceller()
        for frame in zip(mic.reshape(-1, FRAME), played.reshape(-1, FRAME), strict=True):
            cleaned = canceller.process(*frame)
        assert np.array_equal(cleaned.sound, mic[-2 * FRAME : -FRAME])


@pytest.mark.parametrize("delay", [0.08, 0.5])
@pytest.mark.parametrize("kind", TONES)
def test_the_echo_of_a_tone_does_not_interrupt_and_the_user_then_does(kind, delay):
    played = place(4, (0.5, TONES[kind]))
    mic = echo_of(played, -12, delay) + place(4, (2.2, speech("interruption"))) + noise(4)
    assert 2.2 < starts(mic, played)[0] < 2.7


@pytest.mark.parametrize("delay", [0.5, 0.56, 0.7, 1.0])
@pytest.mark.parametrize("start", [0.3, 0.5, 1.1])
def test_the_click_that_begins_a_tones_late_echo_does_not_hide_its_pitch(start, delay):
    played = place(start + 1.5, (start, TONES["ringing"]))
    assert starts(echo_of(played, -12, delay) + noise(start + 1.5), played) == []


@pytest.mark.parametrize(
    ("reply", "gap"), [("Yes, I do.", 0.1), ("Good day.", 0.3), ("Hello.", 0.2)]
)
@on_virtual_time
async def test_speech_from_a_file_is_heard_soon_after_a_scripted_reply(reply, gap):
    audio = FileAudio()
    async with ScriptedServer(reply, "Sunny.") as server:
        server.hear("How is the weather?")
        async with connect(Agent(), server.endpoint, audio=audio) as session:
            await session.send_and_wait("Hi.")
            await session.wait_quiet()
            audio.speak(np.concatenate((silence(gap), speech(), silence(1))))
            await audio.wait_input_ended()
            await asyncio.sleep(1)
            await session.wait_quiet()
            assert [turn.text for turn in session.turns if turn.text][-1] == "Sunny."
