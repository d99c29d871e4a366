"""Each step keeps to its cue, and one that cannot be played fails the run."""

import asyncio
import re
from pathlib import Path

import pytest

from antiphon.evals import (
    HangUp,
    Interrupt,
    Keys,
    Murmur,
    Scenario,
    Silence,
    agent_hung_up,
    called,
    interrupted,
    said,
)
from antiphon.live import Agent, ConfigurationError, Nudge, Say
from antiphon.server import Call, on_virtual_time
from antiphon.tools import ToolContext, tool
from support.either import PROTOCOLS, STORY
from support.evals import ASK, OBJECT, anything, play, reasons, spoke_at, times
from support.speech import reply_pcm


def hang_up(context: ToolContext[None]) -> str:
    """End the call."""
    context.end_conversation()
    return "Say goodbye."


@pytest.mark.parametrize("protocol", PROTOCOLS)
@on_virtual_time
async def test_speech_waits_for_the_greeting_and_for_each_reply(protocol):
    replies, agent = ("Welcome to the clinic.", "First.", "Second."), Agent(greeting="Greet.")
    run, call = await play([ASK, OBJECT], *replies, agent=agent, protocol=protocol)
    assert (run.outcome, run.barge_ins, call.ended) == ("passed", 0, "hung_up")
    assert tuple(turn.played_text for turn in call.turns) == replies
    assert run.delays == pytest.approx([0.62] * 2, abs=0.1)


@pytest.mark.parametrize("interruptible", [True, False])
@on_virtual_time
async def test_a_first_step_can_break_into_the_greeting(interruptible):
    words = "One two three four five six seven eight nine ten."
    agent = Agent(greeting=Say(words, reply_pcm(5), interruptible))
    checks = [said(words), said("Certainly")]
    run, _ = await play([Interrupt(ASK, after="two")], "Certainly.", agent=agent, check=checks)
    assert run.outcome == ("failed" if interruptible else "passed")
    assert ("cut off, and the caller heard only 'One two" in reasons(run)) == interruptible


@on_virtual_time
async def test_a_second_interruption_counts_from_the_second_reply():
    steps = [ASK, Interrupt(OBJECT, after=1), Interrupt(OBJECT, after=3)]
    run, call = await play(steps, STORY, STORY, "Sorry.", check=interrupted(2))
    assert run.outcome == "passed"
    into = [
        cut - began for cut, began in zip(times(call, "interrupted"), spoke_at(call), strict=False)
    ]
    assert into == pytest.approx([1.2, 3.2], abs=0.15)


@on_virtual_time
async def test_a_murmur_is_made_over_the_reply():
    _, call = await play([ASK, Murmur(after=2)], STORY)
    assert times(call, "playback_ducked")[0] - spoke_at(call)[0] == pytest.approx(2.1, abs=0.15)


@pytest.mark.real
@on_virtual_time
async def test_with_the_turn_models_a_murmur_lets_the_reply_go_on():
    run, call = await play([ASK, Murmur(after=2)], STORY, check=[said(STORY), interrupted(0)])
    assert run.outcome == "passed", run
    assert times(call, "playback_restored")


@pytest.mark.parametrize("step", [Interrupt(OBJECT, 5), Murmur(5), HangUp(5)])
@on_virtual_time
async def test_a_step_that_misses_its_cue_fails_the_run_whatever_the_check_says(step):
    run, _ = await play([ASK, step], "No.")
    assert (run.outcome, run.findings[0].check) == ("failed", "steps")
    assert reasons(run) == "Step 2: The caller waited for 5 s of the reply, but it ended first."


@on_virtual_time
async def test_a_cue_that_is_not_required_may_be_missed():
    steps = [Interrupt(OBJECT, 5, required=False), Murmur(5, required=False)]
    run, call = await play([ASK, *steps, HangUp(5, required=False)], "No.", "Yes.")
    assert (run.outcome, call.heard) == ("passed", "No.\nYes.")


@on_virtual_time
async def test_silence_draws_the_nudges_and_the_agent_may_hang_up_in_it():
    agent = Agent(nudge=Nudge(8, "Ask.", times=1, goodbye="Leave."))
    run, call = await play([Silence(60)], "There?", "Bye.", agent=agent, check=agent_hung_up())
    assert (run.outcome, call.heard, call.ended) == ("passed", "There?\nBye.", "no_input")
    assert (run.delays, run.seconds) == ((), pytest.approx(18, abs=2))


