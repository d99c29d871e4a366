"""Turn delay is true or absent, and only speech is a barge-in."""

import asyncio

import pytest

from antiphon.live import Agent, Guard
from antiphon.server import Call
from antiphon.server.clock import on_virtual_time
from antiphon.tools import ToolContext
from support import peer
from support.either import DETECTIONS, STORY, Hotel, after, calling, speaker
from support.speech import reply_pcm, speech_pcm
from support.telemetry import TURN

DELAY, BARGE_INS = "antiphon.turn.delay", "antiphon.barge_ins"


@pytest.mark.parametrize("raw", [False, True], ids=["speaker", "raw"])
@on_virtual_time
async def test_the_delay_of_speech_counts_the_silence_that_ended_it(protocol, telemetry, raw):
    async with calling(protocol, audio=None if raw else speaker(), trace=True) as line:
        line.server.say(after(0.5), "Sunny.")
        await line.speak()
        await line.settle()
    [point], [delay] = telemetry.points(DELAY), telemetry.values(TURN, DELAY)
    since_it_was_noticed = line.of("model_audio")[0].at - line.of("speech_ended")[0].at
    assert point.sum == delay == line.turns[0].timing.delay > since_it_was_noticed + 0.1
    assert point.attributes["antiphon.turn.input"] == "speech"


@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_a_typed_turn_has_a_delay_under_any_detection(protocol, telemetry, detection):
    async with calling(protocol, Agent(turn_detection=detection), trace=True) as line:
        line.server.say(after(0.6), "Sunny.")
        await line.ask("The weather?")
    [point] = telemetry.points(DELAY)
    assert point.sum == pytest.approx(0.6, abs=0.02)
    assert point.attributes["antiphon.turn.input"] == "text"


def check_no_delay(telemetry, line):
    """The turn's own figure is there, and would mislead."""
    assert line.turns[-1].timing.delay is not None
    assert telemetry.values(TURN, DELAY)[-1] is None and telemetry.points(DELAY) == []


@on_virtual_time
async def test_speech_whose_end_only_the_server_knows_has_no_delay(protocol, telemetry):
    agent = Agent(turn_detection="server")
    async with calling(protocol, agent, trace=True) as line:
        await line.speak()
        await line.settle()
    assert line.turns[-1].timing.delay is None
    assert telemetry.values(TURN, DELAY) == [None] and telemetry.points(DELAY) == []


@on_virtual_time
async def test_with_server_detection_the_delay_counts_the_servers_silence(protocol, telemetry):
    agent = Agent(turn_detection="server")
    async with calling(protocol, agent, audio=speaker(), trace=True) as line:
        await line.speak()
        await line.settle()
    [point] = telemetry.points(DELAY)
    assert point.sum == line.turns[0].timing.delay > 0.45


@on_virtual_time
async def test_speech_that_is_pushed_all_at_once_has_no_delay(protocol, telemetry):
    async with calling(protocol, trace=True) as line:
        await line.session.send_audio(speech_pcm(then_silence=2))
        await line.until("turn_completed")
    assert telemetry.points(DELAY) == []


@on_virtual_time
async def test_a_turn_of_the_applications_has_no_delay(protocol, telemetry):
    async with calling(protocol, Agent(greeting="Greet them."), trace=True) as line:
        await line.until("turn_completed")
        await line.session.prompt("Offer help.")
    check_no_delay(telemetry, line)


@on_virtual_time
async def test_a_reply_that_queues_behind_other_words_has_no_delay(protocol, telemetry):
    saying = []

    async def look_up(context: ToolContext) -> None:
        """Look it up."""
        saying.append(asyncio.create_task(context.session.say("One moment.", reply_pcm(3))))
        await asyncio.sleep(1)

    async with calling(protocol, Agent(tools=[look_up]), audio=speaker(), trace=True) as line:
        line.server.say(Call("look_up", {}))
        queued = await line.ask("The weather?")
        await saying[0]
        later = await line.ask("Thanks.")
    assert queued.timing.first_audio_played > queued.timing.first_audio_received + 1
    assert telemetry.values(TURN, DELAY) == [None, None, later.timing.delay]
    assert later.timing.delay is not None


