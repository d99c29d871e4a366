import pytest

from antiphon.vad import ENGLISH, ClientDetection, ManualDetection, ServerDetection


@pytest.mark.parametrize(
    ("settings", "name", "value"),
    [
        (ClientDetection, "silence", 0.4),
        (ClientDetection, "silence", float("nan")),
        (ClientDetection, "silence", "1"),
        (ClientDetection, "max_utterance", float("inf")),
        (ClientDetection, "detector", "silero"),
        (ClientDetection, "unfinished_silence", 0),
        (ClientDetection, "models", "off"),
        (ClientDetection, "words", ENGLISH),
        (ClientDetection, "words", ["stop"]),
        (ServerDetection, "prefix_padding", -1),
        (ServerDetection, "end_sensitivity", "HIGH"),
        (ManualDetection, "max_utterance", 0),
    ],
)
def test_a_bad_setting_is_refused_by_name(settings, name, value):
    with pytest.raises(ValueError, match=name):
        settings(**{name: value})
