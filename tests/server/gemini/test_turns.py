import asyncio
import json
import time

import numpy as np
import pytest
import soxr

from antiphon.server import Call, LiveServer, Result, Said, ScriptedServer, ServerError, Speech
from support.speech import speech_pcm
from support.wire import MANUAL, VERTEX, audio, marks, session, sound, typed, values, words

START = {"realtimeInput": {"activityStart": {}}}
END = {"realtimeInput": {"activityEnd": {}}}
forever = lambda: asyncio.Event().wait()  # noqa: E731


async def test_a_reply_comes_in_binary_frames_with_empty_ones_among_them(scripted_server):
    scripted_server.say("Good morning to you, my friend.")
    async with session(scripted_server) as client:
        await client.send(typed("Hello."))
        frames = []
        while not frames or b"turnComplete" not in frames[-1]:
            frames.append(await client.socket.recv())
    messages = [json.loads(frame) for frame in frames]
    assert all(isinstance(frame, bytes) for frame in frames)
    assert {} in messages and {"serverContent": {}} in messages
    assert words(messages) == "Good morning to you, my friend."
    assert len(sound(messages)) == 31 * 2400
    assert marks(messages) == ["generationComplete", "turnComplete"]


async def test_audio_outruns_playback_and_the_turn_stays_open_meanwhile():
    async with (
        ScriptedServer(Speech("Long.", bytes(48_000 * 100))) as server,
        session(server) as client,
    ):
        await client.send(typed("Talk."))
        assert len(sound(await client.until("generationComplete"))) == 48_000 * 100
        assert marks(await client.ask("Stop.")) == ["interrupted", "turnComplete"]


async def test_turn_complete_never_comes_before_playback_would_end():
    async with ScriptedServer("Hello.") as server, session(server) as client:
        start = time.monotonic()
        messages = await client.ask("Hi.")
        assert time.monotonic() - start >= len(sound(messages)) / 48_000 - 0.02 > 0.2


async def test_usage_is_for_each_turn_and_counts_the_whole_context(scripted_server):
    async with session(scripted_server) as client:
        first, second = [(await client.ask("Same."))[-1]["usageMetadata"] for _ in range(2)]
    assert first["responseTokenCount"] == second["responseTokenCount"] > 0
    assert second["promptTokenCount"] > first["totalTokenCount"]


async def test_vertex_has_its_own_dialect(scripted_server):
    async with session(scripted_server, model=VERTEX) as client:
        await client.send(typed("Be brief.", complete=False, role="system"))
        messages = await client.ask("Hi.")
    assert values(messages, "modelTurn")[0]["parts"][0]["inlineData"]["mimeType"] == "audio/pcm"
    assert "candidatesTokenCount" in messages[-1]["usageMetadata"]
    assert scripted_server.connections[0].sent[0]["setupComplete"]["sessionId"]
    assert scripted_server.prompts[0].instructions == "Be brief."


async def test_only_audio_inside_the_marks_is_heard(scripted_server):
    scripted_server.hear("Hello.")
    async with session(scripted_server, **MANUAL) as client:
        await client.send(audio(b"no"), START, audio(b"abc"), START, audio(b"de"), END)
        messages = await client.until("turnComplete")
    assert scripted_server.utterances == [b"abcd"]
    assert values(messages, "inputTranscription") == [{"text": "Hello."}]
    assert words(messages) == "You said: Hello."


async def test_other_rates_are_resampled(scripted_server):
    samples = np.frombuffer(speech_pcm(), np.int16)
    async with session(scripted_server, **MANUAL) as client:
        await client.send(START, audio(soxr.resample(samples, 1, 3).tobytes(), 48_000), END)
        await client.until("turnComplete")
    heard = np.frombuffer(scripted_server.utterances[0], np.int16)
    assert len(heard) == pytest.approx(len(samples), abs=1600)
    assert np.corrcoef(heard, samples[: len(heard)])[0, 1] > 0.95


async def test_the_server_finds_an_utterance_whole(scripted_server):
    stream = bytes(32_000) + speech_pcm(then_silence=1.5)
    async with session(scripted_server) as client:
        await client.send(*(audio(stream[i : i + 999]) for i in range(0, len(stream), 999)))
        start, end = values(await client.until("turnComplete"), "voiceActivity")
    assert (start["type"], end["type"]) == ("ACTIVITY_START", "ACTIVITY_END")
    assert float(start["audioOffset"][:-1]) == pytest.approx(1, abs=0.1)
    assert speech_pcm() in scripted_server.utterances[0]


async def test_without_silence_only_the_end_of_the_stream_ends_an_utterance(scripted_server):
    async with session(scripted_server) as client:
        await client.send(audio(speech_pcm()))
        await client.until("voiceActivity")
        assert not scripted_server.utterances
        await client.send({"realtimeInput": {"audioStreamEnd": True}})
        assert words(await client.until("turnComplete"))


async def test_detected_speech_interrupts(scripted_server):
    scripted_server.say("Well,", forever)
    async with session(scripted_server) as client:
        await client.send(typed("Talk."))
        await client.until("outputTranscription")
        await client.send(audio(speech_pcm("stop")))
        messages = await client.until("turnComplete")
    assert values(messages[:-2], "voiceActivity")
    assert marks(messages) == ["interrupted", "turnComplete"]
    assert "usageMetadata" in messages[-1]


