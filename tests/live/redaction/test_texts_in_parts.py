import re
import subprocess
import sys
from itertools import pairwise

import pytest

from antiphon.live import LiveError, Turn, events
from antiphon.live.redaction import Redaction, texts
from antiphon.live.redaction.alignment import Alignment
from antiphon.live.serial import to_json
from support.redacted import CARD, NUMBER, OTHER, no_cards


def redaction(redact=no_cards):
    return Redaction(redact, pytest.fail)


@pytest.mark.parametrize("mask", ["[card]", "", "a card number", "**** **** **** ****"])
@pytest.mark.parametrize("text", [f"Is {CARD} or {OTHER} yours?", CARD, f"卡号是{CARD}。"])
def test_wherever_a_reply_is_cut_what_was_heard_begins_its_redacted_text(text, mask):
    def redact(text):
        return re.sub(r"\d{4}( \d{4}){3}", mask, text)

    for end in range(len(text) + 1):
        safe = redaction(redact).turn(Turn(text=text, played_text=text[:end]))
        assert safe.text == redact(text) and safe.text.startswith(safe.played_text)
        if not re.search(r"\d", text[:end]):
            assert safe.played_text == text[:end]
    aligned = Alignment(text, redact(text))
    assert "".join(aligned.piece(*each) for each in pairwise(range(len(text) + 1))) == redact(text)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("It is 4929 83", "It is [withheld]"),
        ("It is 4929-8316-", "It is [withheld]-"),
        ("Pay to DE89 3704", "Pay to [withheld]"),
        ("It is four nine, two", "It is [withheld]"),
        ("Write to ada@exa", "Write to [withheld]"),
        ("The word is Swordf", "The word is [withheld]"),
        ("It costs 25.", "It costs 25."),
        ("Take this one", "Take this one"),
    ],
)
def test_a_text_that_breaks_off_loses_what_could_begin_a_secret(text, kept):
    hiding = redaction(lambda text: text.replace("swordfish", "*"))
    hiding.text("Remember swordfish.")
    assert hiding.text(text) == text
    assert hiding.text(text, cut=True) == kept
    assert hiding.text(f"Assistant: {text}\nUser: Stop.") == f"Assistant: {kept}\nUser: Stop."


@pytest.mark.parametrize("gap", range(12))
def test_half_a_secret_is_known_again_whatever_stands_before_it(gap):
    hiding, text = redaction(), f"Here. {'a' * gap} {CARD[:9]} "
    assert hiding.text(text, cut=True) == hiding.text(text) == text.replace(CARD[:9], "[withheld]")


def test_neighbours_change_nothing_unless_they_complete_a_secret():
    for redact in (str.upper, no_cards, lambda text: "gone"):
        assert redaction(redact).text("Room 12.", before=CARD, after="Bye") == redact("Room 12.")
    pin = redaction(lambda text: re.sub(r"(?<=PIN is )\d+", "#", text))
    assert pin.text("1234, I think.", before="My PIN is") == "#, I think."


def test_data_is_redacted_at_any_depth_in_keys_and_in_numbers():
    data = {CARD: [NUMBER, float(NUMBER), 12, 0.5, True, None], OTHER: {"json": f'"a\\n{CARD}"'}}
    assert redaction().data(data) == {
        "[card]": ["[card]", "[card]", 12, 0.5, True, None],
        "[card] (2)": {"json": '"a\n[card]"'},
    }


def test_an_event_keeps_its_names_and_loses_its_exception():
    hiding = redaction(str.upper)
    tripped = events.GuardTripped("cards", "reply", "words", "refused", ValueError(CARD), at=1)
    assert hiding.of(tripped) == events.GuardTripped("cards", "reply", "WORDS", "REFUSED", at=1)
    assert hiding.of(tripped).exception is None
    assert to_json(hiding.of(events.Closed("error", LiveError("why"), at=1)))["error"] == "WHY"


def test_what_is_remembered_of_secrets_is_bounded(monkeypatch):
    monkeypatch.setattr(texts, "MAX_PARTS", 5)
    monkeypatch.setattr(texts, "MAX_SECRETS", 5)
    hiding = redaction()
    for number in range(20):
        hiding.text(f"{NUMBER + number}, or {1000 + number}", cut=True)
    assert len(hiding._parts) == len(hiding._secrets) == 5


def test_none_of_it_is_loaded_without_a_redact():
    script = "import sys, antiphon.live.store.journal, antiphon.live.recording; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "antiphon.live.store.journal" in loaded
    assert not re.search(r"live\.redaction|\.redacted|tools\.seal", loaded)
