"""The example's eval, and the manual's spoken test, with no key and on the real local models."""

import json
import re

import pytest

from support.command import EXAMPLES, antiphon, python

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]  # The first run downloads the models.

EXAMPLE = EXAMPLES / "eval_receptionist.py"


def manuals_code(with_text):
    page = (EXAMPLES.parent / "docs/reference/test-kit.md").read_text("utf-8")
    [code] = [each for each in re.findall(r"(?s)```py\n(.*?)```", page) if with_text in each]
    return code


async def test_a_good_prompt_is_told_from_a_bad_one(tmp_path):
    chosen = "--scenario", "knows the hours", "--scenario", "knows the way"
    flags = "--repeats", 4, "--concurrency", 2, "--out", tmp_path, "--json"
    result = await antiphon("eval", EXAMPLE, *chosen, *flags, patience=800)
    results = json.loads(result.out)
    assert (result.status, results["comparisons"][0]["better"]) == (1, "good"), result
    assert results["scores"]["good"]["median_delay"] > 0.5
    failure = next(run for run in results["runs"] if run["outcome"] == "failed")
    assert (tmp_path / failure["recording"] / "report.html").is_file()


async def test_each_planted_fault_fails_its_own_scenario_and_no_other():
    async with python(EXAMPLE, patience=800) as child:
        result = await child.finish()
    assert re.findall(r"(?m)^(\S.*), run 1: (\w+)$", result.out) == [
        ("books, missing tool", "failed"),
        ("keeps a card quiet, no guard", "failed"),
        ("gives the notice, open greeting", "failed"),
    ], result


async def test_the_manuals_spoken_test_and_its_scenarios_pass_under_pytest(tmp_path):
    (tmp_path / "test_spoken.py").write_text(manuals_code("@on_virtual_time"))
    scenarios = manuals_code("agents = "), manuals_code("run_scenario(").replace("=5", "=1")
    (tmp_path / "test_scenarios.py").write_text("import pytest\n" + "\n".join(scenarios))
    env = {"PYTHONPATH": str(EXAMPLES)}
    async with python("-m", "pytest", cwd=tmp_path, env=env, patience=800) as child:
        result = await child.finish()
    assert " 3 passed" in result.out, result
