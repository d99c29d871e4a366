"""The plain view, and what passes between a conversation and any view."""

import io
import json
import threading

from antiphon.cli import conversation as conversation_module
from antiphon.cli.conversation import Conversation, Question
from antiphon.cli.terminal import printable
from antiphon.cli.views.json_lines import JsonView
from antiphon.cli.views.plain import PlainView
from antiphon.live import (
    Closed,
    Idle,
    Interrupted,
    ModelTranscript,
    PlaybackDucked,
    PlaybackPaused,
    PlaybackRestored,
    TranscriptWithdrawn,
    Turn,
    TurnCompleted,
    UserTranscript,
)
from antiphon.tools import ToolCall


def shown(*events):
    out = io.StringIO()
    view = PlainView(out)
    for event in (*events, Closed("closed", None, at=0)):
        view.show(event)
    return out.getvalue()


def pieces(kind, *texts):
    return [kind(text, at=0, turn_id=1) for text in texts]


def test_pieces_join_with_no_space_added():
    events = pieces(UserTranscript, " Go", "od mor", "ning") + pieces(ModelTranscript, "Hi")
    assert shown(*events) == "You    Good morning\nAgent  Hi\n"


def test_words_that_are_heard_again_do_not_join_the_first_ones():
    again = TranscriptWithdrawn("user", at=0, turn_id=1)
    text = shown(*pieces(UserTranscript, "Call Ada"), again, *pieces(UserTranscript, "Call Ava"))
    assert text == "You    Call Ada\n       Heard again:\nYou    Call Ava\n"


def test_a_cut_reply_says_how_much_was_heard():
    turn = Turn(id=1, text="One two three", played_text="One", interrupted=True)
    assert shown(TurnCompleted(turn, at=0)).strip() == "Interrupted after “One”"


GIVING_WAY = [
    *(PlaybackDucked(at=0), PlaybackRestored("noise", at=0.5)),
    *(PlaybackPaused(at=1), PlaybackRestored("backchannel", at=1.8)),
    *(PlaybackPaused(at=3), Interrupted("text", at=3.5, turn_id=1)),
    *(PlaybackDucked(at=4), PlaybackRestored("noise", at=4.5)),
]


def test_a_pause_says_its_verdict_and_a_cut_its_cause():
    turn = Turn(id=1, text="One two three", played_text="One", interrupted=True)
    assert [
        line.strip() for line in shown(*GIVING_WAY, TurnCompleted(turn, at=5)).splitlines()
    ] == [
        "Paused 0.8 s for a backchannel, and went on.",
        "Interrupted by a typed turn after “One”",
    ]


def test_json_has_the_verdict_and_the_cause():
    view = JsonView(out := io.StringIO())
    for event in GIVING_WAY[3:6]:
        view.show(event)
    restored, paused, cut = map(json.loads, out.getvalue().splitlines())
    assert restored["reason"] == "backchannel"
    assert (paused["type"], cut["cause"]) == ("playback_paused", "text")


def test_a_turn_with_no_reply_says_why():
    turn = Turn(id=1, outcome="rejected", reason="SAFETY")
    assert shown(TurnCompleted(turn, at=0)).strip() == "No reply (SAFETY)."


def test_a_terminal_gets_words_wrapped_under_their_start(monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "COLUMNS": "20", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    text = shown(*pieces(ModelTranscript, "one two", " three four"))
    assert text.endswith("one two\n       three four\n")


def test_nothing_that_a_terminal_obeys_is_printable():
    assert printable("a\x1b]0;b\x07\x9b\u202e\ud800\r\né") == r"a\x1b]0;b\x07\x9b\u202e\ud800  é"


def test_right_to_left_words_stay_readable_and_cannot_reorder_their_line():
    assert printable("\u202bصديق\u202c \u2067!\u200f\u2028\u202d") == "صديق !\u200f \\u202d"


def test_a_second_answer_or_one_that_comes_too_late_is_ignored():
    question = Question(ToolCall("1", "erase", {}))
    question.answer(False)
    question.answer(True)
    assert not question.open


def test_a_view_that_stops_reading_holds_nothing_up_and_is_told_what_it_missed(monkeypatch):
    monkeypatch.setattr(conversation_module, "MAX_BACKLOG", 3)
    conversation, finished = Conversation(), threading.Event()

    async def converse():
        for _ in range(10):
            conversation.on_event(Idle(at=0))
        conversation.on_event(Closed("closed", None, at=0))
        finished.set()

    with conversation.running(converse()):
        assert finished.wait(60)
        updates = list(conversation)
    assert [update.type for update in updates] == ["idle"] * 3 + ["problem", "closed"]
    assert "7 events" in updates[3].message
