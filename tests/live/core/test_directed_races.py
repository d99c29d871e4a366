"""Orders of input that matter to prompts, hand-offs and guards."""

from dataclasses import replace

import pytest

from antiphon.live import Agent, Guard, Say
from antiphon.live.core.audio_stream import CATCHING_UP
from antiphon.live.core.inputs import (
    Cause,
    Checkpoint,
    Ended,
    FunctionCall,
    Generated,
    Ready,
    ReplyAudio,
    ReplyText,
    SpeechBegan,
    SpeechOver,
    UserText,
)
from antiphon.live.core.prompter import Direction
from support.core import MANUAL, Bench, plan_for
from support.peer import hum

SERVER = Agent(turn_detection="server")
BILLING = replace(MANUAL, name="billing")
SPEECH = hum(0.5, 16_000)


def guarded(agent, on):
    return replace(agent, guards=[Guard(lambda text: "secret" not in text, on=on)])


def answer(reply, text="Fine."):
    return ReplyText(text, reply), ReplyAudio(hum(0.5), reply), Generated(reply), Ended(reply)


def speak(bench):
    bench.core.press()
    bench.core.pass_on(SPEECH)
    bench.core.release()


def direct(bench, words, moment="when_idle"):
    bench.core.direct(direction := Direction(words, moment))
    return direction


def hand_off(bench, agent=BILLING):
    transfer = bench.core.hand_off(plan_for(agent), None)
    bench.core.settle()
    return transfer


def hand_off_by_a_tool(bench):
    bench.feed(FunctionCall("h", "to_billing", {}, 1))
    bench.tools.step("h")
    bench.core.hand_off(plan_for(BILLING), bench.of("tool_started")[-1].call)
    bench.tools.run("h")


def start_a_background_call(bench, text="Look it up."):
    bench.core.send_text(text)
    bench.judge_all()
    bench.feed(FunctionCall("c", "background", {}, 1))
    bench.tools.step("c")


def reconnect(bench):
    """With no checkpoint, so the next connection is seeded."""
    bench.drop()
    bench.connect()


def inputs(wire):
    return [kind for kind, *_ in wire.sent if kind in ("audio", "prompt")]


def prompts(wire):
    return [text for *_, text in wire.of("prompt")]


def replies(bench):
    return [(turn.agent, turn.text) for turn in bench.turns]


def known(wire):
    told = [line for (lines,) in wire.of("tell") for line in lines]
    return "\n".join([*(line.text for line in (*wire.opening.history, *told)), *prompts(wire)])


# Speech that the server gets late.


def test_a_prompt_waits_for_the_answer_to_speech_from_an_outage():
    bench = Bench(SERVER)
    bench.drop()
    bench.core.pass_on(SPEECH)
    direct(bench, "Tea is ready.")
    bench.connect()
    assert inputs(bench.wire) == ["audio"]
    bench.feed(SpeechBegan(), SpeechOver(), *answer(1))
    bench.wait(2)
    assert inputs(bench.wire) == ["audio", "prompt"] and not bench.of("interrupted")


def test_a_prompt_goes_once_the_server_has_had_time_to_find_speech_and_has_found_none():
    bench = Bench(SERVER, connect=False)
    bench.core.pass_on(SPEECH)
    bench.connect()
    direct(bench, "Tea is ready.")
    assert inputs(bench.wire) == ["audio"]
    bench.wait(CATCHING_UP)
    assert inputs(bench.wire) == ["audio", "prompt"]


def test_a_prompt_does_not_wait_for_silence_from_an_outage():
    bench = Bench(SERVER, connect=False)
    bench.core.pass_on(bytes(len(SPEECH)))
    bench.connect()
    direct(bench, "Tea is ready.")
    assert inputs(bench.wire) == ["audio", "prompt"]


def test_a_greeting_goes_ahead_of_sound_from_before_the_connection():
    bench = Bench(replace(SERVER, greeting="Say hello."), connect=False)
    bench.core.pass_on(SPEECH)
    bench.connect()
    assert inputs(bench.wire) == ["prompt", "audio"]


