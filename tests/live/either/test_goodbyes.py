"""A silent user, and the end of a call."""

import asyncio

import pytest

from antiphon.live import Agent, Nudge, Say, SessionClosed
from antiphon.server import Call
from antiphon.server.clock import on_virtual_time
from antiphon.tools import ToolContext
from support.either import DETECTIONS, STORY, Hotel, after, calling, speaker
from support.speech import reply_pcm

NUDGE = Nudge(after=5, prompt="Still there?", times=2, goodbye="Say goodbye.")


def ends_of_sound(line):
    return [e.at for e in line.of("phase_changed") if e.previous == "ModelSpeaking"]


@pytest.mark.parametrize("raw", [False, True], ids=["speaker", "raw"])
@on_virtual_time
async def test_silence_counts_from_the_end_of_playback_until_the_goodbye(protocol, raw):
    async with calling(protocol, Agent(nudge=NUDGE), audio=None if raw else speaker()) as line:
        line.server.say(STORY)
        await line.session.send_text("Tell a story.")
        await line.session.wait_closed()
    assert [turn.prompt for turn in line.turns] == ["", *["Still there?"] * 2, "Say goodbye."]
    for ended, turn in zip(ends_of_sound(line), line.turns[1:], strict=False):
        assert 5 <= turn.timing.sent - ended <= 5.3
    assert line.turns[-1].played_text == "Fine." and line.of("closed")[0].reason == "no_input"


@on_virtual_time
async def test_the_user_speaking_starts_the_count_again(protocol):
    async with calling(protocol, Agent(nudge=Nudge(5, "Still there?")), audio=speaker()) as line:
        await asyncio.sleep(25)  # time enough for four
        await line.speak()
        await asyncio.sleep(25)
    assert [bool(turn.prompt) for turn in line.turns] == [True, True, False, True, True]
    assert line.of("closed")[0].reason == "closed"


@pytest.mark.parametrize("wait", ["reply", "blocking", "background", "muted", "suspended"])
@on_virtual_time
async def test_a_user_who_waits_or_cannot_be_heard_is_not_nudged(protocol, wait):
    hotel = Hotel(18, background=wait == "background")
    async with calling(protocol, Agent(nudge=NUDGE, tools=[hotel.tool]), audio=speaker()) as line:
        if wait in ("muted", "suspended"):
            await (line.session.mute() if wait == "muted" else line.session.suspend())
        else:
            line.server.say(*[after(18), "Yes."] if wait == "reply" else ["Yes.", Call("book", {})])
            await line.session.send_text("Book a room.")
        await asyncio.sleep(22)
    assert not any(turn.prompt for turn in line.turns)


def hanging_up(force, **options):
    def hang_up(context: ToolContext) -> None:
        """End the call."""
        context.end_conversation(force=force)

    return Agent(tools=[hang_up], **options)


@pytest.mark.parametrize("detection", DETECTIONS)
@pytest.mark.parametrize("at", [2, 7.9], ids=["in it", "at its very end"])
@on_virtual_time
async def test_speech_over_a_goodbye_keeps_the_call(protocol, detection, at):
    async with calling(
        protocol, hanging_up(False, turn_detection=detection), audio=speaker()
    ) as line:
        line.server.call("hang_up")
        line.server.say(STORY)
        line.server.hear("Wait!")
        await line.session.send_text("That is all.")
        await line.session.wait_for("ModelSpeaking")
        await asyncio.sleep(at - 0.15)
        await line.speak("interruption")
        await line.settle(30)
        assert line.exchanges[-1] == ("Wait!", "Fine.") and not line.of("closed")
        line.server.call("hang_up")
        await line.session.send_text("Now that is all.")
        await line.session.wait_closed()
    assert line.of("closed")[0].reason == "tool" and line.turns[-1].played_text == "Fine."


@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_a_forced_goodbye_is_heard_to_its_end_whatever_is_said(protocol, detection):
    async with calling(
        protocol, hanging_up(True, turn_detection=detection), audio=speaker()
    ) as line:
        line.server.call("hang_up")
        line.server.say(STORY)
        await line.session.send_text("That is all.")
        await asyncio.sleep(2)
        await line.speak("interruption")
        await line.session.wait_closed()
    assert line.exchanges == [("That is all.", STORY)] and line.of("closed")[0].reason == "tool"


@on_virtual_time
async def test_typing_does_not_cut_a_forced_goodbye_or_keep_the_call(protocol):
    problems = ["call_ending"] * 2
    async with calling(protocol, hanging_up(True), audio=speaker(), problems=problems) as line:
        line.server.call("hang_up")
        line.server.say(STORY)
        await line.session.send_text("That is all.")
        await asyncio.sleep(2)
        await line.session.send_text("Wait!")
        with pytest.raises(SessionClosed, match="ending"):
            await line.session.send_and_wait("Wait!")
        await line.session.wait_closed()
    assert line.exchanges == [("That is all.", STORY)] and line.of("closed")[0].reason == "tool"


@pytest.mark.parametrize("force", [False, True])
@on_virtual_time
async def test_a_reset_calls_off_a_goodbye_unless_it_is_forced(protocol, force):
    async with calling(protocol, hanging_up(force), audio=speaker()) as line:
        line.server.call("hang_up")
        line.server.say(STORY)
        await line.session.send_text("That is all.")
        await asyncio.sleep(2)
        await line.session.reset()
        await asyncio.sleep(30)
    assert line.of("closed")[0].reason == ("tool" if force else "closed")


@on_virtual_time
async def test_speech_over_a_nudges_goodbye_keeps_the_call(protocol):
    nudge = Nudge(5, "Still there?", times=0, goodbye=Say("Goodbye, then.", reply_pcm(4)))
    async with calling(protocol, Agent(nudge=nudge), audio=speaker()) as line:
        line.server.hear("I am here!")
        await asyncio.sleep(6.5)
        await line.speak("interruption")
        await line.session.wait_closed()
    assert [turn.text for turn in line.turns] == ["Goodbye, then.", "Fine.", "Goodbye, then."]
    assert [turn.interrupted for turn in line.turns] == [True, False, False]