@on_virtual_time
async def test_keys_are_pressed_once_a_tool_has_asked_for_them():
    async def pin(context: ToolContext[list]) -> str:
        """Read the PIN."""
        prompt = Say("Key it.", reply_pcm(2))
        context.state.append(await context.session.read_digits(prompt=prompt))
        return "ok"

    script, agent = (Call("pin", {}), "Thanks."), Agent(tools=[pin])
    run, call = await play([ASK, Keys("4711#")], *script, agent=agent, state=list)
    assert (run.outcome, call.state) == ("passed", ["4711"])
    assert "Thanks." in call.heard
    assert times(call, "key_pressed")[0] > spoke_at(call)[0] + 2


@on_virtual_time
async def test_hanging_up_in_mid_reply_is_no_fault_of_the_service():
    run, call = await play([ASK, HangUp(after="w008")], STORY)
    assert (run.outcome, call.turns[0].outcome) == ("passed", "incomplete")
    assert call.heard.endswith(("w008", "w009"))


@on_virtual_time
async def test_the_agent_gets_to_hang_up_after_its_goodbye():
    agent, check = Agent(tools=[hang_up]), [agent_hung_up(), said("Goodbye")]
    run, _ = await play([ASK], Call("hang_up", {}), "Goodbye.", agent=agent, check=check)
    assert run.outcome == "passed"


@pytest.mark.parametrize("step", [OBJECT, Keys("1"), Interrupt(OBJECT, 5), Murmur(5), HangUp(5)])
@on_virtual_time
async def test_an_agent_that_hangs_up_with_steps_to_come_has_failed(step):
    run, _ = await play([ASK, step], Call("hang_up", {}), "Bye.", agent=Agent(tools=[hang_up]))
    assert (run.outcome, reasons(run)) == ("failed", "Step 2: The agent had ended the call.")


@on_virtual_time
async def test_the_caller_stays_for_a_result_from_the_background():
    @tool(background=True)
    async def search() -> str:
        """Take long."""
        return await asyncio.sleep(40, "found")

    script = ["I will look.", Call("search", {})], "It is found."
    check = [called("search"), said("It is found")]
    run, _ = await play([ASK], *script, agent=Agent(tools=[search]), check=check)
    assert run.outcome == "passed", run


@on_virtual_time
async def test_an_agent_that_never_stops_has_failed_at_the_timeout():
    run, _ = await play([ASK, OBJECT], STORY * 5, timeout=10)
    assert (run.outcome, run.seconds) == ("failed", pytest.approx(10, abs=0.5))
    assert reasons(run) == "Step 2: The call was still going on after 10 s."


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Scenario("a", "Hello.", anything), "must be a list"),
        (lambda: Scenario("a", [3], anything), "not int"),
        (lambda: Scenario("a", [HangUp], anything), "write HangUp(...)"),
        (lambda: Scenario("a", [HangUp(), ASK], anything), "steps after its HangUp"),
        (lambda: Scenario("a", [Path("absent.wav")], anything), "Cannot read 'absent.wav'"),
        (lambda: Scenario("a", [Path(__file__)], anything), "not audio"),
        (lambda: Scenario("a", [ASK], []), "must be a function"),
        (lambda: Scenario("a", [ASK], True), "must be a function"),
        (lambda: Scenario("a", [ASK], agent_hung_up), "must be a function of the call"),
        (lambda: Scenario("", [ASK], anything), "name is empty"),
        (lambda: Interrupt(ASK, after=-1), "after takes"),
        (lambda: Murmur(after="?"), "after takes"),
        (lambda: Keys("12e"), "0 to 9"),
        (lambda: Keys(1234), "0 to 9"),
        (lambda: Silence(0), "positive"),
        (lambda: Silence("2"), "not '2'"),
        (lambda: HangUp("now", regardless=True), "after is seconds"),
        (lambda: Scenario("a", [ASK], anything, timeout=None), "not None"),
    ],
)
def test_a_wrong_scenario_is_refused_when_it_is_made(make, cause):
    with pytest.raises(ConfigurationError, match=re.escape(cause)):
        make()


@on_virtual_time
async def test_a_cue_means_the_same_words_as_a_check():
    run, call = await play([ASK, HangUp(after="can")], f"I can't say. {STORY} I can go on. {STORY}")
    assert run.outcome == "passed" and "I can" in call.heard.partition("w031")[2]