def test_a_prompt_waits_for_speech_that_was_held_behind_protected_words():
    bench = Bench(SERVER)
    notice = direct(bench, Say("This call is recorded.", interruptible=False))
    bench.core.voiced(notice, hum(1))
    bench.core.pass_on(SPEECH)
    direct(bench, "Tea is ready.")
    while not inputs(bench.wire):
        bench.wait(0.25)
    bench.wait(CATCHING_UP / 2)
    assert inputs(bench.wire) == ["audio"]


def test_a_prompt_that_waits_for_unsent_speech_wakes_a_suspended_session():
    bench = Bench(SERVER, connect=False)
    bench.core.pass_on(SPEECH)
    bench.connect()
    direct(bench, "Tea is ready.")
    bench.core.suspend()
    assert bench.core.attempt


# A typed turn that a guard has yet to pass.


def test_speech_does_not_overtake_a_typed_turn_that_is_being_checked():
    bench = Bench(guarded(SERVER, "user"))
    bench.core.send_text("Hello.")
    bench.core.pass_on(SPEECH)
    assert inputs(bench.wire) == []
    bench.judge_all()
    assert inputs(bench.wire) == ["prompt", "audio"]


def test_a_prompt_waits_for_speech_that_was_held_behind_a_blocked_turn():
    bench = Bench(guarded(SERVER, "user"))
    bench.core.send_text("The secret.")
    bench.core.pass_on(SPEECH)
    direct(bench, "Tea is ready.")
    bench.judge_all()
    assert inputs(bench.wire) == ["audio"]


def test_a_result_in_words_goes_with_a_typed_turn_that_was_being_checked():
    bench = Bench(guarded(MANUAL, "user"))
    start_a_background_call(bench)
    reconnect(bench)
    bench.core.send_text("Hello.")
    bench.tools.run("c")
    bench.judge_all()
    assert prompts(bench.wire) == ["Hello."] and "<c>" in known(bench.wire)


def test_a_typed_turn_that_is_suspended_before_its_verdict_never_reaches_the_model():
    bench = Bench(replace(MANUAL, guards=[Guard(lambda text: False, "user", "Decline.")]))
    bench.core.send_text("The secret.")
    bench.core.suspend()
    assert bench.core.link.suspended
    direct(bench, "Tea is ready.")
    bench.connect()
    assert "secret" not in known(bench.wire)


def test_words_that_have_no_verdict_when_the_session_closes_are_on_record_as_blocked():
    bench = Bench(guarded(MANUAL, "user"))
    bench.core.send_text("The secret.")
    bench.close()
    assert bench.turns[0].outcome == "blocked" and bench.of("guard_tripped")


def test_speech_that_is_blocked_during_an_outage_does_not_come_back_with_a_checkpoint():
    bench = Bench(guarded(MANUAL, "user"))
    speak(bench)
    bench.feed(UserText("The secret.", 1, whole=True), Checkpoint("token"))
    bench.drop()
    bench.judge_all()
    bench.connect()
    assert bench.wire.opening.token is None


# Notes that are in no history.


def test_the_new_agent_learns_of_the_hand_off_though_its_first_connection_drops():
    bench = Bench()
    hand_off(bench)
    bench.connect()
    reconnect(bench)
    assert known(bench.wire).count("has been handed to you") == 1


def test_the_old_agent_learns_that_the_hand_off_failed_though_its_connection_drops():
    bench = Bench()
    transfer = hand_off(bench)
    bench.dial()
    bench.drop(Cause.REFUSED)
    bench.connect()
    reconnect(bench)
    assert transfer.error and "Passing the call on has failed" in known(bench.wire)


def test_the_old_agent_learns_of_a_hand_off_that_was_refused_at_its_first_turn():
    bench = Bench()
    hand_off(bench)
    bench.connect()
    bench.drop(Cause.BAD_INPUT)
    bench.connect()
    reconnect(bench)
    assert [event.agent for event in bench.of("handed_off")] == ["billing", None]
    assert "Passing the call on has failed" in known(bench.wire)
    assert "You are billing" not in known(bench.wire)


