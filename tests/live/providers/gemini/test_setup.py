from dataclasses import replace

import pytest

from antiphon.live import Agent, ConfigurationError, Endpoint, Guard, Profile, ServerDetection
from antiphon.live.providers.gemini.provider import Gemini
from antiphon.server.clock import on_virtual_time
from antiphon.tools import GoogleSearch, tool
from support.peer import talking


@tool
def weather(city: str) -> str:
    """The weather."""
    return city


async def setup_of(agent, platform="gemini"):
    async with talking(agent, platform=platform) as peer:
        return peer.wire.setup


@on_virtual_time
async def test_the_default_agent_asks_for_audio_transcripts_handles_and_client_detection():
    setup = await setup_of(Agent(tools=[weather]))
    assert setup["model"] == "models/gemini-3.8-live"
    assert setup["generationConfig"] == {"responseModalities": ["AUDIO"]}
    assert setup["realtimeInputConfig"] == {"automaticActivityDetection": {"disabled": True}}
    assert setup["inputAudioTranscription"] == setup["sessionResumption"] == {}
    (declaration,) = setup["tools"][0]["functionDeclarations"]
    assert (declaration["behavior"], declaration["parameters"]["required"]) == (
        "BLOCKING",
        ["city"],
    )


@pytest.mark.parametrize("platform", ["gemini", "vertex"])
@on_virtual_time
async def test_every_option_reaches_the_setup(platform):
    detection = ServerDetection(silence=0.7, end_sensitivity="low", barge_in=False)
    agent = Agent(
        model="gemini-live-2.5-flash-native-audio",
        voice="Kore",
        language="de-DE",
        thinking=0,
        temperature=0,
        max_output_tokens=99,
        affective_dialog=True,
        proactive_audio=True,
        turn_detection=detection,
        setup={"generationConfig": {"seed": 1}, "contextWindowCompression": None},
    )
    setup = await setup_of(agent, platform)
    assert setup["generationConfig"] == {
        "responseModalities": ["AUDIO"],
        "speechConfig": {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "Kore"}}},
        "thinkingConfig": {"thinkingBudget": 0},
        "temperature": 0,
        "maxOutputTokens": 99,
        "enableAffectiveDialog": True,
        "seed": 1,
    }
    assert setup["realtimeInputConfig"] == {
        "automaticActivityDetection": {
            "silenceDurationMs": 700,
            "endOfSpeechSensitivity": "END_SENSITIVITY_LOW",
        },
        "activityHandling": "NO_INTERRUPTION",
    }
    assert setup["proactivity"] == {"proactiveAudio": True}
    assert "contextWindowCompression" not in setup
    gemini = Gemini(Endpoint.gemini("key"))
    assert ".v1alpha." in gemini.endpoint(gemini.plan(agent, {})).url


@on_virtual_time
async def test_raw_fields_in_snake_case_are_merged_and_not_sent_beside_ours():
    raw = {
        "generation_config": {"top_p": 0.9, "speech_config": {"language_code": "de-DE"}},
        "session_resumption": None,
        "labels": {"cost_centre": "a"},
    }
    setup = await setup_of(Agent(voice="Kore", setup=raw))
    voice = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": "Kore"}}, "languageCode": "de-DE"}
    expected = {"responseModalities": ["AUDIO"], "speechConfig": voice, "topP": 0.9}
    assert (setup["generationConfig"], setup["labels"]) == (expected, raw["labels"])
    assert not setup.keys() & {"generation_config", "sessionResumption"}


def test_a_guards_transcript_cannot_be_turned_off_in_snake_case_either():
    with pytest.raises(ConfigurationError, match="turns off the transcript"):
        Agent(guards=[Guard(bool)], setup={"output_audio_transcription": None})


