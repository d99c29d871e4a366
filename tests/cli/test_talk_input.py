"""What `talk` refuses, and how it reads an agent's file."""

import codecs
import sys

import pytest

from antiphon.cli.agent_file import load_agent
from antiphon.cli.main import main

AGENT = 'from antiphon.live import Agent\nagent = Agent(instructions="""Sé\nbreve""")\n'


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def refusal(capsys):
    """With no URL the local models would load, so this also shows that a refusal comes first."""

    def run(*args):
        with pytest.raises(SystemExit) as exit:
            main(["talk", *args])
        out, err = capsys.readouterr()
        assert (exit.value.code, out, err.count("\n")) == (2, "", 1), err
        return err

    return run


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--no-store", "--continue"], "--no-store cannot"),
        (["--session", "a", "--continue"], "not both"),
        (["--continue"], "no conversation to continue"),
        (["--session", "nonesuch"], "nonesuch"),
        (["--say", " "], "needs some words"),
        (["--say", "Hi", "--microphone", "1"], "cannot go with --input"),
        (["--speaker", "1", "--output", "out.wav"], "not both"),
        (["--say", "Hi", "--output", "reply.mp3"], "reply.wav"),
        (["--url", "localhost:80"], "ws://"),
        (["--input", "absent.wav"], "absent.wav"),
        (["--input", "notes.txt"], "not audio"),
        (["--store", "notes.txt"], "notes.txt"),
        (["absent.py"], "Cannot read the agent's file absent.py"),
        (["."], "Cannot read the agent's file ."),
    ],
)
def test_wrong_usage_gets_one_line(refusal, tmp_path, args, cause):
    (tmp_path / "notes.txt").write_text("Not sound, and not a database either.\n" * 20)
    assert cause in refusal(*args)


def test_a_bad_url_in_the_environment_does_not_start_the_local_server(refusal, monkeypatch):
    monkeypatch.setenv("ANTIPHON_URL", "localhost")
    assert "ws://" in refusal("--say", "Hi")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "must define `agent = Agent(...)`."),
        (b"agent = 'me'", "not a str"),
        (b"\n\ndef (", "line 3: not valid Python: invalid syntax\n"),
        (b"\nimport nonesuch", "line 2: ModuleNotFoundError"),
        (b"raise SystemExit(0)", "line 1: SystemExit"),
        (AGENT.encode("utf-16"), "Save it as UTF-8"),
        (AGENT.encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_bad_agent_file_gets_its_line_and_cause(refusal, tmp_path, source, cause):
    (tmp_path / "agent.py").write_bytes(source)
    assert cause in refusal("agent.py")


@pytest.mark.parametrize("name", ["json.py", "my agent (1).PY", "agent", "代理.txt"])
def test_an_agent_file_may_have_any_name_a_bom_and_crlf(tmp_path, name):
    (tmp_path / name).write_bytes(codecs.BOM_UTF8 + AGENT.replace("\n", "\r\n").encode())
    assert load_agent(tmp_path / name).agent.instructions == "Sé\nbreve"


def test_an_agent_file_imports_its_neighbours_and_skips_its_main_block(tmp_path):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/neighbour_of_agent.py").write_text("WORDS = 'Be brief.'")
    (tmp_path / "app/agent.py").write_text(
        "from antiphon.live import Agent\nfrom neighbour_of_agent import WORDS\n"
        "agent = Agent(instructions=WORDS)\nif __name__ == '__main__': raise RuntimeError"
    )
    assert load_agent(tmp_path / "app/agent.py").agent.instructions == "Be brief."
