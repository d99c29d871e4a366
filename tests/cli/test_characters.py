"""No command fails on a character, whatever its output's encoding."""

from subprocess import PIPE

import pytest

from antiphon.live import Agent, Store, connect
from support.command import antiphon, python

WORDS = "你好"
ESCAPED = r"\u4f60\u597d"
NOT_TEXT = "a\udcffb"  # how Python holds an argument's byte that is not UTF-8


@pytest.fixture(params=["cp1252", "ascii"])
def narrow(request):
    return {"PYTHONIOENCODING": request.param}


async def test_talk_escapes_what_its_output_lacks(scripted_server, tmp_path, narrow):
    scripted_server.say(WORDS)
    talk = "talk", "--url", scripted_server.url, "--say", "Hi", "--output", tmp_path / "out.wav"
    result = await antiphon(*talk, "--store", tmp_path / WORDS, env=narrow)
    assert result.status == 0, result.err
    assert ESCAPED in result.out and ESCAPED in result.err


async def test_a_typed_line_is_read_in_the_inputs_encoding(scripted_server):
    without_devices = (
        "import runpy, antiphon.audio as audio\n"
        "class NoDevice(audio.StreamAudio):\n"
        "    def __init__(self, *_): super().__init__()\n"
        "audio.DeviceAudio = NoDevice\n"
        "runpy.run_module('antiphon.cli', run_name='__main__')"
    )
    talk = "-c", without_devices, "talk", "--url", scripted_server.url
    async with python(*talk, stdin=PIPE, env={"PYTHONIOENCODING": "cp1252"}) as child:
        child.process.stdin.write("Zürich\n".encode("cp1252"))
        await scripted_server.wait_until(lambda: scripted_server.prompts, timeout=30)
    assert scripted_server.prompts[0].history[-1].text == "Zürich"


async def test_so_do_the_commands_that_look_back(scripted_server, tmp_path, narrow):
    scripted_server.say(WORDS)
    store, folder = Store.default(), tmp_path / WORDS
    async with connect(Agent(), scripted_server.endpoint, store=store, record=folder) as session:
        await session.send_and_wait(WORDS)
    for command in (["sessions"], ["sessions", "show", session.id], ["report", folder]):
        result = await antiphon(*command, env=narrow)
        assert result.status == 0 and ESCAPED in result.out, result.err
    export = await antiphon("sessions", "export", session.id, "--format", "markdown", env=narrow)
    assert WORDS in export.out and WORDS in (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize("command", ["show", "export", "delete"])
async def test_an_id_that_is_not_text_is_no_sessions(scripted_server, command):
    async with connect(Agent(), scripted_server.endpoint, store=Store.default()):
        pass
    result = await antiphon("sessions", command, NOT_TEXT)
    assert result.status == 2 and "Unexpected" not in result.err, result.err


async def test_a_typed_turn_that_is_not_text_is_sent_as_far_as_it_is(scripted_server, tmp_path):
    scripted_server.say("Pardon?")
    talk = "talk", "--url", scripted_server.url, "--output", tmp_path / "out.wav", "--json"
    result = await antiphon(*talk, "--say", NOT_TEXT)
    assert result.status == 0, result.err
    assert scripted_server.prompts[0].history[0].text == "a?b"
    export = await antiphon("sessions", "export", Store.default().latest(), "--format", "markdown")
    assert export.status == 0 and "Pardon?" in export.out, export.err
