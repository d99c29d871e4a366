from dataclasses import replace
from datetime import datetime

import pytest

from antiphon.live import Turn, Window
from antiphon.live.core.history import History
from antiphon.live.core.tokens import estimate_tokens
from antiphon.live.memory import Memory
from antiphon.tools.call import CallStatus, ToolCall


def at(day, hour=12, minute=0):
    return datetime(2027, 1, day, hour, minute).timestamp()


def said(id, when):
    return Turn(id=id, user_text=f"Question {id}.", played_text="Fine.", started_at=when)


def told(memory, given=(), budget=10_000):
    history = History(memory, given, lambda: at(15))
    return "\n".join(line.text for line in history.told_from(0, memory.turns, budget).lines)


@pytest.mark.parametrize(("reason", "kept"), [("MALFORMED_FUNCTION_CALL", True), ("SAFETY", False)])
def test_words_that_were_heard_before_a_malformed_call_are_still_told(reason, kept):
    turn = Turn(id=1, user_text="Well?", played_text="It is sent.", outcome="rejected")
    assert ("It is sent." in told(Memory(turns=(replace(turn, reason=reason),)))) == kept


@pytest.mark.parametrize(
    ("status", "last_reset", "retold"),
    [(CallStatus.UNKNOWN, 0, True), (CallStatus.UNKNOWN, 2, False), (CallStatus.FAILED, 0, False)],
)
def test_a_call_that_outlasted_its_summary_and_then_its_process_is_told(status, last_reset, retold):
    turn = Turn(id=1, tool_calls=(ToolCall("c1", "watch", {}, status=status),))
    window = Window(number=1, summary="We talked.", first_turn=2)
    memory = Memory(turns=(turn,), window=window, last_reset=last_reset)
    assert ("watch with {} was cut off" in told(memory)) == retold


def test_each_change_of_the_local_date_is_marked():
    times = at(13), at(14, 0, 1), at(14, 23, 59), at(15, 0, 1)
    turns = tuple(said(id, when) for id, when in enumerate(times, 1))
    assert told(Memory(turns=turns)).replace("\nFine.", "").splitlines() == [
        *("[What follows is from Wednesday, 2027-01-13.]", "Question 1."),
        *("[What follows is from Thursday, 2027-01-14.]", "Question 2.", "Question 3."),
        *("[What follows is from today, Friday, 2027-01-15.]", "Question 4."),
    ]


@pytest.mark.parametrize("when", [at(15, 0, 1), 0.0, 1e300], ids=["today", "none", "damaged"])
def test_turns_of_today_or_of_no_known_day_have_no_date(when):
    assert told(Memory(turns=(said(1, when),))) == "Question 1.\nFine."


def test_turns_that_were_given_or_have_left_memory_keep_their_date():
    history = History(Memory(), [said(9, at(13))], lambda: at(15))
    assert "Wednesday" in history.given
    history.retire(said(1, at(14)))
    lines = [line.text for line in history.told_from(0, (), 10_000).lines]
    assert "Wednesday" in lines[0] and "Thursday" in lines[3] and "today" in lines[-1]


@pytest.mark.parametrize("budget", range(200, 380, 15))
def test_a_day_whose_first_turns_do_not_fit_keeps_its_date(budget):
    turns = tuple(said(id, at(13 if id < 50 else 14)) for id in range(1, 90))
    left_out, date, *rest = lines = told(Memory(turns=turns), budget=budget).splitlines()
    assert "left out" in left_out and sum(map(estimate_tokens, lines)) <= budget
    assert ("Wednesday" if any("Thursday" in line for line in rest) else "Thursday") in date
