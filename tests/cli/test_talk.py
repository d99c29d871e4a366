"""`antiphon talk` as a process, against a scripted server."""

import asyncio
import signal
from subprocess import PIPE

import pytest
import soundfile

from antiphon.server import ScriptedServer
from support.command import ANTIPHON, antiphon, python, write_wav
from support.speech import RATE, silence, speech, speech_path

CAREFUL_AGENT = """
from antiphon.live import Agent
from antiphon.tools import tool

print("Loading.")

@tool(confirm=True)
def erase(name: str) -> str:
    "Erase a file."
    print("Erasing.")
    return "Erased."

agent = Agent(tools=[erase])
"""


@pytest.fixture
def talk(scripted_server, tmp_path):
    """The arguments of a run that plays nothing aloud."""
    return ("talk", "--url", scripted_server.url, "--output", tmp_path / "reply.wav")


async def test_typed_turns_print_as_a_transcript_and_fill_the_output(
    scripted_server, talk, tmp_path
):
    scripted_server.say("[red]Hi\x1b[2J")
    scripted_server.say("Bye.")
    result = await antiphon(*talk, "--say", "One", "--say", "Two", "--no-store")
    assert result.out == "You    One\nAgent  [red]Hi\\x1b[2J\nYou    Two\nAgent  Bye.\n"
    assert (result.status, result.err) == (0, "")
    sound, rate = soundfile.read(tmp_path / "reply.wav")
    loud = abs(sound[: len(sound) // 120 * 120]).reshape(-1, 120).max(axis=1) > 0.05
    assert loud.sum() * 120 / rate == pytest.approx(0.05 * len("[red]Hi\x1b[2JBye."), abs=0.05)
    assert not (tmp_path / "data").exists()


async def test_a_word_at_the_very_end_of_the_input_is_answered_under_every_detection(tmp_path):
    spoken = write_wav(tmp_path / "in.wav", silence(0.3), speech("yes"))

    async def check(detection):
        async with ScriptedServer("Good.", transcribe=lambda _: "Yes.") as server:
            output = tmp_path / f"{detection}.wav"
            result = await antiphon(
                *("talk", "--url", server.url, "--input", spoken, "--output", output),
                *("--turn-detection", detection, "--json", "--no-store"),
            )
        assert result.status == 0, result.err
        assert [(t["user_text"], t["played_text"]) for t in result.turns] == [("Yes.", "Good.")]
        assert len(server.utterances[0]) >= 0.9 * 2 * len(speech("yes"))
        # The output runs on the input's clock, so the reply starts after the word.
        sound, rate = soundfile.read(output)
        assert sound.nonzero()[0][0] / rate >= 0.3 + len(speech("yes")) / RATE - 0.02

    await asyncio.gather(*map(check, ["client", "server", "manual"]))


async def test_json_is_alone_on_standard_output(scripted_server, talk, tmp_path):
    (tmp_path / "agent.py").write_text(CAREFUL_AGENT)
    scripted_server.call("erase", name="a")
    result = await antiphon(
        *(*talk, tmp_path / "agent.py", "--say", "Go", "--yes", "--json"),
        *("--model", "other-model", "--record", tmp_path / "record"),
        env={"GEMINI_API_KEY": "not-for-this-url"},
    )
    assert result.status == 0
    assert "Loading.\n" in result.err and "Erasing.\n" in result.err
    events = result.events()
    assert (events[0]["phase"], events[-1]["type"]) == ("Connecting", "closed")
    assert [event["at"] for event in events] == sorted(event["at"] for event in events)
    assert result.turns[0]["tool_calls"][0]["result"] == "Erased."
    assert all("pcm" not in event for event in events)
    assert (tmp_path / "record/events.jsonl").exists()
    [connection] = scripted_server.connections
    assert connection.setup["model"] == "models/other-model"
    assert "not-for-this-url" not in f"{connection.headers}{connection.path}"


async def test_approval_is_asked_for_each_call(scripted_server, talk, tmp_path):
    (tmp_path / "agent.py").write_text(CAREFUL_AGENT)
    for name in "abc":
        scripted_server.call("erase", name=name)
    arguments = (*ANTIPHON, *talk, tmp_path / "agent.py", "--say", "Go", "--json")
    async with python(*arguments, stdin=PIPE) as child:
        for name, answer in (("a", "Y"), ("b", "")):
            await child.expect(f'Allow erase(name="{name}")? [y/N]', "stderr")
            child.type(answer)
        child.process.stdin.close()
        result = await child.finish()
    statuses = [call["status"] for call in result.turns[0]["tool_calls"]]
    assert statuses == ["completed", "refused", "refused"]
    assert "--yes allows every call" in result.err


async def test_a_question_is_withdrawn_when_its_call_is_cancelled(scripted_server, talk, tmp_path):
    (tmp_path / "agent.py").write_text(CAREFUL_AGENT)
    scripted_server.call("erase", name="a")
    async with python(*ANTIPHON, *talk, tmp_path / "agent.py", "--say", "Go", stdin=PIPE) as child:
        await child.expect("Allow erase", "stderr")
        scripted_server.interrupt()
        result = await child.finish()
    assert result.status == 0
    assert "erase no longer needs an answer" in result.err
    assert "cancelled" in result.out and "Erasing" not in result.out


async def test_a_yes_to_a_withdrawn_question_does_not_allow_the_next(
    scripted_server, talk, tmp_path
):
    (tmp_path / "agent.py").write_text(CAREFUL_AGENT)
    scripted_server.call("erase", name="a")
    scripted_server.call("erase", name="b")
    arguments = *ANTIPHON, *talk, tmp_path / "agent.py", "--say", "Go", "--say", "Go on"
    async with python(*arguments, stdin=PIPE) as child:
        await child.expect('Allow erase(name="a")', "stderr")
        scripted_server.interrupt()
        for answer in "yn":
            await child.expect('Allow erase(name="b")', "stderr")
            child.type(answer)
        result = await child.finish()
    assert "refused" in result.out and "Erasing" not in result.out


async def test_a_conversation_is_saved_and_continued(scripted_server, talk, tmp_path):
    scripted_server.respond = lambda _: "OK"
    first = await antiphon(*talk, "--say", "I am Ada.")
    assert str(tmp_path / "data/antiphon/sessions.db") in first.err
    session_id = first.err.split()[-1]
    scripted_server.refuse_handles()
    for turn_id, how in enumerate([["--continue"], ["--session", session_id]], start=2):
        result = await antiphon(*talk, "--say", "Who am I?", "--json", *how)
        assert [turn["id"] for turn in result.turns] == [turn_id]
        assert "I am Ada." in repr(scripted_server.prompts[-1])


async def test_a_refused_connection_is_one_line_and_status_1(tmp_path):
    async with ScriptedServer(api_key="secret") as server:
        result = await antiphon(
            "talk", "--url", server.url, "--say", "Hi", "--output", tmp_path / "reply.wav"
        )
    assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
    assert "key" in result.err


async def test_a_fatal_close_in_mid_conversation_is_status_1(scripted_server, talk):
    scripted_server.respond = lambda _: [lambda: scripted_server.drop(1007, "API key not valid.")]
    result = await antiphon(*talk, "--say", "Hi", "--json", "--no-store")
    assert result.status == 1
    assert "key" in result.events()[-1]["error"]
    assert result.err.count("\n") == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_in_mid_reply_closes_cleanly(scripted_server, talk, tmp_path, stop):
    scripted_server.say("A very long reply. " * 20)
    async with python(*ANTIPHON, *talk, "--say", "Hi", "--json") as child:
        await child.expect_event("phase_changed", phase="ModelSpeaking")
        result = await child.finish(stop)
    assert result.status == 0 and "Traceback" not in result.err
    assert result.events()[-1]["type"] == "closed"
    assert len(result.events("turn_stored")) == 1
    assert soundfile.read(tmp_path / "reply.wav")[0].any()
    await scripted_server.wait_until(lambda: scripted_server.connections[0].close_code == 1000)


async def test_ctrl_c_while_connecting_closes_cleanly(scripted_server, talk, tmp_path):
    scripted_server.delay_setup(float("inf"))
    async with python(*ANTIPHON, *talk, "--input", speech_path(), "--json") as child:
        await child.expect_event("phase_changed", phase="SetupSent")
        result = await child.finish(signal.SIGINT)
    assert (result.status, result.err) == (0, "")
    assert soundfile.info(tmp_path / "reply.wav").frames == 0


async def test_a_reused_result_is_marked_and_debug_shows_where_a_tool_failed(
    scripted_server, talk, tmp_path
):
    (tmp_path / "agent.py").write_text(
        "from antiphon.live import Agent\n"
        "from antiphon.tools import tool\n"
        "@tool(dedupe=True)\n"
        "def share(among: int): return 6 // among\n"
        "agent = Agent(tools=[share])\n"
    )
    for among in (2, 2, 0):
        scripted_server.call("share", among=among)
    result = await antiphon(*talk, tmp_path / "agent.py", "--say", "Share", "--debug")
    assert "share(among=2) → 3\n" in result.out
    assert "share(among=2) → not run again; the earlier result: 3\n" in result.out
    assert 'agent.py", line 4, in share' in result.err


async def test_an_input_with_no_speech_says_so(talk, tmp_path):
    result = await antiphon(*talk, "--input", write_wav(tmp_path / "in.wav", silence(0.1)))
    assert (result.status, result.out) == (0, "") and "No speech was heard" in result.err


async def test_with_nobody_to_ask_the_model_is_not_told_that_the_user_declined(
    scripted_server, talk, tmp_path
):
    (tmp_path / "agent.py").write_text(CAREFUL_AGENT)
    scripted_server.call("erase", name="a")
    result = await antiphon(*talk, tmp_path / "agent.py", "--say", "Erase it")
    assert "refused: Not done: it needs approval" in result.out and "Erasing" not in result.out
