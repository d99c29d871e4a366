"""The parser of the page's frames."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.gateway import LineError
from antiphon.gateway.frames import Key, Played, Stop
from antiphon.gateway.page.requests import LONGEST_TEXT, Mute, Sound, Start, Typed, parse

TICKET = "0f" * 32


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"type": "start"}, Start(None, False)),
        ({"type": "start", "ticket": None, "muted": True, "more": 1}, Start(None, True)),
        ({"type": "start", "ticket": TICKET}, Start(TICKET, False)),
        ({"type": "text", "text": "é" * LONGEST_TEXT}, Typed("é" * LONGEST_TEXT)),
        ({"type": "text", "text": " \x1c\n"}, None),
        ({"type": "mute", "muted": False}, Mute(False)),
        ({"type": "key", "key": "#"}, Key("#")),
        ({"type": "played", "name": "7"}, Played("7")),
        ({"type": "hang_up"}, Stop()),
        ({"type": "from_a_newer_page"}, None),
    ],
)
def test_a_frame_becomes_its_value(message, expected):
    request = parse(json.dumps(message))
    assert (type(request), request) == (type(expected), expected)


@pytest.mark.parametrize(
    "frame",
    [
        *(b"odd", "", "secret", '["secret"]', "{}", '{"type": ["secret"]}', "[" * 5000),
        '{"type": "start", "ticket": "secret"}',
        json.dumps({"type": "start", "ticket": TICKET + "\n"}),
        '{"type": "start", "muted": "secret"}',
        '{"type": "mute", "muted": 1}',
        '{"type": "key", "key": "secret"}',
        '{"type": "key", "key": ""}',
        '{"type": "played", "name": 7}',
        '{"type": "text"}',
        '{"type": "text", "text": "secret \\ud83d"}',
    ],
    ids=lambda frame: repr(frame)[:50],
)
def test_a_bad_frame_is_an_error_that_quotes_none_of_it(frame):
    with pytest.raises(LineError) as raised:
        parse(frame)
    assert raised.value.reason == "malformed" and "secret" not in str(raised.value)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
VALUES = st.sampled_from([TICKET, "5", "x" * (LONGEST_TEXT + 1)]) | st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=4
)
MESSAGES = st.fixed_dictionaries(
    {"type": st.sampled_from(["start", "text", "mute", "key", "played", "hang_up"]) | VALUES},
    optional=dict.fromkeys(["ticket", "muted", "text", "key", "name"], VALUES),
)


@settings(max_examples=500)
@given(st.binary() | st.text() | MESSAGES.map(json.dumps))
def test_any_frame_is_a_sound_value_or_a_line_error(frame):
    try:
        request = parse(frame)
    except LineError as error:
        assert error.reason in ("malformed", "too_large")
        return
    match request:
        case Sound(pcm):
            assert len(pcm) % 2 == 0
        case Typed(text):
            assert text.strip().encode() and len(text) <= LONGEST_TEXT
        case Start(ticket, muted):
            assert type(muted) is bool and (ticket is None or len(bytes.fromhex(ticket)) == 32)
        case Key(key):
            assert len(key) == 1
        case Mute(value) | Played(value):
            assert type(value) is (bool if type(request) is Mute else str)
        case _:
            assert request is None or type(request) is Stop
