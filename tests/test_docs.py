"""The manual's code runs, its links lead somewhere, and what it takes from the source holds."""

import re
from pathlib import Path

import pytest

import antiphon.live
from antiphon.live.phases import TRANSITIONS
from support.command import antiphon as command
from support.command import python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", read(page), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES[1:] if blocks(p, "python")], ids=lambda p: p.name
)
async def test_a_pages_code_runs(page, scripted_server, tmp_path):
    environment = {"ANTIPHON_URL": scripted_server.url, "no_proxy": "*"}
    for number, code in enumerate(blocks(page, "python")):
        (path := tmp_path / f"snippet_{number}.py").write_text(code, encoding="utf-8")
        runner = ("-m", "pytest", "--asyncio-mode=auto") if "def test_" in code else ()
        async with python(*runner, path, env=environment, cwd=tmp_path) as child:
            result = await child.finish()
        assert result.status == 0, code + result.out + result.err


def test_the_readmes_agent_is_the_example_that_the_tests_run():
    [code] = blocks("README.md", "python")
    assert read("examples/assistant.py").endswith(code)


async def test_the_first_agent_talks_and_passes_its_own_test(scripted_server, tmp_path):
    (tmp_path / "agent.py").write_text(blocks("docs/tutorial.md", "python")[0])
    (tmp_path / "test_agent.py").write_text(blocks("docs/tutorial.md", "py")[0])
    async with python("-m", "pytest", cwd=tmp_path) as child:
        assert "1 passed" in (await child.finish()).out
    scripted_server.call("weather", city="Oslo")
    talk = "talk", "agent.py", "--url", scripted_server.url, "--say", "Oslo?", "--output", "out.wav"
    assert "sunny in Oslo" in (await command(*talk, cwd=tmp_path)).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= set(
        re.findall(r"docs/[\w/-]+\.md", read("README.md"))
    )


def test_the_phase_diagram_is_the_table():
    edges = "".join(f"    {a} --> {b}\n" for a, ends in TRANSITIONS.items() for b in ends)
    assert blocks("docs/background/architecture.md", "mermaid") == [f"stateDiagram-v2\n{edges}"]


def test_every_public_name_of_the_session_is_in_the_manual():
    text = read("docs/reference/sessions.md") + read("docs/reference/store.md")
    assert [name for name in antiphon.live.__all__ if f"`{name}" not in text] == []
