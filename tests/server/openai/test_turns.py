import asyncio
import base64
import itertools
import json

import numpy as np
import pytest

from antiphon.audio.samples import from_mulaw
from antiphon.server import Call, Result, Said, ScriptedServer, Speech
from antiphon.server.openai.formats import FORMATS
from antiphon.server.openai.settings import STOCK_PERSONA

TRANSCRIBED = "conversation.item.input_audio_transcription.completed"
HOLD = "Hold on."
PNG = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n...").decode()


def hold():
    return asyncio.Event().wait()


def order(events):
    """Without what has no fixed place: deltas of two kinds mix, and transcripts come any time."""
    kinds = [each["type"] for each in events]
    kinds = [kind for kind in kinds if "transcription" not in kind and "rate_limits" not in kind]
    return [kind for kind, _ in itertools.groupby("delta" if "delta" in k else k for k in kinds)]


@pytest.fixture
def recorded(test_data):
    def order_in(name):
        text = (test_data / "protocol/openai/recordings" / f"{name}.jsonl").read_text()
        lines = map(json.loads, text.splitlines())
        return order(line["message"] for line in lines if line["from"] == "server")

    return order_in


async def test_a_typed_turn_has_the_recorded_order(realtime, recorded):
    await realtime.ask()
    assert order(realtime.seen) == recorded("openai-1_text-turn")


async def test_a_spoken_tool_round_has_the_recorded_order(
    scripted_server, dial_openai, recorded, spoken
):
    scripted_server.call("weather", city="Paris")
    async with dial_openai(scripted_server) as client:
        await client.update(tools=[{"type": "function", "name": "weather"}])
        await client.append(spoken())
        (call,) = (await client.until("response.done")).response["output"]
        await client.add({"type": "function_call_output", "call_id": call["call_id"], "output": ""})
        await client.respond()
    assert order(client.seen) == recorded("azure-1_spoken-tool-round")


async def test_a_barge_in_has_the_recorded_order(scripted_server, dial_openai, recorded, spoken):
    scripted_server.say(HOLD, hold)
    async with dial_openai(scripted_server) as client:
        await client.update()
        await client.append(spoken())
        await client.until("response.output_audio.delta")
        await client.append(spoken("interruption"))
        await client.until("response.done")
        await client.until("response.done")
    expected = recorded("openai-1_barge-in")
    expected.remove("conversation.item.truncated")
    assert order(client.seen) == expected


async def test_words_and_then_a_call_have_the_recorded_order(scripted_server, realtime, recorded):
    scripted_server.say("Let me see.", Call("weather", {"city": "Paris"}))
    ours = order(await realtime.ask(output_modalities=["text"]))
    assert " ".join(ours) in " ".join(recorded("openai-2.1_manual-turns"))
    assert ours.count("response.output_item.done") == 2


async def test_a_commit_draws_no_reply_and_the_model_hears_16_khz(scripted_server, realtime):
    scripted_server.hear("Good day.")
    await realtime.commit(b"\x00\x10" * 24_000)
    events = await realtime.until(TRANSCRIBED)
    assert not events.of("response.created")
    assert events.joined("conversation.item.input_audio_transcription.delta") == "Good day."
    assert events[-1]["usage"] == {"type": "duration", "seconds": 1}
    (heard,) = scripted_server.utterances
    assert len(heard) == 32_000 and heard[2000:30_000] == b"\x00\x10" * 14_000
    assert (await realtime.respond()).words == "You said: Good day."


async def test_a_transcript_is_sent_only_if_asked_for(scripted_server, realtime):
    await realtime.listen(transcription=None)
    await realtime.commit()
    assert (await realtime.respond()).words == "You said: (0.2 s of speech)"
    assert not [each for each in realtime.seen if "input_audio_transcription" in each["type"]]


async def test_audio_with_no_words_draws_an_empty_response(scripted_server, realtime):
    scripted_server.hear("")
    await realtime.commit()
    response = (await realtime.respond()).response
    assert (response["status"], response["output"]) == ("completed", [])
    assert not scripted_server.prompts


