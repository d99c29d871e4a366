"""Errors on OpenAI Realtime, most of which leave the connection open."""

import json
from dataclasses import replace

import pytest

from antiphon.live import (
    LinkError,
    Prices,
)
from antiphon.live.core.inputs import Cause, Lost
from antiphon.live.providers.openai.schedule import RETRY_FOR
from support.core import MANUAL
from support.openai_call import (
    SERVER,
    Call,
    asked,
    background,
    exchanges,
)


def test_a_refused_request_for_a_reply_is_made_again_once_its_rival_has_ended():
    call = Call(SERVER, typing_interrupts=False)
    call.detects("speech")
    call.begins(asked=False)
    call.core.send_text("And two plus two?")
    call.says("Hello.")
    call.ends()
    call.refuses("conversation_already_has_active_response", call.sent("response.create")[0])
    assert call.requests == 2
    call.transcribes("speech", "Hi.")
    call.answers("Four.")
    assert exchanges(call) == [("Hi.", "Hello."), ("And two plus two?", "Four.")]
    assert not call.of("problem")


def refuse_an_update():
    call = Call(replace(MANUAL, instructions="Old."))
    call.change(instructions="New.")
    assert call.sent("session.update")[-1]["session"]["instructions"] == "New."
    call.refuses("invalid_value", call.sent("session.update")[-1])
    return call


def test_a_refused_update_is_reported_and_the_earlier_settings_stay():
    call = refuse_an_update()
    assert [event.code for event in call.of("problem")] == ["update_refused"]
    assert call.core.plans.current.settings.instructions == "Old."


def test_a_refused_update_costs_no_connection():
    assert not refuse_an_update().of("reconnecting")


@pytest.mark.parametrize(("answered", "connections"), [(False, 1), (True, 4)])
def test_a_spent_quota_in_a_failed_response_ends_the_session(answered, connections):
    call = Call()
    if answered:
        call.core.send_text("Hi")
        call.answers("Hello.")
    call.core.send_text("More")
    for connection in range(connections):
        if connection:
            call.connect()
        call.begins()
        call.ends("failed", error={"code": "insufficient_quota", "message": "No credit."})
    assert isinstance(call.core.outcome, LinkError)
    assert call.core.outcome.reason == "insufficient_quota"


@pytest.mark.parametrize("code", ["credit_balance_exhausted", "billing_hard_limit_reached"])
@pytest.mark.parametrize("way", ["response", "error", "close"])
def test_a_spent_quota_says_so_whatever_the_service_calls_it(code, way):
    call = asked()
    if way == "response":
        call.ends("failed", error={"type": code, "code": None})
    elif way == "error":
        call.refuses(code)
    else:
        error = LinkError(call.provider.cure(3000, code), stage="active", code=3000, reason=code)
        call.core.take(call.provider.explain(call.core.plans.current, error))
    assert "quota" in call.core.outcome.reason and "quota" in str(call.core.outcome)


def test_a_rate_limited_response_is_asked_for_again_on_the_same_socket():
    call = asked()
    said = "Rate limit reached. Check your quota and billing."
    call.ends("failed", error={"code": "rate_limit_exceeded", "message": said})
    assert call.requests == 1
    call.wait(0.25)
    call.answers("Hello.")
    assert exchanges(call) == [("Hi", "Hello.")]
    assert "Rate limit reached" in call.core.meter.usage.notice
    assert not call.of("reconnecting", "problem")


@pytest.mark.parametrize(
    ("kind", "cause"), [("rate_limit_exceeded", Cause.RATE_LIMIT), ("server_error", Cause.DROPPED)]
)
def test_a_request_that_keeps_failing_costs_the_connection_within_two_seconds(kind, cause):
    call = Call()
    call.core.send_text("Hi")
    error, refused, lost = json.dumps({"type": "error", "error": {"type": kind}}).encode(), 0, []
    while not lost:
        while call.requests == refused:
            call.wait(0.25)
        refused += 1
        lost = [news.cause for news in call.wire.receive(error) if isinstance(news, Lost)]
    assert (lost, refused) == ([cause], 4)
    assert call.clock.now() <= RETRY_FOR


def test_a_reply_that_fails_in_mid_speech_is_not_said_twice():
    call = asked()
    call.says("It is")
    call.ends("failed", error={"type": "server_error"})
    call.play()
    call.wait(1)
    assert (call.requests, call.turns[0].outcome) == (1, "incomplete")


def test_a_rate_limit_is_a_notice_only_once_little_is_left():
    call, notices = Call(), []
    for remaining in 900, 50:
        limit = {"name": "tokens", "limit": 1000, "remaining": remaining, "reset_seconds": 7.5}
        call.server("rate_limits.updated", rate_limits=[limit])
        notices.append(call.core.meter.usage.notice)
    assert notices == [None, "Rate limit: 50 of 1,000 tokens left, reset in 7.5 s."]


def test_cached_audio_is_priced_as_such():
    prices = Prices(text_input=1e6, audio_input=1e7, text_output=0, audio_output=0, cached_input=0)
    call = asked(agent=replace(MANUAL, prices=prices))
    cached = {"cached_tokens": 40, "cached_tokens_details": {"audio_tokens": 30}}
    usage = {"input_tokens": 100, "input_token_details": {"audio_tokens": 50, **cached}}
    call.server("response.done", response={"id": call.response, "usage": usage})
    assert call.core.meter.usage.cost == 40 + 20 * 10


def test_an_error_at_setup_ends_the_session_and_names_the_field():
    call = Call(connect=False)
    call.dial()
    call.refuses("invalid_value", call.sent()[0], param="session.audio.output.voice")
    assert call.core.outcome.stage == "setup"
    assert "session.audio.output.voice" in str(call.core.outcome)


def test_an_error_that_repeats_is_reported_once_and_a_lost_race_never():
    call = Call()
    for code in ("response_cancel_not_active", "invalid_value", "invalid_value"):
        call.refuses(code)
    assert call.problems == ["server_error"]


def test_an_update_goes_on_the_open_socket_and_leaves_the_voice_out():
    call = asked(agent=replace(MANUAL, voice="cedar", tools=[background]))
    call.says("Hello.")
    call.ends()
    call.play()
    call.change(instructions="New.", tools=[])
    session = call.sent("session.update")[1]["session"]
    assert (session["tools"], "voice" in session["audio"]["output"]) == ([], False)
    call.server("session.updated")
    call.wait(20)
    assert not call.of("reconnecting")


def test_the_voice_changes_on_the_open_socket_only_until_the_model_has_spoken():
    call = Call()
    call.change(voice="ash")
    call.server("session.updated")
    assert call.sent("session.update")[1]["session"]["audio"]["output"]["voice"] == "ash"
    call.core.send_text("Hi")
    call.answers("Hello.")
    assert call.core.link.up
    call.change(voice="sage")
    assert not call.core.link.up


def test_a_setting_that_cannot_be_unset_takes_a_new_connection():
    call = Call(replace(MANUAL, thinking="high"))
    call.change(thinking=None)
    assert not call.core.link.up


def test_an_update_that_is_never_answered_takes_a_new_connection():
    call = Call()
    call.change(instructions="New.")
    call.wait(11)
    call.connect()
    assert call.sent("session.update")[0]["session"]["instructions"] == "New."
