import json
from dataclasses import replace

from antiphon.live import LiveError, Phase, events
from antiphon.live.serial import to_json
from support.stored import CALL, SETTINGS, TURN, USAGE


def test_an_event_has_its_type_its_time_and_phases_by_name():
    event = events.PhaseChanged(Phase.ACTIVE, Phase.SETUP_SENT, at=1.23456789, turn_id=2)
    assert json.dumps(to_json(event)) == (
        '{"type": "phase_changed", "at": 1.2346, "turn_id": 2,'
        ' "phase": "Active", "previous": "SetupSent"}'
    )


def test_turns_and_usage_carry_their_derived_figures():
    turn = to_json(TURN)
    assert turn["usage"]["total_tokens"] == 165
    assert round(turn["timing"]["delay"], 2) == 0.84
    assert turn["tool_calls"][0]["status"] == "timed_out"
    assert to_json(USAGE)["context_share"] == 0.16


def test_audio_handles_and_exceptions_stay_out():
    audio = to_json(events.ModelAudio(bytes(4800), at=0))
    assert audio == {"type": "model_audio", "at": 0, "turn_id": None, "seconds": 0.1}
    assert "secret" not in str(to_json(events.HandleUpdated("secret", SETTINGS, at=0)))
    assert "secret" not in str(to_json(replace(CALL, exception=ValueError("secret"))))
    assert to_json(events.Closed("error", OSError("A secret."), at=0))["error"] == "OSError"
    assert to_json(events.Closed("error", LiveError("No route."), at=0))["error"] == "No route."


def test_any_result_becomes_strict_json():
    endless = []
    endless.append(endless)
    call = to_json(replace(CALL, result={1: float("nan"), "loop": endless}))
    assert json.loads(json.dumps(call, allow_nan=False))["result"]["1"] is None
