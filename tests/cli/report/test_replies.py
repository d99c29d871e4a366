"""What the page says was said and heard, from real sessions."""

import asyncio

import numpy as np
import pytest

from antiphon.cli.report import heard
from antiphon.live import Agent, Turn
from antiphon.server import Call, Speech
from antiphon.server.clock import on_virtual_time
from support.either import OBJECTION, STORY, Hotel, after, calling, speaker
from support.speech import RATE, pcm, reply_pcm, speech_pcm

CLOSED = "Closed by the application"


def struck(turn):
    return f"Agent {turn.played_text}~{turn.text.removeprefix(turn.played_text)}~"


def level(seconds, value):
    return pcm(np.full(seconds * 24_000, value))


@on_virtual_time
async def test_each_cut_has_its_cause_its_words_and_its_unheard_part(protocol, tmp_path, read):
    async with calling(protocol, audio=speaker(), record=tmp_path) as line:
        for _ in range(4):
            line.server.say(STORY)
        line.server.hear(OBJECTION)
        await line.session.send_text("One")
        await asyncio.sleep(2)
        await line.session.interrupt()
        await line.settle(1)
        for text in ("Two", "Three"):
            await line.session.send_text(text)
            await asyncio.sleep(2)
        await line.speak("interruption")
        await asyncio.sleep(2)
    page = read(tmp_path)
    assert [each for each in page.lines if each.startswith("Agent")] == [*map(struck, line.turns)]
    cuts = [each.partition(" at ") for each in page.lines if each.startswith("interrupted")]
    assert [(cause, rest.partition(": ")[2]) for cause, _, rest in cuts] == [
        ("interrupted on request", ""),
        ("interrupted by a typed turn", "“Three”"),
        ("interrupted by speech", f"“{OBJECTION}”"),
        ("interrupted by closing", ""),
    ]
    replies = [span for span in page.data["spans"] if span["kind"] == "reply"]
    assert [(span["detail"], span["detail"] + span["unheard"]) for span in replies] == [
        (turn.played_text, STORY) for turn in line.turns
    ]


@on_virtual_time
async def test_words_and_calls_are_in_the_order_of_time(protocol, tmp_path, read):
    agent = Agent(tools=[Hotel(2).tool])
    async with calling(protocol, agent, audio=speaker(), record=tmp_path) as line:
        line.server.say("Let me see.", Call("book", {}))
        line.server.say(" Booked.")
        await line.ask("A room")
    page = read(tmp_path)
    tool = 'Tool book() → "REF-1" 2.00 s'
    assert page.lines == ["User A room", "Agent Let me see.", tool, "Agent Booked.", CLOSED]
    said = [span["detail"].strip() for span in page.data["spans"] if span["kind"] == "reply"]
    assert said == ["Let me see.", "Booked."]


def test_a_turn_that_was_cut_and_spoke_again_has_two_heard_parts():
    turn = Turn(
        text="One two three. Then four.", played_text="One two Then four.", interrupted=True
    )
    parts = heard.divide(turn, ["One two", " Then four."], was_cut=True)
    assert parts == [("One two", " three."), (" Then four.", "")]


def test_a_heard_text_that_redaction_changed_is_shown_as_it_is():
    turn = Turn(text="It is [card], yes.", played_text="It is [withheld]", interrupted=True)
    [(said, unheard)] = heard.divide(turn, [turn.text], was_cut=True)
    assert (said, unheard) == ("It is [withheld]", "[card], yes.")


@on_virtual_time
async def test_a_reply_that_came_too_early_is_no_part_of_the_turn(protocol, tmp_path, read):
    async with calling(protocol, audio=speaker(), record=tmp_path) as line:
        line.server.hear("My number is", "five five five.")
        line.server.say(Speech("Go on.", b""), after(5))
        line.server.say("Noted.")
        await line.speak("unfinished")
        await line.speak("number")
        await line.settle()
    assert read(tmp_path).lines == [
        "User My number is five five five.",
        "Agent ~Go on.~",
        "This reply was withdrawn, and is no part of the turn.",
        "Agent Noted.",
        CLOSED,
    ]


@on_virtual_time
async def test_speech_is_shown_whether_its_transcript_fails_or_is_late(tmp_path, read):
    expected = {"problems": ["transcription_failed"], "errors": [None]}
    async with calling("openai", audio=speaker(), record=tmp_path, **expected) as line:
        line.server.misbehave("failed_transcript")
        line.server.hear("Lost.", "Late.")
        await line.speak()
        await line.settle()
        line.server.misbehave("late_transcript")
        await line.speak()
        await line.settle(6)
    users = [each for each in read(tmp_path).lines if each.startswith("User")]
    assert users == ["User Spoke, with no transcript.", "User Late."]


