"""A budget for a period counts what was billed in it, however many turns that took."""

import random

import pytest

from antiphon.live import Agent, ConfigurationError, Tokens, Turn, Usage
from antiphon.live.core.budget import counted, require_budget, with_bill
from antiphon.live.core.inputs import Billed, Ended, Generated, ReplyText
from antiphon.live.memory import MAX_TURNS, Memory
from support.core import Bench

HOUR = 3600
NOW = 1_800_000_000


def hourly(budget):
    return Agent(turn_detection="manual", token_budget=budget, budget_period=HOUR)


def spend(bench, tokens):
    reply = bench.core.send_text("Hi")
    bill = Billed(Tokens(output_tokens=tokens), reply)
    bench.feed(ReplyText("Fine.", reply), Generated(reply), bill, Ended(reply))


def test_each_period_has_its_own_budget_and_its_own_warning():
    bench = Bench(hourly(1000))
    for period in range(1, 4):
        for tokens in (700, 100, 100):
            spend(bench, tokens)
        assert len(bench.of("problem")) == period and not bench.core.ended
        bench.clock.seconds += HOUR
    assert bench.of("problem")[-1].message.startswith("800 tokens are used in the last 60 minutes.")
    spend(bench, 1000)
    assert bench.core.outcome == "token_budget"


def test_turns_that_have_left_memory_and_side_connections_count():
    turns = MAX_TURNS + 50
    bench = Bench(hourly(turns + 500))
    bench.core.spent(Tokens(input_tokens=500), bench.core.plans.current)
    for _ in range(turns):
        assert not bench.core.ended
        bench.clock.seconds += 1
        spend(bench, 1)
    assert bench.core.outcome == "token_budget" and len(bench.turns) == MAX_TURNS


@pytest.mark.parametrize("period", [HOUR, None], ids=["set all along", "set later"])
def test_the_record_stays_short_and_errs_only_a_little_and_on_the_safe_side(period):
    rng, now, bills, times = random.Random(1), NOW, (), []
    for _ in range(2000):
        times.append(now := now + rng.choice((0, 0.1, 5, 20)))
        bills = with_bill(bills, 1, now, period)
    assert len(bills) < (250 if period else 100)
    for later in range(0, HOUR // 2, 97):
        exact = sum(at > now + later - HOUR for at in times)
        slack = HOUR * (0.01 if period else 0.25)
        most = sum(at > now + later - HOUR - slack for at in times)
        assert exact <= counted(hourly(1), Usage(bills=bills), now + later) <= most


def test_a_store_from_before_bills_were_kept_goes_by_its_turns():
    turns = [
        Turn(completed_at=NOW - ago, usage=Tokens(input_tokens=400)) for ago in (4000, 600, 60)
    ]
    memory = Memory(turns=tuple(turns), usage=Usage(input_tokens=9000))
    require_budget(hourly(801), memory, NOW)
    with pytest.raises(ConfigurationError, match=r"used 800 tokens.*room in 50 minutes"):
        require_budget(hourly(800), memory, NOW)
    with pytest.raises(ConfigurationError, match="room in 59 minutes"):
        require_budget(hourly(400), memory, NOW)
