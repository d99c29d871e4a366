"""Each interruption says what cut the reply."""

import pytest

from antiphon.live import Agent
from antiphon.live.core.inputs import (
    CutOff,
    Ended,
    FunctionCall,
    Generated,
    ReplyAudio,
    ReplyText,
    SpeechBegan,
)
from antiphon.vad.cues import SpeechStart
from support.core import CLIENT, MANUAL, Sounding
from support.peer import hum

VOICE = hum(0.5, 16_000)
CUTS = [
    (CLIENT, lambda bench: bench.cue(SpeechStart(VOICE)), "speech"),
    (MANUAL, lambda bench: bench.core.press(), "speech"),
    (CLIENT, lambda bench: bench.core.send_text("Stop."), "text"),
    (CLIENT, lambda bench: bench.core.interrupt(), "application"),
    (CLIENT, lambda bench: bench.core.reset(), "application"),
    (CLIENT, lambda bench: bench.core.suspend(), "application"),
    (Agent(turn_detection="server"), lambda bench: bench.feed(SpeechBegan()), "speech"),
    (Agent(turn_detection="server"), lambda bench: bench.feed(CutOff(1)), "server"),
    (CLIENT, lambda bench: bench.close(), "closing"),
]


def asked(agent=CLIENT, **options):
    bench = Sounding(agent, **options)
    bench.core.send_text("Count.")
    return bench


def speak(bench, reply=1):
    bench.feed(ReplyText("One two three four.", reply), ReplyAudio(hum(2), reply))
    bench.wait(1)


def causes(bench):
    return [(event.turn_id, event.cause) for event in bench.of("interrupted")]


@pytest.mark.parametrize(("agent", "cut", "cause"), CUTS)
@pytest.mark.parametrize("raw", [False, True])
def test_an_audible_reply_is_cut_once_and_with_its_cause(raw, agent, cut, cause):
    speak(bench := asked(agent, raw=raw))
    cut(bench)
    if bench.core.link.up:
        bench.feed(ReplyText("Five.", 1), CutOff(1), Ended(1))
    assert causes(bench) == [(1, cause)]


@pytest.mark.parametrize("late", [ReplyText("One.", 1), CutOff(1)])
@pytest.mark.parametrize(("agent", "cut", "cause"), [CUTS[0], CUTS[2], CUTS[3]])
def test_a_reply_that_was_cut_before_it_began_keeps_the_cause(agent, cut, cause, late):
    cut(bench := asked(agent))
    bench.feed(late)
    assert causes(bench) == [(1, cause)]


def test_an_urgent_result_cuts_the_reply_and_the_user_can_cut_what_follows():
    bench = asked(raw=True, replies_on_request=True, ends_when_played=False)
    bench.tools.scheduling = "interrupt"
    bench.feed(FunctionCall("c", "background", {}, 1))
    speak(bench)
    bench.tools.run("c")
    bench.feed(CutOff(1), Ended(1))
    speak(bench, reply=2)
    bench.pause(VOICE)
    bench.take_the_turn()
    assert causes(bench) == [(1, "tool"), (1, "speech")] and not bench.of("playback_restored")


@pytest.mark.parametrize("end", [Sounding.close, lambda bench: bench.core.suspend()])
@pytest.mark.parametrize("raw", [False, True])
def test_a_paused_reply_that_is_ended_is_not_resumed_and_its_record_is_incomplete(raw, end):
    speak(bench := asked(raw=raw))
    bench.pause(VOICE)
    end(bench)
    assert len(causes(bench)) == 1 and not bench.of("playback_restored")
    assert [(turn.interrupted, turn.outcome) for turn in bench.turns] == [(False, "incomplete")]
    assert "Interrupted" not in [event.phase for event in bench.of("phase_changed")]


def test_closing_after_the_reply_interrupts_nothing():
    speak(bench := asked())
    bench.feed(Generated(1), Ended(1))
    bench.wait(2)
    bench.close()
    assert causes(bench) == []
