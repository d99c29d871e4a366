"""The example's eval, with no key and on the real local models."""

import json
import re

import pytest

from support.command import EXAMPLES, antiphon, python

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]  # The first run downloads the models.

EXAMPLE = EXAMPLES / "eval_receptionist.py"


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
