"""A call runs at most once, gets one answer, and draws as many replies as a person would expect."""

import asyncio
import sys
from pathlib import Path

import pytest

from antiphon.live import Agent
from antiphon.server import Call, Result
from antiphon.server.clock import on_virtual_time
from antiphon.tools import Image, McpServer, SpokenApproval, ToolContext, ToolError, tool
from support.either import (
    DETECTIONS,
    OBJECTION,
    STORY,
    Hotel,
    after,
    calling,
    now,
    speaker,
)
from support.judge import install_judge, says

BOOK = Call("book", {"room": 1})


def results(line):
    return [each for each in line.server.prompts[-1].history if isinstance(each, Result)]


def statuses(line):
    return [call.status for turn in line.turns for call in turn.tool_calls]


@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_a_spoken_tool_round_is_one_turn(protocol, detection):
    hotel = Hotel(1)
    agent = Agent(tools=[hotel.tool], turn_detection=detection)
    async with calling(protocol, agent) as line:
        line.server.hear("Book it.")
        line.server.say("One moment. ", BOOK)
        line.server.say("Booked.")
        await line.speak("yes")
        await line.settle(1)
        assert line.exchanges == [("Book it.", "One moment. Booked.")]
        assert results(line) == [Result("book", {"output": "REF-1"})]
    life = [event.type for event in line.events if event.type.startswith("tool_")]
    assert life == ["tool_requested", "tool_started", "tool_finished"]


@on_virtual_time
async def test_parallel_calls_run_together_and_draw_one_reply(protocol):
    async def wait(seconds: int) -> int:
        await asyncio.sleep(seconds)
        return seconds

    async with calling(protocol, Agent(tools=[wait])) as line:
        line.server.say(*(Call("wait", {"seconds": seconds}) for seconds in (3, 0, 2)))
        turn = await line.ask("Wait.")
        assert now() < 4 and [call.result for call in turn.tool_calls] == [3, 0, 2]
        await line.settle()
        assert (turn.text, len(line.server.prompts), len(results(line))) == ("Fine.", 2, 3)


@on_virtual_time
async def test_each_kind_of_failure_reaches_the_model_as_one_error(protocol):
    @tool(timeout=2)
    async def fail(how: str) -> None:
        if how == "slowly":
            await asyncio.sleep(60)
        raise ToolError("Closed on Mondays.") if how == "politely" else KeyError("a secret")

    async with calling(protocol, Agent(tools=[fail])) as line:
        ways = [{"how": how} for how in ("politely", "rudely", "slowly")]
        line.server.say(*(Call("fail", args) for args in [*ways, {}]))
        await line.ask("Try.")
        assert statuses(line) == ["failed", "failed", "timed_out", "failed"]
        assert [[*each.response] for each in results(line)] == [["error"]] * 4
        assert "Closed on Mondays." in line.knows and "a secret" not in line.knows


@on_virtual_time
async def test_a_slow_call_is_no_stall(protocol):
    async with calling(protocol, Agent(tools=[Hotel(100, timeout=200).tool])) as line:
        line.server.say(BOOK)
        assert (await line.ask("Book it.")).text == "Fine."
        assert "REF-1" in line.knows and line.of("stalled", "reconnecting") == []


@on_virtual_time
async def test_a_name_that_a_protocol_forbids_and_an_image_both_get_through(protocol):
    @tool(name="camera.look")
    async def look(zoom: int | None = None) -> list:
        return ["The desk", Image(b"\x89PNG\r\n\x1a\n" + bytes(16))]

    async with calling(protocol, Agent(tools=[look])) as line:
        line.server.respond = lambda p: "Fine." if p.history[1:] else Call(p.tools[0].name, {})
        (call,) = (await line.ask("Look.")).tool_calls
        assert (call.name, call.status) == ("camera.look", "completed")
        assert "The desk" in line.knows and "image/png" in str(line.server.received)


@pytest.mark.parametrize("detection", DETECTIONS)
@pytest.mark.parametrize("seconds", [2, 8], ids=["ends while they speak", "ends later"])
@on_virtual_time
async def test_speech_during_a_call_does_not_make_it_run_twice(protocol, detection, seconds):
    hotel = Hotel(seconds, dedupe=True)
    agent = Agent(tools=[hotel.tool], turn_detection=detection)
    async with calling(protocol, agent) as line:
        line.server.hear(OBJECTION)
        line.server.say(BOOK)
        line.server.say(BOOK)
        await line.session.send_text("Book it.")
        await asyncio.sleep(1)
        await line.speak("interruption")
        await line.settle()
        assert hotel.booked == [1] and "REF-1" in line.knows
        assert line.exchanges == [("Book it.", ""), (OBJECTION, "Fine.")]