async def test_a_response_to_nothing_is_a_greeting(realtime):
    assert (await realtime.respond()).words == "Hello."


@pytest.mark.parametrize("kind", ["server_vad", "semantic_vad"])
async def test_detected_speech_is_placed_in_all_the_audio(scripted_server, realtime, spoken, kind):
    await realtime.commit(bytes(48_000))
    await realtime.until(TRANSCRIBED)
    await realtime.listen(turn_detection={"type": kind, "create_response": False})
    clip = spoken(before=1, after=0)
    await realtime.append(clip + bytes(96_000), step=4801)
    events = await realtime.until(TRANSCRIBED)
    started, stopped, committed = [each for each in events if "buffer" in each["type"]]
    silence = 500 if kind == "server_vad" else 800
    assert started["item_id"] == stopped["item_id"] == committed["item_id"]
    assert started["audio_start_ms"] == pytest.approx(2000 - 300, abs=60)
    assert stopped["audio_end_ms"] == pytest.approx(1000 + len(clip) / 48 + silence, abs=200)
    length = stopped["audio_end_ms"] - started["audio_start_ms"]
    assert len(scripted_server.utterances[-1]) == 32 * length
    await realtime.update()
    assert not realtime.seen.of("response.created")


async def test_speech_that_may_not_interrupt_gets_no_response(scripted_server, realtime, spoken):
    scripted_server.say(HOLD, hold)
    await realtime.listen(turn_detection={"type": "server_vad", "interrupt_response": False})
    await realtime.begin()
    await realtime.append(spoken())
    error = (await realtime.next("error"))["error"]
    assert (error["code"], error["event_id"]) == ("conversation_already_has_active_response", None)
    assert not realtime.seen.of("response.done")


async def test_a_response_ends_with_generation(open_openai):
    minute = Speech("A long story.", bytes(60 * 48_000))
    async with ScriptedServer(minute) as server, open_openai(server) as client, asyncio.timeout(20):
        assert (await client.ask()).sound == minute.pcm


@pytest.mark.parametrize(
    ("end_ms", "known"),
    [(0, []), (349, ["One two"]), (300, ["One"]), (900, ["One two three four"])],
)
async def test_truncation_takes_unheard_words_away(scripted_server, realtime, end_ms, known):
    scripted_server.say("One two three four five.")
    (item,) = (await realtime.ask()).response["output"]
    cut = {"item_id": item["id"], "content_index": 0, "audio_end_ms": end_ms}
    await realtime.send("conversation.item.truncate", **cut)
    assert (await realtime.next("conversation.item.truncated")).items() >= cut.items()
    await realtime.send("conversation.item.retrieve", item_id=item["id"])
    kept = (await realtime.next("conversation.item.retrieved"))["item"]
    assert kept["content"] == [{"type": "output_audio", "transcript": ""}]
    await realtime.ask()
    history = scripted_server.prompts[-1].history
    assert [each.text for each in history if each.role == "model"] == known


async def test_a_cancelled_reply_is_known_as_far_as_it_was_sent(scripted_server, realtime):
    scripted_server.say(HOLD, hold, " Never said.")
    await realtime.begin()
    await realtime.send("response.cancel")
    response = (await realtime.until("response.done")).response
    assert response["status_details"] == {"type": "cancelled", "reason": "client_cancelled"}
    assert response["output"][0]["status"] == "incomplete"
    assert response["usage"]["output_tokens"] > 0
    await realtime.ask()
    assert scripted_server.prompts[-1].history[1] == Said("model", HOLD)


