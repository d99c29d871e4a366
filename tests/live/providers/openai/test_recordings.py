"""The real services' traffic, replayed into the wire. What to expect is read from each file."""

import json

import pytest

from antiphon.tools import Image
from support.core import MANUAL
from support.openai_call import (
    SERVER,
    SPEECH,
    Call,
    sound,
)

RECORDINGS = {  # with the number of responses that make up each turn
    "azure-1_history": [1],
    "azure-1_spoken-tool-round": [2],
    "azure-1_text-turn": [1],
    "azure-1_transcription-failed": [1],
    "openai-1_barge-in": [1, 1],
    "openai-1_history": [1],
    "openai-1_sideband": [1],
    "openai-1_text-turn": [1],
    "openai-1_tool-round": [2],
    "openai-1_vad-turn": [1],
    "openai-2.1-mini_failed-response": [1],
    "openai-2.1-mini_late-refusal": [1, 1],
    "openai-2.1_history": [1],
    "openai-2.1_manual-turns": [1, 2, 1],
    "voicelive-1_tool-round": [2],
    "voicelive-1_vad-turn": [1],
    "xai-latest_before-drop": [1],
    "xai-latest_resumed": [1],
    "xai-latest_tool-round": [2],
    "xai-latest_vad-turn": [1],
}


class Replay(Call):
    """The server's side is the recording's. The user does what the recording's client did."""

    def __init__(self, test_data, name):
        lines = (test_data / f"protocol/openai/recordings/{name}.jsonl").read_text().splitlines()
        frames = [frame for frame in map(json.loads, lines) if "message" in frame]
        self.recorded = [frame["message"] for frame in frames]
        setup = self.find("session.update")[0]["session"]
        detects = setup.get("turn_detection") or setup["audio"]["input"]["turn_detection"]
        super().__init__(
            SERVER if detects else MANUAL,
            connect=False,
            speaks=bool(self.find("audio.delta")),  # beside a WebRTC call, none comes this way
            typing_interrupts=False,
        )
        self.typed, self._image, self._due = [], None, []
        self.dial()
        for frame, following in zip(frames, [*self.recorded[1:], {}], strict=True):
            if frame["from"] == "server":
                self._serve(frame["message"])
            else:
                self._act(frame["message"], prompts=following.get("type") == "response.create")
        self.play()
        self.wait(2)

    def find(self, type):
        return [event for event in self.recorded if event["type"].endswith(type)]

    def _serve(self, event):
        if event["type"].endswith("audio.delta"):  # the recorder cut it short
            event = event | {"delta": sound(0.1)}
        self.server(**event)
        for id in set(self._due) & set(self.tools.open):
            self.tools.run(id)

    def _act(self, event, *, prompts):
        if event["type"] == "input_audio_buffer.append" and self.core.plans.current.server_detects:
            self.core.pass_on(SPEECH[:640])
        elif event["type"] == "input_audio_buffer.commit":
            self.wait(2)
            self.speak()
        elif (item := event.get("item")) is None:
            return
        elif item["type"] == "function_call_output":
            self._due.append(item["call_id"])
            self.tools.run(item["call_id"])
        elif (part := item["content"][0])["type"] == "input_image":
            self._image = Image(b"this is not a png", "image/png")
        elif prompts:
            self.typed.append(part["text"])
            self.core.send_text(part["text"], self._image)
        else:
            self.core.add_context(part["text"], None)


@pytest.fixture(scope="module", params=RECORDINGS)
def replay(request, test_data):
    replay = Replay(test_data, request.param)
    responses = iter(
        event["response"] | {"usage": event["response"]["usage"] or event["usage"]}
        for event in replay.find("response.done")
    )
    replay.by_turn = [[next(responses) for _ in range(n)] for n in RECORDINGS[request.param]]
    assert next(responses, None) is None
    return replay


def output_of(responses, type):
    return [item for response in responses for item in response["output"] if item["type"] == type]


def pieces_of(responses):
    parts = (part for item in output_of(responses, "message") for part in item["content"])
    return [part.get("transcript") or part["text"] for part in parts]


def test_every_recorded_conversation_is_replayed(test_data):
    names = {path.stem for path in (test_data / "protocol/openai/recordings").glob("*.jsonl")}
    assert names == set(RECORDINGS)