@on_virtual_time
async def test_a_call_in_the_rest_of_a_cut_reply_does_not_run(protocol):
    hotel = Hotel()
    async with calling(protocol, Agent(tools=[hotel.tool])) as line:
        line.server.say(STORY, after(2), BOOK)
        await line.session.send_text("Book it.")
        await asyncio.sleep(1)
        await line.session.interrupt()
        await line.settle()
        assert (hotel.booked, line.turns[0].interrupted) == ([], True)
        assert (await line.ask("Hello?")).text == "Fine."


@on_virtual_time
async def test_after_interrupt_a_result_is_known_but_not_spoken_of(protocol):
    async with calling(protocol, Agent(tools=[Hotel(2).tool])) as line:
        line.server.say(BOOK)
        await line.session.send_text("Book it.")
        await asyncio.sleep(1)
        await line.session.interrupt()
        await line.settle()
        await line.ask("Well?")
        assert line.exchanges == [("Book it.", ""), ("Well?", "Fine.")] and "REF-1" in line.knows


@pytest.mark.parametrize(("dedupe", "booked"), [(True, [1]), (False, [1, 1])])
@on_virtual_time
async def test_a_repeat_in_a_later_turn_runs_unless_it_is_deduplicated(protocol, dedupe, booked):
    hotel = Hotel(dedupe=dedupe)
    async with calling(protocol, Agent(tools=[hotel.tool])) as line:
        for _ in range(2):
            line.server.say(BOOK)
            (call,) = (await line.ask("Book it.")).tool_calls
        assert (hotel.booked, call.result, bool(call.reused_from)) == (booked, "REF-1", dedupe)


async def story_during_a_background_call(line):
    line.server.say(BOOK, "Started.")
    await line.ask("Book it.")
    line.server.say(STORY)
    await line.session.send_text("Tell a story.")
    await asyncio.sleep(12)
    await line.settle()


@on_virtual_time
async def test_a_background_result_waits_for_a_pause(protocol):
    agent = Agent(tools=[Hotel(3, background=True).tool])
    async with calling(protocol, agent) as line:
        await story_during_a_background_call(line)
        assert line.exchanges[1:] == [("Tell a story.", STORY), ("", "Fine.")]
        assert "REF-1" in line.knows and line.turns[0].tool_calls[0].result == "REF-1"


@on_virtual_time
async def test_an_urgent_background_result_interrupts(protocol):
    agent = Agent(tools=[Hotel(3, background=True, scheduling="interrupt").tool])
    async with calling(protocol, agent) as line:
        await story_during_a_background_call(line)
        story, news = line.turns[1:]
        assert story.interrupted and 8 <= len(story.played_text.split()) <= 12
        assert (news.user_text, news.played_text) == ("", "Fine.") and "REF-1" in line.knows


@on_virtual_time
async def test_a_silent_background_result_is_only_taken_in(protocol):
    agent = Agent(tools=[Hotel(3, background=True, scheduling="silent").tool])
    async with calling(protocol, agent) as line:
        await story_during_a_background_call(line)
        assert (len(line.turns), len(line.server.prompts)) == (2, 2)
        await line.ask("Well?")
        assert "REF-1" in line.knows


@on_virtual_time
async def test_a_quick_background_result_is_spoken_of_in_the_turn_that_said_nothing(protocol):
    async with calling(protocol, Agent(tools=[Hotel(2, background=True).tool])) as line:
        line.server.say(BOOK)
        await line.ask("Book it.")
        await line.settle()
        assert line.exchanges == [("Book it.", "Fine.")] and "REF-1" in line.knows


@on_virtual_time
async def test_one_space_stands_between_the_parts_of_a_turn(protocol):
    @tool(background=True)
    async def look() -> str:
        """Look at the room."""
        await asyncio.sleep(0.5)
        return "free"

    async with calling(protocol, Agent(tools=[look])) as line:
        line.server.say("One moment.", Call("look", {}), "Looking")
        line.server.say("It is free.")
        turn = await line.ask("A room.")
    assert turn.text == turn.played_text == "One moment. Looking It is free."


@on_virtual_time
async def test_progress_informs_the_model_without_making_it_speak(protocol):
    @tool(background=True)
    async def bake(context: ToolContext[None]) -> str:
        for stage in ("MIXED", "RISEN"):
            context.progress(stage)
            await asyncio.sleep(5)
        return "BAKED"

    async with calling(protocol, Agent(tools=[bake])) as line:
        line.server.say(Call("bake", {}), "Started.")
        await line.ask("Bake.")
        await asyncio.sleep(6)
        await line.ask("How far?")
        assert "RISEN" in line.knows and len(line.server.prompts) == 2
        await line.settle(10)
        assert "BAKED" in line.knows and len(line.server.prompts) == 3


@pytest.mark.parametrize(("allowed", "status"), [(True, "completed"), (False, "refused")])
@on_virtual_time
async def test_a_call_waits_for_its_approver(protocol, allowed, status):
    async def approve(call):
        await asyncio.sleep(60)
        return allowed

    hotel = Hotel(confirm=True)
    async with calling(protocol, Agent(tools=[hotel.tool]), approve=approve) as line:
        line.server.say(BOOK)
        assert (await line.ask("Book it.")).text == "Fine."
        assert (statuses(line), hotel.booked) == ([status], [1] * allowed)
        assert len(results(line)) == 1 and line.of("stalled") == []


