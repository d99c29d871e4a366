"""A span for each generation, with its true times and its tokens."""

import asyncio
import time

import pytest
from opentelemetry.trace import SpanKind, StatusCode

from antiphon.live import Agent, Say, Tokens
from antiphon.live.tracing.tokens import usage_attributes
from antiphon.server import Call
from antiphon.server.clock import on_virtual_time
from support import peer
from support.either import STORY, Hotel, after, calling, speaker
from support.speech import reply_pcm
from support.telemetry import AGENT, INFERENCE, PROVIDERS, TURN, is_under, seconds

REASONS, INPUT = "gen_ai.response.finish_reasons", "gen_ai.usage.input_tokens"
CLIENT = "gen_ai.client.inference"


@on_virtual_time
async def test_a_reply_is_a_client_span_under_its_agent_and_the_applications_span(
    protocol, telemetry
):
    with telemetry.tracer.start_as_current_span("call") as call:
        async with calling(protocol, Agent(name="desk"), trace=True) as line:
            with telemetry.tracer.start_as_current_span("later"):
                turn = await line.ask("Hello")
    [agent], [reply] = telemetry.spans(AGENT), telemetry.spans(INFERENCE)
    assert (agent.name, agent.kind) == ("invoke_agent desk", SpanKind.INTERNAL)
    assert is_under(agent, call) and is_under(reply, agent)
    assert agent.start_time <= reply.start_time and reply.end_time <= agent.end_time
    assert (reply.name, reply.kind) == (f"{INFERENCE} {turn.settings.model}", SpanKind.CLIENT)
    expected = {
        "gen_ai.operation.name": INFERENCE,
        "gen_ai.provider.name": PROVIDERS[protocol],
        "gen_ai.request.model": turn.settings.model,
        "gen_ai.conversation.id": line.session.id,
        "gen_ai.output.type": "speech",
        "server.address": "127.0.0.1",
        "server.port": int(line.server.url.split(":")[2].split("/")[0]),
        "antiphon.turn.id": 1,
        REASONS: ("stop",),
        INPUT: turn.usage.input_tokens,
        "gen_ai.usage.output_tokens": turn.usage.output_tokens,
    }
    assert expected.items() <= dict(reply.attributes).items() and turn.usage.input_tokens
    assert reply.status.status_code is StatusCode.UNSET


@on_virtual_time
async def test_a_generation_bears_the_services_id_if_it_gives_one(protocol, telemetry):
    async with calling(protocol, trace=True) as line:
        await line.ask("Hello")
        [connection] = line.server.connections
    ids = [
        each["response"]["id"] for each in connection.sent if each.get("type") == "response.done"
    ]
    [reply] = telemetry.spans(INFERENCE)
    assert [reply.attributes.get("gen_ai.response.id")] == (ids if protocol == "openai" else [None])


@on_virtual_time
async def test_a_generation_lasts_from_its_request_until_it_is_made_and_not_until_it_is_heard(
    protocol, telemetry
):
    began = time.time()
    async with calling(protocol, audio=speaker(), trace=True) as line:
        await asyncio.sleep(5)
        line.server.say(after(0.7), "One moment.", after(1), STORY)
        await line.ask("Tell a story.")
    [agent], [reply], [turn] = map(telemetry.spans, (AGENT, INFERENCE, TURN))
    assert began <= agent.start_time / 1e9 + 0.001 and agent.start_time <= time.time_ns()
    asked = line.of("text_sent")[0].at
    assert (reply.start_time - agent.start_time) / 1e9 == pytest.approx(asked, abs=0.01)
    assert seconds(reply) == pytest.approx(1.7, abs=0.05) and seconds(turn) > 9
    [first], [whole] = map(
        telemetry.points, (f"{CLIENT}.time_to_first_chunk", f"{CLIENT}.duration")
    )
    assert (first.sum, whole.sum) == pytest.approx((0.7, 1.7), abs=0.05)
    [chunks] = telemetry.points(f"{CLIENT}.time_per_output_chunk")
    assert chunks.count == len(line.of("model_audio")) - 1
    assert chunks.max == pytest.approx(1, abs=0.05)


@on_virtual_time
async def test_a_tool_round_is_as_many_generations_as_the_service_makes_it(protocol, telemetry):
    async with calling(protocol, Agent(tools=[Hotel(2).tool]), trace=True) as line:
        line.server.say(Call("book", {}))
        turn = await line.ask("A room, please.")
    reasons = {"gemini": [("stop",)], "openai": [("tool_call",), ("stop",)]}
    assert telemetry.values(INFERENCE, REASONS) == reasons[protocol]
    assert sum(telemetry.values(INFERENCE, INPUT)) == turn.usage.input_tokens
    assert sum(map(seconds, telemetry.spans(INFERENCE))) == pytest.approx(
        2 if protocol == "gemini" else 0, abs=0.05
    )


