"""`antiphon talk --text`, and how the views show a call that the application directs."""

import re
import signal
from subprocess import PIPE

import pytest

from antiphon.cli.report import write_report
from antiphon.server import ScriptedServer
from support.command import ANTIPHON, antiphon, python
from support.directed import AGENT_FILE, script

WITHOUT_SOUND = """
import sys
sys.modules.update(dict.fromkeys(["sounddevice", "soundcard", "soundfile", "pywebrtc_audio"]))
from antiphon.cli.main import main
main(sys.argv[1:])
"""
CAREFUL_AGENT = """
from antiphon.live import Agent
from antiphon.tools import ToolContext, tool

@tool(confirm=True)
def erase() -> str:
    "Erase it."
    return "Erased."

def hang_up(context: ToolContext) -> None:
    "End the call."
    context.end_conversation()

agent = Agent(tools=[erase, hang_up])
"""


async def piped(lines, *args, program=ANTIPHON, **options):
    async with python(*program, "talk", "--text", *args, stdin=PIPE, **options) as child:
        child.process.stdin.write(lines.encode())
        child.process.stdin.close()
        return await child.finish()


@pytest.mark.parametrize("protocol", ["gemini", "openai"])
async def test_piped_lines_each_get_a_whole_reply_with_no_sound_library_and_no_wait(protocol):
    story = "Once" + " and again" * 400 + "."  # over three minutes of speech
    async with ScriptedServer(story, "Bye.", protocol=protocol) as server:
        where = "--url", server.url, "--protocol", protocol, "--no-store"
        result = await piped("One\n\nTwo", *where, program=("-c", WITHOUT_SOUND), cold=True)
    assert result.out == f"You    One\nAgent  {story}\nYou    Two\nAgent  Bye.\n"
    assert (result.status, result.err) == (0, "")


async def test_a_line_answers_a_question_and_one_that_is_too_long_is_skipped(
    scripted_server, tmp_path
):
    (agent := tmp_path / "agent.py").write_text(CAREFUL_AGENT)
    for _ in "12":
        scripted_server.call("erase")
        scripted_server.say("So.")
    lines = f"{'x' * 100_001}\nErase it\ny\nAgain\n"
    result = await piped(lines, agent, "--url", scripted_server.url, "--json")
    assert [turn["user_text"] for turn in result.turns] == ["Erase it", "Again"]
    assert [turn["tool_calls"][0]["status"] for turn in result.turns] == ["completed", "refused"]
    assert result.status == 0 and "the limit is 100,000" in result.err


@pytest.mark.parametrize(("ender", "status"), [("tool", 0), ("ctrl-c", 0), ("server", 1)])
async def test_it_ends_without_waiting_for_a_line(scripted_server, tmp_path, ender, status):
    (agent := tmp_path / "agent.py").write_text(CAREFUL_AGENT)
    if ender == "tool":
        scripted_server.call("hang_up")
    args = "talk", agent, "--text", "--json", "--url", scripted_server.url
    async with python(*ANTIPHON, *args, stdin=PIPE) as child:
        child.type("Bye")
        await child.expect_event("turn_completed")
        if ender == "server":
            scripted_server.refuse_setup(1007, "API key not valid", times=9)
            scripted_server.drop()
        result = await child.finish(signal.SIGINT if ender == "ctrl-c" else None)
    assert (result.status, result.events()[-1]["type"]) == (status, "closed")
    assert result.err.count("API key not valid") == status


async def test_options_of_sound_are_refused():
    result = await antiphon("talk", "--text", "--output", "reply.wav")
    assert result.status == 2 and "--text cannot go with" in result.err


@pytest.fixture
def directed(scripted_server, tmp_path):
    (agent := tmp_path / "agent.py").write_text(AGENT_FILE)
    script(scripted_server)
    return "My bill\nMy card?\n", agent, "--url", scripted_server.url, "--record", tmp_path / "call"


async def test_plain_lines_and_the_report_show_who_spoke_and_what_was_stopped(directed, tmp_path):
    result = await piped(*directed)
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert [line for line in lines if not line.startswith("Tool")] == [
        "desk Recorded.",
        "You My bill",
        "Handed from desk to [b]billing.",
        "[b]billing Bills.",
        "You My card?",
        "Blocked by a guard (the reply: no_cards refused it).",
        "Prompt Say that you <i>cannot</i>.",
        "[b]billing I cannot.",
    ]
    assert "Stopped the reply (no_cards refused it): “It is <u>4111</u>.”" in result.err

    page = write_report(tmp_path / "call").read_text(encoding="utf-8")
    assert re.findall(r'<div class="line (?!tool)[^>]*><b>(.*?)</b>', page) == [
        *("desk", "User", "[b]billing", "User", "Guard", "Prompt", "[b]billing")
    ]
    for text in ("Handed from desk to", "&lt;u&gt;4111&lt;/u&gt;", "you &lt;i&gt;cannot"):
        assert text in page
    assert "<u>" not in page and "<i>cannot" not in page


async def test_json_has_agents_prompts_and_trips(directed):
    result = await piped(*directed, "--json")
    assert [(t["agent"], t["user_text"], t["prompt"], t["outcome"]) for t in result.turns] == [
        ("desk", "", "", "answered"),
        ("[b]billing", "My bill", "", "answered"),
        ("[b]billing", "My card?", "", "blocked"),
        ("[b]billing", "", "Say that you <i>cannot</i>.", "answered"),
    ]
    [handed], [trip] = result.events("handed_off"), result.events("guard_tripped")
    assert (handed["previous"], trip["guard"], "4111" in trip["text"]) == ("desk", "no_cards", True)


async def test_under_nohup_a_closed_terminal_does_not_hang_up(scripted_server):
    nohup = f"import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN){WITHOUT_SOUND}"
    async with python(
        "-c", nohup, "talk", "--text", "--url", scripted_server.url, stdin=PIPE
    ) as child:
        await child.expect("Saving to", "stderr")
        child.process.send_signal(signal.SIGHUP)
        for words in "One", "Two":
            child.type(words)
            await child.expect(f"You said: {words}")
