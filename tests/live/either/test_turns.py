"""Speaking, typing and showing: each input makes one turn and draws one reply."""

import asyncio

import numpy as np
import pytest

from antiphon.audio import ClearBuffer, StreamAudio
from antiphon.live import Agent, Phase
from antiphon.server import Speech
from antiphon.server.clock import on_virtual_time
from antiphon.vad import ServerDetection
from support.either import (
    DETECTIONS,
    OBJECTION,
    QUESTION,
    STORY,
    after,
    calling,
    connected,
    dialogue,
    now,
    serving,
    speaker,
)
from support.speech import RATE, pcm, reply_pcm, silence, speech, speech_pcm

PNG = b"\x89PNG\r\n\x1a\n" + bytes(16)


@pytest.mark.parametrize("raw", [False, True], ids=["speaker", "raw"])
@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_two_spoken_turns_are_heard_whole_and_answered_once(protocol, detection, raw):
    agent = Agent(turn_detection=detection)
    async with calling(protocol, agent, audio=None if raw else speaker()) as line:
        line.server.hear(QUESTION, "Yes.")
        line.server.say("Sunny.")
        line.server.say("Good.")
        for clip in ("question", "yes"):
            await line.speak(clip)
            await line.settle(1)
        assert line.exchanges == [(QUESTION, "Sunny."), ("Yes.", "Good.")]
        assert [dialogue(prompt) for prompt in line.server.prompts] == [
            [QUESTION],
            [QUESTION, "Sunny.", "Yes."],
        ]
    assert len(line.server.utterances[0]) >= 0.95 * len(pcm(speech()))
    speech_events = line.of("speech_started", "speech_ended")
    assert [event.turn_id for event in speech_events] == [1, 1, 2, 2]
    for turn in line.turns:
        assert (turn.outcome, turn.has_audio, turn.interrupted) == ("answered", True, False)
        if raw and detection == "server":
            assert turn.timing.delay is None
        else:
            assert 0 <= turn.timing.delay < 1
        shown = [event.text for event in line.of("user_transcript") if event.turn_id == turn.id]
        assert "".join(shown) == turn.user_text


@pytest.mark.parametrize("servers_silence", [0.3, 1.5], ids=["before_ours", "after_ours"])
@on_virtual_time
async def test_with_server_detection_the_delay_runs_from_the_voice(protocol, servers_silence):
    agent = Agent(turn_detection=ServerDetection(silence=servers_silence))
    async with calling(protocol, agent, audio=speaker()) as line:
        line.server.say(after(0.5), "It is sunny today.")
        if servers_silence > 1:  # a pause that only our own listener takes for the end
            await line.speak()
        await line.sound(speech())
        stopped = now()
        await asyncio.sleep(2)
        await line.settle()
    [turn] = line.turns
    assert turn.timing.speech_ended == pytest.approx(stopped, abs=0.2)
    assert turn.timing.delay == pytest.approx(servers_silence + 0.5, abs=0.25)


@pytest.mark.parametrize("raw", [False, True], ids=["speaker", "raw"])
@on_virtual_time
async def test_a_turn_lasts_until_its_reply_has_been_heard(protocol, raw):
    async with calling(protocol, audio=None if raw else speaker()) as line:
        line.server.say(Speech("The forecast.", sound := reply_pcm(3)))
        await line.session.send_text("Weather?")
        await asyncio.sleep(2.8)
        assert (line.session.phase, line.turns) == (Phase.MODEL_SPEAKING, [])
        await line.session.wait_quiet()
        assert now() < 3.3 and line.exchanges == [("Weather?", "The forecast.")]
    assert b"".join(event.pcm for event in line.of("model_audio")) == sound


@pytest.mark.parametrize("detection", ["client", "server"])
@on_virtual_time
async def test_speech_that_goes_on_before_the_reply_joins_its_turn(protocol, detection):
    async with calling(protocol, Agent(turn_detection=detection)) as line:
        line.server.hear("First half", "second half.")
        line.server.say(after(2), "Too early.")
        await line.speak("yes")
        await line.speak("stop")
        await line.settle()
        assert line.exchanges == [("First half second half.", "Fine.")]
        assert " ".join(dialogue(line.server.prompts[-1])) == "First half second half."


@pytest.mark.parametrize("detection", DETECTIONS)
@pytest.mark.parametrize("quirk", ["late_transcript", "split_reply"])
@on_virtual_time
async def test_a_late_transcript_or_a_reply_in_pieces_changes_no_turn(protocol, detection, quirk):
    async with calling(protocol, Agent(turn_detection=detection)) as line:
        line.server.misbehave(quirk)
        line.server.hear(QUESTION)
        line.server.say("Let me see. It is sunny.")
        await line.speak("yes")
        await line.settle(1)
        assert line.exchanges == [(QUESTION, "Let me see. It is sunny.")]


@on_virtual_time
async def test_a_request_that_is_refused_as_busy_is_made_again(protocol):
    async with calling(protocol, errors=["conversation_already_has_active_response"]) as line:
        line.server.misbehave("late_refusal", times=2)
        assert (await line.ask("Hello?")).text == "Fine."
        assert [dialogue(prompt) for prompt in line.server.prompts] == [["Hello?"]]


@on_virtual_time
async def test_an_empty_press_draws_nothing_and_the_shortest_is_answered(protocol):
    async with calling(protocol, Agent(turn_detection="manual")) as line:
        for sound in (b"", pcm(speech())[16_000:16_640]):
            await line.session.start_utterance()
            await line.session.send_audio(sound)
            await line.session.end_utterance()
            await line.settle()
        assert [(turn.id, turn.text) for turn in line.turns] == [(2, "Fine.")]


