"""The manual's code runs, its links lead somewhere, and what it takes from the source holds."""

import re
import runpy
from collections import Counter
from typing import get_args

import pytest

import antiphon.live
from antiphon.live.events import InterruptCause
from antiphon.live.phases import TRANSITIONS
from antiphon.live.values import Outcome
from antiphon.server import Call, Said
from support.collector import receiver
from support.manual import API, PAGES, ROOT, blocks, programs, read, run, save

EVERY_PAGE = [*PAGES, *API, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
WITH_A_VOICE = {"docs/recipes/eval.md", "docs/recipes/testing.md", "docs/reference/evals.md"}
"""Their callers speak a text, which needs the local models."""


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def with_its_tier(page):
    slow = pytest.mark.real if name_of(page) in WITH_A_VOICE else pytest.mark.long
    return pytest.param(page, id=name_of(page), marks=slow)


def obliging(prompt):
    """A model that does what the manual's programs expect of one."""
    tools, last = [each.name for each in prompt.tools], prompt.history[-1]
    if isinstance(last, Said) and "save_summary" in tools:
        return Call("save_summary", {"name": "Ada", "urgency": "routine", "symptoms": ["a cough"]})
    if isinstance(last, Said) and "book" in tools:
        return Call("book", {"day": "Tuesday"})
    if isinstance(last, Said) and "Timers are on." in last.text and len(prompt.history) == 1:
        return "Timers are on."  # It is asked to read out exact words.
    return "It is at 12 Elm Street."


@pytest.mark.timeout(900)  # The first run downloads a voice.
@pytest.mark.parametrize("page", [with_its_tier(page) for page in PAGES if programs(page)])
async def test_a_pages_code_runs(page, scripted_server, tmp_path):
    scripted_server.respond = obliging
    save(page, tmp_path)
    with receiver() as (url, _):
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": url}
        for name in programs(page):
            await run(tmp_path / name, scripted_server, env, patience=800)


@pytest.mark.parametrize("page", EVERY_PAGE, ids=name_of)
def test_no_python_hides_in_a_block_that_is_not_run(page):
    """Only an unindented `python` block of a hand-written page is run."""
    openings = re.findall(r"(?m)^[ >]*(?:```|~~~).*", read(page))[::2]
    others = {"sh", "text", "json", "haproxy", "mermaid"}
    allowed = {"pyi"} if page in API else others | ({"python"} if page in PAGES else set())
    assert set(openings) <= {f"```{language}" for language in allowed}
    for language in others:
        assert not re.search(r"(?m)^(from \S+ )?import \w", "".join(blocks(page, language)))


@pytest.mark.long
def test_the_api_reference_is_what_the_source_says():
    wanted = runpy.run_path(str(ROOT / "docs/write_api.py"))["pages"]()
    assert {page: read(page) for page in API} == wanted, "It has drifted. Run `make docs`."


def test_the_readmes_agent_is_the_example_that_the_tests_run():
    [code] = blocks("README.md", "python")
    assert read("examples/assistant.py").endswith(code)


def anchors(page):
    """As GitHub makes them: a heading that repeats is numbered."""
    prose = re.sub(r"(?ms)^```.*?^```$", "", read(page)).lower()
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    counts = Counter(re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings)
    return {*counts, *(f"{each}-{n}" for each, count in counts.items() for n in range(1, count))}


@pytest.mark.parametrize("page", EVERY_PAGE, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(([^)#]+)", read("README.md")))
    assert {name_of(page) for page in EVERY_PAGE[1:]} - listed == set()


def test_the_phase_diagram_is_the_table():
    edges = "".join(f"    {a} --> {b}\n" for a, ends in TRANSITIONS.items() for b in ends)
    assert blocks("docs/background/architecture.md", "mermaid") == [f"stateDiagram-v2\n{edges}"]


def test_the_page_on_sessions_has_every_event_outcome_and_cause():
    values = [getattr(antiphon.live, name) for name in antiphon.live.__all__]
    events = [each.type for each in values if hasattr(each, "type")]
    words = [*events, *get_args(Outcome), *(f'"{cause}"' for cause in get_args(InterruptCause))]
    page = read("docs/reference/sessions.md")
    assert events and [word for word in words if f"`{word}`" not in page] == []
