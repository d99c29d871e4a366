"""Orders of input that matter, each as a plain sequence of calls on the core."""

from dataclasses import replace

import pytest

from antiphon.live import Agent, Compaction, ConfigurationError, Prices, Summary, Tokens
from antiphon.live.core.inputs import (
    Billed,
    CallsCancelled,
    Checkpoint,
    CutOff,
    Ended,
    FunctionCall,
    Generated,
    Leaving,
    Limited,
    Ready,
    ReplyAudio,
    ReplyText,
    Unasked,
    UpdateRefused,
    UserText,
)
from antiphon.live.core.pending_context import MAX_NOTES
from support.core import MANUAL, Bench, plan_for
from support.peer import hum


def speak(bench):
    bench.core.press()
    bench.core.pass_on(hum(0.5, 16_000))
    bench.core.release()


def answer(reply, text="Fine.", tokens=0):
    bill = [Billed(Tokens(input_tokens=tokens), reply)] if tokens else []
    return (
        ReplyText(text, reply),
        ReplyAudio(hum(0.5), reply),
        Generated(reply),
        *bill,
        Ended(reply),
    )


def exchange(bench, text, **how):
    bench.core.send_text(text)
    bench.feed(*answer(bench.wire.of("prompt")[-1][0], **how))


def told(wire):
    return [line.text for line in wire.opening.history]


def test_a_barge_in_tells_the_wire_how_much_was_heard():
    bench = Bench()
    bench.core.send_text("Count.")
    bench.feed(ReplyText("One two three four.", 1), ReplyAudio(hum(2), 1), Generated(1))
    bench.wait(1)
    speak(bench)
    bench.feed(CutOff(1), Ended(1))
    assert bench.wire.of("cut") == [(1, 24_000)]
    assert (bench.turns[0].played_text, bench.turns[0].interrupted) == ("One two", True)


def test_what_comes_of_a_reply_after_its_cut_is_recorded_but_neither_played_nor_run():
    bench = Bench()
    bench.core.send_text("Pay.")
    bench.core.interrupt()
    bench.feed(ReplyText("Paying.", 1), ReplyAudio(hum(1), 1), FunctionCall("c", "pay", {}, 1))
    bench.tools.run("c")
    assert bench.of("model_audio", "model_transcript") == [] and not bench.tools.runs
    turn = bench.core.turns.record(bench.core.turns.newest)
    assert (turn.text, turn.tool_calls[0].status) == ("Paying.", "refused")


def test_a_result_that_crosses_its_cancellation_is_not_lost():
    bench = Bench()
    bench.core.send_text("Book it.")
    bench.feed(FunctionCall("c", "book", {}, 1))
    bench.tools.run("c")
    bench.feed(CallsCancelled(("c",)))
    bench.drop()
    bench.connect()
    assert any("<c>" in line for line in told(bench.wire))


def test_a_result_that_is_ready_between_two_connections_is_told_to_the_second():
    bench = Bench()
    bench.core.send_text("Book it.")
    bench.feed(FunctionCall("c", "book", {}, 1))
    bench.drop()
    bench.dial()
    bench.tools.run("c")
    bench.feed(Ready())
    ((_, turn, text),) = bench.wire.of("prompt")
    assert turn == 1 and "<c>" in text and not bench.wire.of("answer")


def test_a_result_that_a_resumed_connection_passes_over_in_silence_is_told_in_words():
    bench = Bench()
    bench.core.send_text("Book it.")
    bench.feed(FunctionCall("c", "book", {}, 1), Checkpoint("token"))
    bench.drop()
    bench.connect()
    bench.wire.tick = tuple  # nor does the provider say that it was ignored
    bench.tools.run("c")
    bench.wait(25)
    assert len(bench.wire.of("answer")) == 1 and "<c>" in bench.wire.of("prompt")[0][2]


def test_a_checkpoint_lacks_a_turn_that_has_yet_to_speak_of_its_result():
    bench = Bench()
    bench.core.send_text("Book it.")
    bench.feed(FunctionCall("c", "book", {}, 1), Generated(1), Ended(1), Checkpoint("first"))
    bench.drop()
    bench.tools.run("c")
    bench.connect()
    bench.feed(Checkpoint("second", exact=True))
    assert bench.core.checkpoints.first_missing == 1


def test_a_turn_that_was_talked_over_is_in_the_seed_though_it_is_still_open():
    bench = Bench()
    speak(bench)  # with no transcript, this holds the later turns open for a moment
    bench.core.send_text("I am Ada.")
    bench.core.send_text("Who am I?")
    bench.feed(Ended(1), Ended(2), *answer(3, "Ada."))
    bench.drop()
    bench.connect()
    assert bench.turns == []
    assert told(bench.wire) == ["I am Ada.", "Who am I?", "Ada."]