async def test_seeded_items_become_the_history(scripted_server, realtime):
    scripted_server.hear("I am Ada.")
    sound = {"type": "input_audio", "audio": base64.b64encode(bytes(9600)).decode()}
    call = {"type": "function_call", "name": "weather", "arguments": '{"city": "Oslo"}'}
    for item in [
        realtime.message(sound, {"type": "input_image", "image_url": PNG}),
        realtime.message({"type": "output_text", "text": "Hello."}, role="assistant"),
        call | {"call_id": "a"},
        call | {"call_id": "b"},
        {"type": "function_call_output", "call_id": "a", "output": "Snow."},
        {"type": "function_call_output", "call_id": "b", "output": '{"error": "No."}'},
        realtime.message({"type": "input_text", "text": "Be brief."}, role="system"),
    ]:
        await realtime.add(item)
    assert not realtime.seen.of("response.created")
    await realtime.respond()
    assert scripted_server.prompts[0].history == (
        Said("user", "I am Ada."),
        Said("model", "Hello."),
        *[Call("weather", {"city": "Oslo"})] * 2,
        Result("weather", {"output": "Snow."}),
        Result("weather", {"error": "No."}),
        Said("user", "Be brief."),
    )


async def test_items_can_be_placed_and_deleted(scripted_server, realtime):
    second, gone = await realtime.add("2"), await realtime.add("gone")
    await realtime.add("1", previous_item_id="root")
    await realtime.add("3", previous_item_id=second["id"])
    await realtime.send("conversation.item.delete", item_id=gone["id"])
    assert (await realtime.next("conversation.item.deleted"))["item_id"] == gone["id"]
    await realtime.respond()
    assert [each.text for each in scripted_server.prompts[0].history] == ["1", "2", "3"]


async def test_a_response_outside_the_conversation_leaves_no_trace(scripted_server, realtime):
    scripted_server.say(HOLD, (release := asyncio.Event()).wait)
    scripted_server.call("save", gist="Little.")
    await realtime.begin()
    first = realtime.seen.of("conversation.item.added")[0]["item"]["id"]
    aside = await realtime.respond(
        conversation="none",
        instructions="Summarise.",
        input=[
            {"type": "item_reference", "id": first},
            realtime.message({"type": "input_text", "text": "Sum up."}),
        ],
        tools=[{"type": "function", "name": name} for name in ("save", "other")],
        tool_choice={"type": "function", "name": "save"},
        metadata={"job": "7"},
    )
    assert aside.of("response.created")[0]["response"]["metadata"] == {"job": "7"}
    assert (aside.response["metadata"], aside.response["conversation_id"]) == ({"job": "7"}, None)
    assert aside.response["output"][0]["name"] == "save"
    assert not aside.of("conversation.item.added")
    release.set()
    await realtime.until("response.done")
    await realtime.ask("And?")
    _, beside, after = scripted_server.prompts
    assert (beside.instructions, beside.must_call) == ("Summarise.", True)
    assert [tool.name for tool in beside.tools] == ["save"]
    assert [each.text for each in beside.history] == ["Go.", "Sum up."]
    assert [each.text for each in after.history] == ["Go.", HOLD, "And?"]
    assert [tool.name for tool in after.tools] == ["weather"]


async def test_parallel_calls_share_a_response(scripted_server, realtime):
    scripted_server.say(
        Call("weather", {"n": 1}), Call("undeclared", {}), Call("weather", {"n": 2})
    )
    calls = (await realtime.ask()).response["output"]
    assert [call["arguments"] for call in calls] == ['{"n":1}', '{"n":2}']
    assert len({call["call_id"] for call in calls}) == 2
    scripted_server.call("weather")
    assert (await realtime.respond(tool_choice="none")).response["output"] == []


async def test_empty_instructions_leave_the_stock_persona(scripted_server, realtime):
    assert (await realtime.update(instructions=""))["instructions"] == STOCK_PERSONA
    await realtime.ask()
    await realtime.update(instructions="Be terse.", tools=[])
    await realtime.ask()
    briefings = [(each.instructions, len(each.tools)) for each in scripted_server.prompts]
    assert briefings == [(STOCK_PERSONA, 1), ("Be terse.", 0)]


