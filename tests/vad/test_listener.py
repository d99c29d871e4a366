import subprocess
import sys

import numpy as np
import pytest

from antiphon.audio import echo
from antiphon.vad.cues import Duck, Notice, Restore, SpeechEnd, SpeechStart
from antiphon.vad.detectors import Earshot
from antiphon.vad.listener import Listener
from support.listening import Call
from support.room import echo_of, noise, place
from support.speech import RATE, pcm, silence, speech

REPLY = speech("reply")[: 6 * RATE]


@pytest.mark.parametrize("onset", [0, 1.3])
@pytest.mark.parametrize("words", ["question", "yes", "stop"])
def test_an_utterance_is_sent_whole_with_no_gap_or_repeat(words, onset):
    mic = place(5, (onset, speech(words)))
    call = Call().hear(mic)
    assert call.kinds == [SpeechStart, SpeechEnd]
    assert pcm(speech(words)) in call.sent
    assert call.sent in pcm(mic)


@pytest.mark.parametrize("wait", [0.5, 1.2])
def test_a_turn_ends_after_the_set_silence(wait):
    at, end = Call(silence=wait).hear(place(5, (0, speech()))).first(SpeechEnd)
    assert end.silence == pytest.approx(wait, abs=0.02)
    assert at - end.silence == pytest.approx(len(speech()) / RATE, abs=0.15)


def test_a_short_pause_stays_within_the_utterance():
    call = Call().hear(np.concatenate((speech(), silence(0.35), speech("yes"), silence(1))))
    assert call.kinds == [SpeechStart, SpeechEnd]


@pytest.mark.parametrize("gain", [0.01, 0.1, 1.8])
def test_the_microphones_level_does_not_matter(gain):
    call = Call().hear((place(5, (1.5, speech())) + noise(5, -55)) * gain)
    assert call.kinds == [SpeechStart, SpeechEnd]
    assert call.first(SpeechStart)[0] < 1.8


def test_a_constant_offset_hides_no_speech():
    call = Call().hear(place(5, (1.5, speech())) + noise(5) + 0.1)
    assert call.kinds == [SpeechStart, SpeechEnd]


@pytest.mark.parametrize("start", [0, 2])
@pytest.mark.parametrize("level", [-45, -30, -15])
def test_steady_noise_opens_no_turn(start, level):
    assert Call().hear(place(11, (start, noise(8, level)))).kinds == []


@pytest.mark.parametrize("start", [0, 2])
@pytest.mark.parametrize("hertz", [100, 120])
def test_mains_hum_opens_no_turn(start, hertz):
    time = np.arange(8 * RATE) / RATE
    hum = sum(np.sin(2 * np.pi * hertz * n * time) / n for n in range(1, 12)) * 0.03
    assert Call().hear(place(11, (start, hum)) + noise(11)).kinds == []


def test_noise_that_starts_during_an_utterance_does_not_hold_it_open():
    at, _ = Call().hear(place(8, (0, speech()), (2, noise(6, -35)))).first(SpeechEnd)
    assert at < 3.3


def test_an_utterance_ends_at_its_greatest_length_and_the_rest_is_not_lost():
    call = Call(max_utterance=2).hear(place(4.5, (0, REPLY[: 3 * RATE])))
    assert call.kinds == [SpeechStart, Notice, SpeechEnd, SpeechStart, SpeechEnd]
    assert call.first(Notice)[1].code == "utterance_too_long"
    assert call.first(SpeechEnd)[0] <= 2
    assert pcm(REPLY[: 3 * RATE]) in call.sent


