from hypothesis import given
from hypothesis import strategies as st

from antiphon.server.local.clauses import MAX_CHARACTERS, Clauses
from antiphon.server.model import Call


def clauses(pieces):
    cutter = Clauses()
    return [*(clause for piece in pieces for clause in cutter.add(piece)), *cutter.flush()]


def test_the_first_clause_is_short_and_later_ones_are_longer():
    assert clauses("Long ago, far away, a dragon slept, and dreamt. It woke!") == [
        "Long ago,",
        " far away, a dragon slept,",
        " and dreamt.",
        " It woke!",
    ]


def test_numbers_and_titles_are_not_cut():
    assert clauses("Pay Dr. Lee 1,250.50 euros. Fine.") == [
        "Pay Dr. Lee",
        " 1,250.50 euros.",
        " Fine.",
    ]
    assert clauses("Go see Dr. Lee now.") == ["Go see Dr. Lee", " now."]


def test_a_long_opening_is_cut_early_and_each_piece_covers_the_making_of_the_next():
    text = "The keeper of the light climbed the long stairs and lit the great lamp for the boats."
    assert clauses(text) == [
        "The keeper of the light",
        " climbed the long stairs",
        " and lit the great lamp for the boats.",
    ]


def test_a_call_keeps_its_place():
    call = Call("weather", {})
    assert clauses(["One ", "moment", call, " "]) == ["One moment", call]


def test_quotes_are_dropped_only_around_a_whole_reply():
    assert clauses('"Hello. Come in."') == ["Hello.", " Come in."]
    assert clauses('Yes. Say "hi".') == ["Yes.", ' Say "hi".']


def test_text_without_spaces_is_still_cut():
    assert max(map(len, clauses(["x" * 2000]))) == MAX_CHARACTERS


@given(st.lists(st.sampled_from(["a", "and", " ", " ", "\n", ".", ",", "Mr.", "3"]), max_size=80))
def test_no_text_is_lost(pieces):
    assert "".join(clauses(pieces)) == "".join(pieces).strip()
