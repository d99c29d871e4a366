"""Whole characters, in their own direction."""

import pytest

from antiphon.cli.characters import shortened
from antiphon.cli.report import heard
from antiphon.cli.views import wording
from antiphon.live import Turn
from support.recorded import write_recording

WHOLE = ["👨\u200d👩\u200d👧", "👍🏽", "🇩🇪", "e\u0301", "1\ufe0f\u20e3", "कि"]


@pytest.mark.parametrize("character", WHOLE, ids=ascii)
def test_no_cut_falls_inside_a_character(character):
    text = character * 6
    for length in range(1, len(text)):
        assert shortened(text, length).replace(character, "") == "…"
        turn = Turn(text=text, played_text=text[:length], interrupted=True)
        [(said, unheard)] = heard.divide(turn, [text], was_cut=True)
        assert said + unheard == text and said.replace(character, "") == ""


def test_direction_marks_are_obeyed_and_overrides_are_shown(tmp_path, read):
    marked = "\u202bصديق\u202c \u2067!\u2069\u200f"
    user, tool, *_ = read(write_recording(tmp_path, words=f"{marked}\u202e\u200b")).lines
    assert user == f"User {marked}\\u202e\u200b"
    assert tool.startswith(f'Tool weather(city="{marked}\\u202e\\u200b")')


@pytest.mark.parametrize("character", WHOLE, ids=ascii)
def test_nor_does_a_terminals(character):
    assert wording.speaker(character * 20, "").replace(character, "") == "…"
