import pytest

from antiphon.vad import ENGLISH, ClientDetection, Words
from antiphon.vad.words import ends_with, has_any, has_only, words_for


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Mmm-hmmm!", True),
        ("Uh-huh. Uh-huh.", True),
        ("Oh, I see. That\u2019s right.", True),
        ("Hahaha", True),
        ("Yeah, but why?", False),
        ("I", False),
        ("See, right there", False),
        ("Huh?", False),
    ],
)
def test_a_backchannel_has_nothing_else_in_it(text, expected):
    assert has_only(text, ENGLISH.backchannels) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Yeah, NOOO.", True),
        ("okay hold on", True),
        ("Uh-uh.", True),
        ("I know", False),
        ("hold it on", False),
    ],
)
def test_a_command_counts_anywhere_but_inside_a_word(text, expected):
    assert has_any(text, ENGLISH.commands) == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("My number is, um...", True), ("I went to", True), ("Me too.", False)]
)
def test_only_the_last_word_makes_a_sentence_unfinished(text, expected):
    assert ends_with(text, ENGLISH.unfinished) == expected


@pytest.mark.parametrize(
    ("text", "entry", "other"), [("はいはい。", "はい", "いいえ"), ("हाँ, हाँ", "हाँ", "हो")]
)
def test_any_script_will_do(text, entry, other):
    assert has_only(text, [entry]) and not has_only(other, [entry])


def test_a_word_is_found_in_a_script_without_spaces():
    assert has_any("嗯别说了", ["别说"]) and ends_with("我想要那个", ["那个"])


@pytest.mark.parametrize(("code", "own"), [("nb-NO", "no"), ("cmn-CN", "zh"), ("zh-Hans", "cmn")])
def test_two_codes_of_one_language_are_one(code, own):
    assert words_for(code, [Words(language=own)]).language == own


def test_an_empty_entry_matches_nothing():
    assert not (has_any("", ["", "?"]) or ends_with("Hello.", [""]) or has_only("Hello.", [""]))


def test_an_applications_english_replaces_ours():
    own = Words(language="en-AU", backchannels={"ta"})
    assert words_for(None, ClientDetection(words=[own]).words) is own


@pytest.mark.parametrize("fields", [{"language": ""}, {"commands": "stop"}, {"unfinished": [1]}])
def test_a_bad_list_is_refused_by_name(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Words(**{"language": "de"} | fields)