def test_an_update_does_not_wait_for_speech_that_waits_for_the_input_behind_it():
    bench = Bench()
    speak(bench)
    bench.core.change(plan_for(replace(MANUAL, instructions="Be brief.")))
    bench.core.send_text("Hello?")
    bench.feed(Ended(1))
    assert [kind for kind, *_ in bench.wire.sent[-3:]] == ["update", "overtake", "prompt"]


def test_an_update_that_is_refused_on_an_open_connection_is_undone():
    bench = Bench()
    bench.core.change(refused := plan_for(replace(MANUAL, instructions="Too long.")))
    bench.feed(UpdateRefused(refused.origin, "No."))
    assert [plan.settings.instructions for (plan,) in bench.wire.of("update")] == ["Too long.", ""]
    assert [event.code for event in bench.of("problem")] == ["update_refused"]


def test_transcripts_that_name_their_turns_find_them_in_any_order():
    bench = Bench()
    for reply in (1, 2):
        speak(bench)
        bench.feed(*answer(reply))
        bench.wait(2)
    bench.feed(UserText("Second", 2), UserText("Thirst", 1), UserText("First.", 1, whole=True))
    assert [turn.user_text for turn in bench.turns] == ["First.", "Second"]
    assert [event.turn_id for event in bench.of("transcript_withdrawn")] == [1]


def test_a_connection_that_is_leaving_is_left_after_the_reply_and_not_during_it():
    bench = Bench()
    bench.core.send_text("Hi")
    bench.feed(Leaving(by=60))
    assert bench.core.link.up
    bench.feed(*answer(1))
    assert not bench.core.link.up and bench.turns[0].outcome == "answered"


def test_a_summary_that_comes_after_a_reset_is_not_taken():
    bench = Bench(replace(MANUAL, compaction=Compaction(context_tokens=1000)))
    exchange(bench, "My PIN is 1234.")
    exchange(bench, "Remember it.", tokens=900)
    job = bench.core.job
    bench.core.reset()
    bench.core.summarized(job, Summary("PIN", "It is 1234.", ""))
    bench.connect()
    assert told(bench.wire) == [] and not job.request.granted


def test_words_that_come_after_their_turn_went_to_be_summarised_reach_the_next_window():
    bench = Bench()
    exchange(bench, "Hello.")
    speak(bench)
    bench.feed(*answer(2, "Noted."))
    bench.wait(2)
    job = bench.core.compact()
    bench.feed(UserText("My PIN is 1234.", 2, whole=True))
    bench.core.summarized(job, Summary("Greetings", "We said hello.", ""))
    bench.connect()
    assert "1234" not in job.transcript and "1234" in told(bench.wire)[-1]


def test_a_bill_keeps_the_price_at_which_it_came():
    def at(price):
        prices = Prices(text_input=price, audio_input=0, text_output=0, audio_output=0)
        return Agent(turn_detection="manual", prices=prices)

    bench = Bench(at(1000))
    exchange(bench, "One", tokens=1000)
    bench.core.change(plan_for(at(3000)))
    exchange(bench, "Two", tokens=1000)
    bench.feed(Limited("Slow down."))
    assert (bench.core.meter.usage.cost, bench.core.meter.usage.notice) == (4, "Slow down.")


def test_a_pin_that_has_not_changed_needs_no_room_and_is_not_trimmed_again():
    bench = Bench(context_tokens=1000, connect=False)
    bench.core.add_context("long " * 1000, "key")
    for number in range(MAX_NOTES - 1):
        bench.core.add_context(f"{number}", None)
    bench.core.add_context("long " * 1000, "key")
    assert [event.code for event in bench.of("problem")] == ["context_trimmed"]
    with pytest.raises(ConfigurationError, match="Too many notes"):
        bench.core.add_context("other", "key")


def test_a_note_that_an_unasked_reply_may_have_crossed_is_told_again():
    bench = Bench()
    bench.feed(Checkpoint("token"))
    bench.core.add_context("The shop is shut.", None)
    bench.feed(Unasked(), FunctionCall("c", "blocking", {}, 1))
    assert bench.of("tool_requested") and "is shut" in str(bench.wire.of("tell"))
    bench.drop()
    bench.connect()
    bench.core.send_text("Is it open?")
    assert bench.wire.opening.token == "token" and "is shut" in str(bench.wire.of("tell"))


@pytest.mark.parametrize("words", ["", "Booked."])
def test_closing_spoils_no_turn_in_which_the_model_has_gone_on_from_its_call(words):
    bench = Bench()
    speak(bench)
    bench.feed(FunctionCall("a", "book", {}, 1), Ended(1))
    bench.tools.run("a")
    bench.feed(*([ReplyText(words, 2)] if words else []), Generated(2), Ended(2))
    assert bench.turns == []  # it waits for the user's transcript
    bench.close()
    assert bench.turns[0].outcome == "answered"