async def test_with_no_interruption_speech_waits_its_turn(scripted_server):
    go_on = asyncio.Event()
    scripted_server.say("One, ", go_on.wait, "two.")
    scripted_server.hear("Hey.")
    config = MANUAL["realtimeInputConfig"] | {"activityHandling": "NO_INTERRUPTION"}
    async with session(scripted_server, realtimeInputConfig=config) as client:
        await client.send(typed("Count."))
        await client.speak(bytes(640))
        await client.until("inputTranscription")
        go_on.set()
        assert marks(await client.until("turnComplete")) == ["generationComplete", "turnComplete"]
        assert words(await client.until("turnComplete")) == "You said: Hey."
    assert scripted_server.prompts[1].history[1:] == (
        Said("model", "One, two."),
        Said("user", "Hey."),
    )


async def test_an_utterance_with_no_words_draws_an_empty_turn(scripted_server):
    scripted_server.hear("")
    async with session(scripted_server, **MANUAL) as client:
        await client.speak(bytes(640))
        assert marks(await client.until("turnComplete")) == ["turnComplete"]
    assert not scripted_server.prompts


async def test_an_incomplete_turn_is_context_and_draws_no_reply(scripted_server):
    async with session(scripted_server) as client:
        await client.send(typed("A fact.", complete=False), {"realtime_input": {"text": "Well?"}})
        assert words(await client.until("turnComplete")) == "You said: Well?"
    assert [len(prompt.history) for prompt in scripted_server.prompts] == [2]


async def test_history_config_swallows_content_up_to_the_first_complete_turn(scripted_server):
    turns = [
        {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"snake_key": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"n": 2}}}]},
    ]
    config = {"initial_history_in_client_content": True}
    async with session(scripted_server, historyConfig=config) as client:
        await client.send({"clientContent": {"turns": turns}}, typed("Seed."))
        assert words(await client.ask("Now.")) == "You said: Now."
    (prompt,) = scripted_server.prompts
    assert prompt.history[:3] == (
        Call("f", {"snake_key": 1}),
        Result("f", {"n": 2}),
        Said("user", "Seed."),
    )


async def test_a_context_update_replaces_only_what_it_sets(scripted_server):
    schema = {
        "type": "OBJECT",
        "properties": {"type": {"type": "ARRAY", "items": {"type": "STRING"}}},
    }
    declared = [{"functionDeclarations": [{"name": "f", "parameters": schema}]}]
    async with session(scripted_server, tools=declared) as client:
        await client.send({"contextUpdate": {"systemInstruction": {"parts": [{"text": "New."}]}}})
        await client.ask("One.")
        await client.send({"contextUpdate": {"tools": {"tools": []}}})
        await client.ask("Two.")
    first, second = scripted_server.prompts
    assert first.tools[0].parameters["properties"] == {
        "type": {"type": "array", "items": {"type": "string"}}
    }
    assert (first.instructions, second.instructions, second.tools) == ("New.", "New.", ())


@pytest.mark.parametrize(
    ("window", "setup"),
    [
        (100, {}),
        (9999, {"contextWindowCompression": {"triggerTokens": "100", "slidingWindow": {}}}),
    ],
)
async def test_the_oldest_turns_are_dropped_at_a_user_turn(window, setup):
    async with (
        ScriptedServer(context_tokens=window, real_time=False) as server,
        session(server, **setup) as client,
    ):
        for number in range(30):
            usage = (await client.ask(f"Turn {number}."))[-1]["usageMetadata"]
            assert usage["promptTokenCount"] <= 100
    assert all(prompt.history[0].role == "user" for prompt in server.prompts)
    assert max(len(prompt.history) for prompt in server.prompts) > 8
    assert server.prompts[-1].history[-1] == Said("user", "Turn 29.")


async def test_a_turn_larger_than_the_window_closes_as_a_full_context():
    async with ScriptedServer(context_tokens=100) as server, session(server) as client:
        await client.send(typed("word " * 100))
        assert await client.closed() == (1007, "Request contains an invalid argument.")


class Failing:
    context_tokens = 100
    drafts_replies = False

    def __init__(self):
        self.warmed = asyncio.Queue()

    def count_tokens(self, prompt):
        return len(prompt.history)

    async def warm(self, prompt):
        self.warmed.put_nowait(prompt)

    async def reply(self, prompt):
        yield Speech("Er", b"")
        raise ServerError("The models stopped.")


async def test_a_model_reads_ahead_at_setup_and_after_context():
    model = Failing()
    async with LiveServer(model) as server, session(server) as client:
        assert (await model.warmed.get()).history == ()
        await client.send(typed("A fact.", complete=False))
        assert (await model.warmed.get()).history == (Said("user", "A fact."),)


async def test_a_failing_model_closes_with_its_cause_and_nothing_is_kept():
    async with LiveServer(Failing()) as server:
        async with session(server) as client:
            await client.send(typed("Hi."))
            assert await client.closed() == (
                1011,
                "Internal error encountered. The models stopped.",
            )
        await server.wait_until(lambda: not server.connections)