@on_virtual_time
async def test_the_counters_add_up_to_the_sessions_usage_with_its_summaries(protocol, telemetry):
    async with calling(protocol, trace=True) as line:
        await line.ask("One")
        await line.ask("Two")
        await line.session.summarize()
        usage = line.session.usage
    assert telemetry.total(f"{CLIENT}.usage.input_tokens") == usage.input_tokens
    assert telemetry.total(f"{CLIENT}.usage.output_tokens") == usage.output_tokens
    [each] = telemetry.points(f"{CLIENT}.operation.input_tokens")
    assert each.count == 2 and 0 < each.sum < usage.input_tokens


def test_reasoning_is_a_part_of_the_output_and_cached_audio_of_the_cache():
    tokens = Tokens(
        input_tokens=100,
        output_tokens=40,
        thought_tokens=7,
        cached_tokens=30,
        input_by_modality={"text": 20, "audio": 80, "cached_audio": 25},
        output_by_modality={"text": 10, "audio": 30},
    )
    assert {
        name.removeprefix("gen_ai.usage."): n for name, n in usage_attributes(tokens).items()
    } == {
        "input_tokens": 100,
        "text.input_tokens": 20,
        "audio.input_tokens": 80,
        "output_tokens": 47,
        "text.output_tokens": 17,
        "audio.output_tokens": 30,
        "cache_read.input_tokens": 30,
        "audio.cache_read.input_tokens": 25,
        "reasoning.output_tokens": 7,
    }


@on_virtual_time
async def test_a_bill_that_comes_late_is_on_its_span_which_keeps_its_own_end(telemetry):
    details = [{"modality": "AUDIO", "tokenCount": 50}, {"modality": "VIDEO", "tokenCount": 5}]
    async with peer.talking(trace=True) as talk:
        await talk.type("Hello")
        await talk.send(*peer.reply("Hi."))
        await peer.pause(5)
        await talk.send({"usageMetadata": {"promptTokenCount": 70, "promptTokensDetails": details}})
        [reply] = await telemetry.until(INFERENCE)
    assert reply.attributes[INPUT] == 70 and seconds(reply) < 1
    by_modality = telemetry.counts(f"{CLIENT}.usage.input_tokens", "gen_ai.token.modality")
    assert by_modality == {"audio": 50, "unknown": 20}


@on_virtual_time
async def test_a_span_does_not_wait_for_ever_for_a_bill(telemetry):
    async with peer.talking(trace=True) as talk:
        await talk.type("Hello")
        await talk.send(*peer.reply("Hi."))
        await peer.pause(62)
        [reply] = await telemetry.until(INFERENCE)
    assert INPUT not in reply.attributes and seconds(reply) < 1


@on_virtual_time
async def test_a_generation_that_is_cut_says_so_and_is_no_error(protocol, telemetry):
    async with calling(protocol, trace=True) as line:
        line.server.say("Once upon a time", after(30), STORY)
        await line.session.send_text("Tell a story.")
        await asyncio.sleep(1)
        await line.ask("Never mind.")
    assert telemetry.values(INFERENCE, REASONS) == [("interrupted",), ("stop",)]
    assert telemetry.values(INFERENCE, "error.type") == [None, None]
    assert seconds(telemetry.spans(INFERENCE)[0]) == pytest.approx(1, abs=0.05)


@on_virtual_time
async def test_a_generation_that_the_link_takes_with_it_has_the_links_error(protocol, telemetry):
    async with calling(protocol, trace=True) as line:
        line.server.say(after(1), line.server.drop)
        await line.ask("Hello")
    lost, again = telemetry.spans(INFERENCE)
    assert (lost.attributes["error.type"], lost.attributes[REASONS]) == ("dropped", ("error",))
    assert (lost.status.status_code, lost.status.description) == (StatusCode.ERROR, None)
    assert seconds(lost) == pytest.approx(1, abs=0.05) and "error.type" not in again.attributes


@on_virtual_time
async def test_a_rejected_reply_is_an_error_without_the_servers_words(telemetry):
    async with peer.talking(trace=True) as talk:
        await talk.type("Hello")
        await talk.send(peer.complete(turnCompleteReason="ABOUT_RHUBARB"))
    assert telemetry.values(INFERENCE, "error.type") == ["rejected"]
    assert telemetry.values(TURN, "error.type") == ["rejected"]
    assert "RHUBARB" not in telemetry.text


@on_virtual_time
async def test_a_generation_that_the_server_began_has_no_time_to_its_first_chunk(
    protocol, telemetry
):
    async with calling(protocol, Agent(turn_detection="server"), trace=True) as line:
        await line.speak()
        await line.settle()
    assert telemetry.values(INFERENCE, "gen_ai.response.time_to_first_chunk") == [None]
    assert telemetry.points(f"{CLIENT}.time_to_first_chunk") == []


@on_virtual_time
async def test_the_applications_exact_words_are_a_turn_and_no_generation(protocol, telemetry):
    async with calling(protocol, Agent(greeting=Say("Hi.", reply_pcm(1))), trace=True) as line:
        await line.settle()
    [turn] = telemetry.spans(TURN)
    assert seconds(turn) == pytest.approx(1, abs=0.3) and telemetry.spans(INFERENCE) == []