@on_virtual_time
async def test_a_raw_tool_goes_beside_the_agents_own_and_replaces_only_its_like():
    search = {"googleSearch": {"timeRangeFilter": {"startTime": "2026-01-01T00:00:00Z"}}}
    setup = await setup_of(Agent(tools=[weather, GoogleSearch()], setup={"tools": [search]}))
    own, raw = setup["tools"]
    assert (own["functionDeclarations"][0]["name"], raw) == ("weather", search)


@on_virtual_time
async def test_an_update_in_mid_call_keeps_the_raw_tools():
    agent = Agent("Old.", setup={"tools": (raw := [{"googleSearch": {}}])})
    async with talking(agent, platform="vertex") as peer:
        await peer.session.update(instructions="New.")
        await peer.type("Go")
        update = {"systemInstruction": {"parts": [{"text": "New."}]}, "tools": {"tools": raw}}
        assert peer.wire.messages[0] == {"contextUpdate": update}


@on_virtual_time
async def test_a_model_that_must_think_gets_a_level_and_no_blocking_tool():
    setup = await setup_of(Agent(model="gemini-3.8-live-extended-thinking", tools=[weather]))
    assert setup["generationConfig"]["thinkingConfig"] == {"thinkingLevel": "LOW"}
    assert setup["tools"][0]["functionDeclarations"][0]["behavior"] == "NON_BLOCKING"


@pytest.mark.parametrize(
    ("thinking", "level", "behavior"),
    [(None, "MINIMAL", "BLOCKING"), ("low", "LOW", "NON_BLOCKING")],
)
@on_virtual_time
async def test_where_blocking_depends_on_the_level_that_is_stated(thinking, level, behavior):
    setup = await setup_of(Agent(model="gemini-4-live", thinking=thinking, tools=[weather]))
    assert setup["generationConfig"].get("thinkingConfig") == {"thinkingLevel": level}
    assert setup["tools"][0]["functionDeclarations"][0]["behavior"] == behavior


@on_virtual_time
async def test_a_profile_can_be_overridden():
    profile = replace(Profile.of("gemini-3.8-live"), schema_field="parametersJsonSchema")
    setup = await setup_of(Agent(tools=[weather], profile=profile))
    assert "parametersJsonSchema" in setup["tools"][0]["functionDeclarations"][0]


@pytest.mark.parametrize(
    "option", [{"thinking": "high"}, {"affective_dialog": True}, {"proactive_audio": False}]
)
@on_virtual_time
async def test_an_option_is_refused_for_a_known_model_and_risked_for_an_unknown_one(option):
    with pytest.raises(ConfigurationError, match=f"Leave `{next(iter(option))}` out"):
        await setup_of(Agent(**option))
    async with talking(Agent(model="gemini-9-live", **option)) as peer:
        assert peer.problems == ["option_unverified"]


@pytest.mark.parametrize(
    "option",
    [
        {"turn_detection": "sever"},
        {"tools": [weather, weather]},
        {"tools": weather},
        {"instructions": "x" * 100_001},
        {"token_budget": 0},
        {"setup": {"labels": object()}},
    ],
    ids=lambda option: next(iter(option)),
)
def test_an_agent_that_cannot_work_is_refused_when_it_is_made(option):
    with pytest.raises(ConfigurationError):
        Agent(**option)


@pytest.mark.parametrize("platform", ["gemini", "vertex"])
@pytest.mark.parametrize(("model", "coded"), [("gemini-3.8-live", 0), ("gemini-live-2.5-flash", 1)])
@on_virtual_time
async def test_the_language_is_in_the_instructions_and_the_hints(platform, model, coded):
    setup = await setup_of(Agent("Be brief.", model=model, language="de-DE"), platform)
    [instructions] = setup["systemInstruction"]["parts"]
    assert instructions["text"].startswith("Be brief.") and "de-DE" in instructions["text"]
    assert setup["inputAudioTranscription"] == {"languageCodes": ["de-DE"]}
    assert str(setup["generationConfig"]).count("de-DE") == coded
