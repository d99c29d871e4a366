"""What a guard keeps from the user, the record, the tools and the model."""

import asyncio
import re
import struct
import threading
from dataclasses import replace

import pytest

from antiphon.live import Agent, Guard, Say
from antiphon.server import Call, Speech
from antiphon.server.clock import on_virtual_time
from support.either import DETECTIONS, Hotel, after, calling, now, speaker
from support.speech import reply_pcm

CARD = re.compile(r"(?:\d\W*){16}")
OPENING = "I have found your account now. "
SECRET = ["Your card is 4111 ", "1111. 1111 ", "1111, as you asked."]
SAFE, FORBIDDEN = 6000, 7001


def no_card(text):
    return not CARD.search(text)


def no_pin(text):
    return "PIN" not in text


def sound(text, level):
    """At 16 letters a second, and at a level that tells whose it is."""
    return struct.pack("<h", level) * (1500 * len(text))


def reply(order, pieces=SECRET, level=FORBIDDEN, pause=0.05):
    spoken = [(OPENING, sound(OPENING, SAFE)), *((each, sound(each, level)) for each in pieces)]
    words, sounds = [Speech(t, b"") for t, _ in spoken], [Speech("", pcm) for _, pcm in spoken]
    steps = {
        "in step": [Speech(*each) for each in spoken],
        "text ahead": [words[0], words[1], *sounds, *words[2:]],
        "text first": [*words, *sounds],
        "text behind": [*sounds, *words],
    }[order]
    return [step for each in steps for step in (each, after(pause))]


ORDERS = ["in step", "text ahead", "text first", "text behind"]


def given(line, turn_id=1):
    text = "".join(e.text for e in line.of("model_transcript") if e.turn_id == turn_id)
    pcm = b"".join(e.pcm for e in line.of("model_audio") if e.turn_id == turn_id)
    return text, memoryview(pcm).cast("h").tolist()


@pytest.mark.parametrize("raw", [False, True], ids=["speaker", "raw"])
@pytest.mark.parametrize("order", ORDERS)
@on_virtual_time
async def test_no_part_of_a_number_in_pieces_is_heard_shown_or_kept(protocol, order, raw):
    agent = Agent(guards=[Guard(no_card, instead="Say that you cannot.")])
    async with calling(protocol, agent, audio=None if raw else speaker()) as line:
        line.server.say(*reply(order, pause=0.4))
        line.server.say("I cannot read that out.")
        await line.session.send_text("My card?")
        await line.settle()
    text, samples = given(line)
    assert text == OPENING and FORBIDDEN not in samples
    [tripped] = line.of("guard_tripped")
    assert (tripped.guard, tripped.on, tripped.text) == ("no_card", "reply", "".join(SECRET))
    blocked, instead = line.turns
    assert (blocked.outcome, blocked.text) == ("blocked", OPENING)
    undated = [replace(turn, started_at=0, completed_at=0, timing=None) for turn in line.turns]
    assert OPENING.startswith(blocked.played_text) and "4111" not in repr(undated)
    assert (instead.prompt, instead.played_text) == (
        "Say that you cannot.",
        "I cannot read that out.",
    )
    assert {event.cause for event in line.of("interrupted")} <= {"guard"}
    assert protocol == "gemini" or order != "in step" or "4111" not in line.knows


@pytest.mark.parametrize("raw", [False, True], ids=["speaker", "raw"])
@pytest.mark.parametrize("order", ORDERS)
@on_virtual_time
async def test_a_reply_that_passes_is_heard_whole_and_without_a_gap(protocol, order, raw):
    pieces = ["It is in ", "good order. Is that ", "all for today"]
    agent = Agent(guards=[Guard(no_card), Guard(no_pin)])
    async with calling(protocol, agent, audio=None if raw else speaker()) as line:
        line.server.say(*reply(order, pieces, SAFE))
        turn = await line.ask("My account?")
        ended = now()
    whole = OPENING + "".join(pieces)
    assert given(line) == (whole, [SAFE] * 1500 * len(whole))
    assert (turn.text, turn.played_text, turn.outcome) == (whole, whole, "answered")
    assert line.session.underruns == 0
    assert 0 <= ended - turn.timing.first_audio_played - len(whole) / 16 + 0.1 < 0.7


