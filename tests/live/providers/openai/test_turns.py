"""Turns on OpenAI Realtime: speech, barging in, and words that come late."""

from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest

from antiphon.live import Agent, ServerDetection
from antiphon.live.providers.openai.schedule import PATIENCE
from antiphon.tools import Image
from support.core import MANUAL
from support.openai_call import PNG, SERVER, SPEECH, Call, asked, exchanges


def test_a_barge_in_cancels_and_truncates_at_what_was_played():
    call = asked()
    call.says("One two three four.", 2.0)
    call.play(0.5)
    call.speak()
    assert [event["response_id"] for event in call.sent("response.cancel")] == [call.response]
    call.says(" Five.", item="crossed")
    assert call.requests == 1
    call.ends("cancelled")
    assert call.truncated == [("said", 500), ("crossed", 0)]
    assert call.requests == 2
    assert not call.speaker.audible
    assert [(turn.interrupted, turn.played_text) for turn in call.turns] == [(True, "One")]


@pytest.mark.parametrize(
    ("played", "cuts"), [(0.25, [("filler", 250), ("answer", 0)]), (1.5, [("answer", 500)])]
)
def test_a_barge_in_after_generation_truncates_each_item_not_fully_heard(played, cuts):
    call = asked()
    call.says("Let me think.", 1.0, "filler")
    call.says("It is four.", 2.0, "answer")
    call.ends()
    call.play(played)
    call.speak()
    assert call.truncated == cuts
    assert not call.sent("response.cancel")
    assert call.turns[0].interrupted


def test_a_barge_in_truncates_both_responses_of_a_tool_round():
    call = asked()
    call.says("One moment.", item="before")
    call.calls("c1")
    call.ends()
    call.tools.run("c1")
    call.begins()
    call.says("Booked.", item="after")
    call.ends()
    call.play(0.5)
    call.speak()
    assert call.truncated == [("before", 500), ("after", 0)]


def test_a_raw_session_can_be_barged_in_on_after_generation():
    call = asked(raw=True)
    call.says("One two three four five six seven eight.", 4.0)
    call.ends()
    call.wait(1)
    call.speak()
    assert call.truncated == [("said", 1000)]
    assert call.of("interrupted")


def test_speech_that_goes_on_after_a_pause_is_one_turn_with_one_answer():
    call = Call()
    call.speak()
    call.commits("first")
    call.begins()
    call.speak()
    call.commits("second")
    call.says("Book what?")
    call.ends("cancelled")
    call.transcribes("second", "a table.")
    call.transcribes("first", "Book")
    call.answers("Done.")
    assert exchanges(call) == [("Book a table.", "Done.")]
    assert call.truncated == [("said", 0)]


def test_pieces_of_two_transcripts_may_mix():
    call, delta = Call(), "conversation.item.input_audio_transcription.delta"
    for item in "first", "second":
        call.speak()
        call.commits(item)
        call.answers("Yes.")
    for item, text in (
        ("second", " Thank"),
        ("first", " Good"),
        ("second", " you"),
        ("first", " day"),
    ):
        call.server(delta, item_id=item, delta=text)
    assert [turn.user_text for turn in call.turns] == ["Good day", "Thank you"]


def test_an_empty_press_does_not_put_the_same_speech_in_the_conversation_twice():
    call = Call()
    call.speak()
    call.commits("first")
    call.begins()
    call.core.press()
    call.core.release()
    call.ends("cancelled")
    assert call.requests == 2
    assert len(call.sent("commit")) == 1


def sent_sound(call):
    return np.frombuffer(b"".join(b64decode(e["audio"]) for e in call.sent("append")), "<i2")


@pytest.mark.parametrize("block", [1, 317, 16_000])
def test_the_microphone_goes_out_whole_at_24_khz_whatever_its_blocks(block):
    tone = (20_000 * np.sin(2 * np.pi * 440 * np.arange(4000) / 16_000)).astype("<i2")
    call = Call()
    call.wire.start_speech(1)
    for start in range(0, len(tone), block):
        call.wire.audio(tone[start : start + block].tobytes())
    call.wire.end_speech(1)
    heard = sent_sound(call)[36:]  # the filter's lag
    expected = 20_000 * np.sin(2 * np.pi * 440 * np.arange(6000) / 24_000)
    assert len(heard) == len(expected)
    assert np.abs(heard - expected)[40:-40].max() < 30


def test_an_utterance_under_100_ms_is_still_a_turn():
    call = Call()
    call.core.press()
    call.core.pass_on(SPEECH[:640])
    call.core.release()
    assert len(sent_sound(call)) >= 2400
    assert [event["type"] for event in call.sent()][-2:] == [
        "input_audio_buffer.commit",
        "response.create",
    ]


