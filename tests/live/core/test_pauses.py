"""A voice over a reply pauses it until the listener's verdict, whatever happens meanwhile."""

from dataclasses import replace

import pytest

from antiphon.live import Agent, Standby
from antiphon.live.core.inputs import (
    CallsCancelled,
    Checkpoint,
    CutOff,
    Ended,
    FunctionCall,
    Generated,
    Leaving,
    ReplyAudio,
    ReplyText,
)
from antiphon.tools import ToolCall
from antiphon.vad.cues import Duck, Pause, SpeechStart
from support.core import CLIENT, Sounding, check_every_duck_and_pause_ends, plan_for
from support.peer import hum

STORY = "one two three four five six seven eight nine ten eleven twelve"
HANG_UP = ToolCall("1", "hang_up", {}, turn_id=1)
VOICE = hum(0.5, 16_000)
GIVING_WAY = "playback_ducked", "playback_paused", "playback_restored", "interrupted"


@pytest.fixture(params=["speaker", "raw"])
def raw(request):
    return request.param == "raw"


def telling(raw, agent=CLIENT, *, heard=1, whole=True, **facts):
    """Some seconds into a reply of four."""
    bench = Sounding(agent, raw=raw, **{"ends_when_played": False} | facts)
    bench.core.send_text("Count.")
    bench.feed(ReplyText(STORY, 1), ReplyAudio(hum(4), 1), *[Generated(1), Ended(1)] * whole)
    bench.wait(heard)
    return bench


def story(bench):
    return [event.type.removeprefix("playback_") for event in bench.of(*GIVING_WAY)]


def phases(bench):
    return [event.phase for event in bench.of("phase_changed")][3:]


@pytest.mark.parametrize("verdict", ["noise", "backchannel"])
def test_a_sound_that_does_not_take_the_turn_is_never_heard_of(raw, verdict):
    bench = telling(raw)
    sent = [*bench.wire.sent]
    bench.pause(VOICE)
    bench.wait(4)
    assert (bench.turns, bench.core.quiet) == ([], False)
    bench.resume(verdict)
    bench.wait(2.75)
    assert bench.turns == []
    bench.wait(1)
    assert [(turn.played_text, turn.interrupted) for turn in bench.turns] == [(STORY, False)]
    assert story(bench) == ["ducked", "paused", "restored"] and bench.wire.sent == sent
    assert [(e.reason, e.turn_id) for e in bench.of("playback_restored")] == [(verdict, 1)]
    assert phases(bench) == ["ModelSpeaking", "Active"] and bench.core.playout.underruns == 0


@pytest.mark.parametrize("ending", [False, True])
def test_words_that_take_the_turn_cut_the_reply_where_it_paused(raw, ending):
    bench = telling(raw)
    bench.pause(VOICE)
    bench.wait(3.5)
    bench.take_the_turn(ending=ending)
    assert story(bench) == ["ducked", "paused", "interrupted"]
    assert phases(bench)[:3] == ["ModelSpeaking", "Interrupted", "UserSpeaking"]
    assert bench.turns[0].played_text == "one two three"
    assert bench.wire.of("cut") == [(1, pytest.approx(24_000, abs=300))]
    assert bench.wire.of("audio")[0] == (VOICE,) and len(bench.wire.of("end_speech")) == ending


@pytest.mark.parametrize("verdict", ["resume", "take_the_turn"])
@pytest.mark.parametrize("heard", [4, 4.25])
def test_a_reply_whose_sound_runs_out_as_it_pauses_waits_for_the_verdict(raw, heard, verdict):
    bench = telling(raw, heard=heard, whole=False)
    bench.pause(VOICE)
    bench.feed(Generated(1), Ended(1))
    bench.wait(2)
    assert (bench.turns, bench.core.phases.phase) == ([], "ModelSpeaking")
    getattr(bench, verdict)()
    bench.wait(1)
    assert bench.turns[0].interrupted == (verdict == "take_the_turn")
    assert story(bench)[2:] == ["restored" if verdict == "resume" else "interrupted"]


def test_a_servers_word_that_all_was_played_allows_for_the_pause():
    bench = telling(raw=True, whole=False, ends_when_played=True)
    bench.feed(Generated(1))
    bench.pause(VOICE)
    bench.wait(1.5)
    bench.resume()
    bench.wait(1.5)
    bench.feed(Ended(1))
    bench.wait(1.25)
    assert bench.turns == []
    bench.wait(0.25)
    assert bench.turns[0].played_text == STORY


@pytest.mark.parametrize("pausing", [[], [Pause()]])
def test_a_duck_ends_though_its_speech_finds_the_reply_over(raw, pausing):
    bench = telling(raw, heard=3.75)
    bench.cue(Duck())
    bench.wait(0.5)
    bench.cue(*pausing, SpeechStart(VOICE))
    assert story(bench)[-1] == "restored" and bench.of("playback_restored")[0].reason is None
    assert not bench.turns[0].interrupted and bench.core.phases.phase == "UserSpeaking"


@pytest.mark.parametrize(
    "cut",
    [
        lambda bench: bench.core.send_text("Stop."),
        lambda bench: bench.core.interrupt(),
        lambda bench: bench.core.reset(),
        lambda bench: bench.core.suspend(),
        lambda bench: bench.feed(CutOff(1), Ended(1)),
    ],
    ids=["text", "interrupt", "reset", "suspend", "server"],
)
def test_a_cut_by_another_cause_lets_the_next_reply_play(raw, cut):
    bench = telling(raw, typing_interrupts=True)
    bench.pause(VOICE)
    bench.wait(0.5)
    cut(bench)
    check_every_duck_and_pause_ends(bench.events)
    bench.core.send_text("Again.")
    if not bench.core.link.up:
        bench.connect()
    for reply, *_ in bench.wire.of("prompt")[:-1]:
        bench.feed(Ended(reply))
    reply = bench.wire.of("prompt")[-1][0]
    bench.feed(ReplyText("One.", reply), ReplyAudio(hum(1), reply), Generated(reply), Ended(reply))
    bench.wait(1.5)
    bench.resume()
    assert (bench.turns[-1].played_text, bench.core.quiet) == ("One.", True)
    assert len(story(bench)) == 3