def test_each_turn_has_the_users_own_words(replay):
    heard = {e["item_id"]: e["transcript"] for e in replay.find("transcription.completed")}
    spoken = [heard.get(event["item_id"], "") for event in replay.find("committed")]
    assert [turn.user_text for turn in replay.turns] == spoken + replay.typed


def test_each_turn_has_the_words_of_its_own_responses(replay):
    said = ["".join(pieces_of(responses)).replace(" ", "") for responses in replay.by_turn]
    assert [turn.text.replace(" ", "") for turn in replay.turns] == said


def test_each_recorded_call_runs_once_in_its_turn(replay):
    for turn, responses in zip(replay.turns, replay.by_turn, strict=True):
        assert [(c.id, c.name, c.args, replay.tools.runs[c.id]) for c in turn.tool_calls] == [
            (item["call_id"], item["name"], json.loads(item["arguments"]), 1)
            for item in output_of(responses, "function_call")
        ]


def test_each_turn_ends_as_its_last_response_did(replay):
    statuses = [responses[-1]["status"] for responses in replay.by_turn]
    assert [(turn.outcome, turn.interrupted) for turn in replay.turns] == [
        ("rejected" if status == "failed" else "answered", status == "cancelled")
        for status in statuses
    ]
    problems = ["turn_rejected"] * statuses.count("failed")
    problems += ["transcription_failed"] * len(replay.find("transcription.failed"))
    assert [event.code for event in replay.of("problem")] == problems
    assert replay.core.quiet
    assert not replay.of("reconnecting", "stalled")


def test_each_turn_is_billed_for_its_own_responses(replay):
    bills = [[response["usage"] for response in responses] for responses in replay.by_turn]
    for turn, usages in zip(replay.turns, bills, strict=True):
        assert turn.usage.input_tokens == sum(usage["input_tokens"] for usage in usages)
        assert turn.usage.total_tokens == sum(usage["total_tokens"] for usage in usages)
        cached = sum(usage["input_token_details"].get("cached_tokens", 0) for usage in usages)
        assert turn.usage.cached_tokens == cached
    assert replay.core.meter.usage.total_tokens == sum(t.usage.total_tokens for t in replay.turns)


def test_the_server_is_asked_for_what_the_recorded_client_asked_for(replay):
    assert replay.requests == len(replay.find("response.create"))
    assert len(replay.sent("commit")) == len(replay.find("commit"))
    assert replay.truncated == [(e["item_id"], e["audio_end_ms"]) for e in replay.find("truncate")]


def test_a_transcript_that_is_a_turn_late_amends_its_own_turn(test_data):
    replay = Replay(test_data, "openai-2.1_manual-turns")
    assert [event.turn.user_text for event in replay.of("turn_completed")][:2] == ["", ""]
    amended = {event.turn_id: event.turn.user_text for event in replay.of("turn_amended")}
    assert [*amended.values()] == [e["transcript"] for e in replay.find("transcription.completed")]
    assert [*amended] == [1, 2, 3]


def test_a_transcript_that_ends_in_the_middle_of_the_next_is_kept_apart_from_it(test_data):
    replay = Replay(test_data, "openai-1_barge-in")
    for id in 1, 2:
        shown = [event.text for event in replay.of("user_transcript") if event.turn_id == id]
        assert len(shown) > 1
        assert "".join(shown) == "Hello, my name is NAME."


def test_the_words_before_and_after_a_call_do_not_run_together(test_data):
    replay = Replay(test_data, "openai-2.1_manual-turns")
    responses = [event["response"] for event in replay.find("response.done")][1:3]
    assert replay.turns[1].text == " ".join(pieces_of(responses))


def test_snapshots_of_a_transcript_are_shown_as_it_grows(test_data):
    replay = Replay(test_data, "xai-latest_vad-turn")
    shown = [getattr(e, "text", None) for e in replay.of("user_transcript", "transcript_withdrawn")]
    assert shown == ["Hello?", None, "Hello, my name is", " NAME."]
    assert replay.tools.heard == ["Hello, my name is NAME."]


def test_the_size_of_the_context_is_taken_from_the_bill_of_a_response_that_calls(test_data):
    replay = Replay(test_data, "openai-1_tool-round")
    billed = [event["response"]["usage"]["total_tokens"] for event in replay.find("response.done")]
    assert [e.usage.context_tokens for e in replay.of("usage_updated") if e.turn_id] == billed
