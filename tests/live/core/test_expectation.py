"""When a mere "yes" over a reply is an answer."""

import pytest

from antiphon.live.core.inputs import Ended, FunctionCall, Generated, ReplyAudio, ReplyText
from support.core import Sounding
from support.peer import hum

FILLER = "and so it went on for a time. " * 3


def hearing(text, seconds, *, whole=True, raw=False):
    bench = Sounding(raw=raw, ends_when_played=False)
    bench.core.send_text("Go on.")
    bench.feed(ReplyText(text, 1), ReplyAudio(hum(seconds), 1), *[Generated(1), Ended(1)] * whole)
    return bench


def expected_after(bench, *waits):
    return [bench.wait(seconds) or bench.core.answer_expected for seconds in waits]


@pytest.mark.parametrize("raw", [False, True])
def test_an_answer_is_expected_from_just_before_a_questions_end_until_soon_after(raw):
    bench = hearing(f"{FILLER}Do you follow? {FILLER}", 13, raw=raw)  # it ends at 7 s
    assert expected_after(bench, 5.5, 1, 2, 1) == [False, True, True, False]


@pytest.mark.parametrize(
    ("words", "asks"),
    [
        ("Tu me suis ?", True),
        ("わかりますか\uff1f", True),
        ("هل تفهم؟", True),
        ("Καταλαβαίνεις;", True),
        ("Καταλαβαίνεις\u037e", True),
        ("Հասկանու\u055eմ ես", True),
        ("ገባህ፧", True),
        ("Really‽", True),
        ("¿Sabes que", False),
        ("You follow;", False),
        ("You follow!", False),
    ],
)
def test_a_question_mark_of_any_script_counts(words, asks):
    bench = hearing(f"{words} {FILLER}", 7)
    assert expected_after(bench, 1.25) == [asks]


def test_a_question_that_was_cut_before_it_was_heard_does_not_count():
    bench = hearing(f"{FILLER}Do you follow?", 7)
    bench.wait(1)
    bench.core.send_text("Again.")
    bench.feed(ReplyText(FILLER, 2), ReplyAudio(hum(6), 2))
    assert expected_after(bench, 1) == [False]


def test_an_answer_is_expected_as_a_whole_reply_runs_out_and_after_it():
    assert expected_after(hearing(FILLER, 6), 4.75, 0.5, 2) == [False, True, True]


def test_a_reply_that_is_still_arriving_is_not_near_its_end():
    assert expected_after(hearing(FILLER, 6, whole=False), 5.5) == [False]


def test_a_reply_that_waits_for_a_tool_is_not_near_its_end():
    bench = hearing(FILLER, 6, whole=False)
    bench.feed(FunctionCall("c", "blocking", {}, 1), Generated(1), Ended(1))
    assert expected_after(bench, 5.5) == [False]


def test_an_answer_is_expected_while_an_approval_waits():
    bench = hearing(FILLER, 6)
    bench.tools.awaits_approval = True
    assert expected_after(bench, 1) == [True]