@pytest.mark.parametrize("words", ["interruption", "stop", "yes"])
@pytest.mark.parametrize(("echo_db", "onset"), [(None, 0.6), (None, 1), (-12, 1.5), (-6, 3)])
def test_speech_over_a_reply_ducks_it_and_then_stops_it(words, echo_db, onset):
    mic = place(6, (onset, speech(words)))
    if echo_db:
        mic += echo_of(REPLY, echo_db) + noise(6)
    call = Call().hear(mic, REPLY)
    assert call.kinds[:2] == [Duck, SpeechStart]
    vowel = onset + (0.2 if words == "stop" else 0)  # Under echo, its hiss goes unnoticed.
    assert onset < call.first(Duck)[0] < vowel + 0.1
    assert call.first(SpeechStart)[0] < onset + 0.45


def test_on_headphones_an_interruption_is_sent_untouched():
    call = Call().hear(place(5, (1, speech("interruption"))), REPLY)
    assert pcm(speech("interruption")) in call.sent


@pytest.mark.parametrize(("echo_db", "delay"), [(-12, 0.08), (6, 0.02), (0, 0.2)])
def test_echo_and_its_tail_cue_nothing(echo_db, delay):
    mic = echo_of(place(7.5, (0, REPLY)), echo_db, delay) + noise(7.5)
    assert Call().hear(mic, REPLY).kinds == []


def test_the_late_echo_of_a_phone_line_does_not_interrupt():
    mic = echo_of(place(8, (0, REPLY)), -6, delay=0.9) + noise(8)
    assert SpeechStart not in Call().hear(mic, REPLY).kinds


def test_unplugging_headphones_does_not_interrupt():
    mic = echo_of(REPLY, 0)
    mic[: 3 * RATE] = 0
    assert SpeechStart not in Call().hear(mic + noise(6), REPLY).kinds


def test_yes_just_after_a_reply_is_a_turn():
    mic = echo_of(place(8, (0, REPLY)), -6) + place(8, (6.2, speech("yes"))) + noise(8)
    assert Call().hear(mic, REPLY).kinds == [SpeechStart, SpeechEnd]


@pytest.mark.parametrize("reply_ends", [3.1, 6])
def test_a_burst_of_noise_ducks_the_reply_and_restores_it(reply_ends):
    played = REPLY[: int(reply_ends * RATE)]
    mic = echo_of(place(6, (0, played)), -12) + place(6, (3, noise(0.15, -20))) + noise(6)
    call = Call().hear(mic, played)
    assert call.kinds == [Duck, Restore]
    assert call.first(Restore)[0] < 3.7


def test_lasting_noise_does_not_keep_the_reply_ducked():
    call = Call().hear(place(6, (1, noise(5, -20))), REPLY)
    assert call.kinds == [Duck, Restore]
    assert call.first(Restore)[0] < 2.7


def test_a_raw_session_is_interrupted_too_and_its_audio_passes_unchanged():
    mic = place(4, (0.5, speech()))[:-7]
    call = Call().hear(mic, speaking=True)
    assert call.kinds == [Duck, SpeechStart, SpeechEnd]
    assert call.clean == pcm(mic)


def test_without_barge_in_only_speech_after_the_reply_is_cued():
    call = Call(barge_in=False).hear(place(8, (2, speech()), (6.3, speech("yes"))), REPLY)
    assert call.kinds == [SpeechStart, SpeechEnd]
    assert call.first(SpeechStart)[0] > 6.3


def test_the_size_of_the_blocks_changes_nothing():
    mic = echo_of(REPLY, -6) + place(6, (2.5, speech())) + noise(6)
    small, odd, whole = (Call().hear(mic, REPLY, block=size) for size in (100, 1237, len(mic)))
    assert SpeechStart in small.kinds
    for other in (odd, whole):
        assert [cue for _, cue in other.cues] == [cue for _, cue in small.cues]
        assert other.clean == small.clean


@pytest.mark.parametrize("forget", [Listener.abandon, Listener.reset])
def test_what_was_abandoned_is_never_sent(forget):
    call = Call().hear(speech()[: 64 * 256])
    forget(call.listener)
    call.cues.clear()
    call.hear(place(2, (0.1, speech("yes"))))
    assert call.kinds == [SpeechStart, SpeechEnd]
    assert call.sent in pcm(place(2, (0.1, speech("yes"))))


