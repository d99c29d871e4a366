"""Calls on OpenAI Realtime: which of them run, and which results draw a reply."""

from dataclasses import replace

import pytest

from antiphon.live.providers.openai.responses import CALL_WAIT
from antiphon.tools import tool
from antiphon.tools.ledger import Answer
from support.core import MANUAL
from support.openai_call import PNG, SPEECH, Call, asked, background, exchanges


@pytest.mark.parametrize("early", [0, 1, 2])
def test_parallel_calls_draw_one_reply(early):
    call, ids = asked(), ["c1", "c2"]
    call.calls("c1", "book")
    call.calls("c2", "pay")
    call.wait(CALL_WAIT if early else 0)
    for id in ids[:early]:
        call.tools.run(id)
    assert call.requests == 1
    call.ends()
    for id in ids[early:]:
        assert call.requests == 1
        call.tools.run(id)
    call.answers("Both done.")
    assert call.requests == 2
    assert exchanges(call) == [("Hi", "Both done.")]
    assert call.core.quiet


def test_a_call_in_a_cancelled_response_does_not_run():
    call = asked()
    call.speak()
    call.calls("whole")
    call.calls("cut", arguments='{"ci', status="incomplete")
    call.ends("cancelled")
    call.tools.run("whole")
    assert not (call.tools.runs or call.tools.open)
    assert call.items[1:] == [("function_call_output", {"error": "Not run: the user interrupted."})]
    assert call.requests == 2


def test_a_result_asks_for_no_reply_in_a_turn_that_was_silenced():
    call = asked()
    call.calls("c1")
    call.ends()
    call.core.interrupt()
    call.tools.run("c1")
    assert call.items[-1] == ("function_call_output", {"output": "<c1>"})
    assert call.requests == 1


def test_a_background_result_is_spoken_of_after_its_turn_has_ended():
    call = asked(agent=replace(MANUAL, tools=[background]))
    call.says("I will look into it.")
    call.calls("c1", "background")
    call.ends()
    call.play()
    assert len(call.turns) == 1
    call.tools.run("c1")
    call.wait(1)
    assert call.requests == 2


def test_a_result_is_spoken_of_although_the_user_talked_while_it_was_awaited():
    call = asked("Book a table.")
    call.calls("c1")
    call.ends()
    call.tools.step("c1")
    call.core.send_text("Are you there?")
    call.answers("Still on it.")
    call.tools.run("c1")
    call.wait(1)
    assert call.requests == 3


def test_an_urgent_result_cuts_the_reply_and_is_spoken_of():
    call = asked()
    call.calls("c1", "background")
    call.says("Meanwhile, a long story.", 5.0)
    call.wait(CALL_WAIT)
    call.play(1)
    call.tools.scheduling = "interrupt"
    call.tools.run("c1")
    call.ends("cancelled")
    assert (call.truncated, call.requests) == ([("said", 1000)], 2)


def test_a_reply_whose_arguments_are_slow_to_come_has_not_stalled():
    call = asked()
    for _ in range(3):
        call.wait(15, tick=5)
        call.server("response.function_call_arguments.delta", response_id=call.response)
    assert not call.of("stalled")


def test_only_the_whole_of_a_transcript_can_approve_a_call():
    call = Call()
    call.speak()
    call.commits("speech")
    call.server("conversation.item.input_audio_transcription.delta", item_id="speech", delta="Yes")
    call.transcribes("speech", "Yes, but not that one.")
    assert call.tools.heard == ["Yes, but not that one."]


@pytest.mark.parametrize("status", ["cancelled", "incomplete", "failed"])
def test_a_whole_call_is_answered_and_not_run_if_the_server_ends_its_response_early(status):
    call = asked()
    call.calls("c1")
    call.ends(status)
    call.wait(1)
    assert not (call.tools.runs or call.tools.open)
    assert [kind for kind, _ in call.items] == ["user", "function_call_output"]
    assert call.problems[0] == "call_not_run"


def test_a_call_that_is_repeated_at_the_end_of_its_response_is_answered_once():
    call = asked()
    call.calls("c1")
    item = {"type": "function_call", "call_id": "c1", "name": "book", "arguments": "{}"}
    call.server("response.done", response={"id": call.response, "output": [item]})
    call.tools.run("c1")
    assert call.items[1:] == [("function_call_output", {"output": "<c1>"})]


@pytest.mark.parametrize("arguments", ['{"city": ', "[1]"])
def test_unreadable_arguments_run_nothing_and_the_model_may_try_twice_more(arguments):
    call = asked()
    for number in range(3):
        if number:
            call.begins()
        call.calls(f"c{number}", arguments=arguments)
        call.ends()
    assert not call.tools.open
    assert (call.requests, len(call.items)) == (3, 4)
    assert [(t.outcome, t.reason) for t in call.turns] == [("rejected", "MALFORMED_FUNCTION_CALL")]


def in_the_background():
    call = asked(agent=replace(MANUAL, tools=[background]))
    call.says("I will look into it.")
    call.calls("c1", "background")
    call.ends()
    call.play()
    call.tools.step("c1")
    return call


def test_a_silent_result_draws_no_reply():
    call = in_the_background()
    call.tools.scheduling = "silent"
    call.tools.run("c1")
    call.wait(1)
    assert (call.items[-1][0], call.requests) == ("function_call_output", 1)


def test_progress_is_told_in_words_that_do_not_pile_up_or_draw_a_reply():
    call = in_the_background()
    for left in range(10, 0, -1):
        running = call.tools.open["c1"][0]
        call.core.call_answered(Answer(running, "c1", {"output": left}, final=False))
        call.wait(0.25)
    call.wait(1)
    assert call.items[-1] == ("user", "[The call of background is still running: 1]")
    assert call.requests == 1
    call.tools.run("c1")
    told = [event["item"]["id"] for event in call.sent("item.create") if "id" in event["item"]]
    assert told == [event["item_id"] for event in call.sent("item.delete")]


def test_a_tools_image_follows_its_result():
    call = in_the_background()
    call.core.call_answered(Answer(call.tools.open["c1"][0], "c1", {"output": 1}, images=(PNG,)))
    result, picture = (event["item"] for event in call.sent("item.create")[-2:])
    assert (result["call_id"], picture["content"][0]["type"]) == ("c1", "input_image")


def test_a_name_that_the_service_would_refuse_goes_under_an_alias():
    @tool(name="notes.files:" + "x" * 80)
    def read():
        """Read."""

    call = asked(agent=replace(MANUAL, tools=[read]))
    alias = call.sent("session.update")[0]["session"]["tools"][0]["name"]
    assert len(alias) <= 64 and alias.isidentifier()
    call.calls("c1", alias)
    call.ends()
    assert call.tools.open["c1"][0].name == read.name


def test_a_result_sent_while_the_user_speaks_draws_no_reply_of_its_own():
    call = asked()
    call.calls("c1")
    call.core.press()
    call.core.pass_on(SPEECH)
    call.ends("cancelled")
    call.tools.run("c1")
    call.core.release()
    call.commits("speech")
    call.transcribes("speech", "Never mind.")
    call.answers("OK.")
    call.wait(1)
    assert (call.requests, len(call.turns)) == (2, 2) and call.core.quiet


def test_a_call_waits_for_the_end_of_a_response_that_goes_on():
    call = asked()
    call.calls("c1")
    for _ in range(5):
        call.wait(0.5)
        call.server("response.function_call_arguments.delta", response_id=call.response)
    call.ends("incomplete", reason="max_output_tokens")
    assert not call.of("tool_requested") and "call_not_run" in call.problems