@pytest.mark.parametrize("detection", DETECTIONS)
@pytest.mark.parametrize(("answer", "booked"), [("Yes.", [1]), ("Yes, but not that one.", [])])
@on_virtual_time
async def test_only_a_spoken_yes_approves_even_if_it_is_transcribed_late(
    protocol, detection, answer, booked
):
    hotel = Hotel(confirm=True)
    agent = Agent(tools=[hotel.tool], turn_detection=detection)
    async with calling(protocol, agent, approve=SpokenApproval()) as line:
        for reply in (BOOK, "Shall I?", BOOK):
            line.server.say(reply)
        await line.ask("Book it.")
        line.server.misbehave("late_transcript")
        line.server.hear(answer)
        await line.speak("yes")
        await line.settle()
        assert line.exchanges == [("Book it.", "Shall I?"), (answer, "Fine.")]
        assert hotel.booked == booked


@on_virtual_time
async def test_a_tool_ends_the_conversation_once_the_goodbye_has_played(protocol):
    async def hang_up(context: ToolContext[None]) -> None:
        context.end_conversation()

    async with calling(protocol, Agent(tools=[hang_up]), audio=speaker()) as line:
        line.server.call("hang_up")
        line.server.say("Goodbye, and thank you.")
        await line.session.send_text("Bye.")
        await line.session.wait_closed()
    assert line.exchanges == [("Bye.", "Goodbye, and thank you.")]
    assert line.events[-1].reason == "tool"


async def test_an_mcp_servers_tools_are_called_like_any_other(protocol, tmp_path):
    schema = '{"type": "object", "properties": {"title": {"type": "string"}}}'
    (tmp_path / "pages.json").write_text(
        f'{{"first": {{"tools": [{{"name": "notes.add", "inputSchema": {schema}}}]}}}}'
    )
    script = Path(__file__).parents[2] / "support" / "mcp_listed.py"
    agent = Agent(tools=[McpServer([sys.executable, script, tmp_path / "pages.json"])])
    async with calling(protocol, agent) as line:
        line.server.respond = lambda p: "OK" if p.history[1:] else Call(p.tools[0].name, {})
        (call,) = (await line.ask("Note it.")).tool_calls
        assert (call.name, call.status, len(results(line))) == ("notes.add", "completed", 1)


@pytest.mark.parametrize("scheduling", ["when_idle", "interrupt"])
@pytest.mark.parametrize("detection", DETECTIONS)
@on_virtual_time
async def test_a_result_that_comes_during_speech_talks_over_nobody(protocol, detection, scheduling):
    hotel = Hotel(1.5, background=True, scheduling=scheduling)
    async with calling(protocol, Agent(tools=[hotel.tool], turn_detection=detection)) as line:
        line.server.hear(OBJECTION)
        line.server.say(BOOK, "Started.")
        await line.ask("Book it.")
        await line.speak("interruption")
        await line.settle()
        (ended,) = line.of("speech_ended")
        assert all(e.at >= ended.at for e in line.of("model_audio") if e.turn_id > 1)
        assert line.exchanges[1] == (OBJECTION, "Fine.") and "REF-1" in line.knows


@pytest.mark.parametrize(("verdict", "booked"), [("backchannel", [1]), ("command", [])])
@on_virtual_time
async def test_a_call_during_a_pause_waits_for_the_verdict(protocol, monkeypatch, verdict, booked):
    install_judge(monkeypatch, says(verdict))
    hotel = Hotel()
    async with calling(protocol, Agent(tools=[hotel.tool])) as line:
        line.server.say(STORY, lambda: line.until("playback_paused"), BOOK)
        await line.session.send_text("Book it.")
        await asyncio.sleep(1)
        await line.speak("stop")
        await line.settle()
        assert (hotel.booked, statuses(line)) == (booked, ["completed" if booked else "refused"])
        assert line.turns[-1].text.endswith("Fine.") and len(line.server.prompts) == 2


@pytest.mark.parametrize("dedupe", [False, True])
@pytest.mark.parametrize("moment", ["tool_started", "tool_finished"])
@on_virtual_time
async def test_a_turn_that_is_hung_up_on_before_its_result_is_told_is_incomplete(
    protocol, moment, dedupe
):
    agent = Agent(tools=[Hotel(2, dedupe=dedupe).tool])
    async with calling(protocol, agent, audio=speaker()) as line:
        line.server.say("Wait.", BOOK)
        line.server.say(after(5), "Booked.")
        await line.session.send_text("Book it.")
        await line.until(moment)
        await asyncio.sleep(1)
    [turn] = line.turns
    assert (turn.played_text, turn.outcome, turn.reason) == (
        "Wait.",
        "incomplete",
        "the session ended",
    )