def test_an_echo_that_cannot_be_followed_falls_back_to_half_duplex_until_reset():
    played = speech("reply")[: 12 * RATE]
    delays = [0.05, 0.25, 0.12, 0.33] * 3
    mic = np.concatenate(
        [echo_of(played, 0, delay)[n * RATE : (n + 1) * RATE] for n, delay in enumerate(delays)]
    )
    call = Call().hear(mic + noise(12), played)
    at, notice = call.first(Notice)
    assert notice.code == "half_duplex"
    assert not any(call.clean[2 * int(at * RATE) :])

    call.hear(noise(1), silence(0)).cues.clear()
    assert call.hear(place(3, (0.5, speech("yes"))), silence(0)).kinds == [SpeechStart, SpeechEnd]
    call.cues.clear()
    assert call.hear(place(3, (1, speech("stop"))), REPLY).kinds == []
    call.listener.reset()
    assert SpeechStart in call.hear(place(3, (1, speech("stop"))), REPLY).kinds


@pytest.mark.parametrize("hiss", [0, 1])
def test_speech_over_beeps_on_headphones_is_not_taken_for_an_unstable_echo(hiss):
    beep = 0.3 * np.sin(2 * np.pi * 220 * np.arange(3 * RATE // 2) / RATE)
    played = place(13, *((3.1 * n, np.rint(beep * 32768) / 32768) for n in range(4)))
    mic = place(13, *((1 + 4.3 * n, speech("interruption")) for n in range(3)))
    kinds = Call().hear(mic + hiss * noise(13), played).kinds
    assert Notice not in kinds
    assert kinds.count(SpeechStart) == 3


def test_the_users_own_detector_decides():
    frames = []

    class Sceptic:
        def score(self, frame):
            frames.append((frame.shape, frame.dtype))
            return 0.0

    assert Call(detector=Sceptic).hear(speech()).kinds == []
    assert set(frames) == {((256,), np.dtype("float32"))}


def test_without_earshot_webrtcvad_serves_and_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "earshot", None)
    call = Call().hear(place(10, (0.5, speech()), (4, noise(5, -25))))
    assert call.kinds == [Notice, SpeechStart, SpeechEnd]
    assert call.first(Notice)[1].code == "fallback_detector"


def test_importing_the_settings_loads_nothing_heavy():
    code = "import sys, antiphon.vad, antiphon.vad.cues; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "earshot", "webrtcvad", "pywebrtc_audio", "onnxruntime"} & set(loaded)


class Counting(Earshot):
    def __init__(self):
        super().__init__()
        self.frames = 0

    def score(self, frame):
        self.frames += 1
        return super().score(frame)


@pytest.mark.parametrize("tilt", [0, 0.5], ids=["white", "pink"])
def test_the_detector_is_spared_a_quiet_room_but_hears_what_leads_up_to_a_voice(tilt):
    spectrum = np.fft.rfft(noise(14))
    room = np.fft.irfft(spectrum / (1 + np.arange(len(spectrum)) / 1_400) ** tilt)
    mic, detector = place(14, (10, speech())) + room.astype(np.float32), Counting()
    call = Call(detector=lambda: detector).hear(mic[: 10 * RATE])
    assert detector.frames < 100  # of 625
    spared = detector.frames
    call.hear(mic[10 * RATE : round(10.3 * RATE)])
    assert call.kinds == [SpeechStart] and detector.frames - spared >= 40


def test_an_echo_is_not_sought_in_a_quiet_microphone_but_is_found_when_it_comes(monkeypatch):
    searches = []
    compare = echo.Comparison
    monkeypatch.setattr(echo, "Comparison", lambda *pair: searches.append(1) or compare(*pair))
    call = Call().hear(noise(2)).hear(noise(6), REPLY)
    assert not searches
    call.hear(place(6, (0, echo_of(REPLY, -10))) + noise(6), REPLY)
    assert searches and SpeechStart not in call.kinds