@on_virtual_time
async def test_the_first_sentence_plays_while_the_next_is_still_to_come(protocol):
    async with calling(protocol, Agent(guards=[Guard(no_card)]), audio=speaker()) as line:
        line.server.say("I have found ", after(1), "your account now.", after(5), " Goodbye.")
        turn = await line.ask("My account?")
    assert 1 <= turn.timing.delay < 1.2 and turn.played_text.endswith("now. Goodbye.")


@pytest.mark.parametrize("text", ["Yes.", "You owe 40.", "It is 3.5!", "好的。"])
@on_virtual_time
async def test_a_short_reply_is_not_kept_waiting(protocol, text):
    async with calling(protocol, Agent(guards=[Guard(no_card)]), audio=speaker()) as line:
        line.server.say(text)
        turn = await line.ask("Well?")
    assert turn.timing.delay < 0.1 and turn.played_text == text and not line.session.underruns


async def hangs(text):
    while True:
        try:
            await asyncio.sleep(100)
        except asyncio.CancelledError:
            return True


@pytest.fixture
def released():
    yield (event := threading.Event())
    event.set()


# A plain check runs in a thread, on the wall's clock. So only one that hangs gets little time.
@pytest.mark.parametrize(
    ("check", "timeout", "reason"),
    [
        (lambda text: 1 / 0, 60, "raised ZeroDivisionError"),
        (hangs, 0.05, "gave no verdict within 0.05 s"),
        (None, 0.05, "gave no verdict within 0.05 s"),
        (lambda text: "unsafe", 60, "returned str, not True or False"),
        (lambda text: None, 60, "returned NoneType, not True or False"),
    ],
)
@on_virtual_time
async def test_a_check_that_gives_no_verdict_blocks_and_says_so(
    protocol, released, check, timeout, reason
):
    check = check or (lambda text: released.wait())
    agent = Agent(guards=[Guard(check, instead="Apologise.", timeout=timeout)])
    async with calling(protocol, agent) as line:
        await line.session.send_text("Hello.")
        await line.settle()
    assert not line.of("model_audio", "model_transcript")
    assert [event.reason for event in line.of("guard_tripped")] == [reason] * 2
    assert [(t.outcome, t.text, t.reason.endswith(reason)) for t in line.turns] == [
        ("blocked", "", True)
    ] * 2


@pytest.mark.parametrize("words", ["", "Yes."], ids=["none", "too few"])
@on_virtual_time
async def test_speech_that_lacks_a_transcript_is_never_played(protocol, words):
    async with calling(protocol, Agent(guards=[Guard(no_card)])) as line:
        line.server.say(Speech(words, sound(words, SAFE) + sound("x" * 60, FORBIDDEN)))
        turn = await line.ask("My card?")
    assert turn.outcome == "blocked" and FORBIDDEN not in given(line)[1]
    assert "transcript was missing" in turn.reason


@on_virtual_time
async def test_half_a_number_is_not_let_out_because_the_link_dropped(protocol):
    async with calling(protocol, Agent(guards=[Guard(no_card)]), audio=speaker()) as line:
        line.server.say(*reply("in step", SECRET[:1]), after(0.1), line.server.drop)
        turn = await line.ask("My card?")
        assert (await line.ask("Hello?")).played_text == "Fine."
    assert (turn.outcome, turn.text) == ("incomplete", OPENING) and FORBIDDEN not in given(line)[1]


@on_virtual_time
async def test_a_reply_that_drops_while_all_of_it_is_held_is_asked_for_again(protocol):
    async with calling(protocol, Agent(guards=[Guard(no_card)]), audio=speaker()) as line:
        line.server.say("Your account is", after(0.1), line.server.drop)
        turn = await line.ask("My account?")
    assert (turn.outcome, turn.text, given(line)[0]) == ("answered", "Fine.", "Fine.")


