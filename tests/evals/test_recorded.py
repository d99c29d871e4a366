"""A recorded call becomes a scenario that makes the same call again."""

import asyncio
import json
import zipfile

import pytest

from antiphon.evals import (
    HangUp,
    Interrupt,
    Keys,
    Murmur,
    Noise,
    NoisyRoom,
    OpenSpeakers,
    PhoneLine,
    Scenario,
    Silence,
    said,
)
from antiphon.live import Agent, ClientDetection, ConfigurationError, Nudge, Say, connect
from antiphon.server import Call, ScriptedServer, Speech, on_virtual_time
from antiphon.tools import ToolContext
from support.either import STORY
from support.evals import ASK, OBJECT, anything, play, times
from support.speech import FIXTURES, RATE, WORDS, pcm, reply_pcm, silence, speech

SPOKEN = Speech(WORDS["reply"], reply_pcm(7))


async def recorded(folder, steps, *replies, **options):
    run, call = await play(steps, *replies, out=folder, keep_all=True, **options)
    return folder / run.recording, call


def kinds(scenario):
    return [type(step).__name__ for step in scenario.steps]


@pytest.mark.parametrize(
    ("where", "protocol", "detection"),
    [
        ((), "gemini", "client"),
        ([NoisyRoom(-50), OpenSpeakers()], "openai", "client"),
        (PhoneLine(), "gemini", "client"),
        (OpenSpeakers(), "openai", "server"),  # whose plain detector takes a noise for speech
    ],
)
@on_virtual_time
async def test_speech_an_interruption_and_a_hang_up_come_at_the_same_moments(
    where, protocol, detection, tmp_path
):
    steps, replies = [ASK, Interrupt(OBJECT, 3), HangUp(2)], ["Welcome.", SPOKEN, SPOKEN]
    options = {"agent": Agent(greeting="Greet.", turn_detection=detection), "protocol": protocol}
    folder, first = await recorded(tmp_path, steps, *replies, where=where, **options)
    scenario = Scenario.from_recording(folder, anything)
    assert (scenario.name, kinds(scenario)) == (folder.name, ["Speak", "Interrupt", "HangUp"])
    _, again = await play(scenario.steps, *replies, **options)
    assert [turn.interrupted for turn in again.turns] == [False, True, False]
    for before, after in zip(first.turns, again.turns, strict=True):
        assert len(after.played_text) == pytest.approx(len(before.played_text), abs=14)


@on_virtual_time
async def test_a_complaint_fails_the_agent_that_caused_it_and_passes_the_mended_one(tmp_path):
    words = "This call is recorded, for one reason or another."
    old, new = (Agent(greeting=Say(words, reply_pcm(4), cuts)) for cuts in (True, False))
    folder, _ = await recorded(tmp_path, [Interrupt(ASK, 1)], agent=old)
    scenario = Scenario.from_recording(folder, said(words))
    runs = [
        (await play(scenario.steps, check=scenario.check, agent=each))[0] for each in (old, new)
    ]
    assert [run.outcome for run in runs] == ["failed", "passed"]


@on_virtual_time
async def test_what_the_agent_did_not_hear_is_kept_and_so_is_a_pause(tmp_path):
    halting = pcm(speech("unfinished"), silence(1.5), speech("number"))
    folder, call = await recorded(tmp_path, [Noise(halting)], agent=Agent(turn_detection="manual"))
    [step] = Scenario.from_recording(folder, anything).steps
    assert times(call, "speech_started") == [] and type(step) is Noise
    assert len(step.sound) / RATE == pytest.approx(len(halting) / 2 / RATE + 0.3, abs=0.3)


@on_virtual_time
async def test_a_sound_that_did_not_stop_the_reply_becomes_a_murmur(tmp_path):
    agent = Agent(turn_detection=ClientDetection(barge_in=False))
    folder, _ = await recorded(tmp_path, [ASK, Murmur(2), OBJECT], STORY, "Yes.", agent=agent)
    scenario = Scenario.from_recording(folder, anything)
    assert kinds(scenario) == ["Speak", "Murmur", "Speak"]
    assert scenario.steps[1].after == pytest.approx(2, abs=0.25)