def test_an_agent_is_not_given_the_introduction_that_was_meant_for_another():
    bench = Bench()
    for agent in (BILLING, replace(MANUAL, name="sales")):
        hand_off(bench, agent)
        bench.connect()
        bench.feed(Ended(1, "declined"))
    assert "You are sales" in known(bench.wire) and "You are billing" not in known(bench.wire)


def test_the_model_learns_that_a_guard_stopped_its_reply_though_the_link_drops():
    bench = Bench(guarded(MANUAL, "reply"))
    bench.core.send_text("Tell me.")
    bench.feed(*answer(1, "The secret is out."))
    bench.judge_all()
    reconnect(bench)
    assert "A guard stopped your reply" in known(bench.wire)


def test_the_model_learns_that_the_user_kept_the_call_though_the_link_drops():
    bench = Bench()
    bench.core.send_text("Bye.")
    bench.feed(FunctionCall("c", "hang_up", {}, 1))
    bench.core.end_after_reply(bench.of("tool_requested")[0].call, force=False)
    bench.tools.run("c")
    bench.core.send_text("Wait!")
    reconnect(bench)
    assert "the call has not ended" in known(bench.wire)


def test_a_note_that_the_model_has_answered_after_is_not_told_again():
    bench = Bench()
    hand_off(bench)
    bench.connect()
    bench.feed(*answer(1))
    reconnect(bench)
    assert "has been handed to you" not in known(bench.wire)


# Guarded replies.


def test_a_reply_that_passes_after_a_reconnection_is_told_to_the_model():
    bench = Bench(guarded(MANUAL, "reply"))
    bench.core.send_text("When?")
    bench.feed(*answer(1, "At noon."))
    reconnect(bench)
    assert "At noon." not in known(bench.wire)
    bench.judge_all()
    assert known(bench.wire).count("At noon.") == 1


def test_a_reply_that_was_queued_behind_a_stopped_one_is_heard_and_completes():
    bench = Bench(guarded(MANUAL, "reply"), typing_interrupts=False)
    bench.core.send_text("Tell me.")
    bench.core.send_text("When?")
    bench.feed(*answer(1, "The secret is out."), *answer(2, "At noon."))
    bench.judge_all()
    bench.wait(1)
    assert [turn.played_text for turn in bench.turns] == ["", "At noon."]


def test_a_late_result_names_its_question_though_a_guard_stopped_the_reply():
    bench = Bench(guarded(MANUAL, "reply"))
    start_a_background_call(bench, "Find my order.")
    bench.feed(*answer(1, "The secret is out."))
    bench.judge_all()
    reconnect(bench)
    bench.tools.run("c")
    assert "Find my order." in prompts(bench.wire)[0]


def test_a_seed_marks_speech_with_no_transcript_though_a_guard_stopped_the_reply():
    bench = Bench(guarded(MANUAL, "reply"))
    speak(bench)
    bench.feed(*answer(1, "The secret is out."))
    bench.judge_all()
    reconnect(bench)
    assert [line.speech_of for line in bench.wire.opening.history] == [1]


def test_a_background_call_of_a_stopped_reply_draws_no_reply_by_its_refusal():
    bench = Bench(guarded(MANUAL, "reply"))
    bench.core.send_text("Tell me.")
    bench.feed(ReplyText("The secret is out. And", 1))
    bench.judge_all()
    bench.feed(FunctionCall("c", "background", {}, 1))
    bench.tools.run("c")
    assert [sent.scheduling for *_, sent in bench.wire.of("answer")] == ["silent"]


# Hand-offs.


def test_the_new_agent_speaks_of_a_result_in_its_own_turn_if_the_old_one_had_spoken():
    bench = Bench()
    start_a_background_call(bench)
    bench.feed(ReplyText("One moment.", 1))
    hand_off_by_a_tool(bench)
    bench.tools.run("c")
    bench.connect()
    bench.feed(*answer(1, "Found it."))
    bench.wait(1)
    assert "<c>" in prompts(bench.wire)[0]
    assert replies(bench) == [(None, "One moment."), ("billing", "Found it.")]