@on_virtual_time
async def test_a_typed_conversation_has_no_sound_to_wait_for(protocol, telemetry):
    async with calling(protocol, text_only=True, trace=True) as line:
        await line.ask("Hello")
    assert telemetry.values(TURN, DELAY) == [None] and telemetry.points(DELAY) == []


async def begin_the_story(line):
    line.server.say(STORY)
    await line.session.send_text("Tell a story.")
    await asyncio.sleep(2)


@pytest.mark.parametrize("raw", [False, True], ids=["speaker", "raw"])
@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_speech_over_a_reply_is_one_barge_in(protocol, telemetry, detection, raw):
    agent, audio = Agent(turn_detection=detection), None if raw else speaker()
    async with calling(protocol, agent, audio=audio, trace=True) as line:
        await begin_the_story(line)
        await line.speak("interruption")
        await line.settle()
        await line.speak()
        await line.settle()
    assert line.turns[0].interrupted and telemetry.total(BARGE_INS) == 1


@pytest.mark.parametrize("cause", ["text", "application", "server", "closing"])
@pytest.mark.parametrize("detection", ["client", "server"])
@on_virtual_time
async def test_no_other_cut_is_a_barge_in(protocol, telemetry, detection, cause):
    async with calling(protocol, Agent(turn_detection=detection), trace=True) as line:
        line.server.say(STORY, after(30))
        await line.session.send_text("Tell a story.")
        await asyncio.sleep(2)
        if cause == "text":
            await line.ask("Stop.")
        elif cause == "application":
            await line.session.interrupt()
        elif cause == "server":
            line.server.interrupt()
            await line.settle()
    assert telemetry.values(TURN, "antiphon.turn.interrupted_by")[0] == cause
    assert telemetry.total(BARGE_INS) == 0


@pytest.mark.parametrize(("between", "count"), [((), 1), (peer.reply("News!"), 0)])
@on_virtual_time
async def test_the_servers_cut_is_a_barge_in_once_speech_shows_as_its_reason(
    telemetry, between, count
):
    async with peer.talking(Agent(turn_detection="server"), trace=True) as talk:
        await talk.type("Tell a story.")
        await talk.send(peer.words("Once"), peer.audio(8))
        await talk.send(peer.INTERRUPTED, peer.COMPLETE, *between)
        await peer.pause(2)
        await talk.send(peer.heard("Stop"))
    assert telemetry.values(TURN, "antiphon.turn.interrupted_by")[0] == "server"
    assert telemetry.total(BARGE_INS) == count


@on_virtual_time
async def test_a_blocked_turn_names_its_guard(protocol, telemetry):
    def polite(text):
        return "rhubarb" not in text

    async with calling(protocol, Agent(guards=[Guard(polite)]), trace=True) as line:
        line.server.say("Oh, rhubarb.")
        await line.ask("Hello")
    assert telemetry.values(TURN, "antiphon.turn.outcome") == ["blocked"]
    assert telemetry.values(TURN, "antiphon.guard.name") == ["polite"]
    assert telemetry.total(BARGE_INS) == 0


@on_virtual_time
async def test_more_turns_make_no_more_series(protocol, telemetry):
    async def talk(turns):
        async with calling(protocol, Agent(tools=[Hotel().tool]), trace=True) as line:
            for number in range(turns):
                line.server.say(Call("book", {"room": number}))
                await line.ask(f"Room {number}")
        labels = (p.attributes for name in telemetry.metrics for p in telemetry.points(name))
        return {frozenset((k, v) for k, v in each.items() if k != "server.port") for each in labels}

    assert await talk(3) == await talk(9)
