"""From one connection to the next, on a protocol that has no handles and no warning of its end."""

import json
from base64 import b64decode

import numpy as np
import pytest

from antiphon.live.core.ports import Line
from antiphon.live.core.retelling import describe, note
from antiphon.live.core.turns import LATE_TRANSCRIPTS
from antiphon.live.providers.openai.lifetime import LEAVE_EARLY
from antiphon.tools import CallStatus, ToolCall
from support.core import MANUAL
from support.openai_call import (
    SERVER,
    SESSION_SECONDS,
    SPEECH,
    Call,
    asked,
    exchanges,
)

SOUND = None
"""An item that has no text."""


@pytest.mark.parametrize("ends_after_drop", [False, True])
def test_a_drop_reseeds_with_calls_and_results_and_runs_nothing_twice(ends_after_drop):
    call = asked("Book a table.")
    call.calls("c1")
    call.ends()
    (call.tools.step if ends_after_drop else call.tools.run)("c1")
    call.drop()
    call.tools.run("c1")
    call.connect()
    assert call.items[:3] == [
        ("user", "Book a table."),
        ("function_call", "book"),
        ("function_call_output", {"output": "<c1>"}),
    ]
    assert call.requests == 1
    call.answers("Booked.")
    assert exchanges(call) == [("Book a table.", "Booked.")]
    assert call.tools.runs == {"c1": 1}


def test_speech_that_the_server_found_is_found_again_after_a_drop():
    call = Call(SERVER)
    call.core.pass_on(SPEECH)
    call.detects("old")
    call.drop()
    call.connect()
    assert len(call.sent("append")) == 1
    call.detects("new")
    call.transcribes("new", "Hi.")
    call.answers("Hello.", asked=False)
    assert exchanges(call) == [("Hi.", "Hello.")]
    assert call.requests == 0


def test_speech_that_was_answered_but_not_yet_transcribed_survives_a_drop():
    call = Call()
    call.speak()
    call.commits("speech")
    call.answers("Hello, Alice.")
    spoken = b"".join(b64decode(event["audio"]) for event in call.sent("append"))
    call.drop()
    call.connect()
    speech, answer = (event["item"]["content"][0] for event in call.sent("item.create"))
    assert (b64decode(speech["audio"]), answer["text"]) == (spoken, "Hello, Alice.")


def near_expiry():
    call = Call()
    call.wait(SESSION_SECONDS - LEAVE_EARLY - 0.5, tick=0.5)
    assert call.core.link.up
    return call


def test_the_session_moves_between_turns_before_it_expires():
    call = near_expiry()
    call.core.send_text("Hi")
    call.wait(1)
    assert call.core.link.up
    call.answers("Hello.")
    assert not call.core.link.up
    call.connect()
    assert call.items == [("user", "Hi"), ("assistant", "Hello.")]
    assert call.requests == 0


def test_a_move_waits_until_the_reply_has_been_heard():
    """The next connection is told all of it, and cannot be told of a barge-in."""
    call = near_expiry()
    call.core.send_text("Hi")
    call.wait(1)
    call.begins()
    call.says("One two three four.", 10.0)
    call.ends()
    assert call.core.link.up


def test_a_move_waits_for_a_transcript_that_is_on_its_way():
    call = near_expiry()
    call.speak()
    call.commits("speech")
    call.wait(1)
    call.answers("Hello, Alice.")
    assert call.core.link.up


def test_a_change_of_model_while_dialling_dials_again():
    """The model is part of the address."""
    call = Call(connect=False)
    attempt, dialled = call.core.attempt, call.core.dialling()
    call.change(model="another")
    assert call.core.attempt is not attempt or call.core.opening().plan is dialled


def test_speech_that_the_server_found_and_failed_to_transcribe_is_seeded_as_sound():
    call = Call(SERVER)
    call.core.pass_on(bytes(64_000) + SPEECH + bytes(32_000))
    call.server("input_audio_buffer.speech_started", item_id="a", audio_start_ms=2000)
    call.server("input_audio_buffer.speech_stopped", item_id="a", audio_end_ms=3000)
    failed = "conversation.item.input_audio_transcription.failed"
    call.server(failed, item_id="a", error={"code": "DeploymentNotFound"})
    call.answers("Hello.", asked=False)
    call.wait(2)
    call.drop()
    call.connect()
    seeded = b64decode(call.sent("item.create")[0]["item"]["content"][0]["audio"])
    assert np.count_nonzero(np.frombuffer(seeded, "<i2") > 2048) == pytest.approx(24_000, abs=2)
    assert len(seeded) < 49_000
    assert "`transcriber`" in call.of("problem")[0].message


@pytest.mark.parametrize("agent", [MANUAL, SERVER])
def test_the_words_of_seeded_sound_go_to_its_own_turn(agent):
    call = heard_without_words(agent)
    call.answers("Hello.", asked=agent is MANUAL)
    call.wait(2)
    call.drop()
    call.connect()
    call.core.send_text("And?")
    call.transcribes(call.sent("item.create")[0]["item"]["id"], "I am Ada.")
    call.answers("Hello, Ada.")
    call.wait(2)
    turns = [(turn.user_text, turn.text) for turn in call.core.turns.completed]
    assert turns == [("I am Ada.", "Hello."), ("And?", "Hello, Ada.")]


def test_speech_with_neither_words_nor_an_answer_is_seeded_as_sound():
    call = heard_without_words(MANUAL)
    call.begins()
    call.ends("incomplete", reason="max_output_tokens")
    call.wait(2)
    assert reseeded(call) == [SOUND]