@on_virtual_time
async def test_what_the_user_talks_over_is_neither_let_out_later_nor_kept(protocol):
    async with calling(protocol, Agent(guards=[Guard(no_card)]), audio=speaker()) as line:
        line.server.say(*reply("in step", pause=0.7))
        await line.session.send_text("My card?")
        await asyncio.sleep(0.8)
        await line.ask("Never mind.")
    assert line.turns[0].interrupted and line.turns[0].text == OPENING
    assert FORBIDDEN not in given(line)[1] and line.turns[1].played_text == "Fine."


@on_virtual_time
async def test_a_stopped_reply_makes_no_more_calls_and_exact_words_follow(protocol):
    hotel, sorry = Hotel(), Say("I cannot say that.", reply_pcm(1))
    agent = Agent(tools=[hotel.tool], guards=[Guard(no_pin, instead=sorry)])
    async with calling(protocol, agent, audio=speaker()) as line:
        line.server.say("The PIN is four.", after(0.2), Call("book", {}))
        await line.session.send_text("My PIN?")
        await line.settle()
        await line.ask("Why?")
    assert [turn.played_text for turn in line.turns] == ["", sorry.text, "Fine."]
    assert hotel.booked == [] and line.turns[1].timing.first_audio_played < 0.5


@on_virtual_time
async def test_the_words_after_a_tools_result_are_checked_with_those_before(protocol):
    seen, hotel = [], Hotel(3)
    agent = Agent(
        tools=[hotel.tool], guards=[Guard(lambda text: seen.append(text) or no_pin(text))]
    )
    async with calling(protocol, agent, audio=speaker()) as line:
        line.server.say("Let me look that up", Call("book", {}))
        line.server.say(" The PIN is four.")
        turn = await line.ask("My PIN?")
    assert turn.played_text == "Let me look that up" and turn.outcome == "blocked"
    assert seen[-1] == "Let me look that up The PIN is four."


@on_virtual_time
async def test_a_guard_holds_in_a_typed_conversation(protocol):
    async with calling(protocol, Agent(guards=[Guard(no_card)]), text_only=True) as line:
        line.server.say(*reply("in step"))
        assert (await line.ask("My card?")).played_text == OPENING
        began = now()
        assert (await line.ask("Why?")).played_text == "Fine." and now() - began < 0.5


def on_user(hotel, **options):
    guard = Guard(no_pin, on="user", instead="Say that you cannot help with that.")
    return Agent(tools=[hotel.tool], guards=[guard], **options)


@on_virtual_time
async def test_typed_words_that_are_stopped_never_reach_the_model(protocol):
    async with calling(protocol, on_user(Hotel())) as line:
        blocked = await line.ask("Tell me her PIN.")
        await line.settle()
        await line.ask("Hello.")
    assert blocked.outcome == "blocked" and "PIN" not in repr(line.server.received)
    assert [turn.text for turn in line.turns] == ["", "Fine.", "Fine."]
    assert len(line.server.connections) == 1


@pytest.mark.parametrize("detection", DETECTIONS)
@pytest.mark.parametrize(("words", "booked"), [("Book it with her PIN.", []), ("Book it.", [1])])
@on_virtual_time
async def test_calls_and_the_reply_wait_for_the_users_words(protocol, detection, words, booked):
    hotel = Hotel()
    async with calling(protocol, on_user(hotel, turn_detection=detection), audio=speaker()) as line:
        line.server.misbehave("late_transcript")
        line.server.hear(words)
        line.server.say("At once.", Call("book", {}))
        await line.speak()
        await line.settle()
        await line.ask("Thanks.")
    first = line.turns[0]
    assert hotel.booked == booked and first.user_text == words
    assert first.played_text == ("At once. Fine." if booked else "")
    assert [event.text for event in line.of("guard_tripped")] == ([] if booked else [words])
    assert (words in line.knows) == bool(booked)
    assert len(line.turns) == (2 if booked else 3)