@on_virtual_time
async def test_a_turn_without_a_reply_says_why(protocol, tmp_path, read):
    async with calling(protocol, record=tmp_path, problems=["turn_empty"]) as line:
        line.server.say()
        line.server.say(after(60))
        await line.ask("One")
        await line.session.send_text("Two")
        await asyncio.sleep(1)
    lines = read(tmp_path).lines
    assert lines[1].startswith("The reply was empty (")
    assert lines[-3:] == ["User Two", "No reply (the session ended).", CLOSED]


@on_virtual_time
async def test_a_piece_that_had_just_begun_does_not_hide_what_a_cut_discards(tmp_path, read):
    async with calling("openai", record=tmp_path) as line:
        line.server.say(Speech("Three.", level(3, 0.25)))
        await line.session.send_text("First")
        await asyncio.sleep(2.001)
        await line.session.interrupt()
        await asyncio.sleep(2)
    assert np.round(read(tmp_path).spans("discarded"), 1).tolist() == [[2, 3]]


@on_virtual_time
async def test_a_raw_sessions_lane_has_only_what_was_to_be_played(protocol, tmp_path, read):
    async with calling(protocol, record=tmp_path) as line:
        line.server.say(Speech("One two.", level(4, 0.5)), after(2.5), Speech("Go.", level(2, 0.5)))
        line.server.say(Speech("Three.", level(3, 0.25)))
        await line.session.send_text("First")
        await asyncio.sleep(2)
        await line.session.interrupt()
        await asyncio.sleep(1)
        await line.session.send_text("Second")
        await asyncio.sleep(2)
        await line.session.interrupt()
        await asyncio.sleep(2)
    page = read(tmp_path)
    levels = page.sound("received")[RATE // 2 :: RATE][:7].round(2)
    assert levels.tolist() == [0.5, 0.5, 0, 0.25, 0.25, 0, 0]
    assert np.round(page.spans("discarded"), 1).tolist() == [[2, 3], [5, 6]]
    lost = [span["detail"][:5] for span in page.data["spans"] if span["kind"] == "discarded"]
    # Gemini is not told of the cut, and goes on sending.
    assert lost == ["4.0 s" if protocol == "gemini" else "2.0 s", "1.0 s"]


@on_virtual_time
async def test_exact_words_keep_their_time_in_a_raw_sessions_lane(protocol, tmp_path, read):
    async with calling(protocol, record=tmp_path) as line:
        line.server.say(Speech("Three.", level(2, 0.25)))
        await line.session.say("Recorded.", reply_pcm(1))
        await asyncio.sleep(2 - asyncio.get_running_loop().time())
        await line.ask("Hello")
    page = read(tmp_path)
    assert page.sound("received")[RATE // 2 :: RATE][:5].round(2).tolist() == [0, 0, 0.25, 0.25, 0]
    assert page.spans("discarded") == []


@on_virtual_time
async def test_with_server_detection_the_delay_is_the_real_one(protocol, tmp_path, read):
    agent = Agent(turn_detection="server")
    async with calling(protocol, agent, audio=speaker(), record=tmp_path) as line:
        await line.speak()
        await line.settle()
    delay = line.turns[0].timing.delay
    assert delay > 0.45 and read(tmp_path).figures["Median delay"] == f"{delay * 1000:.0f} ms"


@pytest.mark.parametrize("detection", ["server", "client"])
@on_virtual_time
async def test_a_delay_with_no_true_beginning_is_unknown(protocol, tmp_path, read, detection):
    async with calling(protocol, Agent(turn_detection=detection), record=tmp_path) as line:
        await line.session.send_audio(speech_pcm(then_silence=2))
        await line.until("turn_completed")
    page = read(tmp_path)
    assert page.figures["Median delay"] == "unknown" and "Delay unknown" in page.source


@on_virtual_time
async def test_a_greeting_kept_nobody_waiting(protocol, tmp_path, read):
    async with calling(protocol, Agent(greeting="Greet them."), record=tmp_path) as line:
        await line.until("turn_completed")
    page = read(tmp_path)
    assert page.lines == ["Agent Fine.", CLOSED] and page.figures["Median delay"] == "none"
