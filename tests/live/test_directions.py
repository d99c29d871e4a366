"""A mistake in how a call is directed is refused when the agent is built, with its cause."""

import math
from dataclasses import replace

import pytest
import soundfile

from antiphon.live import Agent, ConfigurationError, Guard, Nudge, Say
from antiphon.tools import GoogleSearch
from support.peer import hum

PLACES = {
    "greeting": lambda words: Agent(greeting=words),
    "instead": lambda words: Agent(guards=[Guard(bool, instead=words)]),
    "nudge": lambda words: Agent(nudge=Nudge(5, words)),
    "goodbye": lambda words: Agent(nudge=Nudge(5, "Hello?", goodbye=words)),
}


def polite(text):
    return "fool" not in text


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "no audio file"), (b"", "is empty"), (b"words" * 100, "not audio")],
    ids=["missing", "empty", "text"],
)
def test_a_recording_that_cannot_be_played_is_refused(tmp_path, place, content, cause):
    if content is not None:
        (tmp_path / "notice.wav").write_bytes(content)
    with pytest.raises(ConfigurationError, match=cause) as refusal:
        PLACES[place](Say("Hello.", tmp_path / "notice.wav"))
    assert "notice.wav" in str(refusal.value)


@pytest.mark.parametrize(
    ("sound", "cause"), [([0.0] * 8000, "only silence"), ([0.1, -0.1] * 150_500, "longer than 300")]
)
def test_a_recording_is_read_to_its_end_before_the_call(tmp_path, sound, cause):
    soundfile.write(notice := tmp_path / "notice.wav", sound, 1000)
    with pytest.raises(ConfigurationError, match=cause):
        Agent(greeting=Say("Hello.", notice))


@pytest.mark.parametrize("tool", [{"functionDeclarations": []}, {"type": "function", "name": "f"}])
def test_functions_in_setup_leave_a_guard_enforceable(tool):
    assert Agent(guards=[Guard(polite, on="user")], setup={"tools": [tool]}).guards


def test_an_agent_can_still_be_changed_when_its_recording_has_gone(tmp_path):
    soundfile.write(notice := tmp_path / "notice.wav", [0.1, -0.1] * 1000, 8000)
    agent = Agent(greeting=Say("Hello.", notice))
    notice.unlink()
    assert replace(agent, voice="Kore").greeting == agent.greeting


def test_a_recording_is_found_from_where_it_was_named(tmp_path, monkeypatch):
    (tmp_path / "notice.wav").touch()
    monkeypatch.chdir(tmp_path)
    assert Say("Hello.", "notice.wav").audio == tmp_path / "notice.wav"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Say(" "), "text"),
        (lambda: Say("Hello.", b"odd"), "whole samples"),
        (lambda: Say("Hello.", hum(1) * 301), "longer than 300 s"),
        (lambda: Say("Hello.", [0.1]), "a file or bytes, not list"),
        (lambda: Guard(polite, on="model"), '"reply" or "user"'),
        (lambda: Guard("fool"), "a function of one text"),
        (lambda: Guard(lambda text, turn: True), "a function of one text"),
        (lambda: Guard(polite, timeout=math.inf), "timeout"),
        (lambda: Guard(polite, instead=""), "instead"),
        (lambda: Nudge(0, "Hello?"), "after"),
        (lambda: Nudge(5, None), "prompt"),
        (lambda: Nudge(5, "Hello?", times=-1), "times"),
        (lambda: Agent(nudge=5), "takes a Nudge"),
        (lambda: Agent(guards=Guard(polite)), "takes a list"),
        (lambda: Agent(guards=[polite]), r"write Guard\(function\)"),
    ],
)
def test_a_bad_argument_is_named(make, cause):
    with pytest.raises(ConfigurationError, match=cause):
        make()


@pytest.mark.parametrize(
    ("side", "options", "cause"),
    [
        ("user", {"tools": [GoogleSearch()]}, "GoogleSearch"),
        ("user", {"setup": {"tools": [{"googleSearch": {}}]}}, "the service runs"),
        ("user", {"setup": {"tools": [{"type": "mcp", "server_label": "a"}]}}, "the service runs"),
        ("user", {"setup": {"inputAudioTranscription": None}}, "transcript"),
        ("user", {"setup": {"audio": {"input": {"transcription": None}}}}, "transcript"),
        ("user", {"setup": {"audio": {"input": None}}}, "transcript"),
        ("reply", {"setup": {"outputAudioTranscription": None}}, "transcript"),
    ],
)
def test_a_guard_that_cannot_be_enforced_is_refused(side, options, cause):
    with pytest.raises(ConfigurationError, match=f"'polite' cannot be enforced.*{cause}"):
        Agent(guards=[Guard(polite, on=side)], **options)
    other = Guard(polite, on="reply" if side == "user" else "user")
    assert Agent(guards=[other], **options).guards == (other,)