@on_virtual_time
async def test_long_silences_draw_the_same_nudges(tmp_path):
    agent = Agent(nudge=Nudge(6, "Ask.", times=1, goodbye="Leave."))
    replies = "There?", "Good.", "There?", "Bye."
    folder, first = await recorded(tmp_path, [Silence(9), ASK, Silence(60)], *replies, agent=agent)
    scenario = Scenario.from_recording(folder, anything)
    _, again = await play(scenario.steps, *replies, agent=agent)
    assert (
        (again.heard, again.ended) == (first.heard, "no_input") == ("\n".join(replies), first.ended)
    )


async def slow() -> str:
    """Take long."""
    return await asyncio.sleep(10, "booked")


@pytest.mark.parametrize(
    "step", [Interrupt(OBJECT, 6, regardless=True), HangUp(6, regardless=True)]
)
@on_virtual_time
async def test_what_the_caller_did_while_a_tool_ran_is_done_while_it_runs(step, tmp_path):
    script, agent = (Call("slow", {}), "Yes?"), Agent(tools=[slow])
    folder, first = await recorded(tmp_path, [ASK, step], *script, agent=agent)
    _, again = await play(Scenario.from_recording(folder, anything).steps, *script, agent=agent)
    assert [each.status for each in (*first.tool_calls, *again.tool_calls)] == ["cancelled"] * 2


@on_virtual_time
async def test_a_nudge_that_was_talked_over_is_again(tmp_path):
    agent, replies = Agent(nudge=Nudge(5, "Ask.")), ("Sunny.", STORY, "Good.")
    steps = [ASK, Silence(7), Interrupt(OBJECT, 0, regardless=True)]
    folder, _ = await recorded(tmp_path, steps, *replies, agent=agent)
    _, again = await play(Scenario.from_recording(folder, anything).steps, *replies, agent=agent)
    assert [turn.interrupted for turn in again.turns] == [False, True, False]


@on_virtual_time
async def test_keys_have_to_be_given_since_no_recording_holds_them(tmp_path):
    async def pin(context: ToolContext[None]) -> str:
        """Read the PIN."""
        return f"{len(await context.session.read_digits())} digits"

    folder, _ = await recorded(
        tmp_path, [ASK, Keys("4711#")], Call("pin", {}), agent=Agent(tools=[pin])
    )
    with pytest.raises(ConfigurationError, match=r"1, of \[5\] keys"):
        Scenario.from_recording(folder, anything)
    scenario = Scenario.from_recording(folder, anything, keys=["1234#"])
    assert scenario.steps[1:] == (Keys("1234#"),)


@on_virtual_time
async def test_a_typed_turn_becomes_a_text(tmp_path):
    async with (
        ScriptedServer() as server,
        connect(Agent(), server.endpoint, text_only=True, record=tmp_path) as session,
    ):
        await session.send_and_wait("**Book** me in. \N{SLIGHTLY SMILING FACE}")
    assert [step.speech for step in Scenario.from_recording(tmp_path, anything).steps] == [
        "Book me in."
    ]


@on_virtual_time
async def test_speech_that_redaction_left_out_is_not_silently_missing(tmp_path):
    folder, _ = await recorded(tmp_path, [ASK], redact=lambda text: text.replace("speech", "x"))
    with pytest.raises(ConfigurationError, match="Was it redacted"):
        Scenario.from_recording(folder, anything)


def test_a_recording_of_the_first_release_opens_and_another_folder_is_refused(tmp_path):
    with pytest.raises(ConfigurationError, match="is not a recording"):
        Scenario.from_recording(tmp_path, anything)
    zipfile.ZipFile(FIXTURES / "0.1.0" / "call.zip").extractall(tmp_path)
    [events] = tmp_path.rglob("events.jsonl")
    assert "Speak" in kinds(Scenario.from_recording(events.parent, anything))


@on_virtual_time
async def test_sound_that_was_held_up_on_its_way_in_is_replayed_whole(tmp_path):
    folder, _ = await recorded(tmp_path, [ASK])
    [steady] = Scenario.from_recording(folder, anything).steps
    with (folder / "clock.jsonl").open("r+") as clock:
        offset = json.loads(clock.readlines()[-1])["offset"]
        for second, late in (1.2, 0.4), (1.6, 0):
            print(json.dumps({"audio": second, "offset": offset + late}), file=clock)
    [held_up] = Scenario.from_recording(folder, anything).steps
    assert held_up.sound.tobytes() == steady.sound.tobytes()
