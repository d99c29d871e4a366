"""Faults in combination, over real sockets with a delay on them, on the virtual clock.

The run is many short conversations, which `support.chaos` holds and judges. In them `kill -9` is
an in-process stand-in, which `support/chaos/application.py` describes.

ANTIPHON_CHAOS_FAULTS sets the length of the run, and ANTIPHON_CHAOS_SEED its seed. A failure names
a conversation such as 1.37. With that as the seed it runs alone, and `-s` shows its whole trace.
Run 1 is followed by run 1d, half as long, in which the application also directs the call.
"""

import os
import re
from collections import Counter, defaultdict

import pytest

from support.chaos.checks import PROMISES
from support.chaos.conversation import FAULTS_EACH, converse
from support.chaos.faults import CUES, DIRECTED_CUES, DIRECTIONS, FAULTS, MOVES, QUIRKS
from support.chaos.setting import MATRIX

LENGTH = int(os.environ.get("ANTIPHON_CHAOS_FAULTS", "880"))
SEED = os.environ.get("ANTIPHON_CHAOS_SEED", "1")
ALONE = "." in SEED
LINES_SHOWN = 80

pytestmark = pytest.mark.timeout(120 + LENGTH // 3)


class Run:
    def __init__(self):
        self.happened = Counter()
        self._seeds = defaultdict(lambda: defaultdict(list))
        self._example = {}

    def add(self, report):
        self.happened += report.happened
        for promise, how, line in report.breaches:
            seeds = self._seeds[promise][re.sub(r"\d+", "#", how)]
            if report.seed not in seeds:
                seeds.append(report.seed)
            self._example.setdefault(promise, report.story(until=line, lines=LINES_SHOWN))

    def keeps(self, promise):
        kinds = [
            f"{how}: in {len(seeds)} conversations, such as {', '.join(seeds[:5])}"
            for how, seeds in self._seeds[promise].items()
        ]
        if kinds:
            pytest.fail("\n".join([*kinds, "", self._example[promise]]), pytrace=False)


@pytest.mark.parametrize("name", ["1", "1d"], ids=["plain", "directed"])
def test_one_conversation_of_each_kind_keeps_every_promise(name):
    run = Run()
    for number in range(len(MATRIX)):
        run.add(converse(f"{name}.{number}", FAULTS_EACH // 2))
    for promise in PROMISES:
        run.keeps(promise)


@pytest.fixture(scope="module")
def run():
    run = Run()
    count = -(-LENGTH // FAULTS_EACH)
    seeds = [f"{SEED}.{n}" for n in range(count)] + [f"{SEED}d.{n}" for n in range(count // 2)]
    for seed in [SEED] if ALONE else seeds:
        run.add(report := converse(seed))
        if ALONE:
            print(report.story())
    return run


@pytest.mark.long
def test_each_side_effect_runs_at_most_once_and_the_model_is_told(run):
    run.keeps("effects")


@pytest.mark.long
def test_the_model_has_every_turn_pin_note_and_result(run):
    run.keeps("memory")


@pytest.mark.long
def test_no_secret_is_sent_stored_recorded_exported_or_logged(run):
    run.keeps("secrets")


@pytest.mark.long
def test_no_input_is_lost_or_answered_twice_and_the_events_add_up(run):
    run.keeps("turns")


@pytest.mark.long
def test_a_prompt_is_answered_once_and_protected_words_are_heard_whole(run):
    run.keeps("directions")


@pytest.mark.long
def test_the_agent_that_speaks_is_the_one_that_is_named(run):
    run.keeps("agents")


@pytest.mark.long
def test_what_a_guard_stops_is_not_heard_kept_or_acted_on(run):
    run.keeps("guards")


@pytest.mark.long
@pytest.mark.skipif(ALONE or LENGTH < 880, reason="the run is too short to meet everything")
def test_the_run_meets_everything_that_it_is_meant_to(run):
    outcomes = ["toolCallCancellation", "stalled", "turn_stored", "summary_failed"]
    outcomes += ["conversation.item.truncated", "continued on the other protocol"]
    outcomes += [f"{a} to {b}" for a in ("gemini", "openai") for b in ("gemini", "openai")]
    outcomes += ["a prompt is answered", "a tool prompts", "a tool says", "exact words are cut"]
    outcomes += ["talk over protected words", "a guard stops the reply", "a guard stops the user"]
    outcomes += ["a hand-off alone", "a hand-off beside other calls", "hand_off_failed"]
    outcomes += ["handed off by the application", "hand-off declined", "hand-off refused"]
    outcomes += ["continued with another agent"]
    meant = [*FAULTS, *QUIRKS, *MOVES, *DIRECTIONS, *CUES, *DIRECTED_CUES, *outcomes]
    assert [name for name in meant if not run.happened[name]] == []
    assert run.happened["reconnected"] > LENGTH / 4
