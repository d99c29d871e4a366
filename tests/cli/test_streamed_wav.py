"""WAV files from a program that could not go back to write their size."""

import io
import os
import struct
from subprocess import PIPE

import pytest
import soundfile

from antiphon.audio import AudioFileError, FileAudio
from antiphon.live import Agent, connect
from support.command import ANTIPHON, antiphon, python
from support.speech import RATE, speech

UNKNOWN = 0xFFFFFFFF


def streamed(riff_size, data_size):
    soundfile.write(file := io.BytesIO(), speech("question"), RATE, format="WAV")
    data = bytearray(file.getvalue())
    struct.pack_into("<I", data, 4, riff_size)
    struct.pack_into("<I", data, data.index(b"data") + 4, data_size)
    return bytes(data)


@pytest.mark.parametrize("riff_size", [0, 36, UNKNOWN])
async def test_a_size_of_zero_is_blamed_on_the_header(tmp_path, riff_size):
    (path := tmp_path / "a.wav").write_bytes(streamed(riff_size, 0))
    with pytest.raises(AudioFileError, match="its header gives the size 0"):
        await FileAudio(path).open()


@pytest.mark.parametrize("command", [("listen",), ("talk", "--input")])
async def test_a_command_blames_it_too(scripted_server, tmp_path, command):
    (path := tmp_path / "a.wav").write_bytes(streamed(0, 0))
    result = await antiphon(*command, path, env={"ANTIPHON_URL": scripted_server.url})
    assert result.status == 2 and "its header gives the size 0" in result.err


async def test_a_report_says_why_such_a_track_is_left_out(scripted_server, tmp_path):
    async with connect(Agent(), scripted_server.endpoint, record=tmp_path):
        pass
    (tmp_path / "mic.wav").write_bytes(streamed(0, 0))
    (tmp_path / "clean.wav").write_bytes(streamed(UNKNOWN, UNKNOWN))
    assert (await antiphon("report", tmp_path)).status == 0
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "mic.wav is left out: its header" in page and page.count(".wav is left out") == 1
    assert 'data-track="clean"' in page


@pytest.mark.parametrize("piped", [False, True] if os.name == "posix" else [False])
async def test_the_largest_size_means_all_that_follows(scripted_server, tmp_path, piped):
    (path := tmp_path / "a.wav").write_bytes(streamed(UNKNOWN, UNKNOWN))
    scripted_server.say("Sunny.")
    talk = "talk", "--url", scripted_server.url, "--turn-detection", "manual"
    files = "--input", "/dev/stdin" if piped else path, "--output", tmp_path / "out.wav"
    async with python(*ANTIPHON, *talk, *files, stdin=PIPE) as child:
        child.process.stdin.write(path.read_bytes() if piped else b"")
        child.process.stdin.close()
        result = await child.finish()
    assert result.status == 0, result.err
    [heard] = scripted_server.utterances
    assert len(heard) / 2 == pytest.approx(len(speech("question")), abs=RATE / 10)
