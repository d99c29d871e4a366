from hypothesis import given
from hypothesis import strategies as st

from antiphon.server.local.clauses import MAX_CHARACTERS, in_clauses
from antiphon.server.model import Call


async def clauses(pieces):
    async def stream():
        for piece in pieces:
            yield piece

    return [clause async for clause in in_clauses(stream())]


async def test_the_first_clause_is_short_and_later_ones_are_longer():
    assert await clauses("Long ago, far away, a dragon slept, and dreamt. It woke!") == [
        "Long ago,",
        " far away, a dragon slept,",
        " and dreamt.",
        " It woke!",
    ]


async def test_numbers_and_titles_are_not_cut():
    assert await clauses("Pay Dr. Lee 1,250.50 euros. Fine.") == [
        "Pay Dr. Lee",
        " 1,250.50 euros.",
        " Fine.",
    ]
    assert await clauses("Go see Dr. Lee now.") == ["Go see Dr. Lee", " now."]


async def test_a_long_opening_is_cut_early_and_each_piece_covers_the_making_of_the_next():
    text = "The keeper of the light climbed the long stairs and lit the great lamp for the boats."
    assert await clauses(text) == [
        "The keeper of the light",
        " climbed the long stairs",
        " and lit the great lamp for the boats.",
    ]


async def test_a_call_keeps_its_place():
    call = Call("weather", {})
    assert await clauses(["One ", "moment", call, " "]) == ["One moment", call]


async def test_text_without_spaces_is_still_cut():
    assert max(map(len, await clauses(["x" * 2000]))) == MAX_CHARACTERS


@given(st.lists(st.sampled_from(["a", "and", " ", " ", "\n", ".", ",", "Mr.", "3"]), max_size=80))
async def test_no_text_is_lost(pieces):
    assert "".join(await clauses(pieces)) == "".join(pieces).strip()
