import json
from contextlib import suppress

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from antiphon.audio import ClearBuffer, Mark
from antiphon.gateway import LineError, frames
from antiphon.gateway.carriers import CARRIERS
from antiphon.gateway.ordering import MOST_WAITING, Ordering
from antiphon.server.carrier.dialects import STREAMS
from support.phone import media, start

TWILIO, TELNYX = CARRIERS.values()


def test_only_twilio_is_told_which_stream():
    envelope = frames.parse(TWILIO, start()).envelope
    pieces = [b"\xff\x00", Mark("7"), ClearBuffer()]
    assert [json.loads(frames.encode(piece, envelope)) for piece in pieces] == [
        {"event": "media", "streamSid": "MZ1", "media": {"payload": "/wA="}},
        {"event": "mark", "streamSid": "MZ1", "mark": {"name": "7"}},
        {"event": "clear", "streamSid": "MZ1"},
    ]
    assert frames.parse(TELNYX, start()).envelope == {}


@pytest.mark.parametrize("encoding", ["PCMU", "audio/x-mulaw"])
def test_telnyx_may_name_its_codec_either_way_and_leave_parameters_out(encoding):
    format = {"encoding": encoding, "sample_rate": 8000, "channels": 1}
    frame = {"event": "start", "start": {"call_control_id": "v3:a", "media_format": format}}
    call = frames.parse(TELNYX, json.dumps(frame)).call
    assert (call.id, call.parameters, call.rejoins) == ("v3:a", {}, False)


@pytest.mark.parametrize(
    "format", [{"encoding": "L16"}, {"encoding": "PCMU", "sample_rate": 16000}, {"channels": 2}]
)
def test_sound_that_would_be_heard_as_noise_is_refused(format):
    frame = {"event": "start", "start": {"call_control_id": "a", "media_format": format}}
    with pytest.raises(LineError, match="must be PCMU"):
        frames.parse(TELNYX, json.dumps(frame))


@pytest.mark.parametrize(
    "frame",
    [
        '{"event": "connected", "protocol": "Call"}',
        '{"event": "something new"}',
        "{}",
        '{"event": "dtmf", "dtmf": {"digit": "w"}}',
        media(track="outbound"),
    ],
)
def test_what_is_not_known_or_not_the_callers_is_skipped(frame):
    assert frames.parse(TWILIO, frame) is None


@pytest.mark.parametrize(("written", "chunk"), [("12", 12), (12, 12), (None, None), ("x", None)])
def test_a_chunks_number_may_be_text(written, chunk):
    assert frames.parse(TELNYX, media(b"ab", chunk=written)) == (chunk, b"ab")


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("9" * 5000),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@st.composite
def damaged(draw, value):
    """The same, with one value anywhere in it replaced or left out."""
    if not (isinstance(value, dict) and value):
        return draw(ANYTHING)
    key = draw(st.sampled_from(sorted(value)))
    rest = {name: each for name, each in value.items() if name != key}
    return draw(st.just(rest) | (damaged(value[key]) | ANYTHING).map(lambda v: rest | {key: v}))


def real_frames(name):
    stream = STREAMS[name]("the-call")
    error = {"event": "error", "payload": {"code": 100003, "title": "malformed_frame"}}
    others = stream.media(b"abc"), stream.mark("1"), stream.key("5"), stream.stop(), error
    return [*stream.opening({"a": "b"}), *others]


@pytest.mark.parametrize("name", CARRIERS)
@settings(max_examples=600)
@given(st.data())
def test_any_frame_gives_a_sound_value_or_a_line_error(name, data):
    real = st.sampled_from(real_frames(name))
    frame = data.draw(real.flatmap(damaged).map(json.dumps) | st.binary() | st.text())
    with suppress(LineError):
        match frames.parse(CARRIERS[name], frame):
            case frames.Start(call, envelope):
                assert call.id.isprintable() and call.id
                assert all(type(each) is str for each in call.parameters.values())
                assert json.loads(frames.encode(Mark("1"), envelope))["event"] == "mark"
            case frames.Media(chunk, sound):
                assert type(chunk) in (int, type(None)) and type(sound) is bytes
            case frames.Key(key):
                assert len(key) == 1


def test_deep_nesting_is_only_malformed():
    with pytest.raises(LineError, match="not a JSON object"):
        frames.parse(TWILIO, "[" * 60_000)


def through(numbers):
    ordering = Ordering()
    passed = [sound for number in numbers for sound in ordering.add(number, number)]
    return passed, ordering


@pytest.mark.parametrize("first", [0, 1, 5000])
def test_chunks_in_order_do_not_wait(first):
    assert through(range(first, first + 3))[0] == [first, first + 1, first + 2]


@given(st.permutations(range(1, MOST_WAITING + 1)))
def test_near_chunks_are_put_back_whatever_their_order(numbers):
    assert through(numbers)[0] == sorted(numbers)


def test_a_lost_chunk_is_given_up_and_not_played_late():
    passed, ordering = through([1, *range(3, 4 + MOST_WAITING), 2])
    assert passed == [1, *range(3, 4 + MOST_WAITING)] and ordering.too_late == 1


@pytest.mark.parametrize("numbers", [[1] * 40, [*range(1, 21)] * 2])
def test_numbers_that_do_not_count_up_cost_only_a_few_chunks(numbers):
    assert len(through(numbers)[0]) == len(numbers) - MOST_WAITING


@given(st.lists(st.integers(-5, 60)))
def test_no_chunk_passes_twice_or_backwards_while_numbers_are_believed(numbers):
    passed, ordering = through(numbers)
    assume(ordering.too_late < MOST_WAITING)
    passed += ordering.give_up()
    assert passed == sorted(set(passed)) and not ordering.is_waiting
