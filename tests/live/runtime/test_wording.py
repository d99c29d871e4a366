"""What counts as the same words, and which of them the local voice may say."""

import pytest

from antiphon.live.runtime.local_voice import script_for
from antiphon.live.runtime.wording import wording


@pytest.mark.parametrize(
    ("text", "transcript"),
    [
        ("This call is recorded.", " this call,  is RECORDED"),
        ("We\u2019re on-line \u2014 now\u2026", "we're online now"),
        ("Press 1, then 2.", "Press one then two"),
        ("Call 555-1234.", "call 555 1234"),
        ("It is 1,000.50", "it is 1000.50."),
        ("It is \u22125", "it is -5"),
        ("Caf\u00e9 Straße", "cafe\u0301 STRASSE"),
        ("通话将被录音\uff0c请按\uff11。", "通话 将被 录音 请按1"),
    ],
)
def test_case_punctuation_and_spacing_make_no_difference(text, transcript):
    assert wording(text, None) == wording(transcript, None)


@pytest.mark.parametrize(
    ("text", "transcript"),
    [
        ("Take 1.5 mg", "Take 15 mg"),
        ("Take 1.5 mg", "Take 1 5 mg"),
        ("Take .5 mg", "Take 5 mg"),
        ("Take 1,5 mg", "Take 15 mg"),
        ("Take 1/2", "Take 12"),
        ("Take 1-2", "Take 12"),
        ("It is -5", "It is 5"),
        ("You have -$5", "You have $5"),
        ("It is 5\u00b2", "It is 52"),
        ("It is 5%", "It is 5"),
        ("It is $5", "It is €5"),
        ("Press #", "Press"),
        ("Do not go", "Do go"),
        ("Hello", "Sure! Hello"),
        ("काम", "कम"),
    ],
)
def test_whatever_changes_the_meaning_does(text, transcript):
    assert wording(text, None) != wording(transcript, None)


def test_a_comma_groups_thousands_only_in_english():
    assert wording("1,500", "en-GB") == wording("1500", "en-GB")
    assert wording("1,500", "de") != wording("1500", "de")


@pytest.mark.parametrize(
    ("text", "language", "script"),
    [
        ("Press # or *.", None, "Press # or *."),
        ("It\u2019s\nhere\u2026", "en_GB", "It's here..."),
        ("The café is open.", "en", "The café is open."),
        ("Pay $1, or £2,000.05.", None, "Pay 1 dollar, or 2,000 pounds and 5 pence."),
        ("It is €1.5 million.", None, "It is 1.5 million euros."),
        ("It is $1.25 million.", None, "It is 1.25 million dollars."),
        ("Call 1-800-555-0123.", None, "Call 1, 8 0 0, 5 5 5, 0 1 2 3."),
        ("Wait 5-10 days.", None, None),
        ("Take 1/2.", None, None),
        ("It is $5k.", None, None),
        ("It is $0.125.", None, None),
        ("Guten Tag.", "de-DE", None),
        ("Ça va très bien.", None, None),
        ("Hello, 世界.", "en", None),
        ("Say [[h@loU]].", None, None),
        ("x < 5", None, None),
        ("on and " * 100, None, None),
    ],
)
def test_the_local_voice_gets_only_what_it_reads_as_written(text, language, script):
    assert script_for(text, language) == script