@on_virtual_time
async def test_an_empty_reply_is_flagged_and_the_call_goes_on(protocol):
    async with calling(protocol, Agent(turn_detection="manual"), problems=["turn_empty"]) as line:
        line.server.say()
        await line.ask("Hello?")
        assert (await line.ask("Hello again?")).text == "Fine."
        assert [turn.outcome for turn in line.turns] == ["empty", "answered"]


@on_virtual_time
async def test_a_burst_of_typed_turns_reaches_the_model_in_order(protocol):
    async with calling(protocol) as line:
        for text in "ABC":
            await line.session.send_text(text)
        await line.settle()
        assert [turn.user_text for turn in line.turns] == [*"ABC"]
        assert line.turns[-1].played_text == "Fine."
        assert [text for text in dialogue(line.server.prompts[-1]) if len(text) == 1] == [*"ABC"]


@on_virtual_time
async def test_an_image_with_text_is_a_turn_and_a_frame_of_video_is_not(protocol):
    async with calling(protocol) as line:
        for _ in range(3):
            await line.session.send_image(PNG)
            await asyncio.sleep(1)
        assert line.server.prompts == []
        await line.session.send_image(PNG, "What is this?")
        await line.settle()
        assert line.exchanges == [("What is this?", "Fine.")]
        assert str(line.server.received).count("image/png") == 4


@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_a_greeting_waits_for_unmute_and_is_spoken_once(protocol, detection):
    agent = Agent(greeting="Greet them.", turn_detection=detection)
    async with calling(protocol, agent, audio=speaker(), muted=True) as line:
        await line.sound(speech("yes"))
        assert line.server.prompts == []
        await line.session.unmute()
        await line.settle(1)
        line.server.drop()
        await line.settle(1)
        assert line.exchanges == [("", "Fine.")]
        assert (len(line.server.prompts), line.server.utterances) == (1, [])


@pytest.mark.parametrize("detection", ["client", "server"])
@on_virtual_time
async def test_muting_ends_the_utterance_and_nothing_more_is_heard(protocol, detection):
    async with calling(protocol, Agent(turn_detection=detection), audio=speaker()) as line:
        line.server.hear("What is the")
        line.audio.speak(speech())
        await asyncio.sleep(1)
        await line.session.mute()
        await asyncio.sleep(3)
        assert line.exchanges == [("What is the", "Fine.")]
        (heard,) = line.server.utterances
        loud = np.nonzero(np.abs(np.frombuffer(heard, "<i2")) > 300)[0]
        assert loud[-1] - loud[0] < 1.1 * RATE


@on_virtual_time
async def test_with_barge_in_off_the_reply_plays_on_and_the_speech_is_answered_after(protocol):
    agent = Agent(turn_detection=ServerDetection(barge_in=False))
    async with calling(protocol, agent) as line:
        line.server.hear(OBJECTION)
        line.server.say(STORY)
        await line.session.send_text("Tell a story.")
        await asyncio.sleep(1)
        await line.speak("interruption")
        await line.settle(1)
        assert line.exchanges == [("Tell a story.", STORY), (OBJECTION, "Fine.")]
        assert line.of("interrupted") == []


@on_virtual_time
async def test_a_phone_line_is_answered_in_pace_and_cleared_at_a_barge_in(protocol):
    audio, played = StreamAudio(echo_cancellation=False), []

    async def play():
        async for piece in audio:
            played.append(piece)

    async def say(clip):
        sound = pcm(speech(clip), silence(1.5))
        for start in range(0, len(sound), 3200):
            audio.feed(sound[start : start + 3200])
            await asyncio.sleep(0.1)

    playing = asyncio.create_task(play())
    async with serving(protocol) as server, connected(server, audio=audio) as line:
        server.hear(QUESTION, OBJECTION)
        server.say(STORY)
        await say("question")
        await say("interruption")
        await line.settle(1)
    await playing
    cut = [isinstance(piece, ClearBuffer) for piece in played].index(True)
    seconds = sum(map(len, played[:cut])) / (2 * RATE)
    assert [turn.user_text for turn in line.turns] == [QUESTION, OBJECTION]
    assert abs(len(line.turns[0].played_text.split()) - 4 * seconds) <= 1.5


@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_text_that_is_typed_during_speech_is_a_turn_of_its_own(protocol, detection):
    async with calling(protocol, Agent(turn_detection=detection)) as line:
        line.server.hear(QUESTION)
        speaking = asyncio.create_task(line.speak())
        await asyncio.sleep(1)
        await line.session.send_text("In Celsius.")
        await speaking
        await line.settle()
        assert [turn.user_text for turn in line.turns] == [QUESTION, "In Celsius."]
        assert [line.knows.count(each) for each in (QUESTION, "In Celsius.")] == [1, 1]
        assert line.turns[-1].played_text == "Fine."


@pytest.mark.parametrize("then_silence", [0, 2])
@on_virtual_time
async def test_only_speech_that_came_in_real_time_has_a_delay(protocol, then_silence):
    async with calling(protocol) as line:
        await line.session.send_audio(speech_pcm(then_silence=then_silence))
        await line.until("turn_completed")
        await line.settle()
        await line.speak()
        await line.settle()
    at_once, in_real_time = (turn.timing for turn in line.turns)
    assert (at_once.speech_ended, at_once.delay) == (None, None) and at_once.sent is not None
    assert 0.3 < in_real_time.delay < 1
