"""The side connection that asks for a summary on OpenAI Realtime."""

import json

import pytest

from antiphon.live import (
    Agent,
    LinkError,
    LiveError,
)
from support.openai_call import (
    provider_at,
)
from support.openai_frames import check_client_frame
from support.peer import DATA

SAVED = {"title": "Table", "overview": "A booking.", "history": "Alice booked for two."}


def serve(request, type, **fields):
    request.receive(json.dumps({"type": type, **fields}).encode())
    frames = [*map(json.loads, request.take_frames())]
    return [check_client_frame(frame, DATA if DATA.is_dir() else None).type for frame in frames]


def begun():
    provider = provider_at()
    request = provider.summary(provider.plan(Agent(thinking="low"), {}), "User: Hi", lambda: 0.0)
    assert serve(request, "session.created") == ["session.update"]
    assert serve(request, "session.updated") == ["conversation.item.create", "response.create"]
    return request


def end(request, args=None, status="completed"):
    call = {"type": "function_call", "call_id": "c", "name": "save_summary"}
    output = [call | {"arguments": json.dumps(args)}] if args else []
    response = {"status": status, "output": output, "usage": {"input_tokens": 50}}
    return serve(request, "response.done", response=response)


def test_a_model_that_only_talks_is_asked_once_more():
    request = begun()
    assert end(request) == ["conversation.item.create", "response.create"]
    end(request, SAVED)
    summary = request.result()
    assert request.done
    assert (summary.history, summary.tokens_used.input_tokens) == (SAVED["history"], 100)


@pytest.mark.parametrize(
    ("args", "status", "why"),
    [
        (SAVED, "incomplete", "cut off"),
        (None, "failed", "rejected"),
        ({"title": "T"}, "completed", "no history"),
    ],
)
def test_a_doubtful_summary_is_a_failure(args, status, why):
    request = begun()
    end(request, args, status)
    assert request.done
    with pytest.raises(LiveError, match=why):
        request.result()


def test_a_refused_transcript_is_a_failure():
    with pytest.raises(LinkError, match="string_above_max_length"):
        serve(begun(), "error", error={"code": "string_above_max_length"})
