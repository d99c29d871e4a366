"""How much of a guarded reply is let out, on real speech and the real service's traffic."""

import base64
import json

import pytest

from antiphon.live.core.screening import Screening
from antiphon.live.core.writing_systems import last_sentence_end
from support.speech import WORDS, reply_pcm

SECOND = 48_000


@pytest.mark.parametrize(
    ("ended", "rest"),
    [
        ("", "Your card is 4111"),
        ("", "Your card is 4111."),
        ("", "It is 4111. 1111. 11"),
        ("", "Write to ada.love"),
        ("", "It costs 3.5"),
        ("It costs 35. ", "And"),
        ("Hello.", ""),
        ('She said "go!" ', "Then"),
        ("Well... ", "it"),
        ("¿Qué tal? ", "Bien"),
        ("你好。", "卡号是"),
        ("नमस्ते। ", "आप"),
    ],
)
def test_text_is_checked_up_to_the_end_of_a_sentence(ended, rest):
    assert last_sentence_end(ended + rest) == len(ended)


def test_a_wait_falls_in_a_pause_within_the_sentence_that_has_passed():
    screening, pcm = Screening(words_trail=True), reply_pcm()
    screening.add_audio(pcm)
    screening.add_text(WORDS["reply"].partition(" noon")[0], 0)
    screening.let_pass(screening.to_check(0))
    let_out = screening.take_sound(0, queued=0)
    assert screening.take_text().endswith("from the west. ")
    assert 70 / 30 < len(let_out) / SECOND < 70 / 30 + 0.5  # 70 letters, which take 4 s
    assert max(memoryview(let_out[-960:]).cast("h")) < 600


@pytest.mark.parametrize("name", ["3.1_google-search", "3.1_video-frame", "3.1_audio-turn"])
def test_a_real_reply_gets_no_further_than_its_words_and_in_the_end_is_whole(test_data, name):
    lines = (test_data / f"protocol/recordings/gemini-{name}.jsonl").read_text().splitlines()
    screening, sound, let_out, reached = Screening(words_trail=True), b"", b"", []
    begins = {}
    """Where the sound of each piece of text begins, by its first character."""
    for content in (json.loads(line)["message"].get("serverContent", {}) for line in lines):
        if text := content.get("outputTranscription", {}).get("text"):
            begins[len(screening.text)] = len(sound)
            screening.add_text(text, 0)
        for part in content.get("modelTurn", {}).get("parts", ()):
            screening.add_audio(pcm := base64.b64decode(part["inlineData"]["data"]))
            sound += pcm
        screening.let_pass(screening.to_check(0) or screening.text[: screening.passed])
        let_out += screening.take_sound(0, queued=0)
        reached.append((screening.passed, len(let_out)))
    for passed, size in reached:
        assert size <= min((at for first, at in begins.items() if first >= passed), default=size)
    screening.end_audio(0, whole=True)
    assert not screening.lacks_words(1)
    screening.let_pass(screening.to_check(1) or screening.text)
    assert let_out + screening.take_sound(1, queued=0) == sound and len(sound) > 2 * SECOND
