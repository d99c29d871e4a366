"""A slow model starts in the user's pause, and no client can tell, except by the time saved."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np
import pytest
import soxr

from antiphon.server import Call, LiveServer, Said, Speech
from support.speech import RATE, pcm, silence, speech
from support.wire import MANUAL, audio, session, tools, typed, words

YES = speech("yes")
PAUSE = silence(0.3)


class Counting:
    """Hears how many sounds there were, and reads back what the user has said."""

    context_tokens = 100
    drafts_replies = True

    def __init__(self):
        self.heard, self.asked = [], []
        self.replied, self.warmed = asyncio.Queue(), asyncio.Queue()
        self.calls = []

    def count_tokens(self, prompt):
        return len(prompt.history)

    async def warm(self, prompt):
        self.warmed.put_nowait(prompt)

    async def transcribe(self, pcm):
        loud = np.flatnonzero(abs(np.frombuffer(pcm, "<i2")) > 250)
        self.heard.append(f"{1 + (np.diff(loud) > RATE // 4).sum()} sounds")
        return self.heard[-1]

    async def reply(self, prompt):
        self.asked.append(prompt)
        for call in self.calls:
            yield call
        yield Speech(" / ".join(entry.text for entry in prompt.history), bytes(480))
        self.replied.put_nowait(prompt)


class Gemini:
    def __init__(self, client, detects):
        self.client, self.detects = client, detects

    async def say(self, *clips, step=320):
        if not self.detects:  # a nested start is ignored
            await self.client.send({"realtimeInput": {"activityStart": {}}})
        samples = np.concatenate(clips)
        for start in range(0, len(samples), step):
            await self.client.send(audio(pcm(samples[start : start + step])))

    async def note(self, text):
        await self.client.send(typed(text, complete=False))

    async def answer(self):
        if self.detects:
            await self.say(silence(1))
        else:
            await self.client.send({"realtimeInput": {"activityEnd": {}}})
        return words(await self.client.until("turnComplete"))


class OpenAI:
    def __init__(self, client, detects):
        self.client, self.detects = client, detects

    async def say(self, *clips, step=320):
        await self.client.append(pcm(soxr.resample(np.concatenate(clips), RATE, 24_000)), 3 * step)

    async def note(self, text):
        await self.client.add(text)

    async def answer(self):
        if self.detects:
            await self.say(silence(1))
            return (await self.client.until("response.done")).words
        await self.client.send("input_audio_buffer.commit")
        return (await self.client.respond()).words


@pytest.fixture
def model():
    return Counting()


@pytest.fixture(params=["client detects", "server detects"])
def detects(request):
    return request.param == "server detects"


@pytest.fixture
def connect(model, dial_openai):
    @asynccontextmanager
    async def connect(protocol, detects=False):
        async with LiveServer(model, real_time=False, record=True) as server:
            if protocol == "gemini":
                setup = {"outputAudioTranscription": {}, "tools": tools(ring="NON_BLOCKING")}
                async with session(server, **setup, **({} if detects else MANUAL)) as client:
                    yield Gemini(client, detects), server
            else:
                async with dial_openai(server) as client:
                    detection = {"type": "server_vad", "silence_duration_ms": 800}
                    await client.update(
                        tools=[{"type": "function", "name": "ring"}],
                        audio={"input": {"turn_detection": detection if detects else None}},
                    )
                    yield OpenAI(client, detects), server

    return connect


@pytest.fixture(params=["gemini", "openai"])
def protocol(request):
    return request.param


async def test_a_turn_is_answered_in_its_pause_and_sent_at_its_end(
    model, connect, protocol, detects
):
    model.calls = [Call("ring", {"whom": "Ann"})]
    async with connect(protocol, detects) as (user, server):
        await user.say(silence(0.2), YES, PAUSE)
        await model.replied.get()
        (connection,) = server.connections
        assert "sounds" not in str(connection.sent) and "Ann" not in str(connection.sent)
        assert await user.answer() == "1 sounds"
        assert "Ann" in str(connection.sent)
    assert len(model.heard) == len(model.asked) == 1


async def test_speech_that_was_cleared_costs_the_next_turn_no_head_start(model, connect):
    async with connect("openai") as (user, _):
        await user.say(silence(30), step=RATE)
        await user.client.send("input_audio_buffer.clear")
        await user.say(silence(0.2), YES, PAUSE)
        await model.replied.get()
        assert await user.answer() == "1 sounds"


async def test_a_user_who_goes_on_is_answered_for_the_whole_turn(model, connect, protocol, detects):
    async with connect(protocol, detects) as (user, _):
        await user.say(silence(0.2), YES, PAUSE)
        await model.replied.get()
        await user.say(YES, PAUSE)
        await model.replied.get()
        assert await user.answer() == "2 sounds"
    assert model.heard == ["1 sounds", "2 sounds"]


@pytest.mark.parametrize("loudness", [1, 0.03], ids=["aloud", "under the breath"])
async def test_a_last_word_in_the_message_that_ends_the_turn_counts(
    model, connect, protocol, detects, loudness
):
    async with connect(protocol, detects) as (user, _):
        await user.say(silence(0.2), YES, PAUSE)
        await model.replied.get()
        await user.say(YES * loudness, silence(1), step=2 * RATE)
        assert await user.answer() == "2 sounds"


async def test_a_pause_is_found_in_a_noisy_room(model, connect, protocol):
    samples = np.concatenate([silence(0.2), YES, PAUSE])
    async with connect(protocol) as (user, _):
        await user.say(samples + np.random.default_rng(0).uniform(-0.005, 0.005, len(samples)))
        await model.replied.get()
        assert await user.answer() == "1 sounds"
    assert len(model.heard) == 1


async def test_context_that_comes_during_the_pause_is_in_the_answer(model, connect, protocol):
    async with connect(protocol) as (user, _):
        await user.say(YES, PAUSE)
        await model.replied.get()
        await user.note("A fact.")
        assert await user.answer() == "A fact. / 1 sounds"
    assert len(model.heard) == 1


async def test_audio_that_was_cleared_is_not_answered(model, connect):
    async with connect("openai") as (user, _):
        await user.say(silence(1), YES, PAUSE)
        await model.replied.get()
        await user.client.send("input_audio_buffer.clear")
        await user.say(silence(2))
        await user.answer()
    assert len(model.heard) == 2


async def test_a_model_that_charges_for_replies_only_transcribes_ahead(model, connect, protocol):
    model.drafts_replies = False
    async with connect(protocol) as (user, _):
        await user.say(YES, PAUSE, YES, PAUSE)
        assert await user.answer() == "2 sounds"
    assert len(model.asked) == 1


async def test_a_long_speech_is_not_transcribed_again_at_each_pause(model, connect):
    async with connect("gemini") as (user, _):
        await user.say(silence(30), step=30 * RATE)
        await user.say(YES, PAUSE, YES, PAUSE)
        assert await user.answer() == "2 sounds"
    assert model.heard == ["2 sounds"]


async def test_the_model_reads_its_own_reply_before_the_next_turn(model, connect, protocol):
    async with connect(protocol) as (user, _):
        await model.warmed.get()
        await user.say(YES, PAUSE)
        said = await user.answer()
        assert (await model.warmed.get()).history == (Said("user", said), Said("model", said))


async def test_a_draft_stops_when_the_user_goes_on(model, connect, protocol):
    began, stopped = asyncio.Event(), asyncio.Event()

    async def endless(_prompt):
        began.set()
        try:
            yield await asyncio.Future()
        finally:
            stopped.set()

    model.reply = endless
    async with connect(protocol) as (user, _):
        await user.say(YES, PAUSE)
        await began.wait()
        await user.say(YES)
        await stopped.wait()