def test_a_pause_outlasts_a_dropped_link(raw):
    bench = telling(raw, whole=False, ends_when_played=True)
    bench.pause(VOICE)
    bench.drop()
    bench.connect()
    bench.wait(1)
    assert (bench.turns, bench.core.phases.phase) == ([], "ModelSpeaking")
    bench.take_the_turn()
    assert story(bench)[-1] == "interrupted"


@pytest.mark.parametrize("stop", ["mute", "capture_lost"])
def test_unjudged_speech_takes_the_turn_when_the_microphone_stops(raw, stop):
    bench = telling(raw)
    bench.pause(VOICE)
    getattr(bench.core, stop)()
    assert story(bench)[-1] == "interrupted"
    assert bench.wire.of("audio") == [(VOICE,)] and bench.wire.of("end_speech")


@pytest.mark.parametrize("cut_meanwhile", [False, True])
def test_unjudged_speech_takes_the_turn_when_the_application_stops_pushing(cut_meanwhile):
    bench = telling(raw=True)
    bench.core.pushed(512)
    bench.pause(VOICE)
    if cut_meanwhile:
        bench.core.interrupt()
    bench.wait(1.25)
    assert story(bench)[-1] == "interrupted"
    assert bench.wire.of("audio") == [(VOICE,)] and bench.wire.of("end_speech")


def test_a_duck_ends_when_the_application_stops_pushing():
    bench = telling(raw=True)
    bench.core.pushed(512)
    bench.cue(Duck())
    bench.wait(1.25)
    assert story(bench) == ["ducked", "restored"]


def test_a_pause_ends_though_the_sound_stops_without_a_word():
    bench = telling(raw=False)
    bench.pause(VOICE)
    bench.wait(6.5)
    assert story(bench)[-1] == "interrupted" and bench.wire.of("end_speech")


def test_the_reply_resumes_if_the_microphone_stops_with_nothing_held(raw):
    bench = telling(raw)
    bench.pause(b"")
    bench.core.mute()
    bench.wait(4)
    assert story(bench)[-1] == "restored" and bench.turns[0].played_text == STORY


def test_with_server_detection_nothing_pauses(raw):
    bench = telling(raw, Agent(turn_detection="server"))
    bench.pause(VOICE)
    assert story(bench) == ["ducked"]


@pytest.mark.parametrize(
    ("ask", "happens"),
    [
        (lambda bench: None, "suspended"),
        (lambda bench: bench.feed(Checkpoint("H"), Leaving(100)), "reconnecting"),
        (lambda bench: bench.core.change(plan_for(replace(CLIENT, voice="Kore"))), "reconnecting"),
        (lambda bench: bench.core.end_after_reply(HANG_UP, force=False), "ended"),
    ],
    ids=["standby", "handover", "settings", "goodbye"],
)
@pytest.mark.parametrize("heard", [3.75, 4.25], ids=["in the reply", "just after it"])
def test_a_pause_is_no_quiet_moment(raw, heard, ask, happens):
    bench = telling(raw, Agent(standby=Standby(after=1)), heard=heard)
    bench.pause(VOICE)
    ask(bench)
    bench.wait(3)
    assert not (bench.of("idle", "suspended", "reconnecting") or bench.core.ended)
    bench.resume()
    bench.wait(2.5)
    assert bench.core.ended if happens == "ended" else bench.of(happens)


def calling_in_a_pause(raw):
    bench = telling(raw, whole=False, typing_interrupts=True)
    bench.pause(VOICE)
    bench.feed(FunctionCall("c", "blocking", {}, 1))
    bench.wait(1)
    bench.tools.run("c")
    assert not bench.tools.runs and phases(bench) == ["ModelSpeaking"]
    return bench


def test_a_call_that_comes_during_a_pause_runs_once_the_reply_resumes(raw):
    bench = calling_in_a_pause(raw)
    bench.resume()
    assert bench.core.phases.phase == "ToolCallPending"
    bench.tools.run("c")
    assert bench.wire.of("answer")[0][-1].response == {"output": "<c>"}


@pytest.mark.parametrize(
    "cut",
    [
        lambda bench: bench.take_the_turn(),
        lambda bench: bench.core.mute(),
        lambda bench: bench.core.send_text("Stop."),
        lambda bench: bench.core.interrupt(),
    ],
    ids=["speech", "mute", "text", "interrupt"],
)
def test_a_call_that_comes_during_a_pause_is_refused_once_the_reply_is_cut(raw, cut):
    bench = calling_in_a_pause(raw)
    cut(bench)
    bench.resume()
    bench.tools.run("c")
    assert not bench.tools.runs and phases(bench)[:2] == ["ModelSpeaking", "Interrupted"]
    assert bench.wire.of("answer")[0][-1].response == {"error": "Not run: the user interrupted."}


def test_a_held_call_can_be_cancelled(raw):
    bench = calling_in_a_pause(raw)
    bench.feed(CallsCancelled(("c",)))
    bench.resume()
    assert [event.call.status for event in bench.of("tool_finished")] == ["cancelled"]
    assert phases(bench) == ["ModelSpeaking"]
