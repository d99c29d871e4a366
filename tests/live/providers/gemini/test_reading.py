import json
import random

import pytest

from antiphon.live import Source, Tokens
from antiphon.live.core import inputs
from antiphon.live.core.inputs import Cause
from antiphon.live.providers.gemini import decode as messages
from antiphon.live.providers.gemini.closes import classify
from antiphon.live.providers.gemini.decode import UnreadableFrame, decode
from antiphon.server.clock import on_virtual_time
from support.peer import COMPLETE, GENERATED, audio, talking, words

EVERYTHING = {
    "serverContent": {
        "modelTurn": {
            "parts": [
                {"text": "hmm", "thought": True},
                {"executableCode": {"code": "print()"}},
                {"inlineData": {"mimeType": "image/png", "data": "AAAA"}},
                {"inlineData": {"mimeType": "audio/pcm", "data": "AQI="}, "novelty": 1},
            ]
        },
        "inputTranscription": {"text": "in"},
        "outputTranscription": {"text": "out"},
        "groundingMetadata": {"groundingChunks": [{"web": {"uri": "u", "title": "t"}}]},
        "generationComplete": True,
        "turnComplete": True,
        "interactionStatus": "SOMETHING_NEW",
    },
    "toolCall": {"functionCalls": [{"name": "f"}]},
    "toolCallCancellation": {"ids": ["a"]},
    "voiceActivity": {"type": "ACTIVITY_END", "audioOffset": "1.880s"},
    "usageMetadata": {"promptTokenCount": 7, "promptTokensDetails": [{"modality": "SMELL"}]},
    "sessionResumptionUpdate": {
        "newHandle": "H",
        "resumable": True,
        "lastConsumedClientMessageIndex": "3",
    },
    "goAway": {"timeLeft": "50s"},
}


@pytest.mark.parametrize("as_frame", [str, str.encode])
def test_everything_known_in_a_frame_is_read_in_the_order_to_act_on(as_frame):
    tokens = Tokens(input_tokens=7, input_by_modality={"smell": 0})
    assert decode(as_frame(json.dumps(EVERYTHING))) == [
        inputs.SpeechOver(1.88),
        inputs.UserText("in"),
        inputs.ReplyText("out"),
        inputs.ReplyAudio(b"\x01\x02"),
        inputs.FunctionCall(None, "f", {}),
        inputs.CallsCancelled(("a",)),
        inputs.Sources((Source("t", "u"),)),
        inputs.Generated(),
        messages.TurnComplete(tokens=tokens),
        messages.Resumption("H", 3),
        messages.GoAway(50),
    ]


def test_some_empty_messages_mean_nothing_and_some_mean_much():
    assert (
        decode('{"serverContent": {"outputTranscription": {}}, "voiceActivity": {"type": "X"}}')
        == []
    )
    assert decode('{"setupComplete": {}}') == [inputs.Ready()]
    assert decode('{"sessionResumptionUpdate": {}}') == [messages.Resumption(None)]


def test_any_frame_gives_messages_or_our_own_error():
    rng = random.Random(0)
    junk = [None, True, -1, 1e308, 10**30, "", "é²", "9" * 5000, [], [[]], [None], {}, {"": {}}]

    def mutated(value):
        if rng.random() < 0.08:
            return rng.choice(junk)
        if isinstance(value, dict):
            return {key: mutated(item) for key, item in value.items()}
        return [mutated(item) for item in value] if isinstance(value, list) else value

    outcomes = set()
    for _ in range(3000):
        frame = bytearray(json.dumps(mutated(EVERYTHING)).encode())
        if rng.random() < 0.3:
            frame[rng.randrange(len(frame))] = rng.randrange(256)
        try:
            outcomes |= {type(message) for message in decode(bytes(frame))}
        except UnreadableFrame:
            outcomes.add(UnreadableFrame)
    assert {UnreadableFrame, inputs.Trouble, inputs.ReplyAudio} <= outcomes
    with pytest.raises(UnreadableFrame):
        decode(b'{"a":' * 100_000)


@pytest.mark.parametrize(
    ("code", "reason", "cause"),
    [
        (1000, "", Cause.DROPPED),
        (1006, "", Cause.DROPPED),
        (1007, "API key not valid", Cause.DENIED),
        (1007, "Thinking level must be specified", Cause.REFUSED),
        (1007, "Precondition check failed.", Cause.BAD_INPUT),
        (1007, "Something new", Cause.REFUSED),
        (1008, "BidiGenerateContent session not found or expired", Cause.STALE_CHECKPOINT),
        (1008, "models/x is not found for API version v1beta", Cause.REFUSED),
        (1008, "... failed to close the connection after receiving a GoAway", Cause.DROPPED),
        (1008, "The operation was aborted.", Cause.IDLE),
        (1011, "Deadline expired before operation could complete.", Cause.DROPPED),
        (1011, "Resource has been exhausted", Cause.RATE_LIMIT),
        (1011, "You exceeded your current quota", Cause.QUOTA),
        (1011, "new_session_expire_time deadline exceeded", Cause.EXPIRED),
    ],
)  # fmt: skip
def test_a_close_is_classified_by_its_reason_and_then_its_code(code, reason, cause):
    assert classify(code, reason).cause is cause


def test_any_close_has_a_meaning():
    rng = random.Random(0)
    for _ in range(1000):
        reason = rng.randbytes(rng.randrange(124)).decode(errors="replace")
        code = rng.randrange(1000, 5000)
        assert classify(code, reason) == classify(code, "")


@pytest.mark.parametrize("token", ["<ctrl46>", "<unused7>"])
@on_virtual_time
async def test_a_control_token_is_taken_out_wherever_it_is_split(token):
    async with talking() as peer:
        for cut in range(1, len(token)):
            await peer.type("Hi")
            pieces = words(f"Hello{token[:cut]}"), words(f"{token[cut:]} there.")
            await peer.send(*pieces, audio(), GENERATED, COMPLETE)
        assert [turn.text for turn in peer.turns] == ["Hello there."] * (len(token) - 1)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("data", ["AQIDBA==", "AQID", "", "A/8=", "not base64", 'AQI="}'])
@pytest.mark.parametrize("beside", [{}, {"turnComplete": True}])
@pytest.mark.parametrize("role", [{}, {"role": "model"}])
def test_a_frame_of_audio_alone_reads_the_same_unparsed(role, beside, data, indent):
    """Only bytes take the short way."""
    parts = {"parts": [{"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": data}}]}
    for turn in role | parts, parts | role:
        frame = json.dumps({"serverContent": {"modelTurn": turn, **beside}}, indent=indent)
        for spelling in frame, frame.replace("A/8", r"A\/8"):
            assert decode(spelling.encode()) == decode(spelling)
        with pytest.raises(UnreadableFrame):
            decode(frame.encode()[:-1])
        usual = not beside and data in ("AQIDBA==", "A/8=")
        assert bool(messages._audio_alone(frame.encode())) == usual
