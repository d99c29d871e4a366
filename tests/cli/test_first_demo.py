"""`antiphon demo` on a machine that lacks the chat model, for which a tiny one stands in."""

import re
import signal

import psutil
import pytest

from antiphon.models import voice, whisper
from support.command import ANTIPHON, antiphon, python
from support.hub import serving
from support.tiny_llama import write_tiny_llama


@pytest.fixture
def speech_models():
    sizes = ("tiny", "base")
    assets = [voice.asset("ljspeech"), *(whisper.asset(f"openai/whisper-{s}") for s in sizes)]
    return [asset.install() for asset in assets]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_CACHE", str(tmp_path / "cache"))
    write_tiny_llama(tmp_path / "tiny")
    with serving(tmp_path / "tiny", tmp_path / "hub", monkeypatch) as hub:
        yield hub


@pytest.fixture
def slow_hub(speech_models, hub, tmp_path):
    """Only the chat model is missing, and its weights stall until `may_break` is set."""
    (cache := tmp_path / "cache/models/v1").mkdir(parents=True)
    for folder in speech_models:
        (cache / folder.name).symlink_to(folder)
    hub.breaks = [1000]
    hub.may_break.clear()
    return hub


@pytest.mark.real
async def test_a_scripted_call_plays_while_the_chat_model_comes_and_then_the_full_one(
    slow_hub, tmp_path
):
    async with python(*ANTIPHON, "demo", cwd=tmp_path, cold=True) as child:
        await child.expect("SCRIPTED REPLIES", "stderr")
        await child.expect("UserSpeaking")
        assert slow_hub.starts == []
        await child.expect("Turns: 3. Tool calls: 1. Barge-ins: 1.", "stderr")
        assert slow_hub.starts == [0]
        slow_hub.may_break.set()
        await child.expect("REAL LOCAL MODELS", "stderr")
        await child.expect("Paris")
        await child.expect("UserSpeaking")
        helpers = psutil.Process(child.process.pid).children(recursive=True)
        result = await child.finish(signal.SIGINT)
    assert result.status == 0 and "Traceback" not in result.err
    assert re.search("Paused .*backchannel.*, and went on", result.out), result.out
    assert helpers and not any(helper.is_running() for helper in helpers)

    slow_hub.requests.clear()
    async with python(*ANTIPHON, "demo", cwd=tmp_path, cold=True) as child:
        await child.expect("UserSpeaking")
        result = await child.finish(signal.SIGINT)
    assert "SCRIPTED REPLIES" not in result.err and slow_hub.requests == []


@pytest.mark.real
@pytest.mark.parametrize("moment", ["Downloading HuggingFaceTB", "Ctrl-C stops"])
async def test_ctrl_c_ends_it_though_the_download_hangs(slow_hub, tmp_path, moment):
    async with python(*ANTIPHON, "demo", cwd=tmp_path, cold=True) as child:
        await child.expect(moment, "stderr")
        result = await child.finish(signal.SIGINT)
    assert result.status == 0 and "Traceback" not in result.err
    assert "REAL LOCAL MODELS" not in result.err


@pytest.mark.long
async def test_a_hub_that_fails_is_named_with_the_demo_that_needs_none(hub, tmp_path):
    hub.status = 403
    result = await antiphon("demo", cwd=tmp_path, cold=True)
    assert result.status == 1
    assert re.fullmatch(r"antiphon: Could not download .*HTTP 403.*demo --quick.*\n", result.err)