async def test_text_output_has_no_audio_and_is_remembered(scripted_server, realtime):
    await realtime.update(output_modalities=["text"])
    events = await realtime.ask("Hi.")
    assert (events.joined("response.output_text.delta"), events.sound) == ("You said: Hi.", b"")
    assert events.response["usage"]["output_token_details"]["audio_tokens"] == 0
    await realtime.update(audio={"output": {"voice": "cedar"}})
    await realtime.ask()
    assert scripted_server.prompts[-1].history[1] == Said("model", "You said: Hi.")


async def test_a_bad_image_fails_responses_until_it_is_deleted(realtime):
    junk = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    item = await realtime.add(realtime.message(junk))
    for _ in range(2):
        response = (await realtime.ask()).response
        assert response["status_details"]["error"]["code"] == "input_image_safety_violation"
    await realtime.send("conversation.item.delete", item_id=item["id"])
    assert (await realtime.respond()).response["status"] == "completed"


async def test_usage_is_for_each_response_and_adds_up(scripted_server, realtime):
    scripted_server.say("Twenty characters...")
    first = (await realtime.ask("word " * 100)).response["usage"]
    limits = await realtime.next("rate_limits.updated")
    await realtime.commit()
    second = (await realtime.respond()).response["usage"]
    assert first["output_token_details"] == {"text_tokens": 9, "audio_tokens": 20}
    (tokens,) = limits["rate_limits"]
    assert tokens["limit"] - tokens["remaining"] == first["total_tokens"]
    given = second["input_token_details"]
    assert second["input_tokens"] == given["text_tokens"] + given["audio_tokens"]
    assert given["text_tokens"] == pytest.approx(first["input_tokens"] + 9, abs=1)
    assert given["audio_tokens"] > 0
    assert (first["input_token_details"]["cached_tokens"], given["cached_tokens"]) == (0, 128)


async def test_a_reply_stops_at_its_token_limit(scripted_server, realtime):
    scripted_server.say("One two three four five six.")
    events = await realtime.ask(max_output_tokens=5)
    assert events.words == "One two three "
    assert events.response["status_details"] == {
        "type": "incomplete",
        "reason": "max_output_tokens",
    }


@pytest.mark.parametrize(
    ("truncation", "turns_known"),
    [("auto", 3), ({"type": "retention_ratio", "retention_ratio": 0.5}, 1), ("disabled", 0)],
)
async def test_a_full_window_loses_its_oldest_turns(open_openai, truncation, turns_known):
    async with ScriptedServer(context_tokens=400) as server, open_openai(server) as client:
        await client.update(truncation=truncation)
        for number in "1234":
            await client.add(number * 400)
        response = (await client.respond(output_modalities=["text"])).response
    known = [each.text[0] for prompt in server.prompts for each in prompt.history]
    assert known == list("1234")[4 - turns_known :]
    assert response["status"] == ("completed" if turns_known else "failed")


@pytest.mark.parametrize(("law", "quiet"), [("audio/pcmu", 0xFF), ("audio/pcma", 0xD5)])
async def test_g711_goes_both_ways(scripted_server, realtime, spoken, law, quiet):
    scripted_server.say(Speech("Hello.", speech := spoken(after=0)))
    both = {"format": {"type": law}}
    await realtime.update(audio={"input": both, "output": both})
    await realtime.commit(bytes([quiet]) * 800)
    sound = (await realtime.respond()).sound
    assert np.abs(np.frombuffer(scripted_server.utterances[0], "<i2")).max() < 12
    assert len(scripted_server.utterances[0]) == 3200
    ours, original = FORMATS[law].decode(sound), np.frombuffer(speech, "<i2")[::3]
    assert len(ours) == pytest.approx(len(original), abs=1)
    assert np.corrcoef(ours[:8000], original[:8000])[0, 1] > 0.9


def test_g711_codes_mean_what_the_standard_says():
    codes = bytes(range(256))
    assert (FORMATS["audio/pcmu"].decode(codes) == from_mulaw(codes) * 32768).all()
    assert list(FORMATS["audio/pcma"].decode(b"\xd5\x55\xaa\x2a")) == [8, -8, 32256, -32256]
