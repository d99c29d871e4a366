"""The figures, and that no agent is called better by chance."""

import json
import math
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from antiphon.evals import Finding, Results, Run, chance
from antiphon.evals.chance import Tally
from antiphon.live import ConfigurationError

OUTCOMES = {"+": "passed", "-": "failed", "!": "error"}


def results_of(**agents):
    """Each agent's runs as a text of +, - and !, with a space between scenarios."""
    runs = [
        Run(agent=agent, scenario=f"s{number}", repeat=repeat, outcome=OUTCOMES[sign])
        for agent, text in agents.items()
        for number, signs in enumerate(text.split())
        for repeat, sign in enumerate(signs, 1)
    ]
    scenarios = tuple(dict.fromkeys(run.scenario for run in runs))
    repeats = max(run.repeat for run in runs)
    return Results(agents=(*agents,), scenarios=scenarios, repeats=repeats, runs=runs)


@pytest.mark.parametrize(
    ("passed", "judged", "interval"),
    [
        (81, 263, (0.2553, 0.3662)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
        (3, 3, (0.4385, 1)),
    ],
)
def test_the_interval_is_wilsons(passed, judged, interval):
    assert chance.interval(passed, judged) == pytest.approx(interval, abs=1e-4)


def test_in_one_scenario_the_comparison_is_fishers():
    assert chance.lead([(Tally(3, 4), Tally(1, 4))]) == pytest.approx((1, 2 * 17 / 70))
    assert chance.lead([(Tally(0, 600), Tally(600, 600))])[1] < 1e-100


@pytest.mark.parametrize("rates", [(0.5, 0.5), (0.9, 0.2)])
def test_two_agents_that_are_alike_are_told_apart_less_than_one_time_in_twenty(rates):
    def odds(passes, rate):
        return math.comb(6, passes) * rate**passes * (1 - rate) ** (6 - passes)

    wrong = 0
    for a, b, c, d in product(range(7), repeat=4):
        _, p_value = chance.lead([(Tally(a, 6), Tally(b, 6)), (Tally(c, 6), Tally(d, 6))])
        likelihood = odds(a, rates[0]) * odds(b, rates[0]) * odds(c, rates[1]) * odds(d, rates[1])
        wrong += likelihood * (p_value < 0.05)
    assert 0 < wrong < 0.05


@pytest.mark.parametrize(
    ("old", "new", "better"),
    [
        ("---", "+++", None),
        ("----", "++++", "new"),
        ("+++ +++", "--- ---", "old"),
        ("++- +-+ +++", "+++ +++ +++", None),
        ("!!!!!!", "++++++", None),
        # Each was broken where the other was not: pooled, that would be 7 of 8 against 1 of 8.
        ("+++++++ -!!!!!!", "+!!!!!! -------", None),
    ],
)
def test_an_agent_is_better_only_beyond_chance(old, new, better):
    [comparison] = results_of(old=old, new=new).comparisons
    assert comparison.better == better
    assert str(comparison).startswith(
        f"{better} passes more often" if better else "These runs do not"
    )


def test_among_many_agents_a_pair_has_to_differ_by_more():
    assert chance.among_many([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert [each.better for each in results_of(a="----", b="++++", c="++--").comparisons] == [
        None
    ] * 3


def test_an_error_is_in_no_rate_or_delay_but_is_billed():
    results = Results(agents=("a",), scenarios=("s",), repeats=3)
    for outcome, delays in (("passed", range(1, 21)), ("failed", [21]), ("error", [99])):
        costs = {"input_tokens": 10, "output_tokens": 1, "cost": 0.5}
        run = Run(agent="a", scenario="s", repeat=1, outcome=outcome, delays=(*delays,), **costs)
        results.runs.append(run)
    score = results.score("a", "s")
    assert (score.passed, score.failed, score.errors, score.pass_rate) == (1, 1, 1, 0.5)
    assert (score.median_delay, score.p95_delay) == (11, 20)
    assert (score.input_tokens, score.output_tokens, score.cost) == (30, 3, 1.5)


def test_what_was_not_measured_is_none_and_a_wrong_name_is_refused():
    results = results_of(a="!!")
    score = results.score()
    assert (score.pass_rate, score.interval, score.median_delay, score.cost) == (None,) * 4
    with pytest.raises(ConfigurationError, match="'b' is none of 'a'"):
        results.score("b")


@pytest.mark.parametrize(("runs", "passed"), [("++ ++", True), ("++ +!", False), ("++ +", False)])
def test_only_every_planned_run_passing_is_a_pass(runs, passed):
    assert results_of(a=runs).passed is passed


def test_a_test_can_ask_for_a_rate_in_each_scenario():
    results_of(a="+++- ++++").assert_passed(0.75)
    with pytest.raises(ConfigurationError, match="is a share"):
        results_of(a="+").assert_passed(80)
    with pytest.raises(AssertionError, match="s0, a: 2 of 4 runs passed\ns0, a, run 3: failed"):
        results_of(a="++-! ++++").assert_passed(0.75)


def test_results_are_read_back_whole_whatever_was_said(tmp_path):
    results, words = results_of(a="+-", b="!+"), "\x1b[2J \ud83d \u202e"
    finding = Finding("check", False, words, model_labelled=True)
    results.runs.append(
        Run(agent="a", scenario="s0", repeat=3, outcome="failed", findings=(finding,))
    )
    results.save(tmp_path)
    assert Results.load(tmp_path) == results
    assert json.loads((tmp_path / "results.json").read_text())["scores"]["b"]["errors"] == 1


def test_results_of_the_first_format_keep_opening():
    results = Results.load(Path(__file__).with_name("format-1"))
    assert (results.score("good").passed, results.score("bad").failed) == (1, 1)
    assert "12 Elm" in results.runs[1].findings[0].check and results.runs[1].recording


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "damaged"), ("[]", "damaged"), ('{"format": 1}', "damaged"), ('{"format": 2}', "newer")],
)
def test_another_file_of_that_name_is_refused(text, cause, tmp_path):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(ConfigurationError, match=cause):
        Results.load(tmp_path)


def test_a_models_words_cannot_drive_the_terminal_through_a_failed_test():
    results, words = results_of(a="+"), "\x1b[2J\u202e"
    findings = (Finding("judge", False, words),)
    results.runs[0] = replace(
        results.runs[0], outcome="failed", findings=findings, transcript=words
    )
    with pytest.raises(AssertionError) as failure:
        results.assert_passed()
    assert str(failure.value).count(r"\x1b[2J\u202e") == 2
