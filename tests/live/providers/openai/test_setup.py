"""What an agent becomes on OpenAI Realtime: each option is sent, refused by name or reported."""

import json

import pytest

from antiphon.live import (
    LOCAL_MODEL,
    Agent,
    ConfigurationError,
    Endpoint,
    Profile,
    ServerDetection,
)
from antiphon.live.core.ports import Opening
from antiphon.live.providers.openai.provider import OpenAI
from antiphon.tools import GoogleSearch
from support.core import FakeClock
from support.openai_call import (
    background,
    provider_at,
)
from support.openai_frames import check_client_frame
from support.peer import DATA

OPENAI = OpenAI(Endpoint.openai("key"))


def session_of(agent, provider=OPENAI):
    wire = provider.wire(Opening(provider.plan(agent, {})), FakeClock())
    (frame,) = map(json.loads, wire.take_frames())
    check_client_frame(frame, DATA if DATA.is_dir() else None)
    return frame["session"]


def test_a_plain_agent_turns_off_what_the_service_begins_with():
    session = session_of(Agent())
    assert session["instructions"] and session["audio"]["input"]["turn_detection"] is None
    assert OPENAI.plan(Agent(), {}).settings.model == "gpt-realtime-2.1"


def test_every_option_reaches_the_session():
    detection = ServerDetection(silence=0.7, prefix_padding=0.2, start_sensitivity="low")
    options = {"voice": "Cedar", "language": "de-DE", "thinking": "LOW", "max_output_tokens": 99}
    session = session_of(Agent("Be brief.", turn_detection=detection, **options))
    assert session["instructions"].startswith("Be brief.") and "de-DE" in session["instructions"]
    assert (session["reasoning"], session["max_output_tokens"]) == ({"effort": "low"}, 99)
    assert session["audio"]["output"]["voice"] == "cedar"
    assert session["audio"]["input"]["transcription"]["language"] == "de"
    assert session["audio"]["input"]["turn_detection"] == {
        "type": "server_vad",
        "silence_duration_ms": 700,
        "prefix_padding_ms": 200,
        "threshold": 0.65,
        "create_response": True,
        "interrupt_response": True,
    }


def test_raw_fields_are_merged_and_raw_tools_go_beside_the_agents():
    heard = {
        "turn_detection": {"type": "semantic_vad"},
        "transcription": {"model": "gpt-transcribe"},
    }
    hosted = {"type": "mcp", "server_label": "notes"}
    agent = Agent(
        tools=[background],
        language="fr",
        turn_detection=ServerDetection(end_sensitivity="low", silence=1),
        setup={"audio": {"input": heard}, "tools": [hosted]},
    )
    session = session_of(agent)
    assert session["audio"]["input"]["turn_detection"]["eagerness"] == "low"
    assert session["audio"]["input"]["transcription"]["languages"] == ["fr"]
    assert [each["type"] for each in session["tools"]] == ["function", "mcp"]
    assert ["`silence`" in each for each in OPENAI.plan(agent, {}).ignored] == [True]


def test_an_optional_argument_is_declared_in_json_schema():
    def find(names: list[str | None]):
        """Find."""

    declared = session_of(Agent(tools=[find]))["tools"][0]["parameters"]
    assert declared["properties"]["names"]["items"] == {"type": ["string", "null"]}


@pytest.mark.parametrize(
    "options",
    [
        {"voice": "Kore"},
        {"model": "gemini-3.8-live"},
        {"thinking": 1024},
        {"thinking": "low", "model": "gpt-realtime"},
        {"affective_dialog": True},
        {"proactive_audio": True},
        {"max_output_tokens": 5000},
        {"tools": [GoogleSearch()]},
        {"setup": {"generationConfig": {"topK": 3}}},
        {"setup": {"proactivity": None}},
        {"setup": {"tools": [{"url_context": {}}]}},
        {"setup": {"tools": "all"}},
        {"setup": {"audio": {"output": {"format": {"type": "audio/pcmu"}}}}},
        {"setup": {"audio": {"input": {"turn_detection": {"type": "semantic_vad"}}}}},
    ],
)
def test_what_the_service_lacks_is_refused_by_name(options):
    agent, field = Agent(**options), next(iter(options))
    assert [*OPENAI.lacks(agent)] == [field]
    with pytest.raises(ConfigurationError, match=field):
        OPENAI.plan(agent, {})


def test_what_only_tunes_an_agent_is_reported():
    agent = Agent(temperature=0.3, turn_detection=ServerDetection(end_sensitivity="low"))
    first, second = OPENAI.plan(agent, {}).ignored
    assert "temperature" in first and "end_sensitivity" in second
    assert "thinking" in OPENAI.plan(Agent(model="next", thinking="low"), {}).warnings[0]


def test_another_server_may_have_its_own_voices_and_models():
    provider = provider_at()
    assert session_of(Agent(voice="Ara"), provider)["audio"]["output"]["voice"] == "Ara"
    local = provider.plan(Agent(model=LOCAL_MODEL), {})
    assert (local.context_tokens, local.reply_timeout) == (2048, 90)
    profile = Profile(context_tokens=9000, setup_timeout=3, thinking_levels=("low",))
    own = provider.plan(Agent(model="mine", profile=profile, thinking="low"), {})
    assert (own.context_tokens, own.setup_timeout, own.warnings) == (9000, 3, [])


@pytest.mark.parametrize(
    ("url", "model", "dialled"),
    [
        ("ws://host:1", None, "ws://host:1/?model=gpt-realtime-2.1"),
        ("ws://host/rt?sig=a%2Fb+c", "a/b &c", "ws://host/rt?sig=a%2Fb+c&model=a%2Fb%20%26c"),
        ("ws://host/rt?model=its%2Fown&v=1", None, "ws://host/rt?v=1&model=its%2Fown"),
        ("ws://host/rt?model=its", "mine", "ws://host/rt?model=mine"),
    ],
)
def test_the_model_is_added_to_the_url(url, model, dialled):
    provider = provider_at(url)
    assert provider.endpoint(provider.plan(Agent(model=model), {})).url == dialled


def test_azure_is_dialled_by_deployment_and_takes_its_key_in_its_own_header():
    endpoint = Endpoint.azure_openai("a.openai.azure.com", "prod", api_key="k", transcriber="ears")
    azure = OpenAI(endpoint)
    plan = azure.plan(Agent(model="gpt-realtime-2.1"), {})
    assert azure.endpoint(plan).url.endswith("/openai/v1/realtime?model=prod")
    assert plan.context_tokens == 96_000
    assert session_of(Agent(), azure)["audio"]["input"]["transcription"] == {"model": "ears"}
    assert azure.headers("k", None) == {"api-key": "k"}
    assert azure.headers(None, "t") == OPENAI.headers("t", None) == {"Authorization": "Bearer t"}
    assert OPENAI.headers(None, None) == {}