def test_a_turn_goes_back_to_the_old_agent_if_the_new_one_is_refused_in_it():
    bench = Bench()
    bench.core.send_text("About my bill.")
    hand_off_by_a_tool(bench)
    bench.connect()
    for _ in range(2):
        bench.drop(Cause.BAD_INPUT)
        bench.connect()
    bench.feed(*answer(1, "Sorry."))
    bench.wait(1)
    assert replies(bench) == [(None, "Sorry.")]


def test_a_session_that_is_suspended_during_a_hand_off_is_quiet():
    bench = Bench()
    hand_off(bench)
    assert not bench.core.quiet
    bench.core.suspend()
    assert bench.core.quiet


# The order of prompts.


def test_a_prompt_does_not_go_out_on_a_connection_that_is_about_to_end():
    bench = Bench()
    bench.core.send_text("Hi.")
    bench.feed(Ended(1))
    bench.core.send_text("Hello?")
    direct(bench, "Tea is ready.")
    bench.feed(Ended(2))  # a second empty reply calls for a fresh connection
    assert prompts(bench.wire) == ["Hi.", "Hello?"]
    bench.connect()
    assert "Tea is ready." in prompts(bench.wire)[0]


def test_urgent_prompts_that_waited_together_do_not_cut_each_other():
    bench = Bench()
    bench.core.press()
    bench.core.pass_on(SPEECH)
    direct(bench, "No hurry.")
    direct(bench, "Fire!", "interrupt")
    direct(bench, "Flood!", "interrupt")
    bench.core.release()
    bench.feed(Ended(1))
    for reply in (2, 3, 4):
        bench.feed(*answer(reply))
        bench.wait(2)
    assert [(turn.prompt, turn.played_text) for turn in bench.turns[1:]] == [
        ("Fire!", "Fine."),
        ("Flood!", "Fine."),
        ("No hurry.", "Fine."),
    ]


def test_a_new_agents_greeting_goes_ahead_of_a_prompt_that_was_waiting():
    bench = Bench()
    hand_off(bench, replace(BILLING, greeting="Say hello."))
    direct(bench, "Tea is ready.")
    bench.connect()
    (first,) = prompts(bench.wire)
    assert "Say hello." in first


def test_a_turn_names_the_agent_that_spoke_of_its_result_though_it_was_typed_over():
    bench = Bench(MANUAL, typing_interrupts=False)
    start_a_background_call(bench)
    bench.feed(Generated(1), Ended(1))
    notice = direct(bench, Say("A notice.", interruptible=False), "when_silent")
    reconnect(bench)
    hand_off(bench)
    bench.tools.run("c")
    bench.core.send_text("Well?")
    bench.core.voiced(notice, hum(0.5))
    bench.wait(2)
    bench.connect()
    for reply, *_ in bench.wire.of("prompt"):
        bench.feed(*answer(reply))
    bench.wait(5)
    assert [turn.agent for turn in bench.turns if turn.text == "Fine."] == ["billing"] * 2


def test_a_hand_off_is_completed_though_an_update_comes_while_it_connects():
    bench = Bench()
    transfer = hand_off(bench)
    bench.dial()
    direct(bench, Say("A notice.", interruptible=False), "when_silent")
    bench.core.change(plan_for(replace(BILLING, instructions="Be brief.")))
    bench.feed(Ready())
    assert transfer.done and not transfer.error


def test_a_reset_during_a_hand_off_forgets_the_question_that_led_to_it():
    bench = Bench()
    bench.core.send_text("About my bill.")
    hand_off_by_a_tool(bench)
    bench.core.reset()
    bench.connect()
    assert [event.agent for event in bench.of("handed_off")] == ["billing"]
    assert "my bill" not in known(bench.wire) and len(bench.wire.of("prompt")) == 1