def test_half_of_a_paused_turn_approves_nothing():
    call = Call()
    call.speak()
    call.commits("first")
    call.speak()
    call.transcribes("first", "Yes,")
    call.commits("second")
    call.transcribes("second", "but not that one.")
    assert call.tools.heard == ["Yes, but not that one."]


def test_a_reply_that_is_cut_before_it_begins_is_cancelled_when_it_does():
    call = Call()
    call.core.send_text("One")
    call.sent()
    call.core.send_text("Two")
    call.begins()
    assert (len(call.sent("response.cancel")), call.requests) == (1, 1)
    call.ends("cancelled")
    call.answers("Both.")
    assert exchanges(call) == [("One", ""), ("Two", "Both.")]


def test_a_cancelled_response_that_never_ends_does_not_hold_the_next():
    call = asked()
    call.says("One two.", 2.0)
    call.play(0.5)
    call.core.send_text("Stop")
    call.wait(PATIENCE + 0.5)
    assert (call.truncated, call.requests) == ([("said", 500)], 2)
    call.answers("Stopped.")
    assert call.core.quiet


def test_a_cut_past_the_end_is_made_again_at_the_length_that_the_server_gives():
    call = asked()
    call.says("One two.", 2.0)
    call.ends()
    call.play(1.99)
    call.core.interrupt()
    for _ in range(2):
        said = "Audio content of 1905ms is already shorter than 1990ms"
        call.refuses("invalid_value", call.sent("truncate")[-1], said)
    assert call.truncated == [("said", 1990), ("said", 1905)]
    assert not call.problems


def test_a_reply_that_the_server_fails_to_start_after_speech_is_asked_for():
    call = Call(SERVER)
    call.detects("speech")
    call.wait(PATIENCE)
    assert call.requests == 0
    call.wait(0.25)
    call.transcribes("speech", "Hi.")
    call.answers("Hello.")
    assert exchanges(call) == [("Hi.", "Hello.")]


def test_without_barge_in_speech_over_a_reply_is_answered_after_it():
    call = Call(Agent(turn_detection=ServerDetection(barge_in=False)))
    call.detects("first")
    call.begins()
    call.says("A story.")
    call.detects("second")
    assert (call.requests, call.sent("response.cancel")) == (1, [])
    call.ends()
    call.transcribes("second", "More.")
    call.transcribes("first", "Tell.")
    call.answers("Another.")
    assert exchanges(call) == [("Tell.", "A story."), ("More.", "Another.")]


def test_a_response_that_the_server_starts_unprompted_is_a_turn():
    call = Call(SERVER)
    call.answers("Are you there?", asked=False)
    call.wait(2)
    assert exchanges(call) == [("", "Are you there?")]


def test_text_output_reaches_the_turn():
    call = asked(agent=replace(MANUAL, setup={"output_modalities": ["text"]}))
    call.server("response.output_text.done", response_id=call.response, item_id="a", text="Four.")
    call.ends()
    assert [(turn.text, turn.outcome) for turn in call.turns] == [("Four.", "answered")]


def pictures_held(call):
    deleted = {event["item_id"] for event in call.sent("item.delete")}
    items = (event["item"] for event in call.sent("item.create"))
    kept = (
        item["content"][0] for item in items if "content" in item and item.get("id") not in deleted
    )
    return [b64decode(part["image_url"].split(",")[1]) for part in kept if "image_url" in part]


def test_only_the_newest_frame_of_video_stays_and_a_question_sees_it():
    call = Call()
    for number in range(20):
        call.core.show(Image(PNG.data + bytes([number])))
        call.wait(0.25)
    assert len(call.sent("item.create")) <= 6
    call.core.show(Image(PNG.data + b"last"))
    call.core.send_text("What is this?", PNG)
    assert pictures_held(call) == [PNG.data + b"last", PNG.data]


def test_an_image_that_fails_a_response_is_taken_out_and_earlier_ones_stay():
    call = Call()
    call.core.send_text("This?", PNG)
    call.answers("A dot.")
    call.core.send_text("And this?", Image(b"bad", "image/png"))
    call.begins()
    call.ends("failed", error={"code": "input_image_safety_violation"})
    assert pictures_held(call) == [PNG.data]
    assert call.turns[1].outcome == "rejected"


def test_an_image_of_another_type_is_reported_and_its_question_is_asked():
    call = Call()
    call.core.send_text("This?", Image(b"RIFF0000WEBP"))
    call.wait(0.25)
    assert (call.items, call.problems) == ([("user", "This?")], ["image_unsupported"])


def test_a_reply_that_is_no_longer_awaited_is_not_called_cut_off():
    call = Call()
    call.wire.forget(call.wire.expect(1, optional=True).reply)
    assert [*call.wire.tick()] == []