def test_speech_with_no_words_is_still_seeded_many_turns_later():
    call = heard_without_words(MANUAL)
    call.answers("Hello.")
    for number in range(LATE_TRANSCRIPTS + 2):
        call.speak()
        call.commits(f"speech {number}")
        call.transcribes(f"speech {number}", "More.")
        call.answers("Fine.")
        call.wait(2)
    assert reseeded(call)[:3] == [SOUND, "Hello.", "More."]


@pytest.mark.parametrize("on_a_new_connection", [False, True])
def test_speech_with_only_some_of_its_words_is_seeded_as_sound_too(on_a_new_connection):
    call = heard_without_words(MANUAL)
    call.begins()
    call.transcribes("speech", "Call Ada")
    call.speak()
    call.ends("cancelled")
    if on_a_new_connection:
        call.drop()
        call.connect()
    call.commits("more")
    call.server("conversation.item.input_audio_transcription.failed", item_id="more", error={})
    call.answers("Calling.")
    call.wait(2)
    assert reseeded(call) == [SOUND, "Call Ada", "Calling."]


def test_the_words_of_a_seeded_second_half_join_those_of_the_first():
    call = heard_without_words(MANUAL)
    call.begins()
    call.transcribes("speech", "Call Ada")
    call.speak()
    call.ends("cancelled")
    call.commits("more")
    call.answers("Calling.")
    call.wait(2)
    call.drop()
    call.connect()
    call.transcribes(call.sent("item.create")[0]["item"]["id"], "at home.")
    assert [turn.user_text for turn in call.core.turns.completed] == ["Call Ada at home."]


def test_words_that_arrive_as_the_connection_closes_are_seeded():
    call = heard_without_words(MANUAL)
    call.answers("Hello.")
    call.wait(2)
    closing, kind = call.wire, "conversation.item.input_audio_transcription.completed"
    call.drop()
    last = {"type": kind, "item_id": "speech", "transcript": "I am Ada."}
    call.core.take_last(closing.receive(json.dumps(last).encode()))
    call.connect()
    assert call.items == [("user", "I am Ada."), ("assistant", "Hello.")]


def reseeded(call):
    call.drop()
    call.connect()
    return [text for _, text in call.items]


def heard_without_words(agent):
    call = Call(agent)
    if agent is SERVER:
        call.core.pass_on(SPEECH)
        call.detects("speech")
    else:
        call.speak()
        call.commits("speech")
    return call


def seeded_with(*lines):
    call = Call()
    call.wire.tell(lines)
    return [event["item"] for event in call.sent("item.create")]


def test_seeded_calls_get_short_ids_of_their_own():
    calls = [
        ToolCall("function-call-" + "9" * 30, "book", {"n": 1}, CallStatus.COMPLETED, "Done"),
        ToolCall("1", "book", {"n": 2}, CallStatus.COMPLETED, "Done"),
        ToolCall("1", "book", {"n": 3}, CallStatus.FAILED, error="Full"),
    ]
    items = seeded_with(*(note(describe(call), call) for call in calls))
    ids = [item["call_id"] for item in items]
    assert ids[::2] == ids[1::2] and len(set(ids)) == 3 and max(map(len, ids)) <= 32
    assert json.loads(items[-1]["output"]) == {"error": "Full"}


def test_a_call_with_no_result_or_a_shortened_one_is_seeded_in_words():
    running = ToolCall("1", "book", {}, CallStatus.EXECUTING)
    long = ToolCall("2", "read", {}, CallStatus.COMPLETED, "word " * 5000)
    lines = note(describe(running), running), note(describe(long)[:100], long)
    assert [item["content"][0]["text"] for item in seeded_with(*lines)] == [e.text for e in lines]


def test_text_beyond_the_services_limit_is_seeded_in_pieces():
    text = "word " * 60_000
    pieces = [item["content"][0]["text"] for item in seeded_with(Line("user", text))]
    assert "".join(pieces) == text and max(map(len, pieces)) <= 256_000


def seconds_up(call):
    start = call.clock.now()
    while call.core.link.up:
        call.wait(1, tick=1)
    return call.clock.now() - start


@pytest.mark.parametrize(
    ("seems_to_last", "stays"),
    [(3600, 3300), (1800, 1500), (3600 + 7200, 3300), (-7200, 3300), (None, 3300), (6, 3)],
)
def test_the_move_comes_in_time_whatever_our_wall_clock_says(seems_to_last, stays):
    call = Call(connect=False)
    call.connect(seems_to_last)
    assert seconds_up(call) == stays


def test_a_short_session_that_may_be_our_clocks_fault_cuts_no_reply():
    call = Call(connect=False)
    call.connect(20)
    call.core.send_text("Hi")
    call.begins()
    call.says("A long story.", 1.0)
    call.ends()
    call.wait(60, tick=1)
    assert call.core.link.up


def test_an_expiry_that_came_as_a_surprise_is_foreseen_the_next_time():
    call = Call(connect=False)
    call.connect(None)
    call.wait(1800, tick=100)
    call.refuses("session_expired")
    call.connect(None)
    assert seconds_up(call) == 1500


def test_answered_speech_that_went_out_in_a_burst_is_not_sent_again():
    call = Call(SERVER)
    call.core.pass_on(SPEECH + bytes(16_000))
    call.drop()
    call.connect()
    call.detects("speech")
    call.transcribes("speech", "Hi.")
    call.answers("Hello.", asked=False)
    call.drop()
    call.connect()
    resent = b"".join(b64decode(event["audio"]) for event in call.sent("append"))
    assert resent and not any(resent)