@pytest.mark.parametrize("answered", [False, True])
def test_exact_words_are_told_once_to_a_checkpoint_that_came_too_soon_to_have_them(answered):
    bench = Bench()
    bench.core.voiced(direct(bench, Say("A notice.")), hum(0.5))
    bench.wait(2)
    bench.feed(Checkpoint("token", (), exact=True))
    if answered:
        bench.core.send_text("Why?")
        bench.feed(*answer(1))
    reconnect(bench)
    bench.core.send_text("Well?")
    assert bench.wire.opening.token == "token" and known(bench.wire).count("A notice.") == 1


def test_streamed_speech_is_asked_again_if_a_guard_still_held_all_of_its_lost_reply():
    bench = Bench(guarded(SERVER, "reply"))
    bench.core.pass_on(SPEECH)
    bench.feed(SpeechBegan(), SpeechOver(), UserText("When?", None, True))
    bench.feed(ReplyText("At", 1), ReplyAudio(hum(0.5), 1))
    reconnect(bench)
    assert known(bench.wire).count("When?") == 1
    bench.feed(*answer(1, "At noon."))
    bench.judge_all()
    bench.wait(2)
    assert [(turn.user_text, turn.played_text) for turn in bench.turns] == [("When?", "At noon.")]


def test_a_result_does_not_cut_off_the_question_that_waited_behind_protected_words():
    bench = Bench()
    start_a_background_call(bench)
    bench.feed(*answer(1))
    reconnect(bench)
    bench.wait(2)
    bench.core.voiced(direct(bench, Say("A notice.", interruptible=False)), hum(1))
    bench.core.send_text("Why?")
    bench.tools.run("c")
    bench.wait(2)
    assert [text for *_, text in bench.wire.of("prompt")] == ["Why?"]
    assert "<c>" in known(bench.wire)


def test_words_from_before_a_held_reply_survive_a_drop_in_the_speech_after_it():
    bench = Bench(guarded(SERVER, "reply"))
    bench.core.pass_on(SPEECH)
    bench.feed(SpeechBegan(), SpeechOver(), UserText("A table", None, True))
    bench.feed(ReplyText("For", 1), ReplyAudio(hum(0.5), 1))
    bench.core.pass_on(SPEECH)
    bench.feed(SpeechBegan())
    reconnect(bench)
    assert known(bench.wire).count("A table") == 1


def test_a_prompt_that_waits_for_a_hand_off_wakes_a_session_that_is_then_suspended():
    bench = Bench()
    hand_off(bench)
    prompt = direct(bench, "Offer tea.")
    bench.core.suspend()
    bench.connect()
    bench.feed(*answer(1))
    bench.wait(1)
    assert prompt.turn and "Offer tea." in known(bench.wire)


def test_the_users_words_are_checked_though_a_guard_stopped_the_reply_before_they_came():
    guards = [*guarded(MANUAL, "reply").guards, *guarded(MANUAL, "user").guards]
    bench = Bench(replace(MANUAL, guards=guards))
    speak(bench)
    bench.feed(*answer(1, "The secret is out."))
    bench.judge_all()
    bench.feed(UserText("Tell the secret.", 1, True))
    bench.judge_all()
    assert [event.on for event in bench.of("guard_tripped")] == ["reply", "user"]
    bench.connect()
    assert "secret" not in known(bench.wire)


def test_speech_that_the_server_notices_during_a_hand_off_goes_to_the_new_agent():
    bench = Bench(SERVER)
    bench.core.send_text("About my bill.")
    bench.feed(FunctionCall("h", "to_billing", {}, 1))
    bench.tools.step("h")
    bench.core.pass_on(SPEECH)
    billing = plan_for(replace(SERVER, name="billing"))
    bench.core.hand_off(billing, bench.of("tool_started")[-1].call)
    bench.feed(SpeechBegan())
    bench.tools.run("h")
    bench.connect()
    assert [event.agent for event in bench.of("handed_off")] == ["billing"]
    assert b"".join(pcm for (pcm,) in bench.wire.of("audio")) == SPEECH
