"""Replies that the service fails: what the user has heard of them, and when it is given up on."""

import json
from dataclasses import replace

import pytest

from antiphon.live import Agent, ServerDetection
from antiphon.live.core.inputs import Failing
from antiphon.vad.cues import Duck, SpeechStart
from support.openai_call import Call, asked, exchanges

BROKEN = {"type": "server_error"}
LONG = "Your booking is confirmed and the code is four seven one one."


def fail(call, error):
    """Say whether the wire would rather have the call elsewhere."""
    response = {"id": call.response, "status": "failed", "status_details": {"error": error}}
    frame = json.dumps({"type": "response.done", "response": response}).encode()
    call.core.take(news := [*call.wire.receive(frame)])
    call.wait(1)
    return any(isinstance(each, Failing) for each in news)


def writes(call, text):
    kind = "response.output_audio_transcript.delta"
    call.server(kind, delta=text, response_id=call.response, item_id="said")


@pytest.mark.parametrize("error", [{"code": "service_unavailable"}, {}])
def test_a_failure_of_no_known_kind_is_retried_and_then_costs_only_its_turn(error):
    call = asked()
    while not fail(call, error):
        call.begins()
    assert call.requests > 1 and [turn.outcome for turn in call.turns] == ["rejected"]
    assert len(call.wires) == 1 and call.core.link.up


def test_a_failure_that_blames_the_request_is_not_retried_anywhere():
    call = asked()
    assert not fail(call, {"type": "invalid_request_error", "message": "No such thing."})
    assert (call.requests, call.turns[0].reason) == (1, "No such thing.")


def test_a_quota_that_only_the_message_names_is_known():
    call = asked()
    fail(call, {"type": "invalid_request_error", "message": "You exceeded your current quota."})
    assert "quota" in call.core.outcome.reason


def test_replies_that_break_off_count_from_the_second_and_only_their_start_was_heard():
    call, verdicts = Call(), []
    for _ in range(2):
        call.core.send_text("Book it.")
        call.begins()
        call.says(LONG, 0.3)
        verdicts.append(fail(call, BROKEN))
        call.play()
    assert verdicts == [False, True]
    assert [(turn.outcome, turn.played_text) for turn in call.turns] == [("incomplete", "Your")] * 2


@pytest.mark.parametrize("end", [Call.drop, lambda call: fail(call, BROKEN)])
def test_words_that_came_with_no_sound_are_withdrawn_and_asked_for_again(end):
    call = asked("Book it.")
    writes(call, LONG)
    end(call)
    call.connect()
    assert call.items == [("user", "Book it.")] and call.of("transcript_withdrawn")
    call.answers("Booked.")
    assert exchanges(call) == [("Book it.", "Booked.")]


def test_they_are_asked_for_again_only_once():
    call = asked("Book it.")
    writes(call, LONG)
    call.drop()
    call.connect()
    call.begins()
    writes(call, LONG)
    call.drop()
    call.connect()
    assert (call.items, call.requests) == ([("user", "Book it.")], 0)
    assert call.turns[0].outcome == "unanswered"


def test_a_written_reply_that_breaks_off_was_read():
    call = asked("Book it.", replace(Agent(), setup={"output_modalities": ["text"]}))
    call.server("response.output_text.delta", delta="Booked", response_id=call.response)
    call.drop()
    call.connect()
    assert call.items == [("user", "Book it."), ("assistant", "Booked")]


def test_speech_that_the_server_heard_before_we_did_is_not_put_down_to_noise():
    call = asked("A story.", Agent(turn_detection=ServerDetection()))
    call.says(LONG, 4)
    call.play(1)
    call.cue(Duck())
    call.server("input_audio_buffer.speech_started", item_id="speech")
    call.ends("cancelled")
    call.cue(SpeechStart(b""))
    call.wait(2)
    assert (call.turns[0].interrupted, call.turns[0].outcome) == (True, "answered")
